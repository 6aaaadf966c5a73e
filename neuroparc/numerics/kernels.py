"""Gaussian processes on a graph. Each is a function of the Laplacian, which keeps it positive definite."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import dijkstra

from neuroparc.numerics.graph import Graph
from neuroparc.numerics.lattice import spaced_sample

MOST_PATCHES = 1300  # the eigendecomposition costs its cube, once
MOST_MODES = 250  # each update of a posterior costs the patches times its square


def matern_precision(graph: Graph, reach: float) -> sparse.csr_array:
    """((2 / reach)^2 I + L)^2, with `reach` in the units of the edges' lengths (Lindgren et al., 2011).

    On a lattice, it gives correlations near exp(-2 distance / reach).
    """
    operator = (2 / reach) ** 2 * sparse.eye_array(graph.n) + graph.laplacian()
    return sparse.csr_array(operator @ operator)


def matern_covariance(graph: Graph, reach: float) -> np.ndarray:
    """The inverse of `matern_precision`, dense."""
    values, vectors = linalg.eigh(graph.laplacian().toarray())
    return vectors * _matern_root(values, reach) ** 2 @ vectors.T


def heat_covariance(graph: Graph, reach: float) -> np.ndarray:
    """exp(-reach^2 L / 8), dense: diffusion, whose correlation on a lattice falls to e^-2 at `reach`."""
    return linalg.expm(-(reach**2) / 8 * graph.laplacian().toarray())


def _matern_root(eigenvalues: np.ndarray, reach: float) -> np.ndarray:
    return 1 / ((2 / reach) ** 2 + eigenvalues)


@dataclass(frozen=True, eq=False)
class Modes:
    """A graph's smoothest eigenvectors. A large graph is first cut into connected patches, each with one value."""

    patch: np.ndarray  # (n,) each node's patch
    values: np.ndarray  # (r,)
    vectors: np.ndarray  # (patches, r)
    step: float  # the usual length of an edge

    @classmethod
    def of(cls, graph: Graph, n: int) -> "Modes":
        """For n nodes, of which the graph has the first. Nodes that join no patch share one between them."""
        graph = Graph(n, graph.edges, graph.lengths)
        step = float(np.median(graph.lengths)) if len(graph.lengths) else 1.0
        joined = np.unique(graph.edges)
        centres, nearest, width = joined[spaced_sample(len(joined), MOST_PATCHES)], np.full(n, -1), 1.0
        if len(centres):
            distance, _, nearest = dijkstra(graph.adjacency(graph.lengths), False, centres, True, min_only=True)
            width += 2 * distance[nearest >= 0].mean() / step
        patch = np.unique(nearest, return_inverse=True)[1]
        members = sparse.csr_array((np.bincount(patch)[patch] ** -0.5, (np.arange(n), patch)))
        # A step between patches is spread over their width, which lowers its energy by as much.
        laplacian = (members.T @ graph.laplacian() @ members).toarray() / width
        values, vectors = linalg.eigh(laplacian, driver="evd")
        keep = MOST_MODES + np.sum(values < 1e-9 / step**2)  # each component has a constant mode of its own
        return cls(patch, np.maximum(values[:keep], 0), vectors[:, :keep] / np.sqrt(np.bincount(patch))[:, None], step)

    def matern_root(self, reach: float) -> np.ndarray:
        """(patches, r) R such that R R^T is the Matérn correlation."""
        root = self.vectors * _matern_root(self.values, reach)
        return root / np.linalg.norm(root, axis=1, keepdims=True)
