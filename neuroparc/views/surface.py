"""The figure's pictures of a surface: the mesh around the seed from two opposite sides, drawn by nilearn."""

from typing import Any, NamedTuple, cast

import numpy as np
from nilearn.plotting import plot_surf

from neuroparc.data.geometry import Mesh
from neuroparc.views.content import Content
from neuroparc.views.layout import Box, Sheet, colour_options

MARGIN_MM = 12


class Viewpoint(NamedTuple):
    name: str
    angles: tuple[int, int]  # matplotlib's elevation and azimuth
    edges: str  # what lies at the left and at the right


_VIEWPOINTS = (  # for each world axis, from its negative and from its positive end
    (Viewpoint("the left", (0, 180), "AP"), Viewpoint("the right", (0, 0), "PA")),
    (Viewpoint("behind", (0, 270), "LR"), Viewpoint("the front", (0, 90), "RL")),
    (Viewpoint("below", (-90, 90), "RL"), Viewpoint("above", (90, 270), "LR")),
)


class SurfacePainter:
    """Draws a strip of two views for each result, and a tile for each structure."""

    strip_aspect = 3.0

    def __init__(self, content: Content) -> None:
        self.content = content
        self.strips = self.tile_aspect = len(content.results)
        # Seen along its thinnest axis, a folded patch hides the least.
        self.axes = [int(result.seed.xyz.std(axis=0).argmin()) for result in content.results]

    def strip(self, panel: str, value: int, number: int, sheet: Sheet, box: Box) -> list[Any]:
        return [self._view(panel, value, number, end, sheet, part) for end, part in enumerate(_split(box, 2))]

    def tile(self, value: int, sheet: Sheet, box: Box) -> Any:
        """Each result from the side that the structure is on."""
        views = []
        for owner, part in enumerate(_split(box, self.strips)):
            seed, axis = self.content.results[owner].seed, self.axes[owner]
            height = seed.xyz[:, axis] - cast(Mesh, seed.space).xyz[:, axis].mean()
            end = int(self._values("probability", value, owner) @ height > 0)
            views.append(self._view("probability", value, owner, end, sheet, part))
        return views[0] if len(views) == 1 else views

    def _values(self, panel: str, value: int, owner: int) -> np.ndarray:
        ends = np.cumsum([len(result.seed) for result in self.content.results])
        return np.split(self.content.overlay(panel, value), ends)[owner]

    def _view(self, panel: str, value: int, owner: int, end: int, sheet: Sheet, box: Box) -> Any:
        """A face takes the median of its corners, which is always one of their labels."""
        seed, axis = self.content.results[owner].seed, self.axes[owner]
        mesh, viewpoint = cast(Mesh, seed.space), _VIEWPOINTS[axis][end]
        near = (mesh.xyz >= seed.xyz.min(axis=0) - MARGIN_MM) & (mesh.xyz <= seed.xyz.max(axis=0) + MARGIN_MM)
        vertices, faces = np.unique(mesh.faces[near.all(axis=1)[mesh.faces].any(axis=1)], return_inverse=True)
        xyz, faces = mesh.xyz[vertices].astype(float), faces.reshape(-1, 3)
        on_mesh = np.zeros(len(mesh.xyz))
        on_mesh[seed.index] = self._values(panel, value, owner)

        axes: Any = sheet.figure.add_axes(box, projection="3d", proj_type="ortho", facecolor="none")
        options = {"avg_method": "median", "threshold": 1e-5, "alpha": 1, "colorbar": False}
        options |= colour_options(self.content, panel)
        shade = _shade(xyz, faces, axis)
        plot_surf((xyz.copy(), faces), on_mesh[vertices], bg_map=shade, view=viewpoint.angles, axes=axes, **options)
        shown = xyz - xyz.mean(axis=0)  # as nilearn centres it
        middle, half = (shown.min(axis=0) + shown.max(axis=0)) / 2, np.ptp(np.delete(shown, axis, 1), axis=0).max() / 2
        axes.set(**{f"{a}lim": (m - half, m + half) for a, m in zip("xyz", middle, strict=True)})
        axes.set_box_aspect((1, 1, 1), zoom=1.45)
        axes.collections[0].set_rasterized(True)  # or an SVG holds every triangle
        side = f"{self.content.sides[owner]}, " if self.strips > 1 else ""
        for x, words in ((0.04, viewpoint.edges[0]), (0.5, f"{side}from {viewpoint.name}"), (0.96, viewpoint.edges[1])):
            axes.text2D(x, 0.97, words, transform=axes.transAxes, ha="center", va="center", size=6)
        return axes


def _split(box: Box, parts: int) -> list[Box]:
    left, bottom, width, height = box
    return [(left + n * width / parts, bottom, width / parts, height) for n in range(parts)]


def _shade(xyz: np.ndarray, faces: np.ndarray, axis: int) -> np.ndarray:
    """Each vertex's darkness, which grows as it turns away from the viewer."""
    normals = np.zeros_like(xyz)
    np.add.at(normals, faces, np.cross(*np.moveaxis(np.diff(xyz[faces], axis=1), 1, 0))[:, None])
    return 0.6 - 0.45 * np.abs(normals[:, axis]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
