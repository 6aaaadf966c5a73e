"""Test a model on subjects that it did not see, beside simpler methods."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neuroparc.cohort.baselines import atlas_of, classifier_of, generic_classifiers
from neuroparc.cohort.evaluation import OURS, Evaluation, Trial
from neuroparc.cohort.executor import executor
from neuroparc.cohort.train import Cohort, Recipe, fit_model, prepare, read_subjects, recipe_of
from neuroparc.data.profiles import Subject
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model
from neuroparc.io.result import Result
from neuroparc.method.decision import decide
from neuroparc.method.metrics import centroid, dice, reliability
from neuroparc.subject.parcellate import label_scan

log = logging.getLogger(__name__)

Fold = tuple[list[int], list[int]]  # positions among the training subjects, and among the test subjects
FOLDS = 4


def evaluate(
    cohort: Cohort,
    *,
    test: Cohort | None = None,
    folds: int = FOLDS,
    model: str = "ard",
    targets: AnyPath | None = None,
    label_names: AnyPath | None = None,
    label_threshold: float | None = None,
    side: str | None = None,
    target_surface: Source | Sequence[Source] = (),
    jobs: int | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> Evaluation:
    """Cross-validate by subject, or train on `cohort` and score `test`. A subject in both is left out in turn.

    Low-quality scans are scored where any has labels, else high-quality ones.
    """
    recipe = recipe_of(cohort, model, label_names, side, target_surface, reading.get("target_atlas"))
    read = partial(read_subjects, targets=targets, label_threshold=label_threshold, side=side, reading=reading)
    subjects = read(cohort, jobs=jobs, scheduler=scheduler)
    others = subjects if test is None else read(test, jobs=jobs, scheduler=scheduler)
    return compare(subjects, others, recipe, folds, jobs, scheduler)


def compare(
    subjects: list[Subject],
    others: list[Subject],
    recipe: Recipe,
    folds: int = FOLDS,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Evaluation:
    """`evaluate`, for subjects in memory."""
    quality = "low" if any(s.low and s.low.labels is not None for s in others) else "high"
    tested = [s for s in others if (scan := getattr(s, quality)) and scan.labels is not None]
    if not tested:
        raise InputError(f"{recipe.source}: no scan to test has labels. Fill the labels column of the test subjects.")
    plan, trials = _plan(subjects, tested, folds, recipe.source), []
    log.info("Testing %d %s-quality scans in %d fold(s)", len(tested), quality, len(plan))
    for part in executor(jobs, scheduler).map(partial(_run_fold, subjects, tested, recipe, quality), plan, "folds"):
        trials += part
    return Evaluation.of(sorted(trials, key=lambda trial: trial.subject), quality)


def _plan(subjects: list[Subject], tested: list[Subject], folds: int, source: str) -> list[Fold]:
    if folds < 2:
        raise InputError(f"--folds is {folds}. Give 2 or more.")
    names, wanted = ([s.name.casefold().removeprefix("sub-") for s in group] for group in (subjects, tested))
    shared = [i for i, name in enumerate(wanted) if name in names]
    groups = [shared[fold::folds] for fold in range(folds)] + [sorted(set(range(len(tested))) - set(shared))]
    plan = []
    for group in filter(None, groups):
        held = {wanted[i] for i in group}
        kept = [i for i, name in enumerate(names) if name not in held]
        if not any(scan and scan.labels is not None for i in kept for scan in (subjects[i].high, subjects[i].low)):
            raise InputError(
                f"{source}: without the subjects being tested, no labelled one is left to train on. "
                "Give at least two, or other subjects with --test."
            )
        plan.append((kept, group))
    return plan


def _run_fold(subjects: list[Subject], tested: list[Subject], recipe: Recipe, quality: str, fold: Fold) -> list[Trial]:
    training = [subjects[i] for i in fold[0]]
    model = fit_model(training, recipe, ("high", "low") if quality == "low" else ("high",))
    return score_model(model, training, [tested[i] for i in fold[1]], recipe, quality)


def score_model(
    model: Model, training: list[Subject], tested: list[Subject], recipe: Recipe, quality: str
) -> list[Trial]:
    """Score a model, and baselines trained on the same subjects, on the tested subjects' scans of one quality."""
    baselines = {"atlas": atlas_of(model)}
    if quality == "low":
        if low := [replace(s, high=None) for s in training if s.low and s.low.labels is not None]:
            baselines["low-only"] = classifier_of(fit_model(low, replace(recipe, like=model), ("low",)), "low")
        if "high" in model.classifiers:
            baselines["high-unchanged"] = classifier_of(model, "high")
    baselines |= generic_classifiers(model, [prepare(s, model.targets, model.values) for s in training], quality)
    trials = []
    for subject in tested:
        raw, scan = getattr(subject, quality), getattr(prepare(subject, model.targets, model.values), quality)
        ours, truth = label_scan(model, raw.profiles, scan.atlas, quality), raw.labels
        trials.append(_score(OURS, subject.name, ours, truth))
        for method, predictor in baselines.items():
            p = predictor(scan)
            labels = model.values[decide(p, ours.seed.sizes, model.background)]
            theirs = replace(ours, labels=labels, probabilities=p[:, model.background :], structures=())
            trials.append(_score(method, subject.name, theirs, truth))
    return trials


def _score(method: str, subject: str, result: Result, truth: np.ndarray) -> Trial:
    seed, rows, tables = result.seed, [], []
    for column, label in enumerate(result.table):
        found, true = result.labels == label.index, truth == label.index
        error = float(np.linalg.norm(centroid(seed, found) - centroid(seed, true)))
        row = {"index": label.index, "name": label.name, "dice": dice(found, true, seed.sizes), "centroid_mm": error}
        if result.structures:
            structure, volume = result.structures[column], float(seed.sizes @ true)
            row["volume_covered"] = int(structure.volume_lo - 1e-3 <= volume <= structure.volume_hi + 1e-3)
            row["centroid_covered"] = int(error <= structure.radius_mm) if np.isfinite(error) else np.nan
        rows.append(row)
        tables.append(reliability(result.probabilities[:, column], true))
    return Trial(method, subject, rows, np.array(tables))
