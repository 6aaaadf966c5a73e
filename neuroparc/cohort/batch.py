"""Parcellate every row of a cohort into one derivative folder, redoing only what has changed."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuroparc.cohort.batch_engine import Batch, run_rows
from neuroparc.cohort.executor import Executor, executor
from neuroparc.cohort.scans import ScanReader
from neuroparc.data.profiles import Profiles
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort, Row, cohort_name, parse_cohort, rows_of_side
from neuroparc.io.files import AnyPath, Source, path_of, refuse
from neuroparc.io.model import Model, load_model
from neuroparc.io.outputs import checksum
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.settings import STREAMLINES, VOXEL_SIZE
from neuroparc.subject.parcellate import parcellate
from neuroparc.subject.sides import served_side

log = logging.getLogger(__name__)


def batch(
    model: Model | AnyPath,
    cohort: Cohort,
    output: AnyPath,
    *,
    targets: AnyPath | None = None,
    side: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
) -> Batch:
    """Parcellate each row of `cohort`, a table or a list of dicts, with `model`, into the folder `output`.

    A row's low-quality scan is used if it has one. A row that fails is logged and listed in `failures`, and spares the
    rest. Only the rows of the model's side are done, or those of `side`. The work is shared among `jobs` processes (by
    default every core), or the workers of a Dask `scheduler`. With `overwrite`, files that were edited or are not from
    this batch are replaced too. `targets`, `seed_value`, `seed_threshold`, `structure`, `seed_axis`, `surface` and
    `target_atlas` are as in `parcellate`; `aligned`, `streamlines` and `voxel_size` are as in `track`.
    """
    pool = executor(jobs, scheduler)
    model = model if isinstance(model, Model) else load_model(model)
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    reader = batch_reader(targets, reading, aligned, streamlines, voxel_size)
    step = Parcellation(model, reader, [model.digest, targets and checksum(Path(targets))])
    return parcellate_rows(step, cohort, *parse_cohort(cohort), output, side, pool, overwrite)


def batch_reader(
    targets: AnyPath | None, reading: Reading, aligned: bool, streamlines: int, voxel_size: float
) -> ScanReader:
    """A reader that any worker can use."""
    reading = replace(reading, surface=_on_disk(reading.surface), target_atlas=_on_disk(reading.target_atlas))
    return ScanReader.of(targets, reading, aligned, streamlines, voxel_size)


def parcellate_rows(
    step: Parcellation,
    cohort: Cohort,
    rows: list[Row],
    problems: list[str],
    output: AnyPath,
    side: str | None,
    pool: Executor,
    overwrite: bool,
) -> Batch:
    """Refuse what would fail for every row, and then run those of the side that the model serves."""
    if not rows:
        refuse(problems)
    one_side = served_side(step.model.side, side)
    side, rows = choose_side(cohort, step.reader.by_side(rows, one_side), step.model.side, side)
    if step.model.method != "passage":  # it cannot take a tractogram's counts, but may take the scan's
        rows = [replace(row, tractogram=None) if row.lq_dwi else row for row in rows]
    if not any(sources := {row.source(step.quality(row)) for row in rows}):
        raise InputError(
            f"{cohort_name(cohort)}: no row has profiles or images. Give them in a column called lq, hq or dwi."
        )
    if "dwi" in sources:
        from neuroparc.subject.run import require_tracked  # loads the tracker

        require_tracked(step.model)
    for atlas in {row.inputs(quality).atlas for row in rows for quality in ("low", "high")}:
        group = Path(os.path.realpath(output), "group")
        if isinstance(atlas, Path) and Path(os.path.realpath(atlas)).is_relative_to(group / (side or "")):
            raise InputError(f"{atlas}: this run would replace its own atlas. Copy it elsewhere, or change -o.")
    return run_rows(step, rows, problems, output, side=side, pool=pool, overwrite=overwrite)


def choose_side(
    cohort: Cohort, rows: list[Row], trained: str | None, asked: str | None
) -> tuple[str | None, list[Row]]:
    """The one side that a run serves, or None, and its rows. Only a model of both sides is applied to both."""
    side = served_side(trained, asked)
    present = {row.side for row in rows}
    if not (trained or asked) and present >= {"left", "right"}:
        raise InputError(
            f"{cohort_name(cohort)}: it has both sides, and the model does not say which it serves. Give --side."
        )
    if trained != "both":
        present -= {None}
    side = side or (present.pop() if len(present) == 1 else None)
    chosen = rows_of_side(cohort, rows, side)
    if skipped := len(rows) - len(chosen):
        log.warning("Rows of the other side, left for another run: %s", f"{skipped:,}")
    return side, [replace(row, side=row.side or side) for row in chosen]  # type: ignore[arg-type]


def _on_disk(source: Source | None) -> Path | None:
    """An absolute path, which any worker can follow and a later run can check for changes."""
    if source is None:
        return None
    if (path := path_of(source)) is None:
        raise InputError("An image is in memory, but a batch needs files. Save it, and give its path.")
    return path.absolute()


@dataclass(frozen=True)
class Parcellation:
    """What `batch` and `run` do with a row."""

    model: Model
    reader: ScanReader
    settings: list[Any]
    command: str = "batch"
    classifier: str | None = "column"  # "low", "high", that of the scan's "column", or None for the one it resembles

    def quality(self, row: Row) -> str:
        return "low" if row.source("low") or not row.source("high") else "high"

    def make(self, row: Row, profiles: Profiles) -> Result:
        quality = self.quality(row)
        classifier = quality if self.classifier == "column" else self.classifier
        return parcellate(self.model, profiles, atlas=row.inputs(quality).atlas, quality=classifier, side=row.side)
