"""The frame of a result's figure: heading, quality verdict, legend and colour bars. Positions are in inches."""

import textwrap
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from neuroparc.io.result import Result
from neuroparc.views.scene import ALERT, MUTED, PROBABILITY_MAP, UNCERTAINTY_MAP, UNLABELLED, is_calibrated, unit_of

WIDTH, EDGE, PANELS, GAP, HEADING, LINE = 12.4, 0.3, 8.1, 0.06, 0.42, 0.25
SIDE = EDGE + PANELS + 0.3  # where legends and colour bars start
MOST_LEGEND_ROWS, MOST_PROBABILITY_PANELS = 40, 18  # beyond these the figure is unreadable; the viewer shows all
_CAPTIONS = {  # for a model's result, and for one that is not calibrated
    UNCERTAINTY_MAP: ("Chance that the label is wrong", "Share of other structures (not calibrated)"),
    PROBABILITY_MAP: ("Chance of lying in the structure", "Share of the structure (not calibrated)"),
}


class Displays(NamedTuple):
    """The nilearn displays of one figure; for a surface, the 3D axes that nilearn drew on."""

    labels: Any
    uncertainty: Any
    probabilities: dict[int, Any]  # by label value
    figure: Figure


class Sheet:
    """A figure that is filled from the top down, with `body` inches below its title and verdict."""

    def __init__(self, result: Result, title: str, body: float, pyplot: bool) -> None:
        self.result = result
        notes = [line for reason in result.quality.reasons for line in textwrap.wrap(f"Flagged: {reason}", 135)]
        self.top = 0.62 + 0.2 * len(notes)
        self.height = self.top + body + EDGE
        self.figure = (plt.figure if pyplot else Figure)(figsize=(WIDTH, self.height), facecolor="white")
        self.text(EDGE, 0.38, _clip(title, 85), size=15, weight="bold")
        for number, note in enumerate(notes):
            self.text(EDGE, 0.68 + 0.2 * number, note, color=ALERT, weight="bold")

    def box(self, left: float, top: float, width: float, height: float) -> tuple[float, float, float, float]:
        return left / WIDTH, 1 - (top + height) / self.height, width / WIDTH, height / self.height

    def text(self, left: float, top: float, words: str, **style: Any) -> None:
        self.figure.text(left / WIDTH, 1 - top / self.height, words, va="center", **style)

    def fill(self, box: tuple[float, float, float, float], colour: str, zorder: int = -2000) -> None:
        self.figure.add_artist(Rectangle(box[:2], *box[2:], facecolor=colour, linewidth=0, zorder=zorder))

    def section(self, name: str, note: str, height: float) -> float:
        """Head the next `height` inches, and return where they start."""
        self.text(EDGE, self.top + 0.24, name, size=11.5, weight="bold")
        self.text(EDGE + PANELS, self.top + 0.25, note, color=MUTED, size=9, ha="right")
        self.top += HEADING + height
        return self.top - height

    def legend(self, top: float) -> None:
        found, right = self.result, WIDTH - EDGE
        self.text(right - 1.08, top - 0.17, unit_of(found.seed), color=MUTED, size=9, ha="right")
        if any(np.isfinite(size.volume_lo) for size in found.structures):
            self.text(right, top - 0.17, "(90% interval)", color=MUTED, size=9, ha="right")
        rows = []
        for column in largest(found, MOST_LEGEND_ROWS):
            label, size = found.table[column], found.structures[column]
            interval = f"({size.volume_lo:,.0f}–{size.volume_hi:,.0f})" if np.isfinite(size.volume_lo) else ""
            rows.append((label.color, label.name, f"{size.volume_mm3:,.0f}", interval))
        if not found.labels.all():
            rows.append((UNLABELLED, "rest of the seed", "", ""))
        if len(found.table) > MOST_LEGEND_ROWS:
            rows.append(("white", f"{len(found.table) - MOST_LEGEND_ROWS} smaller ones", "", ""))
        for number, (colour, name, volume, interval) in enumerate(rows):
            middle = top + LINE * (number + 0.5)
            self.fill(self.box(SIDE, middle - 0.08, 0.16, 0.16), colour)
            self.text(SIDE + 0.25, middle, _clip(name, 28), size=min(10, 175 / min(len(name) or 1, 28)))
            self.text(right - 1.08, middle, volume, ha="right", size=9.5)
            self.text(right, middle, interval, ha="right", color=MUTED, size=8.5)

    def colour_bar(self, top: float, colours: str) -> None:
        caption = _CAPTIONS[colours][not is_calibrated(self.result)]
        self.text(SIDE, top + 0.1, caption, size=9.5)
        axes = self.figure.add_axes(self.box(SIDE, top + 0.3, WIDTH - EDGE - SIDE - 0.1, 0.14))
        bar = self.figure.colorbar(ScalarMappable(Normalize(0, 1), colours), axes, orientation="horizontal")
        bar.outline.set_visible(False)
        axes.tick_params(labelsize=9, length=2, colors=MUTED)


def legend_height(result: Result) -> float:
    return LINE * (min(len(result.table), MOST_LEGEND_ROWS) + 2)


def largest(result: Result, most: int) -> list[int]:
    """The table rows of the `most` largest structures, in table order."""
    return sorted(np.argsort([-s.volume_mm3 for s in result.structures], kind="stable")[:most].tolist())


def tiles(result: Result, fewest_across: int) -> tuple[list[tuple[int, float, float]], float, float]:
    """Square panels, one per structure: each one's table row, left and top; their side; and the height of all."""
    columns = largest(result, MOST_PROBABILITY_PANELS)
    across = min(max(len(columns), fewest_across), 6)
    side = (PANELS + GAP) / across - GAP
    places = [(c, EDGE + n % across * (side + GAP), n // across * (side + LINE + GAP)) for n, c in enumerate(columns)]
    return places, side, places[-1][2] + side + LINE


def label_colours(result: Result) -> dict[str, Any]:
    """Colour options that give slot + 1 exactly its table colour, whichever labels are present."""
    colours = ListedColormap([UNLABELLED, *(label.color for label in result.table)])
    return {"cmap": colours, "vmin": 0.5, "vmax": colours.N + 0.5}


def caption_tile(sheet: Sheet, column: int, left: float, top: float, side: float) -> None:
    label = sheet.result.table[column]
    sheet.fill(sheet.box(left, top + side + 0.075, 0.11, 0.11), label.color)
    sheet.text(left + 0.16, top + side + 0.135, _clip(label.name, int(13 * side)), size=9)


def _clip(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"
