"""Accuracy on left-out people: the figures in docs/validation.md.

Usage: python scripts/accuracy.py DATA [designs|baselines|ablation|models|choice|known ...]

DATA holds the cohorts clinical/, tracked/, hcp-zones/ and hcp-vim/.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measures import Scores, mean_dice, people_left_out

from neuroparc import settings
from neuroparc.cohort.evaluate import score_model
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.scans import ScanReader
from neuroparc.cohort.train import Recipe, fit_model, on_one_side, vet_for
from neuroparc.data.profiles import Subject
from neuroparc.io.cohort import read_cohort
from neuroparc.io.model import Model
from neuroparc.io.tables import read_targets
from neuroparc.method import calibration, fit
from neuroparc.subject.parcellate import Known, label_scan


def high_only(subjects: list[Subject]) -> list[Subject]:
    return [replace(subject, low=None) for subject in subjects if subject.high]


def one_pair(subjects: list[Subject]) -> list[Subject]:
    name = next(subject.name for subject in subjects if subject.high and subject.low)
    return [s for s in subjects if s.name == name] + high_only([s for s in subjects if s.name != name])


DESIGNS: dict[str, Callable[[list[Subject]], list[Subject]]] = {
    "all pairs": lambda s: s,
    "one pair": one_pair,
    "no pair": lambda s: [replace(x, high=None, low=replace(x.low, labels=None)) for x in s[:2]] + high_only(s[2:]),
    "high only": high_only,
}


@cache
def read(name: str, table: str = "cohort.tsv") -> tuple[list[Subject], list[Subject]]:
    """The table's rows; and the further low-quality scans that lie beside theirs, which are only ever tested."""
    folder = Path(sys.argv[1]) / name
    targets = read_targets(folder / "targets.tsv") if (folder / "targets.tsv").exists() else None
    rows = read_cohort(folder / table)
    repeats = [
        {
            "subject": row.subject,
            "side": row.side,
            "session": path.name,
            "seed": row.seed,
            "lq": path,
            "labels": row.labels,
        }
        for row in rows
        for path in (sorted(row.lq.parent.glob("lq[2-9].nii.gz")) if row.lq else ())
    ]
    options = ScanReader(targets), 0 if name == "hcp-vim" else None, None, 1
    return read_subjects(folder / table, *options), read_subjects(repeats, *options) if repeats else []


def quality_of(name: str) -> str:
    return "high" if name == "hcp-vim" else "low"


def trained(
    name: str, design: str = "all pairs", kind: str = "ard", table: str = "cohort.tsv"
) -> Iterator[tuple[Model, list[Subject], list[Subject]]]:
    """Each fold's model, training rows and test rows."""
    subjects, repeats = read(name, table)
    for training, tested in people_left_out(subjects, quality_of(name)):
        training, held = DESIGNS[design](training), {subject.name for subject in tested}
        yield fit_model(training, Recipe(kind)), training, tested + [s for s in repeats if s.name in held]


def scored(name: str, *how: str) -> Scores:
    scores = Scores()
    for model, _, tested in trained(name, *how):
        scores.add(model, tested, quality_of(name))
    return scores


def designs() -> None:
    cases = [("clinical", design) for design in ("all pairs", "one pair", "high only")]
    cases += [("hcp-vim", "all pairs"), ("hcp-zones", "all pairs"), *(("tracked", design) for design in DESIGNS)]
    for name, design in cases:
        scores = scored(name, design)
        print(f"{name}, {design}: {scores}", *filter(None, scores.flagged), sep="\n  ", flush=True)
    cut = [mean_dice(s.high.atlas[:, 0] > 0.5, s.high.labels, [1]) for s in read("hcp-vim")[0]]
    print(f"hcp-vim, the atlas cut at 0.5: {np.mean(cut):.3f}")


def baselines() -> None:
    """The methods of `evaluate`, averaged as `Scores` does."""
    for name, design in [
        *((name, "all pairs") for name in ("clinical", "hcp-vim", "hcp-zones", "tracked")),
        ("tracked", "one pair"),
    ]:
        found: dict[str, dict[tuple[str, str], list[float]]] = {}
        for model, training, tested in trained(name, design):
            everyone, recipe = on_one_side(training + tested, Recipe())
            training, tested = vet_for(everyone[: len(training)], recipe).subjects, everyone[len(training) :]
            for trial in score_model(model, training, tested, recipe, quality_of(name)):
                overlap = np.mean([row["dice"] for row in trial.rows if row["reference_share"]])
                found.setdefault(trial.method, {}).setdefault((trial.subject, trial.side), []).append(overlap)
        means = (f"{method} {np.mean([np.mean(own) for own in seeds.values()]):.3f}" for method, seeds in found.items())
        print(f"{name}, {design}:", *means, sep=" | ", flush=True)


def choice() -> None:
    """Dice when the scan chooses its classifier, and when its quality is stated."""
    for name, design in [(name, design) for name in ("tracked", "clinical") for design in ("all pairs", "high only")]:
        scores = {(quality, stated): Scores() for quality in ("low", "high") for stated in (False, True)}
        for model, _, tested in trained(name, design):
            for (quality, stated), own in scores.items():
                own.add(model, [subject for subject in tested if getattr(subject, quality)], quality, stated)
        cells = (f"{q}: {scores[q, False].dice:.3f} chosen, {scores[q, True].dice:.3f} stated" for q in ("low", "high"))
        print(f"{name}, {design}:", *cells, sep=" | ", flush=True)


def models() -> None:
    print("model | clinical | hcp-vim | hcp-zones | tracked | tracked, dense")
    for kind in ("ard", "structured-ard", "spike-slab", "copula"):
        cells = [scored(name, "all pairs", kind) for name in ("clinical", "hcp-vim", "hcp-zones", "tracked")]
        cells.append(scored("tracked", "all pairs", kind, "cohort_dense.tsv"))
        print(kind, *(f"{cell.dice:.3f}" for cell in cells), sep=" | ", flush=True)


def known() -> None:
    rng, rows = np.random.default_rng(0), []
    for model, _, tested in trained("tracked"):
        for scan in (subject.low for subject in tested):
            told = rng.choice(len(scan.labels), 10, replace=False)
            given, truth = Known(told, model.values.searchsorted(scan.labels[told])), np.delete(scan.labels, told)
            maps = (label_scan(model, scan.profiles, None, "low", own).labels for own in (None, given))
            rows.append([mean_dice(np.delete(labels, told), truth, np.unique(truth)) for labels in maps])
    print("Ten known voxels: Dice on the others goes from {:.3f} to {:.3f}".format(*np.mean(rows, axis=0)))


def ablation() -> None:
    """Each row takes one part away."""

    def without(term: str) -> dict:
        def prior(*arguments):
            return {name: (0, 0) if name == term else own for name, own in calibration.blend_prior(*arguments).items()}

        return {"method.fit.blend_prior": prior}

    def low_only(task, frame, atlas, high, low):
        return evidence(task, frame, atlas, *(([], low) if any(e.classes is not None for e in low) else (high, low)))

    evidence = fit.fit_evidence
    changes = {
        "nothing (the default)": {},
        "the transfer: high-quality scans give only their labels": {"method.fit.fit_evidence": low_only},
        "pooled connectivity": without("pooled"),
        "the linear classifier": without("linear"),
        "aligning by profiles": without("aligned_atlas"),
        "the protocol's bias": without("bias"),
        "the expected-Dice decision": {"subject.parcellate.decide": lambda p, *_: p.argmax(axis=1)},
    }
    cases = [("clinical", "all pairs"), ("clinical", "one pair"), ("hcp-zones", "all pairs"), ("hcp-zones", "one pair")]
    cases += [("tracked", "all pairs"), ("tracked", "one pair")]
    print("without", *map(", ".join, cases), sep=" | ")
    for name, patches in changes.items():
        with ExitStack() as stack:
            stack.enter_context(patch.object(settings, "FIELD_SUBJECTS", 0))  # the field does not change the map
            for target, value in patches.items():
                stack.enter_context(patch(f"neuroparc.{target}", value))
            print(name, *(f"{scored(*case).dice:.3f}" for case in cases), sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (designs, baselines, ablation, models, choice, known)}
    for part in sys.argv[2:] or parts:
        parts[part]()
