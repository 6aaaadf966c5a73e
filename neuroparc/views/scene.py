"""What every picture shares: where to cut, and which seed voxel each pixel shows.

Pictures are sampled on world axes by nearest neighbour, so a tilted or flipped grid is drawn upright, with the
subject's left on the left, and no label is made up between two others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Grid, Seed
from neuroparc.io.result import Result

RIBBON_MM = 1.5  # a surface is sliced as a ribbon this far to either side: about the cortex's thickness
SAMPLES, MOST_SAMPLES = 100, 160  # along a scene's longest edge: enough to draw tilted voxels, and a bound on memory


class Plane(NamedTuple):
    """The world axes through, across and up a slice, and what lies at its left, right, top and bottom edges."""

    through: int
    across: int
    up: int
    edges: str
    reach_mm: float  # a centroid farther from the slice is not drawn; only axial slices have room for them all


PLANES = {
    "sagittal": Plane(0, 1, 2, "PASI", 4),
    "coronal": Plane(1, 0, 2, "LRSI", 4),
    "axial": Plane(2, 0, 1, "LRAP", 1000),
}


@dataclass(frozen=True, eq=False)
class Scene:
    """An upright box of samples around one or two seeds, with `margin` millimetres to spare.

    The seeds' voxels are numbered as one list of rows, the first seed's first.
    """

    seeds: tuple[Seed, ...]
    margin: float

    @cached_property
    def xyz(self) -> np.ndarray:
        """(n, 3) the position of each row."""
        return np.concatenate([seed.xyz for seed in self.seeds])

    @cached_property
    def pitch(self) -> float:
        return min(map(_pitch, self.seeds))

    @cached_property
    def grid(self) -> Grid:
        """Its samples divide the voxels of an upright, isotropic seed exactly. Its three slices are equally tall."""
        pitch, low, extent = self.pitch, self.xyz.min(axis=0), np.ptp(self.xyz, axis=0) + self.pitch
        height = extent[1:].max() + (2 if len(self.seeds) == 1 else 1) * self.margin  # two rows must share a page
        edges = np.array([extent.max() + 2 * self.margin, height, height])
        step = max(pitch / np.ceil(SAMPLES * pitch / edges.max()), edges.max() / MOST_SAMPLES)
        affine = np.diag([step, step, step, 1.0])
        affine[:3, 3] = low - (pitch - step) / 2 - step * np.round((edges - extent) / 2 / step)
        return Grid(tuple(np.ceil(edges / step).astype(int).tolist()), affine)

    @cached_property
    def rows(self) -> np.ndarray:
        """The row that each sample shows, or -1."""
        rows, first = np.full(self.grid.shape, -1, np.int32), 0
        for seed in self.seeds:
            reach = max(RIBBON_MM, _pitch(seed)) if seed.on_surface else seed.grid.spacing.max()
            corners = np.array([seed.xyz.min(axis=0) - reach, seed.xyz.max(axis=0) + reach])
            low, high = np.clip(self.grid.voxel(corners), 0, np.array(self.grid.shape) - 1)
            ijk = np.indices(high - low + 1).reshape(3, -1).T + low
            found = rows_shown(seed, self.grid.world(ijk))
            rows[tuple(ijk[found >= 0].T)] = first + found[found >= 0]
            first += len(seed)
        return rows

    def image(self, values: np.ndarray) -> nib.Nifti1Image:
        """(n,) values on the scene, with zero outside the seeds."""
        return nib.Nifti1Image(np.append(values, 0).astype(np.float32)[self.rows], self.grid.affine)


def rows_shown(seed: Seed, xyz: np.ndarray) -> np.ndarray:
    """The seed's row at each of (m, 3) positions, or -1. A surface fills a ribbon around its vertices."""
    if not seed.on_surface:
        return seed.rows_at(xyz)
    from scipy.spatial import KDTree

    distance, rows = KDTree(seed.xyz).query(xyz, distance_upper_bound=max(RIBBON_MM, _pitch(seed)))
    return np.where(np.isfinite(distance), rows, -1).astype(np.int32)


def slots(result: Result) -> np.ndarray:
    """(n,) each voxel's row of the label table counted from 1, and 0 for the background."""
    return np.searchsorted([label.index for label in result.table], result.labels, side="right") * (result.labels != 0)


def centre_of(result: Result, column: int) -> np.ndarray:
    """One structure's centroid; for an empty structure, its likeliest voxel."""
    structure = result.structures[column]
    if not structure.volume_mm3:
        return result.seed.xyz[result.probabilities[:, column].argmax()]
    return np.array([structure.x, structure.y, structure.z])


def focus(result: Result) -> np.ndarray:
    """A single structure's centroid, or the voxel whose three slices show the most of each, however small."""
    slot = slots(result)
    if len(result.table) == 1 or not slot.any():
        return centre_of(result, 0)
    xyz, slot = result.seed.xyz[slot > 0], slot[slot > 0]
    score = np.zeros(len(xyz))
    for plane in np.round((xyz - xyz.min(axis=0)) / _pitch(result.seed)).astype(int).T:
        counts = np.zeros((plane.max() + 1, slot.max() + 1))
        np.add.at(counts, (plane, slot), 1)
        score += np.sqrt(counts / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)[plane]
    return xyz[score.argmax()]


def unit_of(seed: Seed) -> str:
    return "mm²" if seed.on_surface else "mm³"


def _pitch(seed: Seed) -> float:
    """The distance between neighbouring voxels or vertices, in millimetres."""
    return float(np.sqrt(seed.sizes.mean()) if seed.on_surface else seed.grid.spacing.min())
