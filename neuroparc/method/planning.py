"""Distances from points to structures, with credible intervals, and AC-PC coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation

from neuroparc.data.geometry import Seed, numbered_box
from neuroparc.method.metrics import centroid
from neuroparc.method.structures import CREDIBLE


@dataclass(frozen=True, eq=False)
class AcpcFrame:
    """Right, forward and up from the mid-commissural point, in millimetres."""

    origin: np.ndarray  # (3,) in world millimetres
    right: np.ndarray  # (3,) unit vectors in world space
    forward: np.ndarray
    up: np.ndarray

    @classmethod
    def of_landmarks(cls, ac: np.ndarray, pc: np.ndarray, midline: np.ndarray) -> "AcpcFrame":
        """From the two commissures and a point above them in the mid-sagittal plane."""
        forward = (ac - pc) / np.linalg.norm(ac - pc)
        right = np.cross(forward, midline - pc)
        right /= np.linalg.norm(right)
        return cls((ac + pc) / 2, right, forward, np.cross(right, forward))

    def coordinates(self, xyz: np.ndarray) -> np.ndarray:
        """The AC-PC coordinates of (..., 3) world positions."""
        return (xyz - self.origin) @ np.column_stack([self.right, self.forward, self.up])


def centroid_distances(seed: Seed, members: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(m, p) distances from the centroids of (m, n) boolean maps to (p, 3) points; NaN for an empty map."""
    centroids = np.array([centroid(seed, member) for member in members])
    return np.linalg.norm(centroids[:, None] - points, axis=2)


def border_distances(seed: Seed, maps: np.ndarray, values: list[int], points: np.ndarray) -> np.ndarray:
    """(len(values), m, p) signed distances from (p, 3) points to each label's border in (m, n) maps of label values.

    A structure is the union of its voxels, taken as boxes. The signed distance is the distance to the nearest box
    inside it minus that to the nearest box outside it. One of the two is zero, so it is negative inside.
    It is NaN where a map lacks the label.
    """
    signed, shell = np.empty((len(values), len(maps), len(points))), _shell(seed)
    for number, (point, row) in enumerate(zip(points, seed.rows_at(points), strict=True)):
        to_voxels = _box_distances(seed, seed.index, point)
        to_shell = _box_distances(seed, shell, point).min() if row >= 0 else 0.0
        order = np.argsort(to_voxels)
        ascending, nearest_first = to_voxels[order], maps.take(order, axis=1)
        for column, value in enumerate(values):
            member = nearest_first == value
            to_inside = np.where(member.any(axis=1), ascending[member.argmax(axis=1)], np.nan)
            to_outside = np.where(member.all(axis=1), np.inf, ascending[member.argmin(axis=1)])
            signed[column, :, number] = to_inside - np.minimum(to_outside, to_shell)
    return signed


def credible_interval(estimate: float, drawn: np.ndarray) -> tuple[float, float]:
    """The central 90% of the draws that are not NaN, stretched if need be to hold the estimate."""
    drawn = drawn[~np.isnan(drawn)]
    if not len(drawn):
        return np.nan, np.nan
    low, high = np.quantile(drawn, [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2])
    return float(np.fmin(low, estimate)), float(np.fmax(high, estimate))


def gaps_to_seed(seed: Seed, points: np.ndarray) -> np.ndarray:
    """(p,) distance from each point to the nearest centre of a seed voxel or vertex."""
    return np.array([np.linalg.norm(seed.xyz - point, axis=1).min() for point in points])


def _box_distances(seed: Seed, ijk: np.ndarray, point: np.ndarray) -> np.ndarray:
    """(n,) distances from a point to voxels as boxes. They are exact where the grid's axes are perpendicular."""
    axes = seed.grid.affine[:3, :3]
    offsets = np.linalg.solve(axes, point - seed.grid.affine[:3, 3]) - ijk
    return np.linalg.norm((offsets - offsets.clip(-0.5, 0.5)) @ axes.T, axis=1)


def _shell(seed: Seed) -> np.ndarray:
    """Indices of the voxels that touch the seed from outside, on the grid or beyond it."""
    rows, corner = numbered_box(seed.index)
    return np.argwhere(binary_dilation(rows >= 0, np.ones((3, 3, 3))) & (rows < 0)) + corner
