"""A volume result's figure: labels, uncertainty and probabilities on nilearn's slices."""

from typing import Any

import nibabel as nib
import numpy as np
from nilearn.plotting import plot_img

from neuroparc.io.result import Result
from neuroparc.views import layout
from neuroparc.views.layout import EDGE, GAP, HEADING, PANELS, Displays, Sheet
from neuroparc.views.scene import FAINT, PROBABILITY_MAP, TINT, UNCERTAINTY_MAP, Scene, centre_of, focus, slots

_ENDS = {"x": "PA", "y": "LR", "z": "LR"}  # what lies at the left and right edges of each slice
_MARK = {"color": "white", "zorder": 1000, "bbox": {"boxstyle": "round,pad=0.22", "color": "#00000088", "lw": 0}}


def slice_figure(found: Result, scene: Scene, grey: np.ndarray, title: str, pyplot: bool) -> Displays:
    """`grey` is the anatomy on the scene. With `pyplot`, the figure is one that `plt.show()` or a notebook shows."""
    strip, single = PANELS / 3, len(found.table) == 1
    places, side, tiles_height = layout.tiles(found, 3)
    heights = max(strip, layout.legend_height(found)), strip, strip if single else tiles_height
    sheet = Sheet(found, title, 3 * HEADING + sum(heights), pyplot)
    anatomy, cut = nib.Nifti1Image(grey.astype(np.float32), scene.grid.affine), focus(found)

    def draw(box: tuple, at: np.ndarray, mode: str, values: np.ndarray, **colours: Any) -> Any:
        sheet.fill(box, "black")
        display = plot_img(
            anatomy,
            cut_coords=tuple(at) if mode == "ortho" else [at[2]],
            display_mode=mode,
            figure=sheet.figure,
            axes=box,
            cmap="gray",
            vmin=0,
            vmax=255,
            annotate=False,
            draw_cross=False,
            colorbar=False,
        )
        if values.any():
            display.add_overlay(scene.image(values), threshold=0, **colours)
        for panel in display.axes.values():
            _mark(panel, 9 if mode == "ortho" else 7)
        return display

    def probability(box: tuple, at: np.ndarray, mode: str, column: int) -> Any:
        p = found.probabilities[:, column]
        return draw(box, at, mode, np.where(p >= FAINT, p, 0), cmap=PROBABILITY_MAP, vmin=0, vmax=1)

    def strip_at(top: float) -> tuple:
        for border in (1, 2):
            sheet.fill(sheet.box(EDGE + border * strip - GAP / 2, top, GAP, strip), "white", zorder=2000)
        return sheet.box(EDGE, top, PANELS, strip)

    top = sheet.section("Labels", "sagittal, coronal and axial; positions in mm", heights[0])
    slot = slots(found)
    labels = draw(strip_at(top), cut, "ortho", np.where(slot, slot + 1, 0), **layout.label_colours(found))
    if not slot.all():
        labels.add_overlay(scene.image(slot == 0), threshold=0, transparency=TINT, **layout.label_colours(found))
    labels.draw_cross(color="white", linewidth=0.5, alpha=0.45)
    labels.axes["x"].draw_scale_bar(
        "#00000088", frameon=True, pad=0.3, size=10, units=" mm", color="white", fontsize=8, borderpad=0.6, sep=3
    )
    sheet.legend(top)

    top = sheet.section("Uncertainty", "the same slices", heights[1])
    doubt = np.where((slot > 0) | (found.uncertainty >= FAINT), np.maximum(found.uncertainty, 1e-4), 0)
    uncertainty = draw(strip_at(top), cut, "ortho", doubt, cmap=UNCERTAINTY_MAP, vmin=0, vmax=1)
    sheet.colour_bar(top, UNCERTAINTY_MAP)

    top = sheet.section("Probability", "the same slices" if single else "axial, through each structure", heights[2])
    sheet.colour_bar(top, PROBABILITY_MAP)
    if single:
        probabilities = {found.table[0].index: probability(strip_at(top), cut, "ortho", 0)}
    else:
        probabilities = {}
        for column, left, down in places:
            box = sheet.box(left, top + down, side, side)
            probabilities[found.table[column].index] = probability(box, centre_of(found, column), "z", column)
            layout.caption_tile(sheet, column, left, top + down, side)
    return Displays(labels, uncertainty, probabilities, sheet.figure)


def _mark(panel: Any, size: float) -> None:
    """Name a slice's two sides and its position. nilearn's own marks leave the sagittal slice unoriented."""
    style = {"transform": panel.ax.transAxes, "size": size, **_MARK}
    for x, align, end in zip((0.04, 0.96), ("left", "right"), _ENDS[panel.direction], strict=True):
        panel.ax.text(x, 0.955, end, ha=align, va="top", weight="bold", **style)
    panel.ax.text(0.04, 0.055, f"{panel.direction} = {round(panel.coord, 1) + 0:g}", **style)
