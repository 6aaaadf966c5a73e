"""Parcellate every row of a cohort into one derivative folder, redoing only what has changed."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuroparc.cohort.batch_engine import Batch, run_rows
from neuroparc.cohort.executor import executor
from neuroparc.data.profiles import Targets
from neuroparc.data.sides import require_side
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort, Row, cohort_name, parse_cohort, rows_of_side
from neuroparc.io.files import AnyPath, Source, path_of, refuse
from neuroparc.io.model import Model, load_model
from neuroparc.io.outputs import checksum
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.io.tables import read_targets
from neuroparc.subject.parcellate import parcellate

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
) -> Batch:
    """Parcellate each row of `cohort`, a table or a list of dicts, with `model`, into the folder `output`.

    A row is read from `lq` where that is filled, and else from `hq`. One that fails is logged and listed in `failures`,
    and spares the rest. Only the rows of the model's side are done, or those of `side`. The work is shared among `jobs`
    processes (by default every core), or the workers of a Dask `scheduler`. With `overwrite`, files that were edited or
    are not from this batch are replaced too. `targets`, `seed_value`, `seed_threshold`, `structure`, `seed_axis`,
    `surface` and `target_atlas` are as in `parcellate`.
    """
    pool = executor(jobs, scheduler)
    model = model if isinstance(model, Model) else load_model(model)
    rows, problems = parse_cohort(cohort)
    if not rows:
        refuse(problems)
    side, rows = choose_side(cohort, rows, model.side, side)
    if not any(row.lq or row.hq for row in rows):
        raise InputError(f"{cohort_name(cohort)}: no row has profiles. Give them in a column called lq or hq.")
    for atlas in {row.inputs(quality).atlas for row in rows for quality in ("low", "high")}:
        group = Path(os.path.realpath(output), "group")
        if isinstance(atlas, Path) and Path(os.path.realpath(atlas)).is_relative_to(group / (side or "")):
            raise InputError(f"{atlas}: this run would replace its own atlas. Copy it elsewhere, or change -o.")
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, _on_disk(surface), _on_disk(target_atlas))
    table = None if targets is None else read_targets(targets)
    step = Parcellation(model, table, reading, [model.digest, targets and checksum(Path(targets))])
    return run_rows(step, rows, problems, output, side=side, pool=pool, overwrite=overwrite)


def choose_side(
    cohort: Cohort, rows: list[Row], trained: str | None, asked: str | None
) -> tuple[str | None, list[Row]]:
    """The one side that a run serves, or None, and its rows. Only a model of both sides is applied to both."""
    require_side(asked)
    own = None if trained == "both" else trained
    if own and asked and own != asked:
        raise InputError(f"--side is {asked}, but the model is for the {own} side. Use a {asked}-side model.")
    present = {row.side for row in rows}
    if not (trained or asked) and present >= {"left", "right"}:
        raise InputError(
            f"{cohort_name(cohort)}: it has both sides, and the model does not say which it serves. Give --side."
        )
    if trained != "both":
        present -= {None}
    side = own or asked or (present.pop() if len(present) == 1 else None)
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
    """What `batch` does with a row."""

    model: Model
    targets: Targets | None
    reading: Reading
    settings: list[Any]
    command: str = "batch"

    def quality(self, row: Row) -> str:
        return "low" if row.lq else "high"

    def inputs(self, row: Row) -> list[Any]:
        files = row.inputs(self.quality(row))
        return [files.profiles, files.seed, files.atlas, *vars(row.reading(self.reading)).values()]

    def make(self, row: Row) -> Result:
        files = row.inputs(self.quality(row))
        if files.profiles is None:
            raise InputError("its lq and hq columns are both empty. Give its profiles in one of them.")
        return parcellate(
            self.model,
            files.profiles,
            seed=files.seed,
            atlas=files.atlas,
            targets=self.targets,
            quality=self.quality(row),
            side=row.side,
            **vars(row.reading(self.reading)),
        )
