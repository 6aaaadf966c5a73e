"""Clusters whose numbers mean the same in every subject, and the measures that choose how many.

Clustering subjects one by one and matching afterwards fails whenever two subjects split in different places.
So the cohort's average is clustered once, and each subject's own profiles then move the borders.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from sklearn import metrics

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles
from neuroparc.errors import InputError
from neuroparc.labelling.clusters import METHODS, centres, closeness, in_one_piece
from neuroparc.labelling.embedding import embed

_SPLITS = 4
_REFINEMENTS = 5
_SILHOUETTE_SAMPLE = 2000  # its cost is quadratic


@dataclass(frozen=True, eq=False)
class Clustering:
    k: int
    clusters: list[np.ndarray]  # for each scan, (n_voxels,) numbers from 0, front to back
    shares: list[np.ndarray]  # for each scan, (n_voxels, k)
    measures: list[dict]  # a row for each k tried


def cluster(scans: Sequence[Profiles], ks: Sequence[int], method: str) -> Clustering:
    """Cluster one scan, or several with the same targets.

    k is the one of `ks` with the largest silhouette times split-half stability.
    """
    points, seeds = embed(scans), [scan.seed for scan in scans]
    typical = int(np.argsort([len(seed) for seed in seeds], kind="stable")[len(seeds) // 2])
    template = seeds[typical]
    aligned = [own[_counterparts(template, seed)] for own, seed in zip(points, seeds, strict=True)]
    average = np.mean(aligned, axis=0)
    if (distinct := _distinct(average)) <= max(ks):
        raise InputError(
            f"{scans[typical].source}: the number of different profiles in the seed is {distinct}, too few for "
            f"{max(ks)} clusters. Ask for fewer, or give more targets or a larger seed."
        )
    solutions, stabilities = METHODS[method](template, average, ks), _stabilities(scans, aligned, template, ks, method)
    measures = [_validity(average, *row) for row in zip(ks, solutions, stabilities, strict=True)]
    best = int(np.argmax([row["silhouette"] * np.nan_to_num(row["stability"], nan=1) for row in measures]))
    k = ks[best]
    found = np.argsort(np.argsort(-centres(template.xyz, solutions[best], k)[:, 1]))[solutions[best]]
    clusters = [found]
    if len(scans) > 1:
        common = centres(average, found, k)
        clusters = [
            _refine(own, found[_counterparts(s, template)], common) for own, s in zip(points, seeds, strict=True)
        ]
        if method == "ward":
            clusters = list(map(in_one_piece, seeds, clusters))
    return Clustering(k, clusters, [closeness(p, c, k) for p, c in zip(points, clusters, strict=True)], measures)


def _distinct(points: np.ndarray) -> int:
    return len(np.unique(points.round(4), axis=0))


def _counterparts(seed: Seed, other: Seed) -> np.ndarray:
    """For each voxel of `seed`, the voxel of `other` at the same place once both are centred and scaled."""
    if seed is other:
        return np.arange(len(seed))
    here, there = ((s.xyz - s.xyz.mean(axis=0)) / np.maximum(s.xyz.std(axis=0), 1e-3) for s in (seed, other))
    return KDTree(there).query(here)[1]


def _refine(points: np.ndarray, clusters: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Steps of k-means whose centres stay halfway to the cohort's, so that no cluster drifts into another's place."""
    k = len(common)
    for _ in range(_REFINEMENTS):
        own = np.where(np.bincount(clusters, minlength=k)[:, None] > 0, centres(points, clusters, k), common)
        clusters = metrics.pairwise_distances_argmin(points, (own + common) / 2)
    return clusters


def _stabilities(
    scans: Sequence[Profiles], aligned: list[np.ndarray], template: Seed, ks: Sequence[int], method: str
) -> np.ndarray:
    """For each k, the adjusted Rand index between two random halves: of the subjects, or of one subject's targets."""
    rng, agreements = np.random.default_rng(0), []
    for _ in range(_SPLITS if len(scans[0].targets) > 1 else 0):
        if len(scans) > 1:
            halves = [np.mean([aligned[i] for i in half], axis=0) for half in _halves(rng, len(scans))]
        else:
            by_name = np.argsort(scans[0].targets.names)
            halves = [embed(scans, by_name[half])[0] for half in _halves(rng, len(by_name))]
        if min(map(_distinct, halves)) > max(ks):
            first, second = (METHODS[method](template, half, ks) for half in halves)
            agreements.append(list(map(metrics.adjusted_rand_score, first, second)))
    return np.mean(agreements, axis=0) if agreements else np.full(len(ks), np.nan)


def _halves(rng: np.random.Generator, n: int) -> list[np.ndarray]:
    return np.array_split(rng.permutation(n), 2)


def _validity(points: np.ndarray, k: int, clusters: np.ndarray, stability: float) -> dict:
    one_of_each = np.unique(clusters, return_index=True)[1]
    sample = np.union1d(np.random.default_rng(0).permutation(len(points))[:_SILHOUETTE_SAMPLE], one_of_each)
    return {
        "k": k,
        "silhouette": float(metrics.silhouette_score(points[sample], clusters[sample])),
        "calinski_harabasz": float(metrics.calinski_harabasz_score(points, clusters)),
        "davies_bouldin": float(metrics.davies_bouldin_score(points, clusters)),
        "stability": float(stability),
    }
