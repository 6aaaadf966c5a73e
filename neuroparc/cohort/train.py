"""Train a model on a cohort."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroparc import __version__
from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.cohort import Vetted, vet
from neuroparc.checks.labels import labelled
from neuroparc.checks.priors import check_atlas
from neuroparc.cohort.reading import read_subjects
from neuroparc.data.labels import Label, label_table
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.targets import listing, match_targets
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.cohort import Cohort, cohort_name
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_label_names
from neuroparc.method.fit_cohort import train_cohort
from neuroparc.method.fit_scorer import Method
from neuroparc.method.scorers import Discriminant
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.linalg import one_blas_thread

log = logging.getLogger(__name__)

MODELS = ("ard", "structured-ard", "spike-slab", "copula")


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
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
) -> Model:
    """Learn a model from a cohort. Each subject that is left out, or is unlike the others, is named in a warning.

    cohort: a cohort table, or its rows as dicts of paths or nibabel images.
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
    """
    reading = vars(Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas))
    recipe = recipe_of(cohort, model, label_names, side, target_surface, target_atlas)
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
    return Recipe(model, names, side, cohort_name(cohort), surfaces=surfaces, target_atlas=target_atlas)


def fit_model(subjects: list[Subject], recipe: Recipe, qualities: tuple[str, ...] = ("high", "low")) -> Model:
    """Vet subjects that are in memory, and train on them. `qualities` names the classifiers that are wanted."""
    cohort = vet_for(subjects, recipe)
    warn_of(cohort.findings)
    return fit_vetted(cohort, recipe, qualities)


@one_blas_thread()
def vet_for(subjects: list[Subject], recipe: Recipe) -> Vetted:
    return vet(subjects, recipe.source, recipe.side, recipe.like.targets if recipe.like else None)


def warn_of(findings: Iterable[str]) -> None:
    for finding in findings:
        warnings.warn(finding, InputWarning, stacklevel=3)


@one_blas_thread()
def fit_vetted(cohort: Vetted, recipe: Recipe, qualities: tuple[str, ...] = ("high", "low")) -> Model:
    values, targets = recipe.like.values if recipe.like else cohort.values, cohort.targets
    subjects = [prepare(subject, targets, values) for subject in cohort.subjects]
    high, low = ([scan.profiles for s in subjects if (scan := getattr(s, quality))] for quality in ("high", "low"))
    first = next((scan for scan in high + low if scan.method), (high + low)[0])
    method = Method(recipe.kind, len(values), len(targets), _graph(recipe, high or low))
    trained = train_cohort(subjects, method, qualities)
    scorers = [classifier.scorer for classifier in trained.classifiers.values()]
    summary = {
        "version": __version__,
        "subjects": {
            "all": len(subjects),
            "labelled": sum(bool(labelled([subject])) for subject in subjects),
            "high": len(high),
            "low": len(low),
            "paired": len(high) + len(low) - len(subjects),
        },
        "converged": all(s.linear.converged and s.nonlinear.converged for s in scorers if isinstance(s, Discriminant)),
        **trained.figures,
    }
    model = Model(
        kind=recipe.kind,
        table=label_table(values, recipe.names),
        background=bool(values[0] == 0),
        targets=targets,
        side=cohort.side,
        signed=first.signed,
        method=first.method,
        needs_atlas=any(scan.atlas is not None for _, scan in labelled(subjects)),
        frame=trained.frame,
        atlas=trained.atlas,
        classifiers=trained.classifiers,
        references=cohort.references,
        summary=summary,
        sizes=None if recipe.like else cohort.sizes,
        bilateral=cohort.bilateral,
        caveats=cohort.caveats,
    )
    return _with_atlases_checked(model, subjects)


def _with_atlases_checked(model: Model, subjects: list[Subject]) -> Model:
    """Name the training subjects whose atlas `parcellate` would flag. That needs the atlas learned from the labels."""
    misplaced = []
    for name, scan in labelled(subjects):
        if scan.atlas is not None:
            seed, source = scan.profiles.seed, f"The atlas of {name}"
            expected = model.atlas.at(model.frame.locate(seed)[0])
            misplaced += [
                f"{name}: {text}" for text in check_atlas(scan.atlas, expected, seed, model.class_names, source)
            ]
    warn_of(dict.fromkeys(misplaced))
    caveat = "In training, some of the supplied atlases did not lie where the labels do."
    return replace(model, caveats=(*model.caveats, caveat)) if misplaced else model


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
