"""Make a result for every row of a cohort, whatever a row's work is: resume, spare failures, and summarise."""

from __future__ import annotations

import logging
import os
import time
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import repeat
from pathlib import Path
from uuid import uuid4

from nibabel.filebasedimages import FileBasedImage

from neuroparc.cohort.batch_entry import HIDDEN, Entry
from neuroparc.cohort.batch_row import Job, NotShared, Step
from neuroparc.cohort.batch_summary import (
    SUMMARY,
    Line,
    group_entry,
    line_of,
    retire_summaries,
    write_group,
    write_summary,
)
from neuroparc.cohort.batch_visit import result_entry
from neuroparc.cohort.executor import Executor, Outcome
from neuroparc.cohort.scans import by_visit
from neuroparc.data.sides import SIDES
from neuroparc.errors import InputError, NeuroparcError, NoRoom
from neuroparc.io.bids import write_dataset_description
from neuroparc.io.cohort import Row
from neuroparc.io.files import AnyPath
from neuroparc.io.staging import PREFIX, staging, sweep, write_errors

PROGRESS_SECONDS = 5
_NOT_ON_DISK = "Its worker finished, but its result is not in the output folder. Run the same command again."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """What a run did. A row is named by its subject, its session if any, and its side if the run did both."""

    computed: int
    kept: int  # results that were up to date already
    flagged: tuple[str, ...]  # rows
    failures: dict[str, str]  # row, or line of the cohort table -> why it has no result
    group: str  # what the group maps hold, or why there are none
    table: Path
    report: Path

    def __str__(self) -> str:
        counts = f"{self.computed:,} computed, {self.kept:,} up to date, {len(self.failures):,} failed"
        return f"{counts}; {len(self.flagged):,} flagged.\n{self.group}\nTable: {self.table}\nReport: {self.report}"


def run_rows(
    step: Step,
    rows: Sequence[Row],
    problems: Sequence[str],
    output: AnyPath,
    *,
    side: str | None,
    pool: Executor,
    overwrite: bool,
    prepare: Callable[[Job], Step] | None = None,
) -> Batch:
    """Bring the folder `output` up to date with `rows`, and list the table's `problems` among the failures.

    Given the `side` that all the rows have, the other side's results stay in the table and the report. `prepare`
    does any work that needs all the rows at once, and gives the step that is then applied to each.
    """
    if any(isinstance(cell, FileBasedImage) for row in rows for cell in vars(row).values()):
        raise InputError("The cohort holds an image in memory, but a batch needs files. Save it, and give its path.")
    root = Path(os.path.realpath(output))
    with _holding(root, side) as work:
        job = Job(step, root, side, work, uuid4().hex, overwrite)
        with write_errors(root):
            _claim(job)
        job = replace(job, step=prepare(job)) if prepare else job
        entries = {result_entry(root, row): row for row in rows}
        waiting = [(row, entry.key) for entry, row in entries.items() if not job.is_current(row, entry)]
        if any("content" in Entry(root, key).read() for _, key in waiting):
            retire_summaries(job)  # they would contradict the results if this run were stopped part-way
        for problem in problems:
            log.error("Failed: %s", problem)
        computed, failures = _compute(job, waiting, pool)
        return _summarise(job, entries, problems, computed, failures, pool)


@contextmanager
def _holding(root: Path, side: str | None) -> Iterator[dict[str, Path]]:
    """Keep other runs from this side of the folder, or from both, and give each side's folder for work in progress."""
    busy = f"{root}: another batch is running in this folder. Wait for it to end, or choose another -o."
    with ExitStack() as held:
        with write_errors(root):
            (root / HIDDEN).mkdir(parents=True, exist_ok=True)
            sweep(root / HIDDEN)
            work = {
                own: held.enter_context(staging(root / HIDDEN / (PREFIX + own), busy, wait=0))
                for own in ([side] if side else SIDES)
            }
        yield work


def _claim(job: Job) -> None:
    """Refuse a folder that another command filled, and mark this one as a derivative that the workers can find."""
    entry, command = Entry(job.root, "#command"), job.step.command
    earlier = entry.read().get("command", "batch" if Entry(job.root, SUMMARY).read() else command)
    if earlier != command and not job.overwrite:
        raise InputError(
            f"{job.root}: it holds the results of `neuroparc {earlier}`. Choose another -o, or give --overwrite."
        )
    write_dataset_description(job.root)
    entry.write({"command": command}, job.work())
    (job.work() / job.token).touch()


def _outcomes(job: Job, keys: dict[Row, str], pool: Executor) -> Generator[tuple[Row, str, Outcome], None, None]:
    """Each row, its entry's key and what became of it. One worker does all the rows of a subject and session."""
    visits = [[(row, keys[row]) for row in visit] for visit in by_visit(keys)]
    done, start = 0, time.monotonic()
    shown = start
    with closing(pool.outcomes(job.run_visit, visits)) as outcomes:
        for number, whole in outcomes:
            for (row, key), outcome in zip(visits[number], whole.value or repeat(whole), strict=False):
                yield row, key, outcome
            done += len(visits[number])  # these rows ended together, so the pace is known only after the last
            if (now := time.monotonic()) - shown >= PROGRESS_SECONDS or done == len(keys):
                shown, left = now, timedelta(seconds=round((now - start) / done * (len(keys) - done)))
                log.info("%s of %s%s", f"{done:,}", f"{len(keys):,}", f", about {left} left" if left else "")


def _compute(job: Job, waiting: Sequence[tuple[Row, str]], pool: Executor) -> tuple[set[str], dict[str, str]]:
    """The keys of the entries that were computed, and the reason for each that failed."""
    computed, failures = set(), {}
    if waiting:
        log.info("Rows to do: %s", f"{len(waiting):,}")
    with closing(_outcomes(job, dict(waiting), pool)) as outcomes:
        for row, key, outcome in outcomes:
            error = outcome.error
            for warning in outcome.warnings:
                warnings.warn(f"{job.name(row)}: {warning}", type(warning), stacklevel=2)
            if isinstance(error, NoRoom | NotShared):
                raise error
            if error:
                failures[key] = str(error) if isinstance(error, NeuroparcError) else f"Unexpected {error!r}"
                log.error("Failed: %s: %s", job.name(row), failures[key])
                with suppress(NeuroparcError):  # a folder that cannot be written may be why it failed
                    job.fail(row, Entry(job.root, key), failures[key])
            elif outcome.value:
                computed.add(key)
    os.listdir(job.root / HIDDEN)  # so that a network file system shows what other machines have just written
    for row, key in waiting:
        if key not in failures and not job.is_written(Entry(job.root, key)):
            failures[key] = _NOT_ON_DISK
            log.error("Failed: %s: %s", job.name(row), _NOT_ON_DISK)
    return computed - failures.keys(), failures


def _summarise(
    job: Job,
    rows: dict[Entry, Row],
    problems: Sequence[str],
    computed: set[str],
    reasons: dict[str, str],
    pool: Executor,
) -> Batch:
    lines: list[Line] = []
    flagged, failures = [], {}
    for entry, row in rows.items():
        if reason := reasons.get(entry.key):
            failures[job.name(row)] = reason
            lines.append(Line("failed", row.side, job.failure(row, reason)))
        else:
            lines.append(line_of(entry))
            flagged += [job.name(row)] * (lines[-1].status == "flagged")
    if edited := Counter(line.status for line in lines)["edited"]:
        log.warning("Results with edited files, kept as they are and named in the report: %s", f"{edited:,}")
    notes = {}
    for side in [job.side] if job.side else (*SIDES, None):
        if own := [line for line in lines if line.side == side]:
            notes[side] = write_group(job, side, own, pool)
        else:
            group_entry(job.root, side).retire()
    for problem in problems:
        where = problem.partition(": ")[0].rpartition(os.sep)[2]
        failures[where] = problem
        lines.append(Line("failed", job.side, {"subject": where, "error": where + problem[problem.find(": ") :]}))
    kept = len(rows) - len(computed) - len(reasons)
    table, report = write_summary(job, lines, notes)
    return Batch(len(computed), kept, tuple(flagged), failures, "\n".join(notes.values()), table, report)
