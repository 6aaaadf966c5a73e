"""Train a model on a cohort."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from neuroparc import __version__
from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.cohort import Vetted, vet
from neuroparc.checks.labels import labelled
from neuroparc.checks.people import scans_of
from neuroparc.checks.priors import check_atlas
from neuroparc.checks.side import Hemisphere, side_of
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.scans import ScanReader
from neuroparc.data.labels import Label, label_table
from neuroparc.data.mirror import mirror_subject
from neuroparc.data.pose import turned_alike
from neuroparc.data.profiles import Profiles, Subject
from neuroparc.data.targets import listing
from neuroparc.errors import InputError, warn
from neuroparc.io.cohort import Cohort, cohort_name
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_label_names
from neuroparc.method.fit import fit_cohort
from neuroparc.method.fit_evidence import Task
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.linalg import one_blas_thread
from neuroparc.settings import STREAMLINES, VOXEL_SIZE

log = logging.getLogger(__name__)

MODELS = ("ard", "structured-ard", "spike-slab", "copula")


@dataclass(frozen=True)
class Recipe:
    """What the user asked of a model, apart from its data."""

    kind: str = "ard"
    names: tuple[Label, ...] = ()
    side: str | None = None  # "both" once the right seeds have been mirrored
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
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
) -> Model:
    """Learn a model from a cohort. Each subject that is left out, or is unlike the others, is named in a warning.

    cohort: a cohort table, or its rows as dicts of paths or nibabel images.
    model: the classifier, one of "ard", "structured-ard", "spike-slab" and "copula".
    targets: a table that names a stack's volumes, in order.
    label_names: a table of the labels' index, name and optional color.
    label_threshold: make one structure, label 1, of everything above this value.
    side: use the rows of this hemisphere, "left" or "right". By default, rows of both train one model for both.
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
    return fit_model(read_subjects(cohort, reader, label_threshold, side, jobs, scheduler), recipe)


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


def fit_model(subjects: list[Subject], recipe: Recipe) -> Model:
    """Vet subjects that are in memory, and train on them."""
    subjects, recipe = on_one_side(subjects, recipe)
    cohort = vet_for(subjects, recipe)
    warn_of(cohort.findings)
    return fit_vetted(cohort, recipe)


def on_one_side(subjects: list[Subject], recipe: Recipe) -> tuple[list[Subject], Recipe]:
    """If there are seeds of both sides, the subjects with the right ones mirrored, and a recipe for "both"."""
    sides = [s.side or side_of(next(iter(scans_of(s).values())).profiles) for s in subjects]
    if recipe.side != "both" and (recipe.side or not {"left", "right"} <= set(sides)):
        return subjects, recipe
    if unknown := [subject.name for subject, side in zip(subjects, sides, strict=True) if side is None]:
        raise InputError(f"{recipe.source}: it has both sides, but none for {listing(unknown)}. Fill the side column.")
    for side in ("left", "right"):  # before mirroring, so that a refusal names the side that the user knows
        own = [
            scan.profiles for s, at in zip(subjects, sides, strict=True) if at == side for scan in scans_of(s).values()
        ]
        if own:
            Hemisphere.of(own, side)
    subjects = [replace(subject, side=side) for subject, side in zip(subjects, sides, strict=True)]
    return [mirror_subject(s) if s.side == "right" else s for s in subjects], replace(recipe, side="both")


@one_blas_thread()
def vet_for(subjects: list[Subject], recipe: Recipe) -> Vetted:
    """The subjects are on one side."""
    side = "left" if recipe.side == "both" else recipe.side
    return vet(turned_alike(subjects), recipe.source, side, recipe.like.targets if recipe.like else None)


def warn_of(findings: Iterable[str]) -> None:
    for finding in findings:
        warn(finding)


@one_blas_thread()
def fit_vetted(cohort: Vetted, recipe: Recipe) -> Model:
    values, subjects = recipe.like.values if recipe.like else cohort.values, cohort.subjects
    high, low = ([scan.profiles for s in subjects if (scan := getattr(s, quality))] for quality in ("high", "low"))
    first, background = next((scan for scan in high + low if scan.method), (high + low)[0]), bool(values[0] == 0)
    fitted = fit_cohort(subjects, values, Task(recipe.kind, len(values), background, _graph(recipe, high or low)))
    counts = {
        "all": len({subject.name for subject in subjects}),
        "labelled": len({name for name, _ in labelled(subjects)}),
        "high": len(high),
        "low": len(low),
        "paired": len(high) + len(low) - len(subjects),
    }
    converged = all(c.evidence.linear.converged for c in fitted.classifiers.values() if c.evidence.linear)
    model = Model(
        kind=recipe.kind,
        table=label_table(values, recipe.names),
        background=background,
        targets=cohort.targets,
        side="both" if recipe.side == "both" else cohort.side,
        signed=first.signed,
        method=first.method,
        frame=fitted.frame,
        atlas=fitted.atlas,
        classifiers=fitted.classifiers,
        references=cohort.references,
        summary={"version": __version__, "subjects": counts, "converged": converged},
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
            supplied = class_probabilities(scan.atlas, model.values, source, model.frame.settings)
            expected = model.atlas.at(model.frame.locate(seed).place)
            reasons = check_atlas(supplied, scan.atlas.sum(axis=1), expected, seed, model.class_names, source)
            misplaced += [f"{name}: {reason}" for reason in reasons]
    warn_of(dict.fromkeys(misplaced))
    caveat = "In training, some of the supplied atlases did not lie where the labels do."
    return replace(model, caveats=(*model.caveats, caveat)) if misplaced else model


def _graph(recipe: Recipe, scans: list[Profiles]) -> Graph | None:
    if recipe.kind not in ("structured-ard", "spike-slab"):
        return None
    from neuroparc.cohort.neighbours import cohort_graph

    return cohort_graph(scans, recipe.surfaces, recipe.target_atlas)
