"""Read the scans of a cohort's rows, for training and evaluation."""

import logging
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from neuroparc.checks.people import scans_of
from neuroparc.cohort.executor import Executor, executor
from neuroparc.cohort.scans import Made, ScanReader, by_visit
from neuroparc.data.profiles import Subject
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort, Row, cohort_name, read_cohort, read_subject, rows_of_side
from neuroparc.io.files import beside, collecting, read_json

log = logging.getLogger(__name__)

_ROWS_WORTH_WORKERS = 24  # with fewer, starting worker processes costs more than it saves


def read_subjects(
    cohort: Cohort,
    reader: ScanReader,
    label_threshold: float | None = None,
    side: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> list[Subject]:
    """Every row, or those of one side, read."""
    rows = rows_of_side(cohort, reader.by_side(read_cohort(cohort, side)), side)
    if empty := [row.subject for row in rows if not (row.source("high") or row.source("low"))]:
        raise InputError(
            f"{cohort_name(cohort)}: no scan is given for {listing(empty)}. "
            "Fill hq, lq, hq_dwi, lq_dwi or tractogram, or remove the row."
        )
    log.info("Reading %d subjects", len({row.visit[0] for row in rows}))
    read = partial(read_visit, reader=reader, label_threshold=label_threshold)
    pool, visits = reading_pool(rows, jobs, scheduler), by_visit(rows)
    subjects = dict(zip(map(id, chain(*visits)), chain(*pool.map(read, visits, "subjects")), strict=True))
    return [subjects[id(row)] for row in rows]


def reading_pool(rows: list[Row], jobs: int | None, scheduler: Any) -> Executor:
    """The workers asked for. By default, a few rows with nothing to track are done in this process."""
    quick = len(rows) < _ROWS_WORTH_WORKERS and not any(row.segmentation for row in rows)
    return executor(1 if quick and jobs is None and scheduler is None else jobs, scheduler)


def read_visit(
    rows: list[Row], reader: ScanReader, label_threshold: float | None, problems: list[str] | None = None
) -> list[Subject]:
    """The rows of one subject and session, with each of their scans tracked once. See `read_subject` for `problems`."""
    subjects, made = [], Made()
    for row in rows:
        profiles = {}
        for quality in ("high", "low"):
            if row.source(quality) not in (None, "profiles"):
                with nullcontext() if problems is None else collecting(problems):
                    profiles[quality] = reader.scan(row, quality, made).profiles
        options: dict[str, Any] = {"targets": reader.targets, "reading": reader.reading, "problems": problems}
        subjects.append(
            _with_label_flags(row, read_subject(row, label_threshold=label_threshold, made=profiles, **options))
        )
    return subjects


def _with_label_flags(row: Row, subject: Subject) -> Subject:
    """The subject, with the flags and caveats of labels that `neuroparc label` made added to each scan's own."""
    for quality, scan in scans_of(subject).items():
        if (labels := row.inputs(quality).labels) is not None and (sidecar := beside(labels, ".json")):
            with suppress(InputError, LookupError, TypeError):  # another program's sidecar
                verdict, own = read_json(sidecar)["Quality"], scan.profiles
                flags = own.flags + tuple(
                    f"Its labels: {reason}" for reason in verdict["Reasons"] if reason not in own.flags
                )
                added = (text for text in verdict.get("Caveats", ()) if text not in own.caveats)
                caveats = own.caveats + tuple(f"The training labels: {text}" for text in added)
                scan = replace(scan, profiles=replace(own, flags=flags, caveats=caveats))
                subject = replace(subject, high=scan) if quality == "high" else replace(subject, low=scan)
    return subject
