"""Accuracy on left-out subjects: the figures in docs/validation.md.

Usage: python scripts/accuracy.py DATA [methods|models|ablation|joint|known ...]

DATA holds the cohorts tracked/, hcp-zones/ and hcp-vim/. Four folds of subjects are left out in turn.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from neuroparc.method.scorers import nonlinear_design

from neuroparc.atlas import frame
from neuroparc.cohort.evaluate import score_model
from neuroparc.cohort.evaluation import Evaluation
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.train import Recipe, fit_model, prepare
from neuroparc.data.profiles import Subject
from neuroparc.io.model import Model
from neuroparc.method import calibration, protocol
from neuroparc.method import fit_scorer as scorer
from neuroparc.method.metrics import calibration_error, dice, reliability
from neuroparc.models.field.inla import projection
from neuroparc.models.field.knots import place_knots
from neuroparc.models.field.sampling import sharpening
from neuroparc.models.linear.fit import refit_linear
from neuroparc.subject.parcellate import Known, label_scan

Design = Callable[[list[Subject]], list[Subject]]


def high_only(subjects: list[Subject]) -> list[Subject]:
    return [replace(subject, low=None) for subject in subjects]


DESIGNS: dict[str, Design] = {
    "all pairs": lambda s: s,
    "one pair": lambda s: s[:1] + high_only(s[1:]),
    "no pair": lambda s: [replace(x, high=None, low=replace(x.low, labels=None)) for x in s[:2]] + high_only(s[2:]),
    "high only": high_only,
}


@cache
def read(name: str, table: str = "cohort.tsv") -> list[Subject]:
    folder = Path(sys.argv[1]) / name
    targets = folder / "targets.tsv" if (folder / "targets.tsv").exists() else None
    return read_subjects(folder / table, targets, 0 if name == "hcp-vim" else None, None, 1, None, {})


def folds(subjects: list[Subject], design: str) -> Iterator[tuple[list[Subject], list[Subject]]]:
    """Training and test subjects. Each fold gives its low-quality scans to different training subjects."""
    count = min(4, len(subjects))
    for fold in range(count):
        rest = [subject for i, subject in enumerate(subjects) if i % count != fold]
        yield DESIGNS[design](rest[3 * fold :] + rest[: 3 * fold]), subjects[fold::count]


def trained(subjects: list[Subject], design: str, kind: str = "ard") -> Iterator[tuple[Model, Subject, str]]:
    quality = "low" if subjects[0].low else "high"
    for training, tested in folds(subjects, design):
        model = fit_model(training, Recipe(kind), (quality,))
        yield from ((model, subject, quality) for subject in tested)


def score(
    model: Model, subject: Subject, quality: str, told: np.ndarray | None = None, use: bool = True
) -> list[float]:
    """Dice, log loss and the calibration table of the most probable label, outside the voxels `told`."""
    scan = getattr(prepare(subject, model.targets, model.values), quality)
    known = Known(told, scan.labels[told]) if told is not None and use else None
    result = label_scan(model, scan.profiles, scan.atlas, quality, known)
    rest = np.delete(np.arange(len(result.seed)), [] if told is None else told)
    p, truth = result.probabilities[rest], scan.labels[rest]
    p = np.column_stack([1 - p.sum(axis=1), p]) if model.background else p
    overlap = [
        dice(result.labels[rest] == k.index, model.values[truth] == k.index, np.ones(len(rest))) for k in model.table
    ]
    loss = -np.log(np.maximum(p[np.arange(len(p)), truth], 1e-9)).mean()
    return [np.nanmean(overlap), loss, *reliability(p.max(axis=1), p.argmax(axis=1) == truth).ravel()]


def figure(subjects: list[Subject], design: str = "all pairs", kind: str = "ard", detail: bool = False) -> str:
    rows = np.array([score(*case) for case in trained(subjects, design, kind)])
    error = calibration_error(rows[:, 2:].sum(axis=0).reshape(3, -1))
    return f"{rows[:, 0].mean():.3f}" + (f" (log loss {rows[:, 1].mean():.3f}, top-label ECE {error:.3f})" * detail)


def methods() -> None:
    cases = [("tracked", design, "low") for design in DESIGNS] + [("tracked", "all pairs", "high")]
    for name, design, quality in [*cases, ("hcp-zones", "all pairs", "low"), ("hcp-vim", "all pairs", "high")]:
        trials = []
        for training, tested in folds(read(name), design):
            trials += score_model(fit_model(training, Recipe()), training, tested, Recipe(), quality)
        evaluation = Evaluation.of(trials, quality)
        print(f"\n{name}, {design}; standard error {evaluation.summary[0]['dice_se']:.3f}\n{evaluation}")
    for name in ("tracked", "hcp-zones"):
        with patch.object(frame, "_stretched", scaled_by_axis), patch.object(frame, "_bend", no_warp):
            print(f"{name}, atlas by centred and scaled position:", atlas_alone(read(name)))
    cut = [dice(s.high.atlas[:, 0] > 0.5, s.high.labels > 0, s.high.profiles.seed.sizes) for s in read("hcp-vim")]
    print(f"hcp-vim, atlas cut at 0.5: {np.mean(cut):.3f}")


def models() -> None:
    for design in DESIGNS:
        print(f"ard, {design}:", figure(read("tracked"), design, detail=True))
    for kind in ("ard", "structured-ard", "spike-slab", "copula"):
        cohorts = read("tracked"), read("tracked", "cohort_dense.tsv"), read("hcp-zones"), read("hcp-vim")
        print(kind, *(figure(subjects, kind=kind) for subjects in cohorts), sep=" | ")


def known() -> None:
    rng, rows = np.random.default_rng(0), []
    for model, subject, quality in trained(read("tracked"), "all pairs"):
        for _ in range(3):
            told = rng.choice(len(subject.low.labels), 10, replace=False)
            rows.append([score(model, subject, quality, told, use)[0] for use in (False, True)])
    before, after = np.reshape(rows, (-1, 3, 2)).mean(axis=1).T
    print(
        f"Ten known voxels: Dice {before.mean():.3f} -> {after.mean():.3f};", f"{np.sum(after > before)} subjects gain"
    )


def scaled_by_axis(seed, covariance):
    return (
        (seed.xyz - seed.xyz.mean(axis=0)) / seed.xyz.std(axis=0) * np.sqrt(covariance.diagonal() / covariance.trace())
    )


def no_warp(*_):
    return np.zeros((10, 3))


def atlas_alone(subjects: list[Subject]) -> str:
    with (
        patch("neuroparc.method.calibration._LEARNED_ATLASES", [0, 1, 0]),
        patch("neuroparc.method.calibration._DISCRIMINANT", [0, 0]),
        patch("neuroparc.method.fit_classifier.calibrate", lambda *arguments: arguments[-1]),
    ):
        return figure(subjects)


def joint() -> None:
    """The nonlinear classifier alone, on low-quality scans: tempered, and fitted jointly with a field per subject."""
    fit, reach, scale, modes = scorer.Method.fit, 0.8, 4.4, 70  # the field learned on this cohort, in radii and logits

    def fit_jointly(self, rows, like=None):
        fitted, where = fit(self, rows, like), rows.design[:, self.n_targets :]
        X, weights, fields = nonlinear_design(fitted.basis, rows.context, where), fitted.nonlinear, []
        for own in (rows.subject == subject for subject in np.unique(rows.subject)):
            knots = place_knots(where[own, :3] / 3, 300)
            root = np.linalg.inv(knots.operator(reach))
            u, s, _ = np.linalg.svd(projection(knots.nodes, knots.unit_weights(root), len(root)) @ root, False)
            fields.append(np.zeros((len(X), modes), np.float32))
            fields[-1][own] = (u * s)[:, :modes]
        d, both, a = X.shape[1], np.hstack([X, *fields]), sharpening(scale)
        variance = np.r_[a**2 * weights.relevance, np.full(both.shape[1] - d, scale**2 / 2)]
        prior = replace(
            weights, mean=np.zeros((len(variance), self.n_classes)), centre=0 * variance, relevance=variance
        )
        found = refit_linear(prior, both, rows.classes, weight=rows.weight / rows.weight.mean())
        return replace(fitted, nonlinear=replace(weights, mean=found.mean[:d] / a, intercept=found.intercept / a))

    subjects = [replace(subject, high=None) for subject in read("tracked")]
    for name, method in (("tempered", fit), ("joint", fit_jointly)):
        with patch.object(calibration, "_DISCRIMINANT", [0.0, 0.6]), patch.object(scorer.Method, "fit", method):
            start = time.process_time()
            print(name, figure(subjects, detail=True), f"{time.process_time() - start:.0f} s")


def ablation() -> None:
    """Each row takes one part away. A blend term whose expected trust is 0 stays at 0."""
    fit = scorer.Method.fit
    changes = {
        "nothing (the default)": {},
        "warping the seed's shape": {"prior.frame._bend": no_warp},
        "aligning by profiles": {"classifier.fit_warp": no_warp, "training.alignment.fit_warp": no_warp},
        "the nonlinear classifier": {"training.calibration._DISCRIMINANT": [0.6, 0.0]},
        "the sparse linear classifier": {"training.calibration._DISCRIMINANT": [0.0, 0.6]},
        "each voxel's surroundings": {"models.scorers._CONTEXT_SCALE": 0.0},
        "high-quality scans in the fits": {
            "training.scorer.Method.fit": lambda self, rows, like=None: fit(
                self, rows[rows.real] if rows.real.any() else rows, None
            )
        },
        "matching the blur": {"training.cohort.matching_sigma": lambda *_: 0.0},
        "the protocol's bias": {"training.cohort.stand_ins": lambda high, low: protocol.stand_ins(high, [])},
        "tempering": {"training.classifier.subject_worth": lambda subjects: 1300.0},
        "the expected-Dice decision": {"pipeline.parcellate.decide": lambda p, *_: p.argmax(axis=1)},
    }
    print("without | tracked | tracked, one pair | hcp-zones | hcp-vim")
    for name, patches in changes.items():
        with ExitStack() as stack:
            for target, value in patches.items():
                stack.enter_context(patch(f"neuroparc.{target}", value))
            cells = figure(read("tracked")), figure(read("tracked"), "one pair"), figure(read("hcp-zones"))
            print(name, *cells, figure(read("hcp-vim")), sep=" | ", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (methods, models, ablation, joint, known)}
    for name in sys.argv[2:] or parts:
        parts[name]()
