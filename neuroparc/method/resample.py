"""Carrying a seed and its maps onto another grid.

An image is resampled by looking up each new voxel in the old image. So a `PointMap` takes world positions in the new
(fixed) space to those in the old (moving) one, against the direction in which the image travels.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from neuroparc.data.geometry import CORNERS, Grid, Seed, numbered_box

PointMap: TypeAlias = Callable[[np.ndarray], np.ndarray]  # (n, 3) RAS millimetres to the same; NaN where undefined

_BLOCK_MM = 4  # the seed is first looked for among blocks of voxels of this size
_MOST_BLOCKS = 96  # along one axis
_MOST_STRETCH = 2  # of a length, by any registration between heads
_CHUNK = 2**15  # voxels at a time
_TIE = 1e-4  # weights as close as this are taken to be equal


@dataclass(frozen=True, eq=False)
class Linear:
    matrix: np.ndarray  # (4, 4)

    def __call__(self, xyz: np.ndarray) -> np.ndarray:
        return apply_affine(self.matrix, xyz)


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """x -> base x + vectors u(x), where u is interpolated linearly. The two matrices hold a format's conventions."""

    grid: Grid
    values: np.ndarray  # (*grid.shape, 3) u, as stored
    vectors: np.ndarray  # (3, 3)
    base: np.ndarray  # (4, 4)

    def __call__(self, xyz: np.ndarray) -> np.ndarray:
        ijk = apply_affine(np.linalg.inv(self.grid.affine), xyz)
        inside = ((ijk >= -0.5) & (ijk <= np.array(self.grid.shape) - 0.5)).all(axis=1)
        stored = np.full(xyz.shape, np.nan)
        for axis in range(3):
            stored[inside, axis] = ndimage.map_coordinates(
                self.values[..., axis], ijk[inside].T, output=float, order=1, mode="nearest"
            )
        return apply_affine(self.base, xyz) + stored @ self.vectors.T


def chain(point_maps: Sequence[PointMap]) -> PointMap:
    """One after the other, from the new space back to the old."""
    return lambda xyz: reduce(lambda moved, point_map: point_map(moved), point_maps, xyz)


def jacobians(point_map: PointMap, xyz: np.ndarray) -> np.ndarray:
    """(m, 3, 3) derivatives by central differences over 1 mm, at those of the positions where they are defined."""
    found = np.stack([point_map(xyz + step) - point_map(xyz - step) for step in np.eye(3) / 2], axis=2)
    return found[np.isfinite(found).all(axis=(1, 2))]


def rotation_degrees(matrix: np.ndarray) -> float:
    """The angle of the rotation nearest to a (3, 3) matrix of positive determinant."""
    left, _, right = np.linalg.svd(matrix)
    return math.degrees(math.acos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1)))


@dataclass(frozen=True, eq=False)
class Landing:
    """Roughly where a seed comes to lie on a grid, as blocks of voxels."""

    grid: Grid
    block: np.ndarray  # (3,) a block's size in voxels
    firsts: np.ndarray  # (b, 3) the first voxel of each block that may hold some of the seed
    xyz: np.ndarray  # (m, 3) world positions of the blocks that are in the seed, or nearest to it; none if it is lost

    def voxels(self) -> Iterator[np.ndarray]:
        """The blocks' (n, 3) voxels, a few at a time."""
        within = np.argwhere(np.ones(self.block, bool))
        for firsts in np.array_split(self.firsts, 1 + len(self.firsts) * len(within) // _CHUNK):
            ijk = (firsts[:, None] + within).reshape(-1, 3)
            yield ijk[(ijk < self.grid.shape).all(axis=1)]


def find_landing(seed: Seed, grid: Grid, point_map: PointMap) -> Landing:
    """Search the whole grid coarsely, so that the work that follows grows with the seed and not with the grid."""
    shape = np.array(grid.shape)
    block = np.maximum(np.round(_BLOCK_MM / grid.spacing), np.ceil(shape / _MOST_BLOCKS)).astype(int)
    firsts = np.argwhere(np.ones(-(-shape // block), bool)) * block
    centres = grid.world((firsts + np.minimum(firsts + block, shape) - 1) / 2)
    voxel_diagonal = np.linalg.norm(seed.grid.spacing)
    reach = _MOST_STRETCH * np.linalg.norm(block * grid.spacing) / 2 + voxel_diagonal
    in_old_space = point_map(centres)
    (rows,) = np.nonzero(np.isfinite(in_old_space).all(axis=1))
    gaps = KDTree(seed.xyz).query(in_old_space[rows], distance_upper_bound=reach)[0]
    rows, gaps = rows[gaps < reach], gaps[gaps < reach]
    return Landing(grid, block, firsts[rows], centres[rows[gaps <= max(voxel_diagonal / 2, gaps.min(initial=reach))]])


@dataclass(frozen=True, eq=False)
class Resampling:
    """A seed on a new grid, and how its voxels draw on the old ones."""

    seed: Seed
    weights: sparse.csr_array  # (n_new, n_old), rows summing to 1: for probabilities
    nearest: np.ndarray  # (n_new,) the old row of most weight: for samples of labels


def trilinear_weights(seed: Seed, landing: Landing, point_map: PointMap) -> tuple[np.ndarray, sparse.csr_array]:
    """The (m, 3) new voxels that draw on the seed, and their (m, n) weights. A row's sum is its share of seed.

    A new voxel that is larger than the old ones averages several positions, so that it skips none of them.
    """
    grid, (row_of, corner) = landing.grid, numbered_box(seed.index)
    to_old = np.linalg.inv(seed.grid.affine)
    steps = to_old[:3, :3] @ jacobians(point_map, landing.xyz).mean(axis=0) @ grid.affine[:3, :3]
    splits = np.ceil(np.linalg.norm(steps, axis=0) - 0.05).clip(1).astype(int)
    offsets = (np.argwhere(np.ones(splits, bool)) + 0.5) / splits - 0.5
    voxels, blocks = [], []
    for ijk in landing.voxels():
        positions = (apply_affine(to_old, point_map(grid.world(ijk + offset))) - corner for offset in offsets)
        weights = reduce(np.add, (_weights_at(position, row_of, len(seed)) for position in positions)) / len(offsets)
        (used,) = np.nonzero(weights.sum(axis=1) > _TIE)
        voxels.append(ijk[used])
        blocks.append(weights[used])
    return np.vstack(voxels), sparse.vstack(blocks, format="csr")


def _weights_at(positions: np.ndarray, row_of: np.ndarray, n_old: int) -> sparse.csr_array:
    (new,) = np.nonzero(((positions >= 0) & (positions < np.array(row_of.shape) - 1)).all(axis=1))
    around = np.floor(positions[new]).astype(int)[:, None] + CORNERS
    weights = (1 - np.abs(around - positions[new, None])).prod(axis=2)
    old = row_of[around[..., 0], around[..., 1], around[..., 2]]
    point, corner = np.nonzero((old >= 0) & (weights > 1e-9))
    return sparse.csr_array((weights[point, corner], (new[point], old[point, corner])), (len(positions), n_old))


def fullest(ijk: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The rows of the (n, 3) voxels that stand for a region, ascending, from the (n,) share of each that lies in it.

    The shares add up to the region's volume, so that many voxels are kept. A threshold of one half would shrink it.
    Among equal shares, those with fuller surroundings come first, which keeps the edge smooth.
    """
    voxels, volume = tuple((ijk - ijk.min(axis=0)).T), np.zeros(np.ptp(ijk, axis=0) + 1)
    volume[voxels] = shares
    surroundings = ndimage.gaussian_filter(volume, 2, mode="constant")[voxels]
    return np.sort(np.argsort(-_untied(shares + 0.05 * surroundings))[: round(shares.sum())])


def resampling(grid: Grid, ijk: np.ndarray, weights: sparse.csr_array) -> Resampling:
    """Choose the new seed among the voxels `ijk` of `grid`, from their trilinear weights.

    The weights are then scaled to sum to 1, so that probabilities do not fade at the seed's edge.
    """
    order = grid.canonical_order(ijk)
    kept = order[fullest(ijk[order], weights.sum(axis=1)[order])]
    weights = weights[kept]
    weights = sparse.diags_array(1 / weights.sum(axis=1)) @ weights
    weights.sort_indices()
    untied = sparse.csr_array((_untied(weights.data), weights.indices, weights.indptr), weights.shape)
    return Resampling(Seed.of_voxels(grid, ijk[kept]), weights, untied.argmax(axis=1))


def _untied(weights: np.ndarray) -> np.ndarray:
    """Ties are common between aligned grids. They are broken at random, since any rule would shift the map one way."""
    return weights + _TIE * np.random.default_rng(0).random(len(weights))
