"""A figure as bands stacked down A4 pages: text, tables and colour bars. Positions are in inches from the top left."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from neuroparc.views.content import Content
from neuroparc.views.style import MUTED, RULE, SCALES, UNLABELLED
from neuroparc.views.wording import Table, TableRow

PAGE_WIDTH, PAGE_HEIGHT, EDGE = 210 / 25.4, 297 / 25.4, 0.42
WIDTH = PAGE_WIDTH - 2 * EDGE
FONT, SMALL_FONT = 7.5, 6.5  # points
HEADING, TABLE_ROW, COLUMN_GAP, SWATCH = 0.27, 0.145, 0.12, 0.09
WIDEST_CELL = 2.6

Box = tuple[float, float, float, float]  # left, bottom, width and height, as fractions of the figure


class Sheet:
    """One page, or the whole of a picture."""

    def __init__(self, figure: Figure) -> None:
        self.figure, self.height = figure, figure.get_figheight()

    def box(self, left: float, top: float, width: float, height: float) -> Box:
        return left / PAGE_WIDTH, 1 - (top + height) / self.height, width / PAGE_WIDTH, height / self.height

    def text(self, left: float, middle: float, words: str, size: float = FONT, **style: Any) -> None:
        self.figure.text(left / PAGE_WIDTH, 1 - middle / self.height, words, size=size, va="center_baseline", **style)

    def fill(self, box: Box, colour: str) -> None:
        self.figure.add_artist(Rectangle(box[:2], *box[2:], facecolor=colour, linewidth=0, zorder=-2000))

    def swatch(self, left: float, middle: float, colour: str) -> None:
        self.fill(self.box(left, middle - SWATCH / 2, SWATCH, SWATCH), colour)


class Band(NamedTuple):
    """A band across the page, which is never split between pages."""

    height: float
    draw: Callable[[Sheet, float], None]  # given the sheet, and the band's top
    keep_with_next: bool = False
    repeated: "Band | None" = None  # drawn first where this band starts a page: its table's header


def paginate(bands: Sequence[Band], room: float, running_head: Sequence[Band]) -> list[list[Band]]:
    """Share the bands among pages of this height. Each page after the first starts with the running head."""
    pages: list[list[Band]] = [[]]
    group: list[Band] = []
    for band in bands:
        group.append(band)
        if band.keep_with_next:
            continue
        if pages[-1] and height_of([*pages[-1], *group]) > room:
            pages.append([*running_head, *filter(None, [group[0].repeated])])
        pages[-1] += group
        group = []
    return pages


def height_of(bands: Sequence[Band]) -> float:
    return sum(band.height for band in bands)


def width_of(words: str, size: float, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(words, font, ismath=False)[0] / 72


def shortened(words: str, width: float, size: float) -> str:
    """The words on one line, without their middle if they would not fit: long names often differ only at an end."""
    words = " ".join(words.split())
    if (needed := width_of(words, size)) <= width:
        return words
    half = max(int(len(words) * width / needed / 2) - 1, 1)
    return f"{words[:half]}…{words[-half:]}"


def space(height: float) -> Band:
    return Band(height, lambda _sheet, _top: None)


def paragraph(words: str, size: float = FONT, **style: Any) -> Iterator[Band]:
    """A band for each line of the words, wrapped to the page."""
    weight, height, lines = style.get("weight", "normal"), 1.35 * size / 72, [words.replace("\n", " ")]
    length = len(words) + 1
    while lines and (widest := max(width_of(line, size, weight) for line in lines)) > WIDTH:
        length = min(length - 1, int(max(map(len, lines)) * WIDTH / widest))
        lines = textwrap.wrap(words, length, break_on_hyphens=False)

    def draw(line: str, sheet: Sheet, top: float) -> None:
        sheet.text(EDGE, top + height / 2, line, size, **style)

    return (Band(height, partial(draw, line)) for line in lines)


def heading(words: str, scale: str | None = None, caption: str = "") -> Band:
    """A section's heading. With the name of a colour scale, its bar and caption are at the right."""

    def draw(sheet: Sheet, top: float) -> None:
        middle, bar_width = top + HEADING - 0.1, 1.3
        sheet.text(EDGE, middle, words, 9, weight="bold")
        if scale:
            left = EDGE + WIDTH - 0.36 - bar_width
            axes = sheet.figure.add_axes(sheet.box(left, middle - 0.05, bar_width, 0.1))
            colours = ScalarMappable(Normalize(0, 1), colour_map(scale))
            sheet.figure.colorbar(colours, axes, orientation="horizontal", ticks=[]).outline.set_visible(False)
            sheet.text(left - 0.04, middle, f"{caption}:  0%", ha="right")
            sheet.text(EDGE + WIDTH, middle, "100%", ha="right")

    return Band(HEADING, draw, keep_with_next=True)


def table_bands(table: Table) -> list[Band]:
    """Names are aligned left and numbers right. The type is made smaller if the columns would not fit."""
    lines = [table.columns, *([shortened(cell, WIDEST_CELL, FONT) for cell in row.cells] for row in table.rows)]
    widths = np.array([max(width_of(cell, FONT) for cell in set(column)) for column in zip(*lines, strict=True)])
    indent = 1.6 * SWATCH * any(row.colour for row in table.rows)
    shrink = min(1, (WIDTH - indent - COLUMN_GAP * (len(widths) - 1)) / widths.sum())
    gap = (WIDTH - indent - shrink * widths.sum()) / (len(widths) - 1)
    rights = EDGE + indent + np.cumsum(shrink * widths + gap) - gap

    def draw(cells: list[str], row: TableRow | None, sheet: Sheet, top: float) -> None:
        middle, style = top + TABLE_ROW / 2, {} if row else {"color": MUTED}
        if row and row.colour:
            sheet.swatch(EDGE, middle, row.colour)
        for n, cell in enumerate(cells):
            left, align = (rights[n] - shrink * widths[n], "left") if n < table.text_columns else (rights[n], "right")
            sheet.text(left, middle, cell, shrink * FONT, ha=align, **style)
        sheet.fill(sheet.box(EDGE, top + TABLE_ROW - 0.003, WIDTH, 0.006), RULE)

    header = Band(TABLE_ROW, partial(draw, lines[0], None), keep_with_next=True)
    rows = [Band(TABLE_ROW, partial(draw, *pair), repeated=header) for pair in zip(lines[1:], table.rows, strict=True)]
    return [heading(table.heading), header, *rows, space(0.03), *paragraph(table.note, SMALL_FONT, color=MUTED)]


def colour_map(scale: str) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list(scale, SCALES[scale].colours)


def colour_options(content: Content, panel: str) -> dict[str, Any]:
    """nilearn's options for a panel. Each slot gets exactly its table colour, whichever labels are present."""
    if panel != "labels":
        return {"cmap": colour_map(panel), "vmin": 0, "vmax": 1}
    colours = ListedColormap([UNLABELLED, *content.colours])
    return {"cmap": colours, "vmin": 0.5, "vmax": colours.N + 0.5}
