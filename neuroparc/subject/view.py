"""One subject's report: as a figure, as an interactive page, or in a notebook."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroparc.data.sides import SIDES
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.outputs import digest, guard_file
from neuroparc.io.points import PointSource, read_points
from neuroparc.io.result import Result
from neuroparc.io.tables import NoHeader, read_table
from neuroparc.subject.measure import COLUMNS, Measurements, measure
from neuroparc.subject.sides import Results, as_results
from neuroparc.views.content import PANELS, Content, Place, is_measured_in
from neuroparc.views.scene import PLANES, rows_shown
from neuroparc.views.viewer import viewer_html

if TYPE_CHECKING:
    from neuroparc.views.figure import Displays

FORMATS = (".png", ".svg", ".pdf", ".html")
ANATOMY = "anatomy.nii.gz"  # beside left/ and right/, or anat/, it is the default background
_BELOW = (*SIDES, "anat")  # where a subject's folder holds its results
MOST_PLACES = 24


def view(
    result: Results,
    output: AnyPath | None = None,
    *,
    background: Source | None = None,
    title: str | None = None,
    points: PointSource | Measurements | None = None,
    through: Place | Sequence[Place] = (),
    slices: str | Sequence[str] = tuple(PLANES),
    panels: str | Sequence[str] = PANELS,
    overwrite: bool = False,
) -> Displays | None:
    """Draw one subject's report, and return the figure's nilearn displays; for .html, nothing.

    result: a result or its folder, a folder with both sides, or a list of the left and the right result.
    output: a .pdf, .png or .svg file for the figure, or an .html file for the interactive page. Without it, the figure
        is left open for `plt.show()` or a notebook.
    background: the subject's own anatomy, in the result's world space. By default, an anatomy.nii.gz beside left/ and
        right/.
    title: the heading. By default it names the subject, or else the folder.
    points: what `measure` returned or the table that it wrote; or points as `measure` takes them, which are then
        measured.
    through: where the slices cross: the name of a structure or a point, or (x, y, z) in RAS millimetres. A list gives a
        row of slices for each. By default each side has one row, where it shows the most of its structures.
    slices: which of "sagittal", "coronal" and "axial" to draw.
    panels: which of "labels", "uncertainty" and "probability" to draw, in order.
    overwrite: also replace a file that was edited, or drawn from another result, or written by another program.
    """
    ending = None if output is None else Path(output).suffix.lower()
    if ending not in (None, *FORMATS):
        raise InputError(f"{output}: the name must say what to write. End it in one of {', '.join(FORMATS)}.")
    results, folder = _one_subject(result), _subject_folder(result)
    if background is None and folder and (folder / ANATOMY).is_file() and any((folder / s).is_dir() for s in _BELOW):
        background = folder / ANATOMY
    planes = _chosen(slices, PLANES, "slices")
    content = Content(
        results,
        title or _title(results, folder),
        background,
        _measurements(points, results),
        _places(through),
        [plane for plane in PLANES if plane in planes],
        _chosen(panels, PANELS, "panels"),
    )
    if output is None:
        return _draw(content, None)
    identity = {"result": digest([one.identity for one in results])}
    guard = guard_file(output, "view", identity=identity, inputs=(background, points), overwrite=overwrite)
    with guard.writing() as path:
        if ending != ".html":
            return _draw(content, path)
        path.write_text(viewer_html(content), encoding="utf-8")
    return None


def report_html(results: Results, *, background: Source | None = None, title: str | None = None) -> str:
    """The text of the page that `view` writes for `results`, over `background` and headed by `title`.

    It writes nothing, and loads neither matplotlib nor nilearn.
    """
    loaded = _one_subject(results)
    return viewer_html(Content(loaded, title or _title(loaded, None), background))


def notebook_html(result: Result) -> str:
    """The page of `result` in a frame, which keeps its styles and script apart from the notebook's."""
    height = 800 + 32 * min(len(result.table), 12) + 90 * result.quality.flagged
    page = escape(report_html(result))
    return f'<iframe sandbox="allow-scripts" width="100%" height="{height}" style="border: 0" srcdoc="{page}"></iframe>'


def _draw(content: Content, path: Path | None) -> Displays:
    from neuroparc.views.figure import draw_figure  # loads matplotlib and nilearn

    return draw_figure(content, path)


def _one_subject(source: Results) -> tuple[Result, ...]:
    """One result, or two that can be the sides of one head, left first."""
    results = as_results(source)
    if len(results) not in (1, 2) or not all(isinstance(result, Result) for result in results):
        raise InputError(
            "A report is of one result, or of a left and a right one. Give their folder, or those Results."
        )
    if len(results) == 1:
        return results
    first, second = ({**result.provenance, **result.identity} for result in results)
    for key in ("subject", "Session", "Space"):
        if first.get(key) and second.get(key) and first[key] != second[key]:
            raise InputError(
                f"The two results differ in {key.lower()}: {first[key]} and {second[key]}. Draw each alone."
            )
    if first["side"] and first["side"] == second["side"]:
        raise InputError(f"Both results are of the {first['side']} side. Draw each alone.")
    if np.mean(rows_shown(results[0].seed, results[1].seed.xyz) >= 0) > 0.5:
        raise InputError("The two results lie in the same place, so one would hide the other. Draw each alone.")
    return results[::-1] if first["side"] == "right" or second["side"] == "left" else results


def _subject_folder(source: Results) -> Path | None:
    """The folder that was given, or the one above it where that is only a side's."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(os.path.abspath(source))
    folder = path if path.is_dir() else path.parent
    return folder.parent if folder.name in _BELOW else folder


def _title(results: Sequence[Result], folder: Path | None) -> str:
    subject = next(filter(None, (result.provenance.get("Subject") for result in results)), None)
    return f"Parcellation of {subject}" if subject else folder.name if folder else "Parcellation"


def _chosen(given: str | Sequence[str], known: Collection[str], what: str) -> list[str]:
    names = [name.strip().lower() for name in (given.split(",") if isinstance(given, str) else given)]
    if not names or not set(names) <= set(known):
        raise InputError(f"The {what} are {given!r}. Give one or more of {', '.join(known)}, with commas between.")
    return list(dict.fromkeys(names))


def _places(through: Any) -> list[Place]:
    """A list of names and positions, from one of them or several. A position may be written "x,y,z"."""
    is_one = isinstance(through, str) or (len(through) > 0 and isinstance(through[0], int | float | np.number))
    places = [through] if is_one else list(through)
    if len(places) > MOST_PLACES:
        raise InputError(f"There are {len(places)} places to slice through. Give at most {MOST_PLACES}.")
    for n, place in enumerate(places):
        if isinstance(place, str) and place.count(",") == 2:
            with suppress(ValueError):  # a name may have commas too
                places[n] = [float(x) for x in place.split(",")]
        if not isinstance(places[n], str) and not (np.shape(places[n]) == (3,) and np.isfinite(places[n]).all()):
            raise InputError(f"Cannot slice through {place!r}. Give a name, or x, y and z in millimetres.")
    return places


def _measurements(
    points: PointSource | Measurements | None, results: tuple[Result, ...]
) -> Sequence[Mapping[str, Any]]:
    """`measure`'s rows, if they are those of these results. Plain points are measured here."""
    if points is None:
        return ()
    rows = points.rows if isinstance(points, Measurements) else _read_measurements(points)
    if not rows and not isinstance(points, Measurements):
        return measure(results, points=points).rows
    structures = (structure for result in results for structure in result.structures)
    if missing := next((s for s in structures if not any(is_measured_in(s, row) for row in rows)), None):
        name = points if isinstance(points, str | os.PathLike) else "The measurements"
        raise InputError(
            f"{name}: no row has this result's centroid of {missing.name}, so another result or side was measured. "
            "Run `measure` on what is being drawn."
        )
    return rows


def _read_measurements(source: PointSource) -> list[dict[str, Any]]:
    """The rows of a table that `measure` wrote; none if the source is anything else."""
    if isinstance(source, Mapping) or Path(source).suffix.lower() in (".json", ".fcsv"):
        return []
    try:
        records = read_table(source, required=("point", "name", "centroid_x"))
    except NoHeader:
        return []
    if any(record.optional("x") for record in records):
        read_points(source)  # refuses a point without a name or a position, or with two positions
    numbers = set(COLUMNS) - {"side", "point", "name", "flagged"}
    return [
        {"point": record["point"] if record.optional("x") else None, "name": record["name"]}
        | {column: record.number(column) for column in numbers}
        for record in records
    ]
