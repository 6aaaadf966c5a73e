"""What a batch writes about its cohort as a whole: group maps, the table and the report."""

from __future__ import annotations

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from neuroparc.cohort.batch_entry import HIDDEN, Entry
from neuroparc.cohort.batch_row import Job, without_folders
from neuroparc.cohort.executor import Executor
from neuroparc.cohort.group import coinciding, group_maps, same_space
from neuroparc.data.results import Verdict
from neuroparc.data.sides import OTHER_SIDE, SIDES
from neuroparc.errors import InputWarning, warn
from neuroparc.io.bids import subject_folder
from neuroparc.io.outputs import digest
from neuroparc.io.result import write_result
from neuroparc.io.staging import PREFIX, staging, write_errors
from neuroparc.io.tables import write_table

TABLE, REPORT, SUMMARY = "volumes.tsv", "report.html", "#summary"
COLUMNS = (  # users' scripts may count columns, so a new one goes last
    *("subject", "side", "quality", "status", "flagged", "index", "name", "volume_mm3", "volume_lo", "volume_hi"),
    *("x", "y", "z", "radius_mm", "pieces", "reasons", "folder", "session", "file", "peak_x", "peak_y", "peak_z"),
    *("atlas_shift_mm", "seed_mm3", "seed_share", "streamline_share"),
)
SUMMARY_WAIT_SECONDS = 600  # for a run on the other side to finish writing the table and the report
_BLANK: dict[str, Any] = {"side": None, "quality": None, "structures": [], "thumbnail": "", "folder": None}
_TO_TEMPLATE = " A transform column takes them to one template."
_EDITED = "A file of this result was edited after it was written. These are the values from before the edit."

log = logging.getLogger(__name__)


class Line(NamedTuple):
    """One row of the cohort in the summary."""

    status: str
    side: str | None
    source: str | dict[str, Any]  # the key of its entry or, for a row that failed, what to say of it


def line_of(entry: Entry) -> Line:
    record = entry.read()
    if "error" in record or (state := entry.state(record)) == "missing":
        return Line("failed", record.get("side"), entry.key)
    return Line("flagged" if record["reasons"] else "edited" if state == "edited" else "ok", record["side"], entry.key)


def _read(root: Path, line: Line) -> dict[str, Any]:
    record = Entry(root, line.source).read() if isinstance(line.source, str) else line.source
    if line.status == "failed":
        known = {key: record[key] for key in ("subject", "session", "side", "quality") if key in record}
        reason = without_folders(record.get("error", "Its files are missing. Run its batch again."))
        return _BLANK | {"subject": line.source, "session": None} | known | {"status": "failed", "reasons": [reason]}
    entry = Entry(root, str(line.source))
    place, labels = entry.place, entry.labels(record)
    reasons = record["reasons"] or [_EDITED] * (line.status == "edited")
    found = {"status": line.status, "folder": place, "file": f"{place}/{labels}", "reasons": reasons}
    if (root / (page := f"{place.removesuffix('/anat')}/{REPORT}")).is_file():
        found["report"] = page
    return {"session": None} | record | found


def group_entry(root: Path, side: str | None) -> Entry:
    return Entry(root, f"group/{side}" if side else "group")


def retire_summaries(job: Job) -> None:
    with _summary_lock(job):
        Entry(job.root, SUMMARY).retire()
    for side in [job.side] if job.side else (*SIDES, None):
        group_entry(job.root, side).retire()


def _summary_lock(job: Job) -> AbstractContextManager[Path]:
    """Runs on the two sides share the table and the report."""
    busy = f"{job.root}: another batch is still writing {TABLE}. Run the same command again when it has ended."
    return staging(job.root / HIDDEN / f"{PREFIX}summary", busy, SUMMARY_WAIT_SECONDS)


def write_group(job: Job, side: str | None, lines: Sequence[Line], pool: Executor) -> str:
    """Bring one side's group maps up to date, and say what they hold or why there are none."""
    entry, name = group_entry(job.root, side), f"{side.capitalize()} group maps" if side else "Group maps"
    usable = [Entry(job.root, str(line.source)) for line in lines if line.status == "ok"]
    members, on_grid = _members(usable)
    if len(members) < 2:
        entry.retire()
        if len({own.read()["subject"] for own in usable}) < 2:
            return f"{name}: none, since fewer than two subjects have an unflagged result."
        return f"{name}: none, since no two subjects' unflagged results share a grid.{_TO_TEMPLATE}"
    content, old = digest(sorted(members.values())), entry.read()
    same, averaged = old.get("content") == content, old.get("averaged", len(members))
    if not (same and entry.is_finished(old, job.overwrite)):
        entry.retire()
        if not (averaged := len(registered := coinciding(list(members), pool))):
            return f"{name}: none, since the seeds lie in different places.{_TO_TEMPLATE}"
        log.info("Averaging %s results", f"{averaged:,}")
        shared = set.intersection(*(set(own.read().get("caveats", ())) for own in usable))
        maps = replace(group_maps(registered, pool), quality=Verdict(caveats=tuple(sorted(shared))))
        try:
            with entry.writing({"content": content, "averaged": averaged}, job.work(side), job.overwrite) as new:
                write_result(maps, new, side=side)
                if not (same or job.overwrite) and (foreign := entry.in_the_way(new)):
                    raise InputWarning(
                        f"{entry.folder / foreign[0]}: this file was edited, or is not from this batch. "
                        "Move it elsewhere, or give --overwrite, to get new group maps."
                    )
        except InputWarning as warning:
            warnings.warn(warning, stacklevel=2)
            return f"{name}: not written, since an edited file is in the way."
    left_out = {
        "flagged, edited or failed": len(lines) - len(usable),
        "on other grids": len(usable) - on_grid,
        "of later sessions": on_grid - len(members),
        "whose seed lies elsewhere": len(members) - averaged,
    }
    without = " and ".join(f"{number:,} {why}" for why, number in left_out.items() if number)
    return f"{name}: {averaged:,} subjects, in {entry.place}/" + (f", leaving out {without}." if without else ".")


def _members(entries: Sequence[Entry]) -> tuple[dict[Path, str], int]:
    """The sidecar and fingerprint of each subject's first result on the most common grid, and how many are on it."""
    spaces = Counter(filter(None, (entry.read()["space"] for entry in entries)))  # none if its transform failed
    shares = cache(partial(same_space, max(spaces, key=spaces.__getitem__, default="")))
    first: dict[str, tuple[Path, str]] = {}
    for entry in entries:
        if (record := entry.read())["space"] and shares(record["space"]):
            sidecar = entry.sidecar(record, in_template=True)
            first.setdefault(subject_folder(record["subject"]).casefold(), (sidecar, record["content"]))
    return dict(first.values()), sum(number for space, number in spaces.items() if shares(space))


def write_summary(job: Job, lines: Sequence[Line], notes: dict[str | None, str]) -> tuple[Path, Path]:
    """Bring the table and the report up to date, with the rows of the last run on the other side; return both."""
    entry, read = Entry(job.root, SUMMARY), partial(_read, job.root)
    with write_errors(job.root), _summary_lock(job):
        for side in job.work_folders:
            rows = [line.source for line in lines if line.side == side]
            Entry(job.root, f"#rows-{side}").write({"rows": rows, "note": notes.get(side)}, job.work(side))
        lines, said = _with_other_side(job, lines, list(notes.values()))
        facts = ([row.get("content"), row["subject"], row["status"], row["reasons"]] for row in map(read, lines))
        content = digest([COLUMNS, said, list(map(digest, facts))])
        if (old := entry.read()).get("content") != content or not entry.is_finished(old, job.overwrite):
            from neuroparc.views.reports import cohort_html

            with entry.writing({"content": content}, job.work(), job.overwrite) as new:
                write_table(new / TABLE, (row for line in lines for row in _table_rows(read(line))), COLUMNS)
                with (new / REPORT).open("w", encoding="utf-8") as page:
                    page.writelines(cohort_html(lines, read, said))
                if not job.overwrite:
                    _step_aside(entry, new)
        table, report = sorted(entry.read()["files"], key=lambda name: name.endswith(".html"))
    return job.root / table, job.root / report


def _with_other_side(job: Job, lines: Sequence[Line], notes: list[str]) -> tuple[Sequence[Line], list[str]]:
    """The lines and notes of a run on one side, with those of the last run on the other."""
    if not job.side:
        return lines, notes
    side = OTHER_SIDE[job.side]
    other, ours = Entry(job.root, f"#rows-{side}").read(), {digest(line.source) for line in lines}
    theirs = [
        line_of(Entry(job.root, source)) if isinstance(source, str) else Line("failed", side, source)
        for source in other.get("rows", ())
        if digest(source) not in ours
    ]
    both = [*lines, *theirs] if job.side == "left" else [*theirs, *lines]
    return both, sorted(filter(None, (*notes, other.get("note"))))


def _step_aside(entry: Entry, new: Path) -> None:
    """Number a new file whose name the user's file has."""
    for name in entry.in_the_way(new):
        path = new / name
        for number in count(2):
            path = path.rename(new / name.replace(".", f"-{number}."))
            if path.name not in entry.in_the_way(new):
                break
        text = (
            f"{entry.folder / name}: it was edited, or is not from this batch, and is kept. The new one is {path.name}."
        )
        warn(text)


def _table_rows(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    flagged = None if row["status"] == "failed" else row["status"] == "flagged"
    for structure in row["structures"] or [{}]:
        yield row | structure | {"flagged": flagged, "reasons": " ".join(" ".join(row["reasons"]).split()) or None}
