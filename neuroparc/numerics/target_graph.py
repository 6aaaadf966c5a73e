"""Which columns of a profile are neighbours: by anatomy where it is known, else by co-activation."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from neuroparc.data.geometry import Mesh
from neuroparc.data.profiles import Sites, Targets
from neuroparc.numerics.coactivation import NEAREST, coactivation_graph
from neuroparc.numerics.graph import Graph, mesh_graph, voxel_graph
from neuroparc.numerics.graph_edges import graph_of_pairs
from neuroparc.numerics.linalg import Matrix

SHELL_NEIGHBOURS = 18  # an oblique sheet one voxel thick, such as cortex, falls apart under 6


def target_graph(
    targets: Targets,
    values: Matrix | Callable[[], Matrix],
    *,
    meshes: Mapping[str, Mesh] | None = None,
    atlas: tuple[Sites, np.ndarray] | None = None,
) -> Graph:
    """The graph over the columns of (n, n_targets) `values`, which a function may supply when they are needed.

    `meshes` are keyed by CIFTI structure. `atlas` holds the sites of regions, and for each its column or -1.
    Columns whose position is unknown join those that they correlate with, at the usual length of the other edges.
    """
    d = len(targets)
    if targets.sites is not None:
        graph, xyz = site_graph(targets.sites, meshes or {}, SHELL_NEIGHBOURS)
    elif atlas is not None:
        graph, xyz = region_graph(atlas[0], meshes or {}, atlas[1], d)
    else:
        xyz = np.full((d, 3), np.nan) if targets.xyz is None else targets.xyz
        graph = centre_graph(xyz)
    unplaced = np.flatnonzero(np.isnan(xyz).any(axis=1))
    if not len(unplaced):
        return graph
    alike = coactivation_graph(values() if callable(values) else values, among=unplaced)
    if len(graph.edges) and len(alike.edges):
        alike = replace(alike, lengths=alike.lengths * np.median(graph.lengths) / np.median(alike.lengths))
    return _union(d, [graph, alike])


def site_graph(sites: Sites, meshes: Mapping[str, Mesh], neighbours: int) -> tuple[Graph, np.ndarray]:
    """Adjoining voxels and adjoining vertices, and their (n, 3) positions: NaN for a vertex without a mesh."""
    xyz, parts = np.full((len(sites.vertex), 3), np.nan), []
    if sites.grid is not None and len(here := np.flatnonzero(sites.vertex < 0)):
        xyz[here] = sites.grid.world(sites.ijk[here])
        parts.append((here, voxel_graph(sites.ijk[here], sites.grid.affine[:3, :3], neighbours)))
    for structure, mesh in meshes.items():
        here = np.flatnonzero((sites.structure == structure) & (sites.vertex >= 0))
        xyz[here] = mesh.xyz[sites.vertex[here]]
        parts.append((here, mesh_graph(mesh, sites.vertex[here])))
    return _union(len(xyz), [Graph(len(xyz), here[part.edges], part.lengths) for here, part in parts]), xyz


def region_graph(sites: Sites, meshes: Mapping[str, Mesh], region: np.ndarray, n: int) -> tuple[Graph, np.ndarray]:
    """Join regions 0 to n - 1 that touch, and one that touches none to the nearest; also give their centres.

    `region` is -1 for a site in none. Lengths are between centres, which are NaN for a region without a site.
    """
    adjoining, xyz = site_graph(sites, meshes, 6)
    (inside,) = np.nonzero((region >= 0) & ~np.isnan(xyz).any(axis=1))
    member = sparse.csr_array((np.ones(len(inside)), (region[inside], inside)), shape=(n, len(region)))
    sizes = member.sum(axis=1)
    centres = member @ xyz / np.where(sizes > 0, sizes, np.nan)[:, None]
    pairs = region[adjoining.edges]
    pairs = pairs[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])]
    near = _nearest_pairs(centres, NEAREST)
    return _between(centres, np.vstack([pairs, near[~np.isin(near[:, 0], pairs)]])), centres


def centre_graph(xyz: np.ndarray, nearest: int = NEAREST) -> Graph:
    """Join each of (n, 3) points to its nearest ones. A point with a NaN stays alone."""
    return _between(xyz, _nearest_pairs(xyz, nearest))


def _nearest_pairs(xyz: np.ndarray, nearest: int) -> np.ndarray:
    """Points tied with the last of the nearest count too, so that the order of points does not matter."""
    known = np.flatnonzero(~np.isnan(xyz).any(axis=1))
    if len(known) < 2:
        return np.empty((0, 2), np.intp)
    tree = KDTree(xyz[known])
    radius = tree.query(tree.data, [min(nearest + 1, len(known))])[0][:, 0]
    found = tree.query_ball_point(tree.data, radius * (1 + 1e-9))
    return known[np.column_stack([np.repeat(np.arange(len(known)), list(map(len, found))), np.concatenate(found)])]


def _between(xyz: np.ndarray, pairs: np.ndarray) -> Graph:
    return graph_of_pairs(len(xyz), pairs, np.linalg.norm(xyz[pairs[:, 0]] - xyz[pairs[:, 1]], axis=1))


def _union(n: int, parts: list[Graph]) -> Graph:
    edges = np.vstack([np.empty((0, 2), np.intp), *(part.edges for part in parts)])
    return graph_of_pairs(n, edges, np.concatenate([np.empty(0), *(part.lengths for part in parts)]))
