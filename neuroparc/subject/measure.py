"""Where a result's structures lie in AC-PC coordinates, and how far planned points are from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.data.results import Structure
from neuroparc.data.summary import table_lines, verdict_lines
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.outputs import digest, guard_file
from neuroparc.io.points import Points, PointSource, read_points
from neuroparc.io.result import Result
from neuroparc.io.tables import write_table
from neuroparc.method.planning import AcpcFrame, border_distances, centroid_distances, credible_interval
from neuroparc.subject.landmarks import acpc_frame, require_points_near
from neuroparc.subject.sides import Results, as_results
from neuroparc.views import wording

COLUMNS = (
    *("side", "point", "x", "y", "z", "name"),
    *(f"{distance}_{part}" for distance in ("centroid", "border") for part in ("mm", "lo", "hi")),
    "p_inside",
    *(f"{position}_{axis}" for position in ("acpc", "centroid") for axis in "xyz"),
    "radius_mm",
    *(f"{position}_{axis}" for position in ("peak", "peak_acpc", "point_acpc") for axis in "xyz"),
    "flagged",
)
_TEXT_COLUMNS = ("side", "point", "name")
_OFTEN_ABSENT = 0.05  # of the samples: as much as one tail of an interval


@dataclass(frozen=True, repr=False)
class Measurements:
    """What `measure` found. `pandas.DataFrame(measurements.rows)` makes a data frame of it."""

    rows: list[dict[str, Any]]  # the table: one dict of COLUMNS for each side, point and structure
    notes: tuple[str, ...]  # each result's flags and caveats

    def __repr__(self) -> str:
        header = ("side", "point", "structure", "to centroid, mm", "to border, mm", "inside", "centroid, AC-PC mm")
        return "\n".join([*table_lines(header, map(_cells, self.rows)), *self.notes])


def measure(
    result: Results,
    *,
    points: PointSource | None = None,
    acpc: PointSource | None = None,
    output: AnyPath | None = None,
    overwrite: bool = False,
) -> Measurements:
    """Measure each structure of a result against planned points, and in AC-PC coordinates.

    result: a result or its folder, a folder with both sides, or a list of the left and the right result.
    points: contacts or targets: a table of name, x, y and z in the result's RAS millimetres, Slicer markups (.mrk.json
        or .fcsv), or a dict from name to RAS position. Without them, each structure gets one row.
    acpc: likewise the landmarks AC, PC and midline, which is a point above both between the hemispheres.
    output: the .tsv file to write, if any.
    overwrite: also replace a file that was edited, or written for other results or points, or by another program.
    """
    if output is not None and Path(output).suffix.lower() not in (".tsv", ".txt"):
        raise InputError(f"{output}: the output is a table separated by tabs. Give it a name that ends in .tsv.")
    results = as_results(result)
    planned = None if points is None else read_points(points)
    frame = None if acpc is None else acpc_frame(read_points(acpc), results)
    if planned:
        require_points_near(planned, results)
    identity = {"result": digest([one.identity for one in results]), "set of points": digest(planned and planned.names)}
    guard = output and guard_file(output, "measure", identity=identity, inputs=(points, acpc), overwrite=overwrite)
    rows = [row for one in results for row in _rows(one, planned, frame)]
    if guard:
        with guard.writing() as path:
            write_table(path, rows, COLUMNS)
    return Measurements(rows, tuple(note for one in results for note in _notes(one)))


def _rows(result: Result, points: Points | None, frame: AcpcFrame | None) -> Iterator[dict[str, Any]]:
    blank: dict[str, Any] = {column: None if column in _TEXT_COLUMNS else math.nan for column in COLUMNS}
    blank |= {"side": result.identity["side"], "flagged": result.quality.flagged}
    structures = [blank | _structure_cells(structure, frame) for structure in result.structures]
    if points is None:
        yield from structures
        return
    for name, xyz, distances in zip(points.names, points.xyz, _distance_cells(result, points.xyz), strict=True):
        point = {"point": name} | _position_cells(xyz, "", "point_acpc_", frame)
        yield from (structure | point | cells for structure, cells in zip(structures, distances, strict=True))


def _structure_cells(structure: Structure, frame: AcpcFrame | None) -> dict[str, Any]:
    centroid = np.array([structure.x, structure.y, structure.z])
    peak = np.array([structure.peak_x, structure.peak_y, structure.peak_z])
    return {
        "name": structure.name,
        "radius_mm": structure.radius_mm,
        **_position_cells(centroid, "centroid_", "acpc_", frame),
        **_position_cells(peak, "peak_", "peak_acpc_", frame),
    }


def _position_cells(xyz: np.ndarray, ras_prefix: str, acpc_prefix: str, frame: AcpcFrame | None) -> dict[str, float]:
    positions = {ras_prefix: xyz} | ({acpc_prefix: frame.coordinates(xyz)} if frame else {})
    return {prefix + axis: float(mm) for prefix, at in positions.items() for axis, mm in zip("xyz", at, strict=True)}


def _distance_cells(result: Result, xyz: np.ndarray) -> list[list[dict[str, float]]]:
    """The cells of each point and structure."""
    seed, values = result.seed, [label.index for label in result.table]
    maps = result.labels[None].astype(np.min_scalar_type(max(values)))  # the labelled map, and then the samples
    if result.samples is not None:
        maps = np.vstack([maps, result.samples])
    distances = {"centroid": np.array([centroid_distances(seed, maps == value, xyz) for value in values])}
    inside = np.full((len(xyz), len(values)), np.nan)
    if not seed.on_surface:
        distances["border"] = border_distances(seed, maps, values, xyz)
        if result.provenance.get("Calibrated", True):
            rows = seed.rows_at(xyz)
            inside = np.where(rows[:, None] >= 0, result.probabilities[rows], 0)

    def cells(point: int, structure: int) -> dict[str, float]:
        found = {"p_inside": float(inside[point, structure])}
        for name, in_each_map in distances.items():
            estimate, drawn = in_each_map[structure, 0, point], in_each_map[structure, 1:, point]
            low, high = credible_interval(estimate, drawn)
            found |= {f"{name}_mm": float(estimate), f"{name}_lo": low, f"{name}_hi": high}
        return found

    return [[cells(point, structure) for structure in range(len(values))] for point in range(len(xyz))]


def _notes(result: Result) -> Iterator[str]:
    yield from verdict_lines(result.quality, result.identity["side"])
    if result.samples is None:
        yield "  Caveat: This result has no samples, so there are no intervals. A new one from `parcellate` has them."
        return
    for label in result.table:
        if (absent := 1 - (result.samples == label.index).any(axis=1).mean()) > _OFTEN_ABSENT:
            yield f"  Caveat: {label.name} is absent from {absent:.0%} of the samples; its intervals assume it exists."


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    return (
        *(row[column] or "" for column in _TEXT_COLUMNS),
        wording.distance(row, "centroid"),
        wording.distance(row, "border"),
        wording.percent(row["p_inside"]),
        wording.position(row[f"acpc_{axis}"] for axis in "xyz"),
    )
