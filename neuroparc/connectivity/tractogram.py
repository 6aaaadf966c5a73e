"""Stream a tractogram through the counters, on several threads and in bounded memory."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from neuroparc.connectivity.streamlines import Lookup, Tally, by_endpoint, by_passage, by_start
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Sites
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing
from neuroparc.io.limits import require_within
from neuroparc.io.tractogram import Block, read_blocks, read_start_points, read_weights
from neuroparc.numerics.threads import threads

_MOST_THREADS = 4  # one thread reads, and cannot feed more
_SAMPLE = 4096  # streamlines whose tips are kept, at most; enough to know a share within 2%
_UNSTORED_MM = 2
_FAR_MM = 1e6  # a tip beyond this is damage, and an empty streamline has NaN
_VERBS = {"start": "starts in", "passage": "passes through", "endpoint": "ends in"}
_SPACE = "Check that the tractogram, the seed and the atlas are in the same space."


class Counts(NamedTuple):
    values: np.ndarray  # (n_voxels, n_targets)
    tips: np.ndarray  # (2, n, 3) the first and last points of a random sample of all the streamlines


def count_streamlines(
    path: AnyPath,
    seed: Seed,
    sites: Sites,
    targets: np.ndarray,
    method: str,
    *,
    weights: AnyPath | None,
    radius: float,
    start_points: AnyPath | None,
) -> Counts:
    """Count by "start", "passage" or "endpoint", given each site's target number.

    Counting by start takes each streamline's first point unless `start_points` are given; by end point, it searches
    within `radius`.
    """
    assert sites.grid is not None
    if not 0 <= radius < np.inf:
        raise InputError(f"--radius is {radius}. Give a distance in millimetres, or 0 for no search.")
    voxels = Lookup(seed.grid, seed.index, np.arange(len(seed)))
    atlas = Lookup(sites.grid, sites.ijk[targets >= 0], targets[targets >= 0])
    require_within(path, voxels.count * atlas.count, "values in one scan")
    factors = None if weights is None else read_weights(weights)
    origins = None if start_points is None else read_start_points(start_points)

    def tally(block: Block, first: int) -> Tally:
        count = len(block.ends)
        own = np.ones(count) if factors is None else factors[first : first + count]
        if len(own) < count:
            raise _mismatch(weights, path, "fewer")
        with parsing(path, "a tractogram"), np.errstate(all="ignore"):
            if method == "passage":
                return by_passage(block, own, voxels, atlas)
            if method == "endpoint":
                return by_endpoint(block, own, voxels, atlas, radius)
            if origins is None:
                return by_start(block, own, voxels, atlas, block.tips[0])
            _require_on_streamlines(start_points, path, block, origins[first : first + count])
            return by_start(block, own, voxels, atlas, origins[first : first + count])

    counts, total, met, arrived = np.zeros((voxels.count, atlas.count)), 0, 0, 0
    tips, lots, rng = np.empty((2, 0, 3), np.float32), np.empty(0), np.random.default_rng(0)
    for block, found in _in_order(tally, read_blocks(path)):
        np.add.at(counts.ravel(), found.voxels.astype(np.int64) * atlas.count + found.targets, found.counts)
        tips, lots = np.hstack([tips, block.tips]), np.append(lots, rng.random(len(block.ends)))
        if len(lots) > 2 * _SAMPLE:
            drawn = np.argpartition(lots, _SAMPLE)[:_SAMPLE]
            tips, lots = tips[:, drawn], lots[drawn]
        total, met, arrived = total + len(block.ends), met + found.met, arrived + found.arrived
    if factors is not None and len(factors) > total:
        raise _mismatch(weights, path, "more")
    if not met:
        raise InputError(f"{path}: none of its {total:,} streamlines {_VERBS[method]} the seed. {_SPACE}")
    if not counts.any():
        raise InputError(f"{path}: {met:,} streamlines met the seed, but none that counts reaches a target. {_SPACE}")
    tips = tips[:, np.argsort(lots)[:_SAMPLE]]
    tips = tips[:, (np.abs(tips) < _FAR_MM).all(axis=(0, 2))]
    if method == "start" and origins is None:
        _require_one_way(path, voxels.at(tips[0]) >= 0, voxels.at(tips[1]) >= 0)
    logging.getLogger(__name__).info(
        f"{met:,} of {total:,} streamlines met the seed, and {arrived:,} of those a target. "
        f"{counts.any(axis=1).sum():,} of the seed's {len(seed):,} voxels have one."
    )
    return Counts(counts, tips)


def _require_one_way(path: AnyPath, starts_inside: np.ndarray, stops_inside: np.ndarray) -> None:
    """Tracked both ways, a streamline is as likely to be stored running into the seed as out of it."""
    outward, inward = (starts_inside & ~stops_inside).sum(), (stops_inside & ~starts_inside).sum()
    if inward > outward / 2:
        raise InputError(
            f"{path}: its streamlines run into the seed as well as out of it, so their first points are not where "
            "they were seeded. Give the file from tckgen -output_seeds as --start-points, track one way "
            "(tckgen -seed_unidirectional), or use --method passage."
        )


def _require_on_streamlines(start_points: AnyPath | None, path: AnyPath, block: Block, origins: np.ndarray) -> None:
    """Each seed point lies within its streamline's bounding box, give or take the steps that were not stored."""
    low, high = np.fmin.reduceat(block.points, block.starts), np.fmax.reduceat(block.points, block.starts)
    if len(origins) < len(low) or ((origins < low - _UNSTORED_MM) | (origins > high + _UNSTORED_MM)).any():
        raise InputError(
            f"{start_points}: these are not the seed points of {path}. Give the file that tckgen wrote with that "
            "very tractogram, before any streamline was removed."
        )


def _mismatch(weights: AnyPath | None, path: AnyPath, how: str) -> InputError:
    return InputError(
        f"{weights}: it has {how} weights than {path} has streamlines. Give the weights of that very tractogram; "
        "tckedit keeps them in step with -tck_weights_in and -tck_weights_out."
    )


def _in_order(tally: Callable[[Block, int], Tally], blocks: Iterator[Block]) -> Iterator[tuple[Block, Tally]]:
    """Each block and its tally. Unlike `Executor.map`, this reads only a few blocks ahead."""
    waiting: deque[tuple[Block, Future[Tally]]] = deque()
    first, n_threads = 0, threads(_MOST_THREADS)
    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:
        for block in blocks:
            waiting.append((block, pool.submit(tally, block, first)))
            first += len(block.ends)
            if len(waiting) > 2 * n_threads:
                oldest, future = waiting.popleft()
                yield oldest, future.result()
        yield from ((block, future.result()) for block, future in waiting)
