"""Group maps: the mean of subjects' probabilities on a shared grid, and the most probable structure at each voxel."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from neuroparc.cohort.executor import Executor
from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.data.results import Quality
from neuroparc.io.result import Result, load_result
from neuroparc.method.decision import decide
from neuroparc.method.structures import describe

CHUNK = 50  # results per task: enough to hide the cost of sending their sum back
_ONE = 2**24  # probabilities are summed as integers, so the order in which tasks finish cannot change the sum

Sums = tuple[np.ndarray, np.ndarray]  # (n,) sorted voxel or vertex numbers, and (n, n_structures) sums there


def space_of(seed: Seed) -> str:
    """A seed's grid or mesh, as text that does not depend on the order of the grid's axes."""
    if isinstance(seed.space, Mesh):
        return json.dumps({"structure": seed.structure, "vertices": len(seed.space.xyz)})
    grid = seed.space.canonical
    return json.dumps({"shape": grid.shape, "affine": (grid.affine.round(6) + 0).tolist()})


def same_space(a: str, b: str) -> bool:
    if a == b:
        return True
    grids = [Grid(tuple(s["shape"]), np.array(s["affine"])) for s in map(json.loads, (a, b)) if "shape" in s]
    return len(grids) == 2 and grids[0].matches(grids[1])


def group_maps(results: Sequence[Path], pool: Executor) -> Result:
    """Average results of one model in one space. A subject counts as zero outside its own seed.

    A voxel takes its most probable structure, within the outline that best overlaps the subjects' labelled voxels:
    cutting at one half would lose a structure as small and as variable as the Vim.
    """
    first = load_result(results[0])
    space, table = first.seed.space, first.table
    chunks = [results[start : start + CHUNK] for start in range(0, len(results), CHUNK)]
    grid = space if isinstance(space, Grid) else None
    with closing(pool.outcomes(partial(_sum_results, grid), chunks)) as outcomes:
        numbers, sums = _total(outcome.result() for _, outcome in outcomes)
    if isinstance(space, Grid):
        seed = Seed.of_voxels(space, np.column_stack(np.unravel_index(numbers, space.shape)), first.seed.structure)
    else:
        seed = Seed.of_vertices(space, numbers, first.seed.structure)
    mean = sums[numbers.searchsorted(_numbers(seed, grid))] / (_ONE * len(results))
    anything = mean.sum(axis=1).clip(0, 1)
    inside = decide(np.column_stack([1 - anything, anything]), seed.sizes, background=True) == 1
    labels = np.array([label.index for label in table])[mean.argmax(axis=1)] * inside
    wrong = np.where(inside, 1 - mean.max(axis=1), anything)
    provenance = {"Description": "Mean probabilities over subjects", "NumberOfSubjects": len(results)}
    return Result(seed, table, labels, mean, wrong, describe(seed, table, labels, None), Quality(), provenance)


def _numbers(seed: Seed, grid: Grid | None) -> np.ndarray:
    if grid is None:
        return seed.index
    return np.ravel_multi_index(tuple(seed.grid.reindex(seed.index, grid).T), grid.shape)


def _sum_results(grid: Grid | None, results: Sequence[Path]) -> Sums:
    found = map(load_result, results)
    return _total((_numbers(r.seed, grid), np.round(r.probabilities * _ONE).astype(np.int64)) for r in found)


def _total(parts: Iterable[Sums]) -> Sums:
    """Add parts as they come, holding only the running sum."""
    rest = iter(parts)
    numbers, sums = next(rest)
    for more, values in rest:
        union = np.union1d(numbers, more)
        grown = np.zeros((len(union), sums.shape[1]), np.int64)
        grown[union.searchsorted(numbers)] = sums
        grown[union.searchsorted(more)] += values
        numbers, sums = union, grown
    order = numbers.argsort()
    return numbers[order], sums[order]
