"""Gaussian smoothing in millimetres that stays inside the seed."""

from typing import Any, NamedTuple

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.numerics.graph import seed_graph

_BLOCK = 1 << 22  # values in the bounding box at a time, which bounds memory for any number of columns


def smooth(seed: Seed, values: np.ndarray, sigma: float) -> np.ndarray:
    """Average (n_voxels, m) values over the seed with Gaussian weights of standard deviation `sigma` mm."""
    if sigma <= 0:
        return values.astype(np.float32)
    spread = _diffuse if seed.on_surface else _convolve
    sums = spread(seed, np.column_stack([np.ones(len(seed), np.float32), values]).astype(np.float32), sigma)
    return sums[:, 1:] / sums[:, :1]


class SmoothedRows(NamedTuple):
    rows: np.ndarray  # (m, columns)
    mean: np.ndarray  # (columns,) over the whole seed


def smooth_rows(seed: Seed, values: Any, sigma: float, which: np.ndarray) -> SmoothedRows:
    """Some rows of `smooth` for dense or sparse values, without ever holding all rows of all columns."""
    n_columns, width = values.shape[1], max(1, _BLOCK // len(seed))
    rows, mean = np.empty((len(which), n_columns), np.float32), np.empty(n_columns, np.float32)
    for columns in (slice(first, first + width) for first in range(0, n_columns, width)):
        block = values[:, columns]
        block = smooth(seed, block if isinstance(block, np.ndarray) else block.toarray(), sigma)
        rows[:, columns], mean[columns] = block[which], block.mean(axis=0)
    return SmoothedRows(rows, mean)


def smooth_guided(seed: Seed, values: np.ndarray, sigma: float, guide: np.ndarray) -> np.ndarray:
    """Like `smooth`, with each pair's weight times the cosine between their rows of the positive (n, k) guide."""
    spread = _diffuse if seed.on_surface else _convolve
    guide = (guide / np.linalg.norm(guide, axis=1, keepdims=True)).astype(np.float32)
    values = np.column_stack([np.ones(len(seed)), values]).astype(np.float32)
    sums = np.zeros_like(values)
    for column in guide.T[:, :, None]:
        sums += column * spread(seed, column * values, sigma)
    return sums[:, 1:] / sums[:, :1]


def gaussian_matrix(a: np.ndarray, b: np.ndarray, sigma: float) -> np.ndarray:
    """(len(a), len(b)) Gaussian weights between points on a line, without the tail that would be denormal."""
    z = np.subtract.outer(a, b) / sigma
    return np.where(np.abs(z) < 5, np.exp(-(z**2) / 2), 0).astype(np.float32)


def convolve_box(box: np.ndarray, kernels: list[np.ndarray]) -> np.ndarray:
    """Apply one matrix along each of the first three axes of an (x, y, z, m) array."""
    along_x, along_y, along_z = kernels
    x, y, z, m = box.shape
    box = along_y @ (along_x @ box.reshape(x, -1)).reshape(-1, y, z * m)
    return along_z @ box.reshape(len(along_x), len(along_y), z, m)


def _convolve(seed: Seed, values: np.ndarray, sigma: float) -> np.ndarray:
    shape, where = seed.lattice.max(axis=0) + 1, tuple(seed.lattice.T)
    lines = [np.arange(n) * step for n, step in zip(shape, seed.grid.canonical.spacing, strict=True)]
    kernels = [gaussian_matrix(line, line, sigma) for line in lines]
    width = max(1, _BLOCK // int(shape.prod()))
    for first in range(0, values.shape[1], width):
        block = values[:, first : first + width]
        box = np.zeros((*shape, block.shape[1]), np.float32)
        box[where] = block
        block[:] = convolve_box(box, kernels)[where]
    return values


def _diffuse(seed: Seed, values: np.ndarray, sigma: float) -> np.ndarray:
    """A lazy random walk along the mesh: each step adds a quarter of the mean squared edge to each axis' variance."""
    graph = seed_graph(seed)
    if not len(graph.edges):
        return values
    adjacency = graph.adjacency().astype(np.float32)
    degree = np.maximum(adjacency.sum(axis=1), 1)[:, None]
    needed = 4 * sigma**2 / float(np.mean(graph.lengths**2))
    steps = int(np.ceil(needed))
    for _ in range(steps):
        values += needed / steps / 2 * (adjacency @ values / degree - values)
    return values
