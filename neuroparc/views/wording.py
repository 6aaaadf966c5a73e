"""The words and tables of one subject's report, written once for the figure and the page."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from neuroparc import __version__
from neuroparc.data.sides import SIDES
from neuroparc.io.result import Result
from neuroparc.views.content import Content, Cut, is_measured_in
from neuroparc.views.scene import centre_of, unit_of

NOTICE = f"Made by neuroparc {__version__}. For research; not clinically validated."
FLAGGED = "Flagged: do not rely on this result"


class TableRow(NamedTuple):
    cells: list[str]
    cut: Cut  # where the row's structure or point is
    colour: str = ""
    value: int = 0  # a structure's label value


class Table(NamedTuple):
    heading: str
    columns: list[str]
    rows: list[TableRow]
    text_columns: int  # how many columns, from the left, hold names and not numbers
    note: str


def number(value: float | None, digits: int = 0) -> str:
    """A number with its thousands marked, or "" where it is undefined."""
    return "" if value is None or not math.isfinite(value) else f"{value:z,.{digits}f}"


def facts(content: Content) -> dict[str, str]:
    """Who and what the report is of."""

    def recorded(key: str) -> str:
        return _once(content, lambda result: str(result.provenance.get(key) or ""))

    group = recorded("NumberOfSubjects")
    found = {
        "Subject": recorded("Subject") or (f"the mean of {group}" if group else "not recorded"),
        "Session": recorded("Session"),
        "Side": " and ".join(side for side in content.sides if side in SIDES) or "not recorded",
        "Date": recorded("Date") or f"{date.today()} (of this report)",
        "Model": _once(content, _model),
        "Scan treated as": _once(content, _scan_quality),
        "Space": recorded("Space"),
    }
    return {name: text for name, text in found.items() if text}


def _model(result: Result) -> str:
    if model := result.provenance.get("Model"):
        details = [model.get("Kind"), model.get("Digest"), model.get("Version") and f"version {model['Version']}"]
        return ", ".join(filter(None, [model.get("Name"), *details]))
    rule = ", ".join(str(result.provenance[key]) for key in ("Method", "Zones") if result.provenance.get(key))
    return f"none (rule-derived: {rule})" if rule else "not recorded"


def _scan_quality(result: Result) -> str:
    quality = result.provenance.get("ScanQuality")
    return f"{quality} quality" if quality else ""


def _once(content: Content, describe: Callable[[Result], str]) -> str:
    """What is said of both sides alike, or else of each."""
    texts = list(map(describe, content.results))
    if len(set(texts)) == 1:
        return texts[0]
    return " and ".join(f"{text} ({side})" for side, text in zip(content.sides, texts, strict=True) if text)


def _sentences(content: Content, of: Callable[[Result], Iterable[str]]) -> list[str]:
    """The results' sentences. One that holds for only one of two sides starts with that side."""
    sides: dict[str, set[str]] = {}
    for side, result in zip(content.sides, content.results, strict=True):
        for sentence in of(result):
            sides.setdefault(sentence, set()).add(side)
    return [
        text if len(on) == len(content.results) else f"{min(on).capitalize()}: {text}" for text, on in sides.items()
    ]


def reasons(content: Content) -> list[str]:
    """Why the report is flagged, if it is."""
    found = _sentences(content, lambda result: result.quality.reasons)
    if tuple(content.sides) == SIDES:
        left, right = (result.seed.xyz[:, 0].mean() for result in content.results)
        if left > right:
            found.append("The left result lies to the right of the right one. Check which seed was given as which.")
    return found


def verdict(content: Content) -> str:
    """Whether the checks flagged each side, and how much of its map came from the scan."""
    text = "Quality: " + _once(content, lambda result: "flagged" if result.quality.flagged else "not flagged") + "."
    if shares := _once(content, lambda result: percent(result.quality.measures.get("scan_share", math.nan))):
        text += f" The scan gives {shares} of the map's information; the rest is the atlas."
    return text


def notes(content: Content) -> dict[str, list[str]]:
    """The caveats and the checks that could not be made, under their headings."""
    found = {
        "Caveats": _sentences(content, lambda result: result.quality.caveats),
        "Not checked": _sentences(content, lambda result: result.quality.unchecked),
    }
    return {heading: sentences for heading, sentences in found.items() if sentences}


def key(content: Content) -> str:
    """How to read the marks on the slices."""
    parts = ["The subject's left is on the left.", "A dot is a centroid."]
    if any(mark.radius for mark in content.marks):
        parts.append("Its circle is the 90% radius.")
    if not content.slots.all():
        parts.append("The rest of the seed is tinted grey-blue.")
    if content.points:
        parts.append("A cross is a numbered point.")
    parts.append("Hollow marks lie off the slice.")
    if any(result.seed.on_surface for result in content.results):
        parts.append("The surface is drawn as a ribbon.")
    return " ".join(parts)


def tables(content: Content) -> list[Table]:
    return [_structures(content), *([_points(content)] if content.points else [])]


def _structures(content: Content) -> Table:
    rows, any_split = [], any(s.pieces > 1 for result in content.results for s in result.structures)
    for owner, result in enumerate(content.results):
        for column, (label, s) in enumerate(zip(result.table, result.structures, strict=True)):
            measured = next((row for row in content.measurements if is_measured_in(s, row)), None)
            cells = [
                label.name,
                content.sides[owner] if len(content.results) > 1 else "",
                number(s.volume_mm3),
                interval(s.volume_lo, s.volume_hi, 0),
                position((s.x, s.y, s.z)),
                position(measured[f"acpc_{axis}"] for axis in "xyz") if measured else "",
                number(s.radius_mm, 1),
                number(s.atlas_shift_mm, 1),
                str(s.pieces) if any_split else "",
            ]
            rows.append(TableRow(cells, Cut(centre_of(result, column), owner), label.color, label.index))
    size = f"Size, {unit_of(content.results[0].seed)}"
    columns = {
        "Structure": "",
        "Side": "",
        size: "",
        "90% interval": "",
        "Centroid x, y, z": "Positions and distances are in mm; x, y and z run right, forward and up.",
        "In AC-PC": "AC-PC positions start at the mid-commissural point.",
        "90% radius": "The true centroid is expected within the radius 9 times in 10.",
        "From atlas": "From atlas is the centroid's distance from where the atlas alone puts it.",
        "Pieces": "",
    }
    return _table("Structures", columns, sorted(rows, key=lambda row: row.value), len(content.results))


def _points(content: Content) -> Table:
    rows, by_point = [], defaultdict(list)
    for row in content.measurements:
        by_point[row["point"]].append(row)
    for count, (point, xyz) in enumerate(content.points.items(), 1):
        owner = content.nearest(xyz)
        structures = content.results[owner].structures
        own = [row for row in by_point[point] if any(is_measured_in(structure, row) for structure in structures)]
        if not own:
            continue
        # A surface has no distances to the border, and an empty structure has none at all.
        row = min(own, key=lambda row: np.nan_to_num([row["border_mm"], row["centroid_mm"]], nan=np.inf).tolist())
        cells = [
            f"{count}. {point}" + ("" if content.shows(xyz) else " (off the picture)"),
            f"{content.sides[owner]} {row['name']}" if len(content.results) > 1 else row["name"],
            position(xyz),
            position(row[f"point_acpc_{axis}"] for axis in "xyz"),
            distance(row, "centroid"),
            distance(row, "border"),
            percent(row["p_inside"]),
        ]
        rows.append(TableRow(cells, Cut(xyz, owner)))
    columns = {
        "Point": "",
        "Structure": "Each point is set against the structure that it lies in or nearest to.",
        "Point x, y, z": "",
        "In AC-PC": "",
        "To centroid": "Distances are in mm, with 90% intervals where the result has them.",
        "To border": "A negative distance to the border is inside.",
        "Chance inside": "",
    }
    return _table("Points", columns, rows, 2)


def _table(heading: str, columns: dict[str, str], rows: list[TableRow], text_columns: int) -> Table:
    """Leave out the columns that are empty. `columns` gives each one's title and what the note says of it."""
    kept = {n: title for n, title in enumerate(columns) if any(row.cells[n] for row in rows)}
    rows = [row._replace(cells=[row.cells[n] for n in kept]) for row in rows]
    note = " ".join(filter(None, map(columns.get, kept.values())))
    return Table(heading, list(kept.values()), rows, text_columns, note)


def position(xyz: Iterable[float]) -> str:
    return ", ".join(filter(None, (number(x, 1) for x in xyz)))


def interval(low: float, high: float, digits: int) -> str:
    return f"{number(low, digits)} to {number(high, digits)}" if math.isfinite(low + high) else ""


def distance(row: Mapping[str, Any], to: str) -> str:
    limits = interval(row[f"{to}_lo"], row[f"{to}_hi"], 1)
    return number(row[f"{to}_mm"], 1) + (f" ({limits})" if limits else "")


def percent(share: float) -> str:
    """Never 0% or 100%, which would claim more than can be known."""
    if not math.isfinite(share):
        return ""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
