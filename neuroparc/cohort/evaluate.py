"""Test a model on subjects that it did not see, beside simpler methods."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.labels import labelled
from neuroparc.checks.people import identify
from neuroparc.cohort.baselines import atlas_of, classifier_of, generic_classifiers
from neuroparc.cohort.evaluation import OURS, Evaluation, Trial
from neuroparc.cohort.executor import executor
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.scans import ScanReader
from neuroparc.cohort.train import Recipe, fit_vetted, on_one_side, recipe_of, vet_for, warn_of
from neuroparc.data.pose import turned
from neuroparc.data.profiles import Subject
from neuroparc.data.targets import match_targets
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.method.decision import decide
from neuroparc.method.metrics import centroid, dice, reliability
from neuroparc.settings import STREAMLINES, VOXEL_SIZE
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
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
) -> Evaluation:
    """Measure accuracy and calibration on people who were left out of training, beside simpler methods.

    Low-quality scans are scored where any has labels, else high-quality ones.

    cohort: a cohort table, or its rows as dicts of paths or nibabel images.
    test: score these subjects instead of cross-validating. Anyone who is in `cohort` too is left out in turn.
    folds: the number of groups that are left out. All of a person's rows, and all copies of a scan, stay in one.
    model: the classifier, one of "ard", "structured-ard", "spike-slab" and "copula".
    targets: a table that names a stack's volumes, in order.
    label_names: a table of the labels' index, name and optional color.
    label_threshold: make one structure, label 1, of everything above this value.
    side: use the rows of this hemisphere, "left" or "right".
    target_surface: meshes of the target vertices, which tell the structured priors which targets adjoin.
    jobs, scheduler: the number of local worker processes, or a Dask scheduler's address or client.
    seed_value, seed_threshold: the seed is these labels of a segmentation, or what lies above this value.
    structure, seed_axis: the seed's brain structure in a CIFTI file, and its axis in a dconn where both hold it.
    surface: the GIFTI mesh of a seed on surface vertices.
    target_atlas: pool dense columns into this atlas's regions.
    aligned, streamlines, voxel_size: how a row's diffusion images are tracked, as in `track`.
    """
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    recipe = recipe_of(cohort, model, label_names, side, target_surface, target_atlas)
    reader = ScanReader.of(targets, reading, aligned, streamlines, voxel_size)
    subjects = read_subjects(cohort, reader, label_threshold, side, jobs, scheduler)
    others = subjects if test is None else read_subjects(test, reader, label_threshold, side, jobs, scheduler)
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
    cross_validating = others is subjects
    everyone, recipe = on_one_side(subjects if cross_validating else subjects + others, recipe)
    subjects = everyone[: len(subjects)]
    others = subjects if cross_validating else everyone[len(subjects) :]
    warn_of(vet_for(subjects, recipe).findings)
    subjects, others = _as_people(subjects, others)
    quality = "low" if any(s.low and s.low.labels is not None for s in others) else "high"
    tested = [s for s in others if (scan := getattr(s, quality)) and scan.labels is not None]
    if not tested:
        raise InputError(f"{recipe.source}: no scan to test has labels. Fill the labels column of the test subjects.")
    plan, trials = _plan(subjects, tested, folds, recipe.source), []
    log.info("Testing %d %s-quality scans in %d fold(s)", len(tested), quality, len(plan))
    for part in executor(jobs, scheduler).map(partial(_run_fold, subjects, tested, recipe, quality), plan, "folds"):
        trials += part
    return Evaluation.of(sorted(trials, key=lambda trial: trial.subject), quality)


def _as_people(subjects: list[Subject], others: list[Subject]) -> tuple[list[Subject], list[Subject]]:
    """Both lists with one name for each person, and with no scan tested twice."""
    named, _ = identify([*subjects, *others])
    training, tested = named[: len(subjects)], named[len(subjects) :]
    if others is not subjects:
        renamed = ((given.name, now.name) for given, now in zip(others, tested, strict=True) if given.name != now.name)
        warn_of(f"Test subject {a} shares a name or a scan with {b}, so they count as one person." for a, b in renamed)
    copies = identify(tested)[1]
    return training, [subject for i, subject in enumerate(tested) if i not in copies]


def _plan(subjects: list[Subject], tested: list[Subject], folds: int, source: str) -> list[Fold]:
    if folds < 2:
        raise InputError(f"--folds is {folds}. Give 2 or more.")
    trained, people = {s.name for s in subjects}, list(dict.fromkeys(s.name for s in tested))
    shared = [name for name in people if name in trained]
    plan = []
    for held in filter(None, [*(set(shared[fold::folds]) for fold in range(folds)), set(people) - trained]):
        kept = [i for i, subject in enumerate(subjects) if subject.name not in held]
        group = [i for i, subject in enumerate(tested) if subject.name in held]
        if not labelled([subjects[i] for i in kept]):
            raise InputError(
                f"{source}: without the subjects being tested, no labelled one is left to train on. "
                "Give at least two, or other subjects with --test."
            )
        plan.append((kept, group))
    return plan


def _run_fold(subjects: list[Subject], tested: list[Subject], recipe: Recipe, quality: str, fold: Fold) -> list[Trial]:
    cohort = vet_for([subjects[i] for i in fold[0]], recipe)
    model = fit_vetted(cohort, recipe)
    return score_model(model, cohort.subjects, [tested[i] for i in fold[1]], recipe, quality)


def score_model(
    model: Model, training: list[Subject], tested: list[Subject], recipe: Recipe, quality: str
) -> list[Trial]:
    """Score a model, and baselines trained on the same subjects, on the tested subjects' scans of one quality."""
    baselines = {"atlas": atlas_of(model)}
    if quality == "low":
        if low := [replace(s, high=None) for s in training if s.low and s.low.labels is not None]:
            alike = replace(recipe, like=model)
            baselines["low-only"] = classifier_of(fit_vetted(vet_for(low, alike), alike), "low")
        if "high" in model.classifiers:
            baselines["high-unchanged"] = classifier_of(model, "high")
    baselines |= generic_classifiers(model, training, quality)
    trials = []
    for subject in tested:
        scan, side = getattr(subject, quality), "left" if model.side == "both" else None  # it is mirrored already
        supplied, truth = scan.atlas, scan.labels
        if supplied is not None:
            supplied = class_probabilities(supplied, model.values, f"The atlas of {subject.name}", model.frame.settings)
        ours = label_scan(model, scan.profiles, scan.atlas, quality, side=side)
        matched = match_targets(turned(scan.profiles, model.targets), model.targets)
        trials.append(_score(OURS, subject, ours, truth))
        for method, predictor in baselines.items():
            p = predictor(matched, supplied)
            labels = model.values[decide(p, ours.seed.sizes, model.background)]
            theirs = replace(ours, labels=labels, probabilities=p[:, model.background :], structures=())
            trials.append(_score(method, subject, theirs, truth))
    return trials


def _score(method: str, subject: Subject, result: Result, truth: np.ndarray) -> Trial:
    seed, rows, tables = result.seed, [], []
    for column, label in enumerate(result.table):
        found, true = result.labels == label.index, truth == label.index
        error = float(np.linalg.norm(centroid(seed, found) - centroid(seed, true)))
        row = {"index": label.index, "name": label.name, "dice": dice(found, true, seed.sizes), "centroid_mm": error}
        row |= {"share": seed.sizes @ found / seed.sizes.sum(), "reference_share": seed.sizes @ true / seed.sizes.sum()}
        if result.structures:
            structure, volume = result.structures[column], float(seed.sizes @ true)
            row["volume_covered"] = int(structure.volume_lo - 1e-3 <= volume <= structure.volume_hi + 1e-3)
            row["centroid_covered"] = int(error <= structure.radius_mm) if np.isfinite(error) else np.nan
        rows.append(row)
        tables.append(reliability(result.probabilities[:, column], true))
    return Trial(method, subject.name, rows, np.array(tables), subject.side or "")
