"""A surface result's figure: the mesh around the seed from two opposite sides, drawn by nilearn."""

from typing import Any

import numpy as np
from nilearn.plotting import plot_surf

from neuroparc.data.geometry import Mesh
from neuroparc.io.result import Result
from neuroparc.views import layout
from neuroparc.views.layout import EDGE, HEADING, PANELS, Displays, Sheet
from neuroparc.views.scene import FAINT, PROBABILITY_MAP, UNCERTAINTY_MAP, slots

MARGIN_MM, STRIP = 12, 3.0
# Per world axis, from its negative and positive end: name, matplotlib's (elevation, azimuth), the sides left and right.
_VIEWS = (
    (("the left", (0, 180), "AP"), ("the right", (0, 0), "PA")),
    (("behind", (0, 270), "LR"), ("the front", (0, 90), "RL")),
    (("below", (-90, 90), "RL"), ("above", (90, 270), "LR")),
)


def surface_figure(found: Result, mesh: Mesh, title: str, pyplot: bool) -> Displays:
    """A face takes the median of its corners, which is always one of their labels."""
    seed = found.seed
    near = np.all((mesh.xyz >= seed.xyz.min(axis=0) - MARGIN_MM) & (mesh.xyz <= seed.xyz.max(axis=0) + MARGIN_MM), 1)
    vertices, faces = np.unique(mesh.faces[near[mesh.faces].any(axis=1)], return_inverse=True)
    xyz, faces = mesh.xyz[vertices].astype(float), faces.reshape(-1, 3)
    normals = np.zeros_like(xyz)
    np.add.at(normals, faces, np.cross(*np.moveaxis(np.diff(xyz[faces], axis=1), 1, 0))[:, None])
    axis = int(seed.xyz.std(axis=0).argmin())  # seen along its thinnest axis, a folded patch hides the least
    shade = 0.6 - 0.45 * np.abs(normals[:, axis]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)

    places, side, tiles_height = layout.tiles(found, 3)
    heights = max(STRIP, layout.legend_height(found)), STRIP, tiles_height
    sheet = Sheet(found, title, 3 * HEADING + sum(heights), pyplot)

    def draw(box: tuple, end: int, values: np.ndarray, **colours: Any) -> Any:
        name, view, sides = _VIEWS[axis][end]
        on_mesh = np.zeros(len(mesh.xyz))
        on_mesh[seed.index] = values
        axes: Any = sheet.figure.add_axes(box, projection="3d", proj_type="ortho", facecolor="none")
        options = {"avg_method": "median", "threshold": 1e-5, "alpha": 1, "colorbar": False, **colours}
        plot_surf((xyz.copy(), faces), on_mesh[vertices], bg_map=shade, view=view, axes=axes, **options)
        shown = xyz - xyz.mean(axis=0)  # as nilearn centres it
        middle, half = (shown.min(axis=0) + shown.max(axis=0)) / 2, np.ptp(np.delete(shown, axis, 1), axis=0).max() / 2
        axes.set(**{f"{a}lim": (m - half, m + half) for a, m in zip("xyz", middle, strict=True)})
        axes.set_box_aspect((1, 1, 1), zoom=1.45)
        axes.collections[0].set_rasterized(True)  # or an SVG holds every triangle
        for x, words in ((0.04, sides[0]), (0.5, f"from {name}"), (0.96, sides[1])):
            axes.text2D(x, 0.97, words, transform=axes.transAxes, ha="center", va="center", size=8)
        return axes

    def both_sides(top: float, values: np.ndarray, **colours: Any) -> list[Any]:
        boxes = [sheet.box(EDGE + end * PANELS / 2, top, PANELS / 2, STRIP) for end in (0, 1)]
        return [draw(box, end, values, **colours) for end, box in enumerate(boxes)]

    top = sheet.section("Labels", "the surface around the seed", heights[0])
    labels = both_sides(top, slots(found) + 1, **layout.label_colours(found))
    sheet.legend(top)
    top = sheet.section("Uncertainty", "the same views", heights[1])
    uncertainty = both_sides(top, np.maximum(found.uncertainty, 1e-4), cmap=UNCERTAINTY_MAP, vmin=0, vmax=1)
    sheet.colour_bar(top, UNCERTAINTY_MAP)
    top = sheet.section("Probability", "from each structure's own side", heights[2])
    sheet.colour_bar(top, PROBABILITY_MAP)
    probabilities = {}
    for column, left, down in places:
        p = found.probabilities[:, column]
        end = int(p @ (seed.xyz[:, axis] - mesh.xyz[:, axis].mean()) > 0)
        box, values = sheet.box(left, top + down, side, side), np.where(p >= FAINT, p, 0)
        probabilities[found.table[column].index] = draw(box, end, values, cmap=PROBABILITY_MAP, vmin=0, vmax=1)
        layout.caption_tile(sheet, column, left, top + down, side)
    return Displays(labels, uncertainty, probabilities, sheet.figure)
