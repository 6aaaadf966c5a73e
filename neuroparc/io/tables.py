"""Tables as people save them: one reader and one writer, and the target and label tables built on them."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from itertools import takewhile
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neuroparc.data.labels import MAX_LABEL, Label
from neuroparc.data.profiles import Targets
from neuroparc.data.targets import listing, plain_name, repeated
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing, read_text

Aliases: TypeAlias = Mapping[str, Sequence[str]]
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
# A spreadsheet's last row.
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum)( *[:(=].*| +\d+( \w+)?)?", re.IGNORECASE)

# A label table's columns, and what stands for each in the tables that come with atlases.
_LABEL_COLUMNS = {
    "name": ("label_name", "region_name", "roi_name", "region", "label", "structure"),
    "index": ("id", "label_id", "roi_id", "value", "number", "code", "key", "label", "roi"),
}
_COMMENT = re.compile(r"(^|\s)#(?![0-9a-fA-F]{6}\s*$).*")  # but not a closing colour
_INDEX, _NAME = r"(?P<index>\d+)", r"(?!\d+\s)(?P<name>\S+)"
_RGB = r"(?P<r>\d{1,3}) (?P<g>\d{1,3}) (?P<b>\d{1,3})"
# One entry of each kind of label table that has no header, once its words are a single space apart.
_LOOKUP_TABLES = (
    rf"{_INDEX} (\S+ )?{_NAME} {_RGB} \d+( \d+)?",  # FreeSurfer; MRtrix3, which adds a short name
    rf'{_INDEX} {_RGB} [\d.]+ [01] [01] "(?P<name>.*)"',  # ITK-SNAP
    rf"{_INDEX}( [01](\.\d*)?){{3}} (?P<name>.+)",  # FSLeyes
    rf"(?P<name>.+)\n{_INDEX} {_RGB} \d+",  # Workbench
    rf"(?!\d)\S+ {_NAME} {_INDEX}",  # AAL
    rf"{_INDEX}[ ,;]+(?P<name>[^\W\d][^#,;\n]*?|\?+)( \d{{4}})?",  # index and name alone, or with AAL's code
)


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

    def color(self) -> str:
        """The color column as #rrggbb; "" where absent."""
        color = self.optional("color").lower().removeprefix("#")
        if color and not re.fullmatch("[0-9a-f]{6}", color):
            raise InputError(f"{self.where}: the colour {self['color']!r} is not understood. Write it as #rrggbb.")
        return color and f"#{color}"

    def whole(self, column: str) -> int:
        """A label value. "1.000" is refused: it is 1 in one country and 1000 in another."""
        text = self[column]
        if (power := re.fullmatch(r"\d\.(\d+)[eE]\+?(\d\d?)", text)) and len(power[1]) >= int(power[2]):
            text = f"{float(text):.2f}"  # 1.024E+03 shows every digit, but 1.11E+04 was rounded
        found = re.fullmatch(r"\+?(\d{1,9})([.,]00?)?", text)
        if not found or int(found[1]) > MAX_LABEL:
            raise InputError(
                f"{self.where}: {column} is {self[column]!r}. Write a whole number up to {MAX_LABEL}, in digits only."
            )
        return int(found[1])


def column_name(cell: str) -> str:
    """A header's cell in lower case, with one underscore between its words."""
    name = re.sub(r"[\s_-]+", "_", cell.lstrip("# ").casefold())
    return _SYNONYMS.get(name, name)


def _columns(cells: list[str], aliases: Aliases) -> list[str]:
    columns = [column_name(cell) for cell in cells]
    for column, others in aliases.items():
        if found := next((name for name in (column, *others) if name in columns), None):
            columns[columns.index(found)] = column
    return columns


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = (line.strip(" ") for line in StringIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [re.sub(f"^'{_FORMULA}", "", cell.strip()) for cell in row]):
            yield reader.line_num, cells


class _Header(NamedTuple):
    separator: str
    line: int
    columns: list[str]


def _header(text: str, separator: str, required: Sequence[str], aliases: Aliases) -> _Header | None:
    """The first row that has the required columns. One with a single word yields to a later one: it may be a title."""
    if not required:  # then it is the first of the fullest rows above the numbers
        above = takewhile(lambda row: not any(map(_NUMBER.fullmatch, row[1])), _rows(text, separator))
        line, cells = max(above, key=lambda row: sum(map(bool, row[1])), default=(0, []))
        return _Header(separator, line, _columns(cells, aliases)) if cells else None
    lone = None
    for line, cells in _rows(text, separator):
        columns = _columns(cells, aliases)
        if set(required) <= set(columns):
            if sum(map(bool, columns)) > 1:
                return _Header(separator, line, columns)
            lone = lone or _Header(separator, line, columns)
    return lone


def _widest_header(text: str, required: Sequence[str], aliases: Aliases) -> _Header | None:
    """The header by the separator that gives it most columns."""
    for separators in (_SEPARATORS, " "):  # spaces last, since names and titles hold them too
        if found := [header for separator in separators if (header := _header(text, separator, required, aliases))]:
            return max(found, key=lambda header: len(header.columns))
    return None


def read_table(path: AnyPath, required: Sequence[str] = (), aliases: Aliases | None = None) -> list[Record]:
    """The rows of a table separated by tabs, commas, semicolons, bars or spaces. Every cell stays text.

    Titles above the header, empty rows, repeated headers, comments after "# " and a closing "Total" are skipped.
    `aliases` gives, for a column, the others that stand for it where it is absent.
    """
    text = re.sub(r"(?m)^```\w*$", "", read_text(path))  # the fence of a table pasted from Markdown
    if control := re.search(r"[\x00-\x08\x0e-\x1f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}, line {line}: it holds the control character {control[0]!r}. Save it as UTF-8 text.")
    with parsing(path, "a table"):
        header = _widest_header(text, required, aliases or {})
        if header is None:
            wanted = " and ".join(required) or "a name for each"
            raise NoHeader(f"{path}: no row names the columns. Add a header row that has {wanted}.")
        separator, start, columns = header
        rows = [(line, cells) for line, cells in _rows(text, separator) if line > start]
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1]))):
        rows.pop()
    if twice := repeated(filter(None, columns)):
        raise InputError(f"{path}, line {start}: the column {listing(twice)} appears twice. Remove or rename one.")
    records = []
    for line, cells in rows:
        if _columns(cells, aliases or {}) == columns:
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
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def read_list(path: AnyPath) -> list[str]:
    """The entries of a list of masks as probtrackx2 takes it: one a line, or file names with spaces between them."""
    lines = re.sub(r"(?m)^\s*#.*", "", read_text(path))
    return [entry for line in re.split(r"\n|(?<=\.nii) |(?<=\.gz) ", lines) if (entry := line.strip())]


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


def _lookup_table(path: AnyPath) -> list[Record]:
    """The entries of a label table without a header; none if it is of no known kind.

    MRtrix3 lists an index once for each of its spellings, of which the first is kept.
    """
    text = read_text(path)
    if re.search(r"(?im)^# ?index[\t,;|]", text):  # a header, though it looks like a comment
        return []
    lines = (" ".join(_COMMENT.sub("", line).split()) for line in text.split("\n"))
    text, records = "\n".join(filter(None, lines)), dict[str, Record]()
    for kind in _LOOKUP_TABLES:
        entry = re.compile(f"^{kind}$", re.MULTILINE)
        if not entry.sub("", text).strip():
            for found in entry.finditer(text):
                color = "".join(f"{int(found[c]):02x}" for c in "rgb") if "r" in entry.groupindex else ""
                record = Record(index=found["index"], name=found["name"], color=color)
                record.where = str(path)
                records.setdefault(found["index"], record)
            break
    return list(records.values())


def read_label_names(path: AnyPath, *, background: bool = False) -> tuple[Label, ...]:
    """A table with `index`, `name` and optionally `color`, or the lookup table of a viewer, FreeSurfer or MRtrix3.

    A missing colour is "". The row of index 0 is left out unless `background` is set.
    """
    records = _lookup_table(path) or read_table(path, ("index", "name"), _LABEL_COLUMNS)
    shared = set(repeated(record["name"] for record in records))
    labels: dict[int, Label] = {}
    for record in records:
        if (index := record.whole("index")) in labels:
            raise InputError(f"{record.where}: label {index} is listed twice. Keep one row for it.")
        side = record.optional("side") if record["name"] in shared else ""  # some atlases give it in a column only
        labels[index] = Label(index, " ".join(f"{side} {record['name']}".split()), record.color())
    return tuple(labels[index] for index in sorted(labels) if index or background)
