"""One subject's report as a figure the width of A4: its heading, pictures, tables and notes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from neuroparc.views import layout, wording
from neuroparc.views.content import Content
from neuroparc.views.layout import EDGE, PAGE_HEIGHT, PAGE_WIDTH, SMALL_FONT, WIDTH, Band, Box, Sheet, paragraph
from neuroparc.views.slices import SlicePainter
from neuroparc.views.style import ALERT, MUTED, TEXT_STYLE
from neuroparc.views.surface import SurfacePainter

DPI = 200
GAP, CAPTION, FOOTER = 0.05, 0.15, 0.15  # inches
ROOM = PAGE_HEIGHT - 2 * EDGE - FOOTER
MOST_PROBABILITY_PANELS = 18  # more are unreadable; the page has them all
ZOOMS = np.arange(1, 0.67, -0.02)  # pictures are shrunk by the first of these that fits the report on one page


class Displays(NamedTuple):
    """The nilearn displays of one figure; for a surface, the 3D axes that nilearn drew on.

    Where there are several rows of slices, as for two sides, a panel is a list of them. One that was left out is None.
    """

    labels: Any
    uncertainty: Any
    probabilities: dict[int, Any]  # by label value
    figure: Figure  # of a PDF with several pages, the first


class Picture(NamedTuple):
    draw: Callable[[Sheet, Box], None]
    caption: str = ""
    colour: str = ""


@matplotlib.rc_context(TEXT_STYLE)
def draw_figure(content: Content, path: Path | None) -> Displays:
    """Draw the report, and save it if there is a path. Without one, `plt.show()` or a notebook shows it."""
    on_surface = content.background is None and not content.through and all(r.seed.on_surface for r in content.results)
    painter = SurfacePainter(content) if on_surface else SlicePainter(content)
    drawn: dict[str | int, list[Any]] = defaultdict(list)
    key = [] if on_surface else list(paragraph(wording.key(content), SMALL_FONT, color=MUTED))
    bands = _arrange(content, partial(_panel, content, painter, drawn), key)
    if path is not None and path.suffix.lower() == ".pdf":
        pages = layout.paginate(bands, ROOM, _running_head(content))
        figures = [_page(page, PAGE_HEIGHT, f"Page {n} of {len(pages)}") for n, page in enumerate(pages, 1)]
        with PdfPages(path, metadata={"Title": content.title}) as pdf:
            for figure in figures:
                pdf.savefig(figure, dpi=DPI)
    else:
        figures = [_page(bands, layout.height_of(bands) + 2 * EDGE + FOOTER, pyplot=path is None)]
        if path is not None:
            figures[0].savefig(path, dpi=DPI)
    panels = {name: rows[0] if len(rows) == 1 else rows for name, rows in drawn.items()}
    probabilities = {value: display for value, display in panels.items() if isinstance(value, int)}
    return Displays(panels.get("labels"), panels.get("uncertainty"), probabilities, figures[0])


def _arrange(content: Content, panel: Callable[[str, float], list[Band]], key: list[Band]) -> list[Band]:
    """All on one page if the pictures can be shrunk enough; if not, the tables and notes precede the later panels."""
    head, tail = _head(content), _tail(content)
    for zoom in ZOOMS:
        bands = [*head, *(band for name in content.panels for band in panel(name, zoom)), *key, *tail]
        if layout.height_of(bands) <= ROOM:
            return bands
    first, *later = content.panels
    choices = [[*head, *panel(first, zoom), *key, *tail] for zoom in ZOOMS]
    front = next((bands for bands in choices if layout.height_of(bands) <= ROOM), choices[0])
    return [*front, *(band for name in later for band in panel(name, 1))]


def _page(bands: Sequence[Band], height: float, page_number: str = "", pyplot: bool = False) -> Figure:
    sheet, top = Sheet((plt.figure if pyplot else Figure)(figsize=(PAGE_WIDTH, height), facecolor="white")), EDGE
    for band in bands:
        band.draw(sheet, top)
        top += band.height
    sheet.text(EDGE, height - EDGE, wording.NOTICE, weight="bold")
    sheet.text(EDGE + WIDTH, height - EDGE, page_number, ha="right", color=MUTED)
    return sheet.figure


def _facts(content: Content) -> list[Band]:
    """Non-breaking spaces keep each fact on one line."""
    facts = (f"{name}: {text}".replace(" ", "\N{NO-BREAK SPACE}") for name, text in wording.facts(content).items())
    return list(paragraph("       ".join(facts)))


def _head(content: Content) -> list[Band]:
    bands = [*paragraph(content.title, 14, weight="bold"), *_facts(content), *paragraph(wording.verdict(content))]
    if reasons := wording.reasons(content):
        bands += [layout.space(0.04), *paragraph(wording.FLAGGED, 9, color=ALERT, weight="bold")]
        bands += [line for reason in reasons for line in paragraph(reason, color=ALERT)]
    return bands


def _running_head(content: Content) -> list[Band]:
    """A loose page still says whose it is, and whether it is flagged."""
    flag = paragraph(wording.FLAGGED, color=ALERT, weight="bold") if wording.reasons(content) else ()
    return [*paragraph(content.title, weight="bold"), *_facts(content), *flag, layout.space(0.1)]


def _tail(content: Content) -> list[Band]:
    bands = [band for table in wording.tables(content) for band in layout.table_bands(table)]
    for heading, sentences in wording.notes(content).items():
        bands += [layout.heading(heading), *(line for sentence in sentences for line in paragraph(f"• {sentence}"))]
    return bands


def _panel(
    content: Content, painter: SlicePainter | SurfacePainter, drawn: dict[str | int, list[Any]], panel: str, zoom: float
) -> list[Band]:
    """The bands of one panel. Drawing them adds their displays to `drawn`, by panel or by label value."""

    def kept(name: str | int, paint: Callable[[Sheet, Box], Any]) -> Callable[[Sheet, Box], None]:
        return lambda sheet, box: drawn[name].append(paint(sheet, box))

    heading = layout.heading("Labels")
    if panel != "labels":
        heading = layout.heading(panel.capitalize(), panel, content.caption(panel))
    if panel == "probability" and len(content.names) > 1:
        colours = {label.index: label.color for result in reversed(content.results) for label in result.table}
        tiles = [
            Picture(kept(value, partial(painter.tile, value)), content.names[value], colours[value])
            for value in _largest(content)
        ]
        across = max(len(tiles), 3) if len(tiles) <= 7 else 6
        return [heading, *_rows(tiles, across, painter.tile_aspect, zoom)]
    value = min(content.names)
    name = value if panel == "probability" else panel
    strips = [Picture(kept(name, partial(painter.strip, panel, value, n))) for n in range(painter.strips)]
    across = 3 // len(content.planes)
    if panel != content.panels[0] and len(strips) > across:  # later panels are drawn at half size
        across *= 2
    return [heading, *_rows(strips, across, painter.strip_aspect, zoom)]


def _largest(content: Content) -> list[int]:
    """The label values that get a probability panel, in ascending order."""
    structures = [structure for result in content.results for structure in result.structures]
    sizes = {value: sum(s.volume_mm3 for s in structures if s.index == value) for value in content.names}
    return sorted(sorted(sizes, key=lambda value: -sizes[value])[:MOST_PROBABILITY_PANELS])


def _rows(pictures: Sequence[Picture], across: int, aspect: float, zoom: float) -> list[Band]:
    """Pictures of one shape, `across` to a row, in the middle `zoom` of the page's width."""
    width = (zoom * WIDTH + GAP) / across - GAP
    height = width / aspect

    def draw(row: Sequence[Picture], sheet: Sheet, top: float) -> None:
        for n, picture in enumerate(row):
            left = EDGE + (1 - zoom) * WIDTH / 2 + n * (width + GAP)
            picture.draw(sheet, sheet.box(left, top, width, height))
            if picture.caption:
                middle, indent = top + height + CAPTION / 2 + 0.01, 1.4 * layout.SWATCH
                sheet.swatch(left, middle, picture.colour)
                caption = layout.shortened(picture.caption, width - indent, SMALL_FONT)
                sheet.text(left + indent, middle, caption, SMALL_FONT)

    pitch = height + GAP + CAPTION * bool(pictures[0].caption)
    return [Band(pitch, partial(draw, pictures[n : n + across])) for n in range(0, len(pictures), across)]
