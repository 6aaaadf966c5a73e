"""Stream a tractogram through the counters, on several threads and in bounded memory."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from neuroparc.connectivity.streamlines import Lookup, Tally, by_endpoint, by_passage
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Sites
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing
from neuroparc.io.limits import require_within
from neuroparc.io.tractogram import Block, read_blocks, read_weights

_THREADS = min(4, os.cpu_count() or 1)  # one thread reads, and cannot feed more
_SPACE = "Check that the tractogram, the seed and the atlas are in the same space."


def count_streamlines(
    path: AnyPath, seed: Seed, sites: Sites, targets: np.ndarray, *, weights: AnyPath | None, radius: float | None
) -> np.ndarray:
    """(n_voxels, n_targets) counts, given each site's target number: by passage, or by end point given a `radius`."""
    assert sites.grid is not None
    if radius is not None and not 0 <= radius < np.inf:
        raise InputError(f"--radius is {radius}. Give a distance in millimetres, or 0 for no search.")
    voxels = Lookup(seed.grid, seed.index, np.arange(len(seed)))
    atlas = Lookup(sites.grid, sites.ijk[targets >= 0], targets[targets >= 0])
    require_within(path, voxels.count * atlas.count, "values in one scan")
    factors = None if weights is None else read_weights(weights)
    counts, total, met, arrived = np.zeros((voxels.count, atlas.count)), 0, 0, 0

    def tally(block: Block) -> Tally:
        points, ends, first = block
        own = np.ones(len(ends)) if factors is None else factors[first : first + len(ends)]
        if len(own) < len(ends):
            raise _mismatch(weights, path, "fewer")
        with parsing(path, "a tractogram"), np.errstate(all="ignore"):
            if radius is None:
                return by_passage(points, ends, own, voxels, atlas)
            return by_endpoint(points, ends, own, voxels, atlas, radius)

    for size, found in _in_order(tally, read_blocks(path)):
        np.add.at(counts.ravel(), found.voxels.astype(np.int64) * atlas.count + found.targets, found.counts)
        total, met, arrived = total + size, met + found.met, arrived + found.arrived
    if factors is not None and len(factors) > total:
        raise _mismatch(weights, path, "more")
    verb = "passes through" if radius is None else "ends in"
    if not met:
        raise InputError(f"{path}: none of its {total:,} streamlines {verb} the seed. {_SPACE}")
    if not counts.any():
        raise InputError(f"{path}: {met:,} streamlines met the seed, but none that counts {verb} a target. {_SPACE}")
    logging.getLogger(__name__).info(
        f"{met:,} of {total:,} streamlines met the seed, and {arrived:,} of those a target. "
        f"{counts.any(axis=1).sum():,} of the seed's {len(seed):,} voxels have one."
    )
    return counts


def _mismatch(weights: AnyPath | None, path: AnyPath, how: str) -> InputError:
    return InputError(
        f"{weights}: it has {how} weights than {path} has streamlines. Give the weights of that very tractogram; "
        "tckedit keeps them in step with -tck_weights_in and -tck_weights_out."
    )


def _in_order(tally: Callable[[Block], Tally], blocks: Iterator[Block]) -> Iterator[tuple[int, Tally]]:
    """Each block's size and tally. Unlike `Executor.map`, this reads only a few blocks ahead."""
    waiting: deque[tuple[int, Future[Tally]]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(_THREADS) as pool:
        for block in blocks:
            waiting.append((len(block.ends), pool.submit(tally, block)))
            if len(waiting) > 2 * _THREADS:
                size, future = waiting.popleft()
                yield size, future.result()
        yield from ((size, future.result()) for size, future in waiting)
