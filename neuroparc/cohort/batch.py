"""Parcellate every row of a cohort table into one derivative folder, redoing only what has changed."""

from __future__ import annotations

import logging
import os
import shutil
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from neuroparc.cohort.batch_row import Job
from neuroparc.cohort.batch_summary import Line, group_entry, status_of, summary_entry, write_group, write_summary
from neuroparc.cohort.executor import Executor, executor
from neuroparc.data.sides import require_side
from neuroparc.errors import InputError, NeuroparcError
from neuroparc.io.bids import write_dataset_description
from neuroparc.io.cohort import Row, parse_cohort
from neuroparc.io.files import AnyPath, path_of, refuse
from neuroparc.io.ledger import HIDDEN, Entry, NoRoom, writing
from neuroparc.io.model import Model, load_model
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_targets

PROGRESS_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """What a run did."""

    computed: int
    kept: int  # results that were up to date already
    flagged: tuple[str, ...]  # subjects
    failures: dict[str, str]  # subject, or line of the cohort table -> why it has no result
    group: str  # what the group maps hold, or why there are none
    table: Path
    report: Path

    def __str__(self) -> str:
        counts = f"{self.computed:,} computed, {self.kept:,} up to date, {len(self.failures):,} failed"
        return f"{counts}; {len(self.flagged):,} flagged.\n{self.group}\nTable: {self.table}\nReport: {self.report}"


def batch(
    model: Model | AnyPath,
    cohort: AnyPath,
    output: AnyPath,
    *,
    targets: AnyPath | None = None,
    side: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    **reading: Any,
) -> Batch:
    """Parcellate the rows of the model's side, from `lq` where that is filled and else `hq`.

    A row that fails is logged and listed in `failures`, and spares the rest; a full disk stops the run.
    """
    pool, root = executor(jobs, scheduler), Path(output).absolute()
    model = model if isinstance(model, Model) else load_model(model)
    rows, problems = parse_cohort(cohort)
    if not rows:
        refuse(problems)
    side, rows = _one_side(cohort, rows, model.side, side)
    if not any(row.lq or row.hq for row in rows):
        raise InputError(f"{cohort}: no row has profiles. Give them in a column called lq or hq.")
    group = os.path.realpath(group_entry(root, side).folder)
    for atlas in {row.inputs(quality).atlas for row in rows for quality in ("low", "high")}:
        if atlas and os.path.dirname(os.path.realpath(atlas)) == group:
            raise InputError(f"{atlas}: this run would replace its own atlas. Copy it elsewhere, or change -o.")
    table = None if targets is None else read_targets(targets)
    settings = Job.settings_of(model, None if targets is None else Path(targets))
    job = Job(model, root, root / HIDDEN / f"work-{side or 'any'}", side, table, _on_disk(Reading(**reading)), settings)
    with writing(root):
        (root / HIDDEN).mkdir(parents=True, exist_ok=True)
        write_dataset_description(root)
    try:
        return _run(job, rows, problems, pool)
    finally:
        shutil.rmtree(job.work, ignore_errors=True)


def _one_side(cohort: AnyPath, rows: list[Row], trained: str | None, asked: str | None) -> tuple[str | None, list[Row]]:
    """The side that this run serves, and its rows. A model is never applied to both."""
    require_side(asked)
    if trained and asked and trained != asked:
        raise InputError(f"--side is {asked}, but the model is for the {trained} side. Use a {asked}-side model.")
    present = {row.side for row in rows} - {None}
    if not (trained or asked) and len(present) > 1:
        raise InputError(f"{cohort}: it has both sides, and the model does not say which it serves. Give --side.")
    side = trained or asked or next(iter(present), None)
    if not (chosen := [row for row in rows if row.side in (side, None)]):
        raise InputError(f"{cohort}: it has no row for the {side} side. Check its side column, the model and --side.")
    if skipped := len(rows) - len(chosen):
        log.warning("Rows of the other side, left for a run with that side's model: %s", f"{skipped:,}")
    return side, chosen


def _on_disk(reading: Reading) -> Reading:
    """The settings with absolute paths, which any worker can follow and a later run can check for changes."""
    paths: dict[str, Any] = {}
    for name in ("surface", "target_atlas"):
        if (source := getattr(reading, name)) is not None:
            if (path := path_of(source)) is None:
                raise InputError(f"{name} is an image in memory, but a batch needs a file. Save it, and give its path.")
            paths[name] = path.absolute()
    return replace(reading, **paths)


def _run(job: Job, rows: Sequence[Row], problems: Sequence[str], pool: Executor) -> Batch:
    places, waiting, replacing = [], [], False
    for row in rows:
        record = (entry := job.entry(row)).read()
        places.append(entry.place)
        if not job.is_current(row, entry, record):
            waiting.append((row, entry.place))
            replacing |= "content" in record
    if replacing:  # they would contradict the results if this run were stopped part-way
        summary_entry(job.root).retire()
        group_entry(job.root, job.side).retire()
    for problem in problems:
        log.error("Failed: %s", problem)
    computed, failures = _compute(job, waiting, pool)

    lines: list[Line] = []
    for row, place in zip(rows, places, strict=True):
        if row.subject in failures:
            lines.append(("failed", {"subject": row.subject, "side": job.side, "error": failures[row.subject]}))
        else:
            lines.append((status_of(entry := Entry(job.root, place), entry.read()), place))
    flagged = tuple(row.subject for row, (status, _) in zip(rows, lines, strict=True) if status == "flagged")
    if edited := Counter(status for status, _ in lines)["edited"]:
        log.warning("Results with edited files, kept as they are and named in the report: %s", f"{edited:,}")
    kept = len(rows) - computed - len(failures)
    group = write_group(job.root, job.side, lines, pool, job.work)
    for problem in problems:
        where = problem.partition(": ")[0].rpartition(os.sep)[2]
        failures[where] = problem
        lines.append(("failed", {"subject": where, "error": problem}))
    return Batch(computed, kept, flagged, failures, group, *write_summary(job.root, job.side, lines, group, job.work))


def _compute(job: Job, waiting: Sequence[tuple[Row, str]], pool: Executor) -> tuple[int, dict[str, str]]:
    """The number of results computed, and the reason for each subject that failed."""
    computed, failures, start = 0, {}, time.monotonic()
    shown = start
    if waiting:
        log.info("Rows to do: %s", f"{len(waiting):,}")
    with closing(pool.outcomes(job.run, waiting)) as outcomes:
        for done, (number, outcome) in enumerate(outcomes, 1):
            (row, place), error = waiting[number], outcome.error
            for warning in outcome.warnings:
                warnings.warn(f"{row.subject}: {warning}", type(warning), stacklevel=2)
            if isinstance(error, NoRoom):
                raise error
            if error:
                failures[row.subject] = str(error) if isinstance(error, NeuroparcError) else f"Unexpected {error!r}"
                log.error("Failed: %s: %s", row.subject, failures[row.subject])
                with suppress(NeuroparcError):  # a folder that cannot be written may be why it failed
                    job.fail(row, Entry(job.root, place), failures[row.subject])
            computed += bool(outcome.value)
            if (now := time.monotonic()) - shown >= PROGRESS_SECONDS or done == len(waiting):
                shown, left = now, timedelta(seconds=round((now - start) / done * (len(waiting) - done)))
                log.info("%s of %s%s", f"{done:,}", f"{len(waiting):,}", f", about {left} left" if left else "")
    return computed, failures
