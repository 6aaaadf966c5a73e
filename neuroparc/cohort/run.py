"""`run`: from diffusion images to maps, for one scan or for a study."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nibabel.filebasedimages import FileBasedImage

from neuroparc.checks.resemblance import require_quality
from neuroparc.cohort.batch import Parcellation, batch_reader, parcellate_rows
from neuroparc.cohort.batch_engine import Batch
from neuroparc.cohort.executor import executor
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort, parse_cohort
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model, load_model
from neuroparc.io.outputs import checksum
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.io.study import read_study, with_segmentations
from neuroparc.settings import STREAMLINES, VOXEL_SIZE
from neuroparc.subject.run import run_scan

_TABLES = (".tsv", ".csv", ".txt", ".tab", ".xlsx", ".xls", ".ods")  # the reader says how to export a spreadsheet


def run(
    source: Source | Cohort,
    output: AnyPath | None = None,
    *,
    segmentation: Source | None = None,
    model: Model | AnyPath = "starter",
    quality: str | None = None,
    side: str | None = None,
    seed_value: int | Sequence[int] | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
    overwrite: bool = False,
    subject: str | None = None,
    bval: AnyPath | None = None,
    bvec: AnyPath | None = None,
    grad: AnyPath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    targets: AnyPath | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
) -> tuple[Result, ...] | Batch:
    """Track from both thalami, label them with a model, and write a report: for one scan, or for a whole study.

    Args:
        source: One 4D diffusion image. Or a study: a cohort table, its rows as dicts, or a raw BIDS, QSIPrep or
            QSIRecon folder.
        output: The folder to write. For one scan it may be left out, and nothing is then saved.
        segmentation: One scan's aparc+aseg.mgz or the like, or a study's FreeSurfer subjects folder.
        model: A model trained on diffusion images, its file, or "starter".
        quality: "low" or "high". By default it is that of a table's column, or else of the training scans which the
            scan resembles.
        side: Label only the "left" or the "right". A model of one side labels only that side.
        seed_value, aligned, streamlines, voxel_size: How to track, as in `track`.
        overwrite: Also replace files that were edited, or that another run or program wrote.
        subject: For one scan, a name to put in its results.
        bval, bvec, grad: For one scan, its gradient tables if they are not beside it.
        jobs, scheduler: For a study, the number of worker processes, or a Dask scheduler, as in `batch`.
        targets, seed_threshold, structure, seed_axis, surface, target_atlas: For a table's rows of profiles, how to
            read them, as in `batch`.

    Returns:
        For one scan, each side's result, the left first. For a study, what `batch` returns.
    """
    require_quality(quality)
    model = model if isinstance(model, Model) else load_model(model)
    given: Any = source
    is_path = isinstance(source, str | os.PathLike)
    is_folder = is_path and os.path.isdir(given)
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    tables = {"bval": bval, "bvec": bvec, "grad": grad}
    if is_path and not os.path.lexists(given):
        raise InputError(f"{source}: there is no such file or folder. Check the path.")
    if isinstance(source, FileBasedImage) or (is_path and not is_folder and Path(given).suffix.lower() not in _TABLES):
        of_study = {"jobs": jobs, "scheduler": scheduler, "targets": targets, **vars(reading), "seed_value": None}
        _refuse_options(of_study, "one scan")
        if segmentation is None:
            raise InputError("A scan needs its segmentation. Give one such as aparc+aseg.mgz with --segmentation.")
        tracking = {"seed_value": seed_value, "aligned": aligned, "streamlines": streamlines, "voxel_size": voxel_size}
        options: dict[str, Any] = {"subject": subject, "quality": quality, "side": side, "overwrite": overwrite}
        return run_scan(given, output, segmentation, model, {**tracking, **tables}, **options)

    _refuse_options({"subject": subject, **tables}, "a study")
    if output is None or isinstance(segmentation, FileBasedImage):
        raise InputError("A study needs an output folder, and its segmentation is FreeSurfer's subjects folder.")
    pool = executor(jobs, scheduler)
    if is_folder:
        if Path(output).resolve() == Path(given).resolve():
            raise InputError(f"{output}: this is the study's own folder. Write to one such as derivatives/neuroparc.")
        rows, problems = read_study(given, segmentation, aligned=aligned), list[str]()
    else:
        rows, problems = parse_cohort(given)
        rows = with_segmentations(rows, segmentation) if segmentation else rows
    classifier = quality or (None if is_folder else "column")
    settings = [model.digest, targets and checksum(Path(targets)), classifier]
    step = Parcellation(
        model, batch_reader(targets, reading, aligned, streamlines, voxel_size), settings, "run", classifier
    )
    return parcellate_rows(step, given, rows, problems, output, side, pool, overwrite)


def _refuse_options(options: dict[str, Any], what: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None]:
        raise InputError(f"{', '.join(given)} cannot be used with {what}. Leave that out.")
