"""Which voxels or vertices adjoin, and how far apart they are in millimetres.

Edges are plain arrays, and scipy loads only when a matrix is asked for: `parcellate` needs none.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from neuroparc.data.geometry import Mesh, Seed, numbered_box
from neuroparc.numerics.without_scipy import connected_components

if TYPE_CHECKING:
    from scipy import sparse

_AXES_CROSSED = {6: 1, 18: 2, 26: 3}


@dataclass(frozen=True, eq=False)
class Graph:
    """An undirected graph on nodes 0 to n - 1, each edge listed once."""

    n: int
    edges: np.ndarray  # (n_edges, 2)
    lengths: np.ndarray  # (n_edges,) millimetres, where the nodes have positions

    def adjacency(self, weights: np.ndarray | None = None) -> sparse.csr_array:
        """The symmetric matrix of edge weights, by default 1."""
        from scipy import sparse

        values = np.ones(len(self.edges)) if weights is None else weights
        half = sparse.csr_array((values, tuple(self.edges.T)), shape=(self.n, self.n))
        return half + half.T

    def laplacian(self) -> sparse.csr_array:
        """D - W with weights 1 / length^2: on a 6-neighbour lattice, minus the Laplace operator per mm^2."""
        from scipy.sparse.csgraph import laplacian

        return laplacian(self.adjacency(self.lengths**-2.0)).tocsr()

    def components(self) -> np.ndarray:
        """For each node, the smallest node connected to it."""
        return connected_components(self.n, self.edges)

    def within(self, group: np.ndarray) -> Graph:
        """Only the edges whose ends are in one group."""
        keep = group[self.edges[:, 0]] == group[self.edges[:, 1]]
        return Graph(self.n, self.edges[keep], self.lengths[keep])


def voxel_graph(ijk: np.ndarray, axes: np.ndarray, neighbours: int = 6) -> Graph:
    """Join (n, 3) voxels that share a face (6), also an edge (18) or also a corner (26).

    `axes` is the (3, 3) linear part of the affine.
    """
    number, corner = numbered_box(ijk)
    edges, lengths = [], []
    for step in product((-1, 0, 1), repeat=3):
        if step > (0, 0, 0) and np.count_nonzero(step) <= _AXES_CROSSED[neighbours]:
            other = number[tuple((ijk - corner + step).T)]
            (here,) = np.nonzero(other >= 0)
            edges.append(np.column_stack([here, other[here]]))
            lengths.append(np.full(len(here), np.linalg.norm(axes @ step)))
    return Graph(len(ijk), np.concatenate(edges), np.concatenate(lengths))


def mesh_graph(mesh: Mesh, vertices: np.ndarray) -> Graph:
    """Join those of `vertices` that share a triangle. Nodes are positions in `vertices`."""
    number = np.full(len(mesh.xyz), -1)
    number[vertices] = np.arange(len(vertices))
    pairs = np.sort(number[mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)], axis=1)
    edges = np.unique(pairs[pairs[:, 0] >= 0], axis=0)
    ends = mesh.xyz[vertices[edges]]
    return Graph(len(vertices), edges, np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))


def seed_graph(seed: Seed, neighbours: int = 6) -> Graph:
    if isinstance(seed.space, Mesh):
        return mesh_graph(seed.space, seed.index)
    return voxel_graph(seed.lattice, seed.space.canonical.affine[:3, :3], neighbours)
