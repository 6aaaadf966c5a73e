"""Tables as people save them: one reader and one writer, and the target and label tables built on them."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from numbers import Integral, Real
from typing import Any

import numpy as np

from neuroparc.data.labels import MAX_LABEL, Label
from neuroparc.data.profiles import Targets
from neuroparc.data.targets import listing, plain_name, repeated
from neuroparc.errors import InputError
from neuroparc.io.atomic import staged_file
from neuroparc.io.files import AnyPath, parsing, read_text

_SEPARATORS = "\t,;|"
_ABSENT = {"", "n/a", "na", "#n/a", "nan", "none", "null", "-"}
_SYNONYMS = {
    "participant_id": "subject",
    "subject_id": "subject",
    "hemi": "side",
    "hemisphere": "side",
    "colour": "color",
}
_FORMULA = r"(?='*[=+\-@\t\r])"  # a spreadsheet would run a cell that starts so
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FREESURFER_ROW = re.compile(r"^ *(\d+)[ \t]+(\S+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+\d+[ \t]*$", re.MULTILINE)


class NoHeader(InputError):
    """No row of a text file names the required columns."""


class Record(dict[str, str]):
    """One row: lower-case column name -> its text, and "" for a column that the table lacks."""

    where = ""  # file and line, for messages

    def __missing__(self, column: str) -> str:
        return ""

    def optional(self, column: str) -> str:
        """The cell, or "" where it says n/a or the like."""
        return "" if self[column].casefold() in _ABSENT else self[column]

    def number(self, column: str) -> float:
        """A measurement, with a decimal point or comma; NaN where absent."""
        text = self.optional(column).replace(",", ".").replace("\N{MINUS SIGN}", "-")
        if text and not (_NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise InputError(f"{self.where}: {column} is {self[column]!r}, which is not a number. Correct that cell.")
        return float(text or "nan")

    def whole(self, column: str) -> int:
        """A label value. "1.000" is refused: it is 1 in one country and 1000 in another."""
        found = re.fullmatch(r"\+?(\d{1,9})([.,]00?)?", self[column])
        if not found or int(found[1]) > MAX_LABEL:
            raise InputError(
                f"{self.where}: {column} is {self[column]!r}. Write a whole number up to {MAX_LABEL}, in digits only."
            )
        return int(found[1])


def _column(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.lstrip("# ").casefold())
    return _SYNONYMS.get(name, name)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line.strip(" ") for line in StringIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [re.sub(f"^'{_FORMULA}", "", cell.strip()) for cell in row]):
            yield reader.line_num, cells


def _header(text: str, separator: str, required: Sequence[str]) -> tuple[str, int, list[str]] | None:
    """The first row that has the required columns. One with a single word yields to a later one: it may be a title."""
    lone = None
    for line, cells in _rows(text, separator):
        columns = [_column(cell) for cell in cells]
        if set(required) <= set(columns):
            if sum(map(bool, columns)) > 1 or not required:
                return separator, line, columns
            lone = lone or (separator, line, columns)
    return lone


def _layout(text: str, required: Sequence[str]) -> tuple[str, int, list[str]] | None:
    """The separator that gives the header most columns, the header's line, and those columns."""
    for separators in (_SEPARATORS, " "):  # spaces last, since names and titles hold them too
        if found := [header for separator in separators if (header := _header(text, separator, required))]:
            return max(found, key=lambda header: len(header[2]))
    return None


def read_table(path: AnyPath, required: Sequence[str] = ()) -> list[Record]:
    """The rows of a table separated by tabs, commas, semicolons, bars or spaces. Every cell stays text.

    Titles above the header, empty rows, repeated headers and comments after "# " are skipped.
    """
    text = re.sub(r"(?m)^```\w*$", "", read_text(path))  # the fence of a table pasted from Markdown
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}, line {line}: it holds the control character {control[0]!r}. Save it as UTF-8 text.")
    with parsing(path, "a table"):
        layout = _layout(text, required)
        if layout is None:
            raise NoHeader(f"{path}: no row names the columns. Add a header row that has {' and '.join(required)}.")
        separator, start, columns = layout
        rows = [(line, cells) for line, cells in _rows(text, separator) if line > start]
    if twice := repeated(filter(None, columns)):
        raise InputError(f"{path}, line {start}: the column {listing(twice)} appears twice. Remove or rename one.")
    records = []
    for line, cells in rows:
        if _column(cells[0]) == columns[0] and [_column(cell) for cell in cells] == columns:
            continue
        if cells[0].startswith("#") and columns[0] != "color":
            if re.match(r"#+(\s|$)", cells[0]) or (len(columns) > 1 and not any(cells[1:])):
                continue
            raise InputError(
                f"{path}, line {line}: {cells[0]!r} could be a name or a comment. "
                "Put a space after the # to skip the row, or drop the # to keep it."
            )
        if any(cells[len(columns) :]):
            raise InputError(
                f"{path}, line {line}: it has {len(cells)} cells, but the header has {len(columns)}. "
                "Name every column, and put quotes round a cell that holds the separator."
            )
        if any("\n" in cell and separator in cell.partition("\n")[2] for cell in cells):
            raise InputError(f"{path}, up to line {line}: one cell runs over several rows. Close its quotation mark.")
        record = Record(zip(columns, cells + [""] * len(columns), strict=False))
        record.where = f"{path}, line {line}"
        records.append(record)
    if not records:
        raise InputError(f"{path}: there are no rows below its header. Add some, or check that this is the right file.")
    return records


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Real) and not isinstance(value, Integral):
        return "n/a" if math.isnan(value) else f"{float(value):.7g}"
    text = "n/a" if value is None else str(value)
    return text if _NUMBER.fullmatch(text) else re.sub(f"^{_FORMULA}", "'", text)


def write_table(path: AnyPath, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write tab-separated values: n/a for NaN or None, and an apostrophe before text that looks like a formula."""
    if not columns:
        rows = list(rows)
        columns = list(dict.fromkeys(column for row in rows for column in row))
    with staged_file(path) as staged, staged.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def read_list(path: AnyPath) -> list[str]:
    """The entries of a file with one a line, as probtrackx2 takes its seed and target masks."""
    return [entry for line in read_text(path).splitlines() if (entry := line.strip()) and not entry.startswith("#")]


def read_targets(path: AnyPath) -> Targets:
    """A table with `name` and optionally `zone`, `x`, `y`, `z`; or the list given to probtrackx2's --targetmasks."""
    try:
        records = read_table(path, required=("name",))
    except NoHeader:
        entries = read_list(path)
        if not entries or any(set(entry) & set(_SEPARATORS) for entry in entries):
            raise
        records = [Record(name=re.split(r"[/\\]", entry)[-1]) for entry in entries]
    for record in records:
        if not record["name"]:
            raise InputError(f"{record.where or path}: a target has no name. Name it, or remove the row.")
    names = tuple(plain_name(record["name"]) for record in records)
    if twice := repeated(names):
        raise InputError(
            f"{path}: more than one target is called {listing(twice)}. Give each its own name; "
            "probtrackx2 drops the folder from a mask's name, and overwrites one result with the other."
        )
    spellings: dict[str, str] = {}  # "Motor" and "motor" are one zone
    zones = tuple(spellings.setdefault(r.optional("zone").casefold(), r.optional("zone")) for r in records)
    xyz = np.array([[record.number(axis) for axis in "xyz"] for record in records])
    if (absent := np.isnan(xyz)).any() and not absent.all():
        where = records[np.argmax(absent.any(axis=1))].where
        raise InputError(f"{where}: x, y or z is missing. Give all three for every target, or for none.")
    return Targets(names, ordered=True, zones=zones if any(zones) else None, xyz=None if absent.any() else xyz)


def read_label_names(path: AnyPath) -> tuple[Label, ...]:
    """A table with `index`, `name` and optionally `color`, or a FreeSurfer colour table. A missing colour is ""."""
    try:
        records = read_table(path, required=("index", "name"))
    except NoHeader:
        rows = _FREESURFER_ROW.findall(read_text(path))
        if not rows:
            raise
        records = [
            Record(index=i, name=name, color="".join(f"{int(c[:4]):02x}" for c in rgb)) for i, name, *rgb in rows
        ]
    labels: dict[int, Label] = {}
    for record in records:
        record.where = record.where or str(path)
        index, color = record.whole("index"), record.optional("color").lower().removeprefix("#")
        if index in labels:
            raise InputError(f"{record.where}: label {index} is listed twice. Keep one row for it.")
        if color and not re.fullmatch("[0-9a-f]{6}", color):
            raise InputError(f"{record.where}: the colour {record['color']!r} is not understood. Write it as #rrggbb.")
        labels[index] = Label(index, " ".join(record["name"].split()), color and f"#{color}")
    return tuple(labels[index] for index in sorted(labels) if index)
