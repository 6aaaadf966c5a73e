"""A scan reduced to what the checks compare, free of its position, voxel size and number of streamlines."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.errors import InputError
from neuroparc.numerics.graph import seed_graph

MOST_MAPS = 256  # more targets than this are pooled with their neighbours
LEAST_EVIDENCE = 0.05  # the share of the seed that must hold streamlines
_LINE = np.linspace(-1.5, 1.5, 5, dtype=np.float32)  # standard deviations from the seed's centre
_WINDOW = 0.4  # about half the step of _LINE, so that windows overlap
_MOST_EDGES = 4000  # enough to measure coherence to about 0.02
NODES = np.array(list(product(range(len(_LINE)), repeat=3)))


@dataclass(frozen=True, eq=False)
class Sketch:
    roots: np.ndarray  # (n_voxels, g) centred square roots of the counts, or signed values; unit columns
    windows: np.ndarray  # (n_nodes, n_voxels) Gaussian windows about NODES
    maps: np.ndarray  # (n_nodes, g) each target's coarse map over the seed; unit columns
    correlation: np.ndarray  # (g, g) between targets, over voxels
    strength: np.ndarray  # (n_targets,) each target's share of all streamlines
    hits: int  # non-zero values
    reach: float  # non-zero values in a voxel that has any
    empty: float  # share of the seed without streamlines
    empty_by_chance: float  # the share that so few streamlines would leave empty
    coherence: float  # correlation of neighbouring voxels without counting noise; NaN if that cannot be told
    spacing: float  # millimetres between neighbours

    @classmethod
    def of(cls, profiles: Profiles, groups: np.ndarray) -> Sketch:
        """Sketch a scan, or refuse one that holds no evidence."""
        values, seed = profiles.values, profiles.seed
        reached = (values != 0).sum(axis=1)
        _require_evidence(profiles, reached)
        size = abs(values) if profiles.signed else values
        strength = size.sum(axis=0, dtype=float)
        pooled = (_pool(values, groups) / size.max()).astype(np.float32, copy=False)
        roots = pooled if profiles.signed else np.sqrt(pooled)
        # Empty voxels have their own check, and must not distort the maps as well.
        roots = unit((roots - roots[reached > 0].mean(axis=0)) * (reached > 0)[:, None])
        windows, correlation, graph = _windows(seed), roots.T @ roots, seed_graph(seed)
        edges = graph.edges[(reached[graph.edges] > 0).all(axis=1)]
        return cls(
            roots,
            windows,
            unit(windows @ roots),
            correlation,
            strength / strength.sum(),
            int(reached.sum()),
            float(reached[reached > 0].mean()),
            float(np.mean(reached == 0)),
            float(np.exp(-np.quantile(reached[reached > 0], 0.1))) * (not profiles.signed),
            _coherence(roots, edges[:: len(edges) // _MOST_EDGES + 1]),
            float(graph.lengths.mean()) if len(graph.lengths) else 0.0,
        )


def unit(columns: np.ndarray) -> np.ndarray:
    """Columns scaled to length 1; those that are only rounding error become 0."""
    length = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    return columns / np.where(length > 1e-6, length, np.inf).astype(columns.dtype)


def target_groups(targets: Targets) -> np.ndarray:
    """(n_targets,) the map that each target joins: its own, or one of MOST_MAPS compact groups."""
    if len(targets) <= MOST_MAPS:
        return np.arange(len(targets))
    place = np.arange(len(targets))[:, None] if targets.xyz is None else targets.xyz
    parts = [np.arange(len(targets))]
    while len(parts) < MOST_MAPS:  # halve each part across its longest side
        ordered = [p[np.argsort(place[p, np.ptp(place[p], axis=0).argmax()], kind="stable")] for p in parts]
        parts = [half for part in ordered for half in np.array_split(part, 2)]
    return np.repeat(np.arange(len(parts)), [len(part) for part in parts])[np.argsort(np.concatenate(parts))]


def _pool(values: Any, groups: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ndarray) and len(groups) <= MOST_MAPS:
        return values
    from scipy import sparse

    member = sparse.csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)))
    if isinstance(values, np.ndarray):  # in blocks, because scipy copies the dense factor
        return np.vstack([values[first : first + 256] @ member for first in range(0, len(values), 256)])
    return (values @ member).toarray()


def _require_evidence(profiles: Profiles, reached: np.ndarray) -> None:
    values, what = profiles.values, "signal" if profiles.signed else "streamlines"
    if not reached.any():
        cause = "every value inside the seed is zero"
    elif np.mean(reached > 0) < LEAST_EVIDENCE:
        cause = f"only {np.count_nonzero(reached)} of the seed's {len(reached)} voxels have any {what}"
    elif (values.max(axis=0) - values.min(axis=0)).max() <= 1e-6 * abs(values[[0]]).max():
        cause = "every voxel of the seed has the same profile"
    else:
        return
    raise InputError(
        f"{profiles.source}: {cause}, so it holds no evidence and a result would only repeat the atlas. "
        "Check that the run which made it finished, and that it used this seed and these targets."
    )


def _windows(seed: Seed) -> np.ndarray:
    """Scaled so that a sum of squares over nodes stands for one over voxels."""
    centred = (seed.xyz - seed.xyz.mean(axis=0)).T.astype(np.float32)
    place = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-3)
    exponent = ((place[:, None] - _LINE[:, None]) / _WINDOW) ** 2 / 2
    x, y, z = np.exp(-np.minimum(exponent, 20))  # products of smaller values would be denormal, which is slow
    windows = ((x[:, None] * y)[:, :, None] * z).reshape(len(NODES), -1)
    return windows / np.sqrt(windows.sum(axis=1, keepdims=True))


def _coherence(roots: np.ndarray, edges: np.ndarray) -> float:
    """The slope of the covariance between targets across an edge on that within a voxel.

    Counting noise is nearly independent between targets, so leaving out the diagonal leaves it out too.
    """
    a, b = roots[edges[:, 0]], roots[edges[:, 1]]
    within, across = (a.T @ a + b.T @ b) / 2, a.T @ b
    noise = (np.trace(within) ** 2 - np.vdot(np.diag(within), np.diag(within))) / max(min(len(a), len(roots)), 1)
    np.fill_diagonal(within, 0)
    power = float(np.vdot(within, within))
    return float(np.vdot(within, across)) / (power - noise / 2) if power > 3 * noise + 1e-9 else np.nan
