"""Train a model on a cohort."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from neuroparc import __version__
from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.reference import fit_reference
from neuroparc.checks.side import Hemisphere
from neuroparc.cohort.executor import executor
from neuroparc.data.labels import Label, label_table
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.targets import common_targets, listing, match_targets
from neuroparc.errors import InputError
from neuroparc.io.cohort import Row, read_cohort, read_subject
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model, require_usable
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_label_names, read_targets
from neuroparc.method.fit_cohort import train_cohort
from neuroparc.method.fit_scorer import Method
from neuroparc.method.scorers import Discriminant
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.linalg import one_blas_thread

log = logging.getLogger(__name__)

Cohort: TypeAlias = AnyPath | Iterable[Mapping[str, Any]]
MODELS = ("ard", "structured-ard", "spike-slab", "copula")
MAX_LABELS = 64
_ROWS_WORTH_WORKERS = 24  # with fewer, starting worker processes costs more than it saves


@dataclass(frozen=True)
class Recipe:
    """What the user asked of a model, apart from its data."""

    kind: str = "ard"
    names: tuple[Label, ...] = ()
    side: str | None = None
    source: str = "the cohort"  # how a message names it
    like: Model | None = None  # keep this model's labels and targets, so that the two can be compared
    surfaces: tuple[Source, ...] = ()  # these two tell a structured prior which targets adjoin
    target_atlas: Source | None = None

    def __post_init__(self) -> None:
        if self.kind not in MODELS:
            raise InputError(f"There is no model {self.kind!r}. Choose one of {listing(MODELS)}.")


def train(
    cohort: Cohort,
    *,
    model: str = "ard",
    targets: AnyPath | None = None,
    label_names: AnyPath | None = None,
    label_threshold: float | None = None,
    side: str | None = None,
    target_surface: Source | Sequence[Source] = (),
    jobs: int | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> Model:
    """Learn from a cohort table, or from its rows as dicts of paths or nibabel images."""
    recipe = recipe_of(cohort, model, label_names, side, target_surface, reading.get("target_atlas"))
    return fit_model(read_subjects(cohort, targets, label_threshold, side, jobs, scheduler, reading), recipe)


def recipe_of(
    cohort: Cohort,
    model: str,
    label_names: AnyPath | None,
    side: str | None,
    surfaces: Source | Sequence[Source] = (),
    target_atlas: Source | None = None,
) -> Recipe:
    names = () if label_names is None else read_label_names(label_names)
    surfaces = tuple(surfaces) if isinstance(surfaces, list | tuple) else (surfaces,) if surfaces else ()
    return Recipe(model, names, side, _name(cohort), surfaces=surfaces, target_atlas=target_atlas)


def read_subjects(
    cohort: Cohort,
    targets: AnyPath | None,
    label_threshold: float | None,
    side: str | None,
    jobs: int | None,
    scheduler: Any,
    reading: dict[str, Any],
) -> list[Subject]:
    """Every row of one side, read."""
    rows = read_cohort(cohort, side) if isinstance(cohort, str | PathLike) else _rows(cohort, side)
    if {"left", "right"} <= {row.side for row in rows}:
        raise InputError(f"{_name(cohort)}: it has both sides, and a model serves one. Choose with --side.")
    if empty := [row.subject for row in rows if row.hq is None and row.lq is None]:
        raise InputError(f"{_name(cohort)}: no scan is given for {listing(empty)}. Fill hq or lq, or remove the row.")
    log.info("Reading %d subjects", len(rows))
    table = None if targets is None else read_targets(targets)
    read = partial(read_subject, targets=table, label_threshold=label_threshold, reading=Reading(**reading))
    few = jobs is None and scheduler is None and len(rows) < _ROWS_WORTH_WORKERS
    return executor(1 if few else jobs, scheduler).map(read, rows, "subjects")


@one_blas_thread()
def fit_model(subjects: list[Subject], recipe: Recipe, qualities: tuple[str, ...] = ("high", "low")) -> Model:
    """Train on subjects that are in memory. `qualities` names the classifiers that are wanted."""
    scans = [scan for subject in subjects for scan in (subject.high, subject.low) if scan]
    side = Hemisphere.of(
        [s.profiles for s in scans], recipe.side or next((s.side for s in subjects if s.side), None)
    ).side
    values = recipe.like.values if recipe.like else label_values(subjects, recipe.source)
    first = next((scan.profiles for scan in scans if scan.profiles.method), scans[0].profiles)
    for scan in scans:
        require_usable(scan.profiles, first.signed, first.method)
    targets = recipe.like.targets if recipe.like else common_targets([scan.profiles for scan in scans])
    subjects = [prepare(subject, targets, values) for subject in subjects]
    high, low = ([scan.profiles for s in subjects if (scan := getattr(s, quality))] for quality in ("high", "low"))
    references = {name: fit_reference(seen, side or None) for name, seen in (("high", high), ("low", low)) if seen}
    method = Method(recipe.kind, len(values), len(targets), _graph(recipe, high or low))
    trained = train_cohort(subjects, method, qualities)
    scorers = [classifier.scorer for classifier in trained.classifiers.values()]
    summary = {
        "version": __version__,
        "subjects": {
            "all": len(subjects),
            "labelled": sum(bool(_labelled(subject)) for subject in subjects),
            "high": len(high),
            "low": len(low),
            "paired": len(high) + len(low) - len(subjects),
        },
        "converged": all(s.linear.converged and s.nonlinear.converged for s in scorers if isinstance(s, Discriminant)),
        **trained.figures,
    }
    return Model(
        kind=recipe.kind,
        table=label_table(values, recipe.names),
        background=bool(values[0] == 0),
        targets=targets,
        side=side or None,
        signed=first.signed,
        method=first.method,
        needs_atlas=any(scan.atlas is not None for subject in subjects for scan in _labelled(subject)),
        frame=trained.frame,
        atlas=trained.atlas,
        classifiers=trained.classifiers,
        references=references,
        summary=summary,
    )


def _name(cohort: Cohort) -> str:
    return str(cohort) if isinstance(cohort, str | PathLike) else "the cohort"


def _rows(records: Iterable[Mapping[str, Any]], side: str | None) -> list[Row]:
    columns = [field.name for field in fields(Row)][1:]
    rows = [
        Row(str(record.get("subject", number + 1)), **{name: record.get(name) or None for name in columns})
        for number, record in enumerate(records)
    ]
    if not (rows := [row for row in rows if side is None or row.side in (side, None)]):
        raise InputError(f"The cohort has no rows{f' for the {side} side' if side else ''}. Give at least one.")
    return rows


def _labelled(subject: Subject) -> list[Scan]:
    return [scan for scan in (subject.high, subject.low) if scan and scan.labels is not None]


def label_values(subjects: list[Subject], source: str) -> np.ndarray:
    """The classes' label values, ascending, once the labels and atlases are fit to train on."""
    scans = [(subject.name, scan) for subject in subjects for scan in _labelled(subject)]
    if not scans:
        raise InputError(f"{source}: no scan has labels. Fill the labels column, or make some with `neuroparc label`.")
    if blank := dict.fromkeys(name for name, scan in scans if not np.any(scan.labels)):
        raise InputError(
            f"{source}: the labels of {listing(blank)} are 0 all over the seed. "
            "Check their side and --label-threshold, or remove the row."
        )
    if 0 < len(bare := [name for name, scan in scans if scan.atlas is None]) < len(scans):
        raise InputError(
            f"{source}: no atlas is given for {listing(dict.fromkeys(bare))}. "
            "Give one for every labelled subject, or for none."
        )
    values = np.unique(np.concatenate([np.unique(np.asarray(scan.labels)) for _, scan in scans]))
    if len(values) == 1:
        raise InputError(f"{source}: every seed voxel has the label {values[0]}. Give labels that divide the seed.")
    if np.count_nonzero(values) > MAX_LABELS:
        raise InputError(
            f"{source}: the labels take {np.count_nonzero(values)} values, and the limit is {MAX_LABELS}. "
            "If they are counts or scores of one structure, give --label-threshold T."
        )
    return values


def prepare(subject: Subject, targets: Targets, values: np.ndarray) -> Subject:
    """Its scans with a model's columns, class numbers for labels, and an atlas column for each class."""

    def convert(scan: Scan) -> Scan:
        labels = None if scan.labels is None else np.searchsorted(values, scan.labels)
        source = f"The atlas of {scan.profiles.source}"
        atlas = None if scan.atlas is None else class_probabilities(scan.atlas, values, source)
        return Scan(match_targets(scan.profiles, targets), labels, atlas)

    return replace(subject, high=subject.high and convert(subject.high), low=subject.low and convert(subject.low))


def _graph(recipe: Recipe, scans: list[Profiles]) -> Graph | None:
    if recipe.kind not in ("structured-ard", "spike-slab"):
        return None
    from neuroparc.cohort.neighbours import cohort_graph

    return cohort_graph(scans, recipe.surfaces, recipe.target_atlas)
