"""A summary of a scan for the checks. Its maps do not depend on position, voxel size or number of streamlines."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from neuroparc.checks.usable import require_evidence
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.numerics.graph import seed_graph

MOST_MAPS = 256  # more targets than this are pooled with their neighbours
_LINE = np.linspace(-1.5, 1.5, 5, dtype=np.float32)  # standard deviations from the seed's centre
_WINDOW = 0.4  # about half the step of _LINE, so that windows overlap
_MOST_EDGES = 4000  # enough to measure coherence to about 0.02
NODES = np.array(list(product(range(len(_LINE)), repeat=3)))


@dataclass(frozen=True, eq=False)
class Sketch:
    maps: np.ndarray  # (n_nodes, g) each target's coarse map over the seed; unit columns
    mirrored: tuple[np.ndarray, ...]  # the maps with each line of voxels reversed along x, y and z; none on a surface
    correlation: np.ndarray  # (g, g) between targets, over voxels
    strength: np.ndarray  # (n_targets,) each target's share of all streamlines
    hits: int  # non-zero values
    targets_per_voxel: float  # non-zero values in a voxel that has any
    single_counts: float  # the share of non-zero values that are one streamline, which measures counting noise
    empty: float  # share of the seed without streamlines
    empty_by_chance: float  # the share that so few streamlines would leave empty
    coherence: float  # correlation of neighbouring voxels without counting noise; NaN if that cannot be told
    spacing: float  # millimetres between neighbours
    size: float  # of the seed, in cubic or square millimetres
    directions: float  # these two are the diffusion scan's; NaN if it is not known
    scan_voxel_mm: float

    @classmethod
    def of(cls, profiles: Profiles, groups: np.ndarray) -> Sketch:
        """Sketch a scan, or refuse one that holds no evidence."""
        values, seed = profiles.values, profiles.seed
        reached = require_evidence(profiles)
        magnitude = abs(values) if profiles.signed else values
        strength = magnitude.sum(axis=0, dtype=float)
        pooled = (_pool(values, groups) / magnitude.max()).astype(np.float32, copy=False)
        roots = pooled if profiles.signed else np.sqrt(pooled)
        # Empty voxels have their own check, and must not distort the maps as well.
        roots = unit((roots - roots[reached > 0].mean(axis=0)) * (reached > 0)[:, None])
        windows, correlation, graph = node_windows(seed), roots.T @ roots, seed_graph(seed)
        edges = graph.edges[(reached[graph.edges] > 0).all(axis=1)]
        axes = () if seed.on_surface else range(3)
        return cls(
            maps=unit(windows @ roots),
            mirrored=tuple(unit(windows @ roots[mirror_lines(seed, axis)]) for axis in axes),
            correlation=correlation,
            strength=strength / strength.sum(),
            hits=int(reached.sum()),
            targets_per_voxel=float(reached[reached > 0].mean()),
            single_counts=np.nan if profiles.signed else _single_counts(values),
            empty=float(np.mean(reached == 0)),
            empty_by_chance=float(np.exp(-np.quantile(reached[reached > 0], 0.1))) * (not profiles.signed),
            coherence=_coherence(roots, edges[:: len(edges) // _MOST_EDGES + 1]),
            spacing=float(graph.lengths.mean()) if len(graph.lengths) else 0.0,
            size=float(seed.sizes.sum()),
            directions=profiles.directions,
            scan_voxel_mm=profiles.scan_voxel_mm,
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


def mirror_lines(seed: Seed, axis: int) -> np.ndarray:
    """The permutation that reverses each line of seed voxels along a world axis."""
    ijk = np.roll(seed.lattice, -axis, axis=1)
    line = np.ravel_multi_index(ijk.T[1:], ijk.max(axis=0)[1:] + 1) * (ijk[:, 0].max() + 1)
    partner = np.empty(len(seed), np.intp)
    partner[np.argsort(line + ijk[:, 0])] = np.argsort(line - ijk[:, 0])
    return partner


def _single_counts(values: Any) -> float:
    """The smallest value is taken for one streamline, so that scaling the counts changes nothing.

    NaN if the values are not multiples of it: weighted streamlines show no counting noise, however few they are.
    """
    stored = values if isinstance(values, np.ndarray) else values.data
    counts = stored[stored > 0]
    multiples = counts[counts < 10.5 * counts.min()] / counts.min()
    whole = np.mean(np.abs(multiples - np.rint(multiples)) < 0.05) > 0.9
    return float(np.sum(multiples < 1.5) / len(counts)) if whole else np.nan


def _pool(values: Any, groups: np.ndarray) -> np.ndarray:
    if isinstance(values, np.ndarray) and len(groups) <= MOST_MAPS:
        return values
    from scipy import sparse

    member = sparse.csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)))
    if isinstance(values, np.ndarray):  # in blocks, because scipy copies the dense factor
        return np.vstack([values[first : first + 256] @ member for first in range(0, len(values), 256)])
    return (values @ member).toarray()


def node_windows(seed: Seed) -> np.ndarray:
    """(n_nodes, n_voxels) Gaussian windows about NODES. A sum of squares over nodes stands for one over voxels."""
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
