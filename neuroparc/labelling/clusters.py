"""Three ways to divide one seed's points. Each does its costly step once for every number of clusters asked for."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import KMeans, ward_tree
from sklearn.manifold import spectral_embedding
from sklearn.metrics import euclidean_distances

from neuroparc.data.geometry import Seed
from neuroparc.numerics.graph import Graph, seed_graph
from neuroparc.numerics.without_scipy import softmax

_LANDMARKS = 1000  # voxels in the spectral affinity matrix, whose cost is cubic; the rest follow the most similar


def kmeans(seed: Seed, points: np.ndarray, ks: Sequence[int]) -> list[np.ndarray]:
    """For each k, (n_voxels,) cluster numbers from 0."""
    return [KMeans(k, n_init=10, random_state=0).fit_predict(points) for k in ks]


def spectral(seed: Seed, points: np.ndarray, ks: Sequence[int]) -> list[np.ndarray]:
    """K-means on the leading eigenvectors of a Gaussian affinity (Ng, Jordan and Weiss, 2001)."""
    landmarks = np.unique(np.random.default_rng(0).permutation(points)[:_LANDMARKS], axis=0).astype(np.float64)
    squared = euclidean_distances(landmarks, squared=True)
    # Wide enough to keep the graph in one piece, and narrower than the distance between two clusters.
    affinity = np.exp(-squared / (squared.mean() / 4))
    vectors = spectral_embedding(affinity, n_components=max(ks), drop_first=False, random_state=0)
    nearest = KDTree(landmarks).query(points)[1]
    on_sphere = [vectors[:, :k] / np.linalg.norm(vectors[:, :k], axis=1, keepdims=True) for k in ks]
    return [kmeans(seed, rows, [k])[0][nearest] for k, rows in zip(ks, on_sphere, strict=True)]


def ward(seed: Seed, points: np.ndarray, ks: Sequence[int]) -> list[np.ndarray]:
    """Merge the adjoining clusters that add least variance, so that each cluster is in one piece."""
    n = len(points)
    children = ward_tree(points, connectivity=_bridged(seed).adjacency())[0]
    merges = np.column_stack([children.ravel(), np.repeat(np.arange(n, 2 * n - 1), 2)])
    trees = [Graph(2 * n - 1, merges[: 2 * (n - k)], np.empty(0)) for k in ks]
    return [np.unique(tree.components()[:n], return_inverse=True)[1] for tree in trees]


METHODS = {"kmeans": kmeans, "spectral": spectral, "ward": ward}


def centres(points: np.ndarray, clusters: np.ndarray, k: int) -> np.ndarray:
    """(k, d) mean of each cluster's points; zero for an empty one."""
    member = np.equal.outer(np.arange(k), clusters).astype(points.dtype)
    return member @ points / np.maximum(member.sum(axis=1, keepdims=True), 1)


def closeness(points: np.ndarray, clusters: np.ndarray, k: int) -> np.ndarray:
    """(n_voxels, k) shares, falling off with the distance to each cluster's centre on the scale of their spread."""
    squared = euclidean_distances(points, centres(points, clusters, k), squared=True).astype(np.float64)
    spread = max(squared[np.arange(len(points)), clusters].mean(), 1e-12)
    return softmax(np.where(np.bincount(clusters, minlength=k) > 0, -squared / spread, -np.inf))


def in_one_piece(seed: Seed, clusters: np.ndarray) -> np.ndarray:
    """Keep each cluster's largest piece, and grow those over the rest of the seed."""
    graph = _bridged(seed)
    pieces = graph.within(clusters).components()
    kept = np.isin(pieces, [np.bincount(pieces[clusters == c]).argmax() for c in np.unique(clusters)])
    grown, (a, b) = np.where(kept, clusters, -1), np.vstack([graph.edges, graph.edges[:, ::-1]]).T
    while (front := (grown[a] >= 0) & (grown[b] < 0)).any():
        grown[b[front]] = grown[a[front]]
    return grown


def _bridged(seed: Seed) -> Graph:
    """The seed's graph, with each island joined to the nearest voxel of the largest piece."""
    graph = seed_graph(seed)
    pieces = graph.components()
    main = np.flatnonzero(pieces == np.bincount(pieces).argmax())
    islands = np.setdiff1d(pieces, pieces[main[0]])
    lengths, nearest = KDTree(seed.xyz[main]).query(seed.xyz[islands])
    bridges = np.column_stack([islands, main[nearest]])
    return Graph(graph.n, np.vstack([graph.edges, bridges]), np.concatenate([graph.lengths, lengths]))
