"""The lattice that carries the field, and the field's Matérn prior on it (Lindgren, Rue and Lindström, 2011).

The knots are the seed's own graph at a spacing that follows its volume, so that neither the field's meaning nor
its cost depends on the voxel size. A voxel's value is interpolated from the eight knots around it.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.numerics.graph import Graph, voxel_graph
from neuroparc.numerics.lattice import corners, weights_of
from neuroparc.numerics.without_scipy import dense_laplacian

_PHASE = np.sqrt([0.2, 0.3, 0.5])  # keeps voxels off the cells' faces, where rounding would change the lattice


@dataclass(frozen=True, eq=False)
class Knots:
    graph: Graph
    nodes: np.ndarray  # (n, 8) the knots around each voxel, ascending
    weights: np.ndarray  # (n, 8)

    def covariance_root(self, reach: float) -> np.ndarray:
        """The dense, symmetric square root of the inverse of `matern_precision`, without scipy."""
        laplacian = dense_laplacian(self.graph.n, self.graph.edges, self.graph.lengths**-2.0)
        return np.linalg.inv((2 / reach) ** 2 * np.eye(self.graph.n) + laplacian)

    def variance(self, root: np.ndarray) -> np.ndarray:
        """(n, 1) variance at each voxel, when the knots have covariance root root^T."""
        _, first, cell = np.unique(self.nodes[:, 0], return_index=True, return_inverse=True)
        around = self.nodes[first]
        covariance = (root @ root.T)[around[:, :, None], around[:, None]].astype(np.float32)
        return (self.weights[:, None] @ covariance[cell] @ self.weights[:, :, None])[:, 0]

    def unit_weights(self, root: np.ndarray) -> np.ndarray:
        """(n, 8) weights that give each voxel unit variance."""
        return self.weights / np.sqrt(self.variance(root))

    def of(self, rows: np.ndarray) -> "Knots":
        """The same lattice, seen from some of the voxels."""
        return Knots(self.graph, self.nodes[rows], self.weights[rows])


def place_knots(xyz: np.ndarray, most: int) -> Knots:
    """The finest lattice of a ladder that covers (n, 3) positions with at most `most` knots."""
    centred = xyz - xyz.mean(axis=0)
    centred = centred[:, np.argsort(-np.round(centred.std(axis=0), 2), kind="stable")]  # longest first: a narrow band
    spacing = max(float(np.sqrt((centred**2).sum(axis=1).mean())), 1e-3) / 3.5
    while True:
        points = centred / spacing + _PHASE
        points -= np.floor(points.min(axis=0))
        shape = tuple(points.max(axis=0).astype(int) + 2)
        nodes, factors = corners(points, shape)
        used = np.bincount(nodes.ravel()) > 0
        if used.sum() <= most:
            break
        spacing *= 1.08
    ijk = np.column_stack(np.unravel_index(np.flatnonzero(used), shape))
    return Knots(voxel_graph(ijk, spacing * np.eye(3)), (np.cumsum(used) - 1)[nodes], weights_of(factors))
