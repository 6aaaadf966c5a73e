"""The folder of one subject and session in a batch: its results, the profiles that were made, and a report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroparc.cohort.batch_entry import Entry
from neuroparc.cohort.scans import RowScan
from neuroparc.io.bids import bids_label, subject_folder
from neuroparc.io.cohort import QUALITY_COLUMNS, Row
from neuroparc.io.profiles import PROFILES, SEED, read_profiles, write_with_seed
from neuroparc.io.result import load_result
from neuroparc.subject.view import ANATOMY, report_html

REPORT = "report.html"


def visit_folder(row: Row) -> str:
    """sub-X or sub-X/ses-Y."""
    session = f"/ses-{bids_label(row.session, 'ses-')}" if row.session else ""
    return f"sub-{bids_label(row.subject, 'sub-')}{session}"


def result_entry(root: Path, row: Row) -> Entry:
    """sub-X/[ses-Y/]anat, unless the row's result is in sub-X or sub-X/<side>, as the first release left it."""
    for key in [] if row.session else (f"{subject_folder(row.subject)}/{row.side}", subject_folder(row.subject)):
        record = (released := Entry(root, key)).read()
        if record.get("files") and (record.get("side") in (None, row.side) or not row.side):
            return released
    return Entry(root, f"{visit_folder(row)}/anat#{row.side or ''}")


def kept_entry(root: Path, row: Row, quality: str) -> Entry:
    """Where the profiles go that are tracked or counted for a row, such as sub-01/profiles-lq-left."""
    name = "-".join(filter(None, ("profiles", QUALITY_COLUMNS[quality], row.side)))
    return Entry(root, f"{visit_folder(row)}/{name}")


def keep(entry: Entry, scan: RowScan, content: str, work: Path, overwrite: bool) -> None:
    """Write a scan's profiles and seed. `content` is the fingerprint of what they were made from."""
    with entry.writing({"content": content, "to_scan": np.asarray(scan.to_scan).tolist()}, work, overwrite) as new:
        write_with_seed(scan.profiles, new)
        if not overwrite:
            entry.require_room(new)


def read_kept(entry: Entry, source: str) -> RowScan:
    """What `keep` wrote. Messages will call it `source`."""
    profiles = read_profiles(entry.folder / PROFILES, entry.folder / SEED)
    return RowScan(replace(profiles, source=source), np.array(entry.read()["to_scan"]))


def write_report(report: Entry, entries: Sequence[Entry], work: Path, overwrite: bool) -> None:
    """Draw those of the entries that have a result, over the scan's anatomy if it was tracked."""
    records = {entry: entry.read() for entry in entries}
    whole = [entry for entry, record in records.items() if "error" not in record and entry.state(record) == "intact"]
    if results := [load_result(entry.sidecar(records[entry])) for entry in whole]:
        tracked = (report.folder / ANATOMY).is_file() and all(records[entry].get("tracked") for entry in whole)
        with report.writing({}, work, overwrite) as new:
            page = report_html(results, background=report.folder / ANATOMY if tracked else None)
            (new / REPORT).write_text(page, encoding="utf-8")
