"""Rebuild atlases/starter.npz from diffusion images, and measure it with each person left out.

Usage: python scripts/build_starter.py COHORT WORK

COHORT is the `clinical` cohort of docs/validation.md: a folder sub-*/ for each head, with *_dwi.nii.gz,
aparc+aseg.nii.gz and, for some, {left,right}/labels.nii.gz. WORK keeps the profiles, so a second run tracks nothing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from measures import Scores
from scipy.spatial import KDTree

import neuroparc
from neuroparc.cohort.train import Recipe, fit_model
from neuroparc.data.profiles import Scan, Subject
from neuroparc.data.targets import grouped
from neuroparc.io.files import SHIPPED
from neuroparc.io.freesurfer import target_groups
from neuroparc.io.maps import read_labels, read_seed
from neuroparc.io.model import STARTER, Model
from neuroparc.io.profiles import read_profiles
from neuroparc.io.tables import read_label_names
from neuroparc.io.zones import read_zones


def read_head(head: Path, work: Path) -> list[Subject]:
    """A row for each side and low-quality scan. The high-quality scan goes with the first."""
    subjects, name = [], head.name.removeprefix("sub-")
    folders = {dwi.name.partition("_")[0]: dwi for dwi in sorted(head.glob("*_dwi.nii.gz"))}
    for scan, dwi in folders.items():
        if not (work / name / scan).exists():
            neuroparc.track(dwi, work / name / scan, segmentation=head / "aparc+aseg.nii.gz")
    for side in ("left", "right"):
        found = {
            s: read_profiles(*(work / name / s / side / f"{f}.nii.gz" for f in ("profiles", "seed"))) for s in folders
        }
        seed, labels = next(iter(found.values())).seed, None
        if (path := head / side / "labels.nii.gz").exists():
            theirs = read_seed(head / side / "seed.nii.gz")
            labels = read_labels(path, theirs)[KDTree(theirs.xyz).query(seed.xyz)[1]]
        scans = {scan: Scan(replace(profiles, seed=seed), labels) for scan, profiles in found.items()}
        high = scans.pop("hq", None)
        subjects += [Subject(name, side, None if i else high, low) for i, low in enumerate(scans.values() or [None])]
    return subjects


def starter(subjects: list[Subject], recipe: Recipe) -> Model:
    groups = target_groups()

    def by_group(scan: Scan | None) -> Scan | None:
        return scan and replace(scan, profiles=grouped(scan.profiles, groups))

    model = fit_model([replace(s, high=by_group(s.high), low=by_group(s.low)) for s in subjects], recipe)
    counts = model.summary["subjects"]
    notice = (
        f"This is the starter model of {counts['all']} people; research only. "
        f"{counts['labelled']} of them had labels, which are rule-derived."
    )
    return replace(model, name=STARTER, target_groups=groups, caveats=(notice,))


if __name__ == "__main__":
    cohort, work = map(Path, sys.argv[1:3])
    everyone = [subject for head in sorted(cohort.glob("sub-*")) for subject in read_head(head, work)]
    colours = {label.name: label.color for label in read_zones("desikan").labels}
    names = tuple(replace(label, color=colours[label.name]) for label in read_label_names(cohort / "labels.tsv"))
    recipe, scores = Recipe(names=names), Scores()
    for held in dict.fromkeys(subject.name for subject in everyone if subject.low):
        model = starter([subject for subject in everyone if subject.name != held], recipe)
        tested = [subject for subject in everyone if subject.name == held]
        scores.add(model, [subject for subject in tested if subject.low.labels is not None], "low", stated=False)
        for subject in tested:
            result = neuroparc.parcellate(model, subject.low.profiles, side=subject.side)
            y = {structure.name: structure.y for structure in result.structures}
            in_order = y["prefrontal"] > y["motor"] > y["parietal"]
            print(
                held, subject.side, result.provenance["ScanQuality"], f"in order: {in_order}", *result.quality.reasons
            )
    print(scores, *(f"{name}: {np.mean(own):.2f}" for name, own in scores.by_structure.items()), sep="\n")
    print(neuroparc.load_model(starter(everyone, recipe).save(SHIPPED / f"{STARTER}.npz", overwrite=True)))
    (SHIPPED / f".{STARTER}.npz.neuroparc").unlink()  # the guard's record
