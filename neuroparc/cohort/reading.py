"""Read the scans of a cohort's rows, for training and evaluation."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from neuroparc.checks.people import scans_of
from neuroparc.cohort.executor import executor
from neuroparc.data.profiles import Subject
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.cohort import Cohort, Row, cohort_name, read_cohort, read_subject
from neuroparc.io.files import AnyPath, beside, read_json
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_targets

log = logging.getLogger(__name__)

_ROWS_WORTH_WORKERS = 24  # with fewer, starting worker processes costs more than it saves


def read_subjects(
    cohort: Cohort,
    targets: AnyPath | None,
    label_threshold: float | None,
    side: str | None,
    jobs: int | None,
    scheduler: Any,
    reading: dict[str, Any],
) -> list[Subject]:
    """Every row, or those of one side, read."""
    rows = read_cohort(cohort, side)
    if empty := [row.subject for row in rows if row.hq is None and row.lq is None]:
        raise InputError(
            f"{cohort_name(cohort)}: no scan is given for {listing(empty)}. Fill hq or lq, or remove the row."
        )
    log.info("Reading %d subjects", len(rows))
    table = None if targets is None else read_targets(targets)
    read = partial(read_row, targets=table, label_threshold=label_threshold, reading=Reading(**reading))
    few = jobs is None and scheduler is None and len(rows) < _ROWS_WORTH_WORKERS
    return executor(1 if few else jobs, scheduler).map(read, rows, "subjects")


def read_row(row: Row, **options: Any) -> Subject:
    """`read_subject`, with the flags and caveats of labels that `neuroparc label` made added to each scan's own."""
    subject = read_subject(row, **options)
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
