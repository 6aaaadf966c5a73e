"""Named points, from a table or from 3D Slicer's markups, as RAS millimetres."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing, read_json, read_text
from neuroparc.io.tables import NoHeader, Record, read_table

MAX_POINTS = 1000
_FARTHEST_MM = 1e4
_TO_RAS = {"RAS": np.array([1, 1, 1]), "LPS": np.array([-1, -1, 1])}
_TABLE_SYSTEMS: dict[tuple[str, ...], str] = {
    ("x", "y", "z"): "RAS",
    ("x_mm", "y_mm", "z_mm"): "RAS",
    ("x_(mm)", "y_(mm)", "z_(mm)"): "RAS",
    ("r", "a", "s"): "RAS",  # Slicer's own tables name their columns by direction
    ("l", "p", "s"): "LPS",
}
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}  # as Slicer coded them before 4.11
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_STATUS = 14  # Slicer 5 adds this column without naming it
_FCSV_UNPLACED = ("0", "1", "3")  # undefined, preview and missing; 2 is placed
_MILLIMETRES = {"mm": 1, "um": 1e-3}

PointSource: TypeAlias = AnyPath | Mapping[str, ArrayLike]
_Entry: TypeAlias = tuple[str, str, ArrayLike]  # where it was found, for messages; its name; its RAS position


@dataclass(frozen=True, eq=False)
class Points:
    names: tuple[str, ...]
    xyz: np.ndarray  # (n, 3) RAS millimetres
    source: str = "the points"  # how a message names them


def read_points(source: PointSource) -> Points:
    """Points from a table, a .mrk.json or .fcsv file, the table that `measure` wrote, or a dict of RAS positions."""
    name = "the points" if isinstance(source, Mapping) else os.fspath(source)
    found: dict[str, np.ndarray] = {}
    with parsing(name, "a list of points", "Give a table of name, x, y and z, or Slicer's .mrk.json or .fcsv."):
        for where, label, position in _entries(source):
            label, xyz = " ".join(label.split()), np.asarray(position, float)
            if not label:
                raise InputError(f"{where}: a point has no name. Name it, or remove it.")
            if xyz.shape != (3,) or not (np.abs(xyz) < _FARTHEST_MM).all():
                raise InputError(f"{where}: {label!r} has no position. Give all of its x, y and z, in millimetres.")
            if not np.array_equal(found.setdefault(label, xyz), xyz):
                raise InputError(f"{where}: two different points are called {label!r}. Give each its own name.")
            if len(found) > MAX_POINTS:
                raise InputError(f"{name}: it has more than the limit of {MAX_POINTS:,} points. Split it.")
    if not found:
        raise InputError(f"{name}: it holds no point that has been placed. Check that this is the right file.")
    return Points(tuple(found), np.array(list(found.values())), name)


def _entries(source: PointSource) -> Iterator[_Entry]:
    if isinstance(source, Mapping):
        return (("the points", str(name), position) for name, position in source.items())
    text = read_text(source)  # the content decides: a spreadsheet saves an .fcsv file as .csv
    if text.lstrip().startswith("{") or Path(source).suffix.lower() == ".json":
        return _markups(source)
    return _fcsv(source, text) if re.search(r"(?i)# *(markups fiducial|coordinatesystem)", text) else _table(source)


def _to_ras(path: AnyPath, system: str) -> np.ndarray:
    if system.upper() not in _TO_RAS:
        raise InputError(
            f"{path}: its coordinate system is {system or 'not stated'}, so left and right are unknown. "
            "Save it again from Slicer, which states LPS or RAS."
        )
    return _TO_RAS[system.upper()]


def _table(path: AnyPath) -> Iterator[_Entry]:
    axes, records = _positions_table(path)
    # In the table that `measure` writes, `point` names the point and `name` the structure.
    column = next((column for column in ("point", "name", "label", "contact") if column in records[0]), None)
    if column is None:
        raise InputError(f"{path}: no column names the points. Add one headed name.")
    for record in records:
        if record["defined"] == "0" or ("centroid_mm" in record and not record.optional("x")):
            continue  # a point that was not placed in Slicer, or a row of `measure` for a structure alone
        system = record["coordinate_system"] or _TABLE_SYSTEMS[axes]
        yield record.where, record[column], _to_ras(record.where, system) * [record.number(axis) for axis in axes]


def _positions_table(path: AnyPath) -> tuple[tuple[str, ...], list[Record]]:
    for axes in _TABLE_SYSTEMS:
        with suppress(NoHeader):
            return axes, read_table(path, required=axes)
    raise InputError(f"{path}: no row names the columns. Add a header row that has name, x, y and z (RAS millimetres).")


def _markups(path: AnyPath) -> Iterator[_Entry]:
    for markup in read_json(path)["markups"]:
        units = markup.get("coordinateUnits", "mm")
        units = units if isinstance(units, str) else units[0]  # or a code: value, scheme and meaning
        if units not in _MILLIMETRES:
            raise InputError(f"{path}: its coordinates are in {units!r}. Save them in millimetres.")
        to_ras = _to_ras(path, markup.get("coordinateSystem", "")) * _MILLIMETRES[units]
        for point in markup.get("controlPoints", ()):
            if point.get("positionStatus", "defined") == "defined":
                yield str(path), point.get("label", ""), to_ras * np.reshape(point["position"], 3)


def _fcsv(path: AnyPath, text: str) -> Iterator[_Entry]:
    header = {key.lower(): value.strip() for key, value in re.findall(r"(?m)^# *(\w+) *=(.*)", text)}
    system = header.get("coordinatesystem", "").strip(", ")  # a spreadsheet pads the line with commas
    to_ras = _to_ras(path, _FCSV_SYSTEMS.get(system, system))
    columns = [column.strip() for column in header.get("columns", _FCSV_COLUMNS).lower().split(",")]
    for line, cells in enumerate(csv.reader(text.splitlines()), 1):
        cells = [cell.strip() for cell in cells]
        status = "".join(cells[_FCSV_STATUS : _FCSV_STATUS + 1])
        if any(cells) and not cells[0].startswith("#") and status not in _FCSV_UNPLACED:
            record = Record(zip(columns, cells, strict=False))
            record.where = f"{path}, line {line}"
            yield record.where, record["label"] or record["name"], to_ras * [record.number(axis) for axis in "xyz"]
