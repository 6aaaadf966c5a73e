"""Group maps: the mean of subjects' probabilities on a shared grid, and the most probable structure at each voxel."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.cohort.executor import Executor
from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.data.results import Verdict
from neuroparc.errors import InputError
from neuroparc.io.bids import entities
from neuroparc.io.cohort import Row
from neuroparc.io.result import Result, load_result, load_result_seed
from neuroparc.method.decision import decide
from neuroparc.method.structures import describe

CHUNK = 50  # results per task: enough to hide the cost of sending their sum back
# Limits on a seed's Dice with the voxels that most seeds hold.
_REGISTERED_DICE = 0.85  # within about 3 mm; unless the header names a template, most seeds must reach this
_LEAST_DICE = 0.75  # allows for the differences that an affine registration leaves
_ONE = 2**24  # probabilities are summed as integers, so the order in which tasks finish cannot change the sum

Sums = tuple[np.ndarray, np.ndarray]  # (n,) sorted voxel or vertex numbers, and (n, n_structures) sums there


def space_of(seed: Seed) -> str:
    """A seed's grid or mesh, as text that does not depend on the order of the grid's axes."""
    if isinstance(seed.space, Mesh):
        return json.dumps({"structure": seed.structure, "vertices": len(seed.space.xyz)})
    grid = seed.space.canonical
    return json.dumps({"shape": grid.shape, "affine": (grid.affine.round(6) + 0).tolist()})


def in_template(result: Result, row: Row, to_scan: np.ndarray | None) -> Result | None:
    """The result in the space that the row's transform leads to, if it has one. `to_scan` is our own registration."""
    if (transform := row.transform or row.scan_transform) is None:
        return None
    from neuroparc.subject.warp import template_grid, warp_result  # loads scipy and nitransforms

    chain: list[Any] = [transform]
    if to_scan is not None:  # even the identity, so that an FSL transform is not taken to start from our seed's grid
        chain.append(np.eye(4) if row.transform else to_scan)
    elif not row.transform:
        raise InputError("A scan_transform needs diffusion images. For profiles, give it in the transform column.")
    space, grid = entities(transform).get("to", "template"), template_grid(chain)
    grid = grid if grid.in_template else replace(grid, code=4 if space.startswith("MNI") else 5)
    return warp_result(replace(result, samples=None), grid, chain, space=space)


def same_space(a: str, b: str) -> bool:
    if a == b:
        return True
    grids = [Grid(tuple(s["shape"]), np.array(s["affine"])) for s in map(json.loads, (a, b)) if "shape" in s]
    return len(grids) == 2 and grids[0].matches(grids[1])


def coinciding(results: Sequence[Path], pool: Executor) -> list[Path]:
    """Of results on one grid, those whose seeds lie in one place; none unless most do.

    Scans from one scanner may share a grid without being registered. Vertices of one mesh always correspond.
    """
    grid = load_result_seed(results[0]).space
    if isinstance(grid, Mesh):
        return list(results)
    numbers, counts = _total(_by_chunks(partial(_count_seeds, grid), results, pool))
    common = numbers[counts[:, 0] > len(results) / 2]
    dice = dict(pair for pairs in _by_chunks(partial(_dice_with, grid, common), results, pool) for pair in pairs)
    most_reach = _LEAST_DICE if grid.in_template else _REGISTERED_DICE
    if sum(own >= most_reach for own in dice.values()) <= len(results) / 2:
        return []
    return [result for result in results if dice[result] >= _LEAST_DICE]


def _count_seeds(grid: Grid, results: Sequence[Path]) -> Sums:
    seeds = map(load_result_seed, results)
    return _total((_numbers(seed, grid), np.ones((len(seed), 1), np.int64)) for seed in seeds)


def _dice_with(grid: Grid, common: np.ndarray, results: Sequence[Path]) -> list[tuple[Path, float]]:
    own = ((result, _numbers(load_result_seed(result), grid)) for result in results)
    return [(result, 2 * np.isin(voxels, common).sum() / (len(voxels) + len(common))) for result, voxels in own]


def _by_chunks(function: Callable[[Sequence[Path]], Any], results: Sequence[Path], pool: Executor) -> Iterator[Any]:
    chunks = [results[start : start + CHUNK] for start in range(0, len(results), CHUNK)]
    with closing(pool.outcomes(function, chunks)) as outcomes:
        yield from (outcome.result() for _, outcome in outcomes)


def group_maps(results: Sequence[Path], pool: Executor) -> Result:
    """Average results of one model in one space. A subject counts as zero outside its own seed.

    A voxel takes its most probable structure, within the outline that best overlaps the subjects' labelled voxels:
    cutting at one half would lose a structure as small and as variable as the Vim.
    """
    first = load_result(results[0])
    space, table = first.seed.space, first.table
    grid = space if isinstance(space, Grid) else None
    numbers, sums = _total(_by_chunks(partial(_sum_results, grid), results, pool))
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
    provenance |= {
        key: first.provenance[key] for key in ("Model", "Method", "Space", "Calibrated") if key in first.provenance
    }
    return Result(seed, table, labels, mean, wrong, describe(seed, table, labels, None, mean), Verdict(), provenance)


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
