"""How often a scan chooses the classifier of its own quality, with its person left out of the references.

    python scripts/quality_choice.py COHORT [--side left|right] [--people N ...]

It also counts the sound scans that the verdict or the seed's size would flag. No classifier is trained.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from neuroparc.checks.people import scans_of
from neuroparc.checks.reference import fit_reference
from neuroparc.checks.resemblance import choose_quality
from neuroparc.checks.sizes import Sizes
from neuroparc.checks.sketch import Sketch, target_groups
from neuroparc.checks.verdict import assess, reference_for
from neuroparc.io.cohort import read_cohort, read_subject

QUALITIES = ("high", "low")


def as_released(reference):
    """Without the measure that models of the first release lack."""
    return replace(reference, usual={name: value for name, value in reference.usual.items() if name != "single_counts"})


def choices(subjects, n_people, trained, released=False):
    """The number of scans of each quality, of right choices for each, and of flagged scans."""
    scans = [(s.name, quality, scan.profiles) for s in subjects for quality, scan in scans_of(s).items()]
    groups = target_groups(scans[0][2].targets)
    sketches, counts = {scan: Sketch.of(scan, groups) for _, _, scan in scans}, Counter()
    for i, subject in enumerate(subjects):
        others, references, seeds = [s for s in subjects[i:] + subjects[:i] if s.name != subject.name], {}, []
        for quality in trained:
            if seen := [scans_of(s)[quality].profiles for s in others if quality in scans_of(s)][:n_people]:
                reference = fit_reference(seen, sketches=[sketches[scan] for scan in seen])
                references[quality] = as_released(reference) if released else reference
                seeds += [sketches[scan].size for scan in seen]
        sizes = Sizes.of(seeds, len(set(seeds)), np.zeros((1, 0)))
        for quality, scan in scans_of(subject).items():
            sketch = sketches[scan.profiles]
            chosen = choose_quality(references, QUALITIES, sketch).quality
            reference, same_protocol = reference_for(references, chosen)
            verdict = assess(reference, scan.profiles, same_protocol=same_protocol, sketch=sketch)
            counts[quality] += 1
            counts[quality, "right"] += chosen == quality
            counts["flagged"] += verdict.flagged or not sizes.least_seed <= sketch.size <= sizes.most_seed
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohort")
    parser.add_argument("--side")
    parser.add_argument("--people", type=int, nargs="+", help="sizes of the references; by default everyone else")
    args = parser.parse_args()
    subjects = [read_subject(replace(row, labels=None)) for row in read_cohort(args.cohort, args.side)]
    print("| Model | People | High-quality scans, right | Low-quality scans, right | Flagged |\n|---|---|---|---|---|")
    for n_people in args.people or [len(subjects) - 1]:
        for name, trained in (("paired", QUALITIES), ("high only", ("high",))):
            for released in (False, True):
                counts = choices(subjects, n_people, trained, released)
                right = " | ".join(f"{counts[quality, 'right']} of {counts[quality]}" for quality in QUALITIES)
                print(f"| {name}{', first release' * released} | {n_people} | {right} | {counts['flagged']} |")


if __name__ == "__main__":
    main()
