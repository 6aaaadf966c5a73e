"""The figure's pictures of a volume: nilearn's slices, with their orientation, centroids and points."""

from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke
from nilearn.plotting import plot_img

from neuroparc.views.content import Content, Mark
from neuroparc.views.layout import Box, Sheet, colour_options
from neuroparc.views.scene import PLANES, Plane
from neuroparc.views.style import TINT

_DISPLAY_MODES = {"xyz": "ortho", "xy": "yx"}  # nilearn's names, where they are not simply the axes that are cut
_TAG = {"color": "white", "zorder": 1000, "bbox": {"boxstyle": "round,pad=0.15", "color": "#00000099", "lw": 0}}
_SCALE_BAR = {"units": " mm", "color": "white", "fontsize": 6, "pad": 0.3, "sep": 2, "frameon": True, "borderpad": 0.4}
MOST_MAGNIFICATION = 2.5
_LARGE = 1.4  # inches; a slice at least this tall has room for larger type, a scale bar and the points' numbers


class SlicePainter:
    """Draws a strip of slices for each cut, and an axial tile for each structure."""

    def __init__(self, content: Content) -> None:
        self.content, self.planes = content, [PLANES[name] for name in content.planes]
        shape = content.scene.grid.shape
        self.strips = len(content.cuts)
        self.strip_aspect = sum(shape[plane.across] / shape[plane.up] for plane in self.planes)
        self.tile_aspect = shape[0] / shape[1]
        self.anatomy = nib.Nifti1Image(content.grey.astype(np.float32), content.scene.grid.affine)

    def strip(self, panel: str, value: int, number: int, sheet: Sheet, box: Box) -> Any:
        content, cut = self.content, self.content.cuts[number]
        marks = [mark for mark in content.marks if mark.owner == cut.owner and panel != "uncertainty"]
        display = self._slices(panel, value, cut.xyz, self.planes, marks, sheet, box)
        if magnified := panel != content.panels[0] and len(content.names) == 1:
            for axes in display.axes.values():
                _magnify(axes.ax, np.delete(cut.xyz, "xyz".index(axes.direction)), self._magnification)
        first, last = (display.axes[end(display.axes)] for end in (min, max))
        if len(content.results) > 1:
            name, size = content.sides[cut.owner].capitalize(), 8 if _is_large(sheet, box) else 6
            first.ax.text(0.03, 0.97, name, va="top", weight="bold", size=size, transform=first.ax.transAxes, **_TAG)
        if _is_large(sheet, box) or magnified:
            last.draw_scale_bar("#00000099", size=5 if magnified else 10, **_SCALE_BAR)
        return display

    @cached_property
    def _magnification(self) -> float:
        """A lone small structure, such as the Vim, is shown close up in the later panels, as far as it still fits."""
        scene, gaps = self.content.scene, []
        for cut in self.content.cuts:
            result = self.content.results[cut.owner]
            likely = result.seed.xyz[(result.labels != 0) | (result.probabilities[:, 0] > 0.1)]
            gaps.append(np.abs(likely - cut.xyz).max(initial=0))
        half_height = scene.grid.shape[2] * scene.grid.spacing[2] / 2
        return float(np.clip(half_height / (max(gaps) + 2 * scene.pitch), 1, MOST_MAGNIFICATION))

    def tile(self, value: int, sheet: Sheet, box: Box) -> Any:
        centre = np.mean([cut.xyz for cut in self.content.centres(value)], axis=0)
        marks = [mark for mark in self.content.marks if mark.value == value]
        return self._slices("probability", value, centre, [PLANES["axial"]], marks, sheet, box)

    def _slices(
        self, panel: str, value: int, xyz: np.ndarray, planes: list[Plane], marks: list[Mark], sheet: Sheet, box: Box
    ) -> Any:
        scene, directions = self.content.scene, "".join("xyz"[plane.through] for plane in planes)
        display = plot_img(
            self.anatomy,
            cut_coords=[xyz[plane.through] for plane in planes],
            display_mode=_DISPLAY_MODES.get(directions, directions),
            figure=sheet.figure,
            axes=box,
            cmap="gray",
            vmin=0,
            vmax=255,
            annotate=False,
            draw_cross=False,
            colorbar=False,
        )
        values, colours = self.content.overlay(panel, value), colour_options(self.content, panel)
        unlabelled = (self.content.slots == 0) & (panel == "labels")
        for shown, opacity in ((values * unlabelled, TINT), (values * ~unlabelled, 1)):
            if shown.any():
                display.add_overlay(scene.image(shown), threshold=0, transparency=opacity, **colours)
        large = _is_large(sheet, box)
        for axes in display.axes.values():
            plane = list(PLANES.values())["xyz".index(axes.direction)]
            _orient(axes.ax, plane, xyz[plane.through], large)
            for mark in marks:
                depth = abs(mark.xyz[plane.through] - xyz[plane.through])
                if depth <= plane.reach_mm or not mark.value:
                    _draw_mark(axes.ax, mark, plane, depth <= scene.pitch / 2, large)
        return display


def _is_large(sheet: Sheet, box: Box) -> bool:
    *_, height = box
    return bool(height * sheet.height >= _LARGE)


def _magnify(axes: Any, centre: np.ndarray, factor: float) -> None:
    """Show less of the slice around the centre, without going beyond its edges."""
    for name, middle, (low, high) in zip(("xlim", "ylim"), centre, (axes.get_xlim(), axes.get_ylim()), strict=True):
        half = (high - low) / factor / 2
        middle = np.clip(middle, low + half, high - half)
        axes.set(**{name: (middle - half, middle + half)})


def _orient(axes: Any, plane: Plane, position: float, large: bool) -> None:
    """Name a slice's four edges and its position. nilearn's own marks give only left and right."""
    style = {"transform": axes.transAxes, "size": 8 if large else 5.5, **_TAG}
    places = (0.02, 0.5, "left", "center"), (0.98, 0.5, "right", "center")
    ends = (0.5, 0.975, "center", "top"), (0.5, 0.02, "center", "bottom")
    for letter, (x, y, across, up) in zip(plane.edges, places + ends * large, strict=False):
        axes.text(x, y, letter, ha=across, va=up, weight="bold", **style)
    words = f"{'xyz'[plane.through]} = {position:z.1f}"
    axes.text(0.03, 0.03, words, va="bottom", **style | {"size": 6.5 if large else 5.5})
    axes.add_artist(Rectangle((0, 0), 1, 1, transform=axes.transAxes, fill=False, color="white", lw=2, zorder=900))


def _draw_mark(axes: Any, mark: Mark, plane: Plane, within: bool, large: bool) -> None:
    """A mark is solid where it lies within the slice, and hollow where it is only projected onto it."""
    x, y, scale = mark.xyz[plane.across], mark.xyz[plane.up], 1 if large else 0.6
    outlined = {"zorder": 800, "path_effects": [withStroke(linewidth=1.5 * scale, foreground="black")]}
    if mark.radius:
        line = (
            {"linewidth": 0.7 * scale, **outlined} if within else {"linewidth": 0.5 * scale, "linestyle": (0, (4, 3))}
        )
        axes.add_artist(Circle((x, y), mark.radius, fill=False, color="white", **{"zorder": 700} | line))
    symbol = {"marker": "o", "markersize": 3.6 * scale} if mark.value else {"marker": "P", "markersize": 4.5 * scale}
    fill = {"markerfacecolor": "white" if within else "none", "markeredgecolor": mark.colour}
    edge = (0.8 if mark.value else 0.4) * scale
    axes.plot(x, y, scalex=False, scaley=False, markeredgewidth=edge, **symbol, **fill, **outlined)
    if large and (caption := mark.captions[plane.through]):
        place = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(caption, (x, y), color="white", size=6.5, weight="bold", **place, **outlined)
