"""Counting the streamlines that join each seed voxel to each target region."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neuroparc.data.geometry import CORNERS, Grid
from neuroparc.io.tractogram import Block

if TYPE_CHECKING:  # counting end voxels needs neither, and takes little longer than importing them
    from scipy import sparse
    from scipy.spatial import KDTree

MAX_STEP_MM = 1000  # between two points of a streamline; a longer one is damage, and would take for ever to follow
_RESTORED_STEP_MM = 0.5  # a step longer than a voxel comes of compression, and is cut back to the usual size
_SLACK = 1e-3  # of a voxel: a step of exactly one voxel must not be halved because of rounding


class Tally(NamedTuple):
    """What one block of streamlines adds."""

    voxels: np.ndarray  # seed rows
    targets: np.ndarray  # columns
    counts: np.ndarray
    met: int  # streamlines that met the seed
    arrived: int  # those of them that met a target too


class Lookup:
    """From world positions to the number, from 0, of the voxel or region there; -1 for none."""

    def __init__(self, grid: Grid, ijk: np.ndarray, numbers: np.ndarray):
        # Only the bounding box is kept. Its empty border takes every point outside it, NaN included.
        corner = ijk.min(axis=0) - 1
        self.box = np.full(ijk.max(axis=0) - corner + 2, -1, np.int16 if numbers.max() < 2**15 else np.int32)
        self.box[tuple((ijk - corner).T)] = numbers
        self.count, self._grid, self._corner = int(numbers.max()) + 1, grid, corner
        inverse = np.linalg.inv(grid.affine)
        self._turn = inverse[:3, :3].astype(np.float32)
        self._shift = (inverse[:3, 3] - corner + 0.5).astype(np.float32)[:, None]  # so that truncation rounds
        self._last = np.array(self.box.shape, np.float32)[:, None] - 1
        hull = grid.world(corner + CORNERS * (np.array(self.box.shape) - 1))
        self.low, self.high = hull.min(axis=0).astype(np.float32), hull.max(axis=0).astype(np.float32)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._read(self._voxels(points))

    def along(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of (point, number) for what a path meets, at its points and on steps long enough to skip a voxel."""
        voxels = self._voxels(points)
        steps = voxels[:, 1:] - voxels[:, :-1]
        reach = np.abs(steps).max(axis=0)
        (long,) = np.nonzero(reach > 1 + _SLACK)
        if len(long) and reach[long].max() * self._grid.spacing.min() > MAX_STEP_MM:
            raise ValueError(f"two points of a streamline are more than {MAX_STEP_MM} mm apart")
        lengths = np.linalg.norm(points[long + 1] - points[long], axis=1)
        parts = np.ceil(np.maximum(reach[long], lengths / _RESTORED_STEP_MM) - _SLACK)
        numbers, part = self._read(voxels), 1
        (entered,) = np.nonzero((numbers >= 0) & np.concatenate([[True], numbers[1:] != numbers[:-1]]))
        yield entered, numbers[entered]
        while len(long):
            between = self._read(voxels.take(long, axis=1) + steps.take(long, axis=1) * (part / parts))
            new = (between >= 0) & (between != numbers[long]) & (between != numbers[long + 1])
            yield long[new], between[new]
            part += 1
            long, parts = long[parts > part], parts[parts > part]

    def nearest(self, points: np.ndarray, radius: float) -> np.ndarray:
        """Like `at`, but a point outside every region takes that of the nearest voxel centre within `radius` mm."""
        numbers = self.at(points)
        (lost,) = np.nonzero((numbers < 0) & np.isfinite(points).all(axis=1))
        if radius > 0 and len(lost):
            tree, found = self._rim
            numbers[lost] = found[tree.query(points[lost], distance_upper_bound=radius)[1]]
        return numbers

    @cached_property
    def _rim(self) -> tuple[KDTree, np.ndarray]:
        """The voxels beside an empty one, and their numbers, followed by -1 for the tree's "none"."""
        from scipy.spatial import KDTree

        empty = self.box < 0
        rim = ~empty & np.any([np.roll(empty, step, axis) for step in (-1, 1) for axis in range(3)], axis=0)
        tree = KDTree(self._grid.world(np.argwhere(rim) + self._corner), balanced_tree=False)
        return tree, np.append(self.box[rim], -1)

    def _voxels(self, points: np.ndarray) -> np.ndarray:
        """(3, n) positions in the box: numpy is several times faster along rows than across them."""
        voxels = self._turn @ points.T
        voxels += self._shift
        return voxels

    def _read(self, voxels: np.ndarray) -> np.ndarray:
        inside = np.fmax(voxels, 0)
        i, j, k = np.fmin(inside, self._last, out=inside).astype(np.int32)
        return self.box.take((i * self.box.shape[1] + j) * self.box.shape[2] + k)


def by_start(block: Block, weights: np.ndarray, seed: Lookup, atlas: Lookup, origins: np.ndarray) -> Tally:
    """A streamline counts for the seed voxel that it starts in and every target that it meets, as in probtrackx2."""
    from scipy import sparse

    starts = seed.at(origins)
    keep = starts >= 0
    count = int(keep.sum())
    voxels = sparse.csr_array((np.ones(count), starts[keep], np.arange(count + 1)), (count, seed.count))
    return _joined(voxels, _met(_only(block, keep), atlas), weights[keep])


def by_passage(block: Block, weights: np.ndarray, seed: Lookup, atlas: Lookup) -> Tally:
    """A streamline counts once for every seed voxel and every target that it passes through."""
    block = _only(block, near := _near(block, seed))
    return _joined(_met(block, seed), _met(block, atlas), weights[near])


def by_endpoint(block: Block, weights: np.ndarray, seed: Lookup, atlas: Lookup, radius: float) -> Tally:
    """A streamline counts for the seed voxel that holds one end and the target at the other, as in tck2connectome."""
    tips, count = block.tips.reshape(-1, 3), len(block.ends)
    voxels = seed.at(tips)
    (inside,) = np.nonzero(voxels >= 0)
    regions = atlas.nearest(tips[inside - count], radius)  # the other end, whichever this one is
    streamlines, joined = inside % count, regions >= 0
    met, arrived = (int(np.count_nonzero(np.bincount(which))) for which in (streamlines, streamlines[joined]))
    return Tally(voxels[inside[joined]], regions[joined], weights[streamlines[joined]], met, arrived)


def _only(block: Block, keep: np.ndarray) -> Block:
    if keep.all():
        return block
    lengths = np.diff(block.ends, prepend=-1)
    return Block(block.points.compress(np.repeat(keep, lengths), axis=0), np.cumsum(lengths[keep]) - 1)


def _joined(voxels: sparse.csr_array, regions: sparse.csr_array, weights: np.ndarray) -> Tally:
    """The counts of streamlines that each have a row of seed voxels and a row of regions."""
    met, arrived = np.diff(voxels.indptr) > 0, np.diff(regions.indptr) > 0
    regions.data *= np.repeat(weights, np.diff(regions.indptr))
    counts = (regions.T.tocsr() @ voxels).tocoo()
    return Tally(counts.col, counts.row, counts.data, int(met.sum()), int((met & arrived).sum()))


def _near(block: Block, seed: Lookup) -> np.ndarray:
    """Whether each streamline has a step that may cross the seed's bounding box. Most of a whole brain's have none."""
    may = np.ones(len(block.points), bool)
    for along, low, high in zip(np.ascontiguousarray(block.points.T), seed.low, seed.high, strict=True):
        for side in (along >= low, along <= high):
            may[:-1] &= side[:-1] | side[1:]
    may[block.ends] = False
    return np.logical_or.reduceat(may, block.starts)


def _met(block: Block, lookup: Lookup) -> sparse.csr_array:
    """(n_streamlines, lookup.count), 1 where a streamline meets that voxel or region."""
    from scipy import sparse

    points, ends = block
    if not len(ends):
        return sparse.csr_array((0, lookup.count))
    where, numbers = map(np.concatenate, zip(*lookup.along(points), strict=True))
    met = sparse.csr_array((np.ones(len(where)), (ends.searchsorted(where), numbers)), (len(ends), lookup.count))
    met.data[:] = 1
    return met
