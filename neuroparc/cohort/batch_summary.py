"""What a batch writes about its cohort as a whole: group maps, the table and the report."""

from __future__ import annotations

import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from neuroparc.cohort.executor import Executor
from neuroparc.cohort.group import group_maps, same_space
from neuroparc.data.results import Structure
from neuroparc.errors import InputWarning
from neuroparc.io.ledger import Entry, digest
from neuroparc.io.result import SIDECAR, write_result
from neuroparc.io.tables import write_table

TABLE, REPORT = "volumes.tsv", "report.html"
COLUMNS = ("subject", "side", "quality", "status", "flagged", *(f.name for f in fields(Structure)), "reasons", "folder")
_BLANK: dict[str, Any] = {"side": None, "quality": None, "structures": [], "thumbnail": "", "folder": None}
_EDITED = "A file of this result was edited after it was written. These are the values from before the edit."

log = logging.getLogger(__name__)

# A row's line in the summary: its status, and either the place of its result or, for a row of the cohort table
# that has none, what to say of it.
Line = tuple[str, str | dict[str, Any]]


def status_of(entry: Entry, record: dict[str, Any]) -> str:
    if "error" in record or (state := entry.state(record)) == "missing":
        return "failed"
    return "flagged" if record["reasons"] else "edited" if state == "edited" else "ok"


def _read(root: Path, line: Line) -> dict[str, Any]:
    status, where = line
    record = Entry(root, where).read() if isinstance(where, str) else where
    if status == "failed":
        known = {key: record[key] for key in ("side", "quality") if key in record}
        reason = record.get("error", "Its files are missing. Run its batch again.")
        return _BLANK | known | {"subject": record.get("subject", where), "status": status, "reasons": [reason]}
    return record | {
        "status": status,
        "folder": where,
        "reasons": record["reasons"] or [_EDITED] * (status == "edited"),
    }


def group_entry(root: Path, side: str | None) -> Entry:
    return Entry(root, f"group/{side}" if side else "group")


def summary_entry(root: Path) -> Entry:
    return Entry(root, ".", "summary")


def write_group(root: Path, side: str | None, lines: Sequence[Line], pool: Executor, work: Path) -> str:
    """Bring one side's group maps up to date, and say what they hold or why there are none."""
    entry, name = group_entry(root, side), f"{side.capitalize()} group maps" if side else "Group maps"
    usable = [place for status, place in lines if status == "ok" and isinstance(place, str)]
    spaces = Counter(Entry(root, place).read()["space"] for place in usable)
    shares = cache(partial(same_space, max(spaces, key=spaces.__getitem__, default="")))
    members, contents = [], []
    for place in usable:
        if shares((record := Entry(root, place).read())["space"]):
            members.append(root / place / next(file for file in record["files"] if file.endswith(SIDECAR)))
            contents.append(record["content"])
    if len(members) < 2:
        entry.retire()
        return f"{name}: none, since no two unflagged results share a grid."
    content, old = digest(sorted(contents)), entry.read()
    same = old.get("content") == content
    if not same or entry.state(old) == "missing":
        entry.retire()
        log.info("Averaging %s results", f"{len(members):,}")
        maps = group_maps(members, pool)
        with entry.staging(work) as scratch:
            write_result(maps, scratch / "new", side=side)
            if not same and (foreign := entry.in_the_way(scratch / "new")):
                text = (
                    f"{entry.folder / foreign[0]}: this file was edited, or is not from this batch. Move it elsewhere"
                )
                warnings.warn(f"{text} to get new group maps.", InputWarning, stacklevel=2)
                return f"{name}: not written, since an edited file is in the way."
            entry.publish(scratch / "new", {"content": content}, work)
    left_out = {"flagged, edited or failed": len(lines) - len(usable), "on other grids": len(usable) - len(members)}
    without = " and ".join(f"{number:,} {why}" for why, number in left_out.items() if number)
    return f"{name}: {len(members):,} subjects, in {entry.place}/" + (f", leaving out {without}." if without else ".")


def write_summary(root: Path, side: str | None, lines: Sequence[Line], note: str, work: Path) -> tuple[Path, Path]:
    """Bring the table and the report up to date, with the rows of the last run on the other side; return both."""
    if side:
        Entry(root, ".", f"rows-{side}").write({"rows": [where for _, where in lines], "note": note}, work)
    other = Entry(root, ".", "rows-right" if side == "left" else "rows-left").read() if side else {}
    ours = {where for _, where in lines if isinstance(where, str)}
    theirs = [
        (status_of(entry := Entry(root, where), entry.read()) if isinstance(where, str) else "failed", where)
        for where in other.get("rows", ())
        if not isinstance(where, str) or where not in ours
    ]
    lines = [*lines, *theirs] if side == "left" else [*theirs, *lines]
    notes, read, entry = sorted(filter(None, (note, other.get("note")))), partial(_read, root), summary_entry(root)
    content = digest(
        [notes, [digest([r.get("content"), r["subject"], r["status"], r["reasons"]]) for r in map(read, lines)]]
    )
    if (old := entry.read()).get("content") != content or entry.state(old) == "missing":
        from neuroparc.views.reports import cohort_html

        with entry.staging(work) as scratch:
            write_table(scratch / TABLE, (row for line in lines for row in _table_rows(read(line))), COLUMNS)
            with (scratch / REPORT).open("w", encoding="utf-8") as page:
                page.writelines(cohort_html(lines, read, notes))
            _step_aside(entry, scratch)
            entry.publish(scratch, {"content": content}, work)
    names = sorted(entry.read()["files"], key=lambda name: name.endswith(".html"))
    return root / names[0], root / names[1]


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
        warnings.warn(text, InputWarning, stacklevel=2)


def _table_rows(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
    flagged = None if row["status"] == "failed" else row["status"] == "flagged"
    for structure in row["structures"] or [{}]:
        yield row | structure | {"flagged": flagged, "reasons": " ".join(" ".join(row["reasons"]).split()) or None}
