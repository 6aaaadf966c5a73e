"""A `Graph` from pairs of nodes, a networkx graph or an adjacency matrix, and back to networkx."""

from collections.abc import Hashable, Sequence
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from neuroparc.numerics.graph import Graph

_SHORTEST = 0.1  # of the median edge: weights are 1 / length^2, so nodes that coincide would swamp all others


def graph_of_pairs(n: int, pairs: np.ndarray, lengths: np.ndarray) -> Graph:
    """A graph from measured distances, in which no edge is far shorter than the usual one."""
    graph = _simple(n, pairs, lengths)
    apart = graph.lengths[graph.lengths > 0]
    return Graph(n, graph.edges, np.maximum(graph.lengths, _SHORTEST * np.median(apart) if len(apart) else 1.0))


def from_adjacency(matrix: Any) -> Graph:
    """Entries are weights, 1 / length^2. Either triangle is enough, and the diagonal is ignored."""
    entries = sparse.coo_array(matrix, dtype=float, copy=True)
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
        raise ValueError(f"graph must be a square adjacency matrix, not one of shape {entries.shape}")
    entries.sum_duplicates()
    return _weighted(entries.shape[0], np.column_stack(entries.coords), entries.data)


def from_networkx(graph: nx.Graph, nodes: Sequence[Hashable]) -> Graph:
    """Number the nodes by their place in `nodes`. An edge has its "length", else weight^-1/2, else 1."""
    number = {node: place for place, node in enumerate(nodes)}
    if strangers := [node for node in graph if node not in number]:
        raise ValueError(
            f"graph has the node {strangers[0]!r}, but its nodes must be column numbers, 0 to {len(nodes) - 1}"
        )
    edges = [(number[a], number[b], data) for a, b, data in graph.edges(data=True) if a != b]
    if not all(data.get("length", 1) > 0 for _, _, data in edges):
        raise ValueError("graph has an edge whose length is not positive")
    weights = [float(data["length"]) ** -2 if "length" in data else data.get("weight", 1) for _, _, data in edges]
    pairs = np.array([edge[:2] for edge in edges], np.intp).reshape(-1, 2)
    return _weighted(len(nodes), pairs, np.array(weights, float))


def to_networkx(graph: Graph) -> nx.Graph:
    """Edges carry "length" and "weight", 1 / length^2, so that networkx's Laplacian is the same as ours."""
    result = nx.empty_graph(graph.n)
    edges = zip(graph.edges.tolist(), graph.lengths.tolist(), strict=True)
    result.add_edges_from((a, b, {"length": length, "weight": length**-2}) for (a, b), length in edges)
    return result


def _weighted(n: int, pairs: np.ndarray, weights: np.ndarray) -> Graph:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("graph has a negative or non-finite weight; give adjacency, not a Laplacian or correlations")
    return _simple(n, pairs[weights > 0], weights[weights > 0] ** -0.5)


def _simple(n: int, pairs: np.ndarray, lengths: np.ndarray) -> Graph:
    """No loops, and of the edges between two nodes the shortest."""
    low, high = pairs.min(axis=1).astype(np.int64), pairs.max(axis=1)
    key = np.where(low < high, low * n + high, -1)
    order = np.lexsort((lengths, key))
    keep = order[np.diff(key[order], prepend=-1) > 0]
    return Graph(n, np.column_stack([low[keep], high[keep]]), lengths[keep])
