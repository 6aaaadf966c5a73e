"""Graphs of voxels, vertices, regions or columns as networkx graphs, and Gaussian processes on any graph.

Nodes are numbered from 0, as the estimators' columns are. Edges have a "length" and a "weight", 1 / length^2.
"""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from neuroparc.cohort.neighbours import read_meshes
from neuroparc.errors import InputError
from neuroparc.io.files import Source, name_of
from neuroparc.io.images import read_mesh
from neuroparc.io.maps import read_seed
from neuroparc.io.reading import PLAIN
from neuroparc.io.regions import read_target_atlas
from neuroparc.numerics import coactivation, kernels, target_graph
from neuroparc.numerics import graph as lattice
from neuroparc.numerics.graph_edges import from_adjacency, from_networkx, graph_of_pairs, to_networkx


def voxel_graph(
    mask: Source | np.ndarray, neighbours: int = target_graph.SHELL_NEIGHBOURS, *, spacing: ArrayLike = 1.0
) -> nx.Graph:
    """Join the adjoining voxels of `mask`, an image or a 2D or 3D array. They are numbered as in `data[mask]`.

    neighbours: 6 joins those that share a face, 18 also an edge, and 26 also a corner.
    spacing: the voxel size of an array; an image has its own.
    """
    if neighbours not in (6, 18, 26):
        raise InputError(f"neighbours is {neighbours!r}. Give 6, 18 or 26.")
    if isinstance(mask, np.ndarray):
        sizes = np.asarray(spacing, float)
        if mask.ndim not in (2, 3) or not mask.any() or sizes.shape not in ((), (mask.ndim,)) or not (sizes > 0).all():
            raise InputError("Give a 2D or 3D mask that is not empty, and one positive spacing, or one for each axis.")
        ijk, axes = np.argwhere(np.atleast_3d(mask)), np.diag(np.resize(sizes, 3))
    else:
        seed = read_seed(mask, PLAIN)
        ijk, axes = np.unique(seed.index, axis=0), seed.grid.affine[:3, :3]
    return to_networkx(lattice.voxel_graph(ijk, axes, neighbours))


def surface_graph(surface: Source, vertices: ArrayLike | None = None) -> nx.Graph:
    """Join the vertices of a GIFTI `surface` that share a triangle. With `vertices`, node i is `vertices[i]`."""
    mesh = read_mesh(surface)
    chosen = np.arange(len(mesh.xyz))[slice(None) if vertices is None else np.asarray(vertices)]
    graph = lattice.mesh_graph(mesh, chosen)
    return to_networkx(graph_of_pairs(graph.n, graph.edges, graph.lengths))


def region_graph(atlas: Source, surfaces: Sequence[Source] = ()) -> nx.Graph:
    """Join the regions of `atlas` that touch, numbered in ascending order of value. Each has its "value" and "name".

    For regions on a surface, `surfaces` are the GIFTI meshes.
    """
    sites, values, names = read_target_atlas(atlas)
    present, meshes = np.unique(values[values > 0]), read_meshes(surfaces, sites)
    if sites.surface_sizes and not meshes:
        raise InputError(f"{name_of(atlas)}: its regions are on a surface. Give the GIFTI meshes as `surfaces`.")
    region = np.where(values > 0, present.searchsorted(values), -1)
    graph = to_networkx(target_graph.region_graph(sites, meshes, region, len(present))[0])
    graph.add_nodes_from((i, {"value": v, "name": names.get(v, str(v))}) for i, v in enumerate(present.tolist()))
    return graph


def centre_graph(xyz: ArrayLike, nearest: int = coactivation.NEAREST) -> nx.Graph:
    """Join each of the (n, 3) points `xyz` to as many of its closest ones as `nearest` says."""
    return to_networkx(target_graph.centre_graph(check_array(xyz, dtype=float), nearest))


def coactivation_graph(X: Any, nearest: int = coactivation.NEAREST) -> nx.Graph:
    """Join each column of dense or sparse `X` to the `nearest` with the largest |r|, at length sqrt(2 - 2 |r|)."""
    return to_networkx(coactivation.coactivation_graph(check_array(X, accept_sparse="csr", dtype=float), nearest))


def matern_precision(graph: Any, reach: float) -> sparse.csr_array:
    """((2 / reach)^2 I + L)^2 for the Laplacian L of `graph`, a networkx graph or an adjacency matrix.

    `reach` is in the units of the lengths. Rows follow the nodes' numbers, or for other nodes their order.
    """
    return kernels.matern_precision(_internal(graph, reach), reach)


def matern_covariance(graph: Any, reach: float) -> np.ndarray:
    """The inverse of `matern_precision` for the same `graph` and `reach`, dense."""
    return kernels.matern_covariance(_internal(graph, reach), reach)


def heat_covariance(graph: Any, reach: float) -> np.ndarray:
    """exp(-reach^2 L / 8), dense, with `graph`, `reach` and the rows as in `matern_precision`."""
    return kernels.heat_covariance(_internal(graph, reach), reach)


def _internal(graph: Any, reach: float) -> lattice.Graph:
    if not 0 < reach < np.inf:
        raise InputError(f"reach is {reach!r}. Give a positive distance.")
    if not isinstance(graph, nx.Graph):
        return from_adjacency(graph)
    return from_networkx(graph, range(len(graph)) if set(graph) == set(range(len(graph))) else list(graph))
