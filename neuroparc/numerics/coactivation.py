"""A graph over columns that vary together, for features without a geometry. No d-by-d matrix is formed."""

import numpy as np
from scipy import sparse

from neuroparc.numerics.graph import Graph
from neuroparc.numerics.graph_edges import graph_of_pairs
from neuroparc.numerics.linalg import Matrix, orthonormal
from neuroparc.numerics.moments import column_moments

NEAREST = 6  # as many neighbours as a region on a sheet has on average
_EXACT_PRODUCTS = 1e11  # multiplications, a few seconds' worth; larger problems keep only leading directions
_DIRECTIONS = 256
_BLOCK = 1 << 22  # correlations at a time


def coactivation_graph(
    values: Matrix, nearest: int = NEAREST, *, weight: np.ndarray | None = None, among: np.ndarray | None = None
) -> Graph:
    """Join each column of (n, d) `values`, or each of `among`, to those with the largest absolute correlation r.

    An edge's length is sqrt(2 - 2 |r|), the distance between the standardised columns. A constant column stays alone.
    """
    values, (n, d) = sparse.csr_array(values) if sparse.issparse(values) else values, values.shape
    varying, unit = _standardised(values, np.ones(n) if weight is None else weight)
    asked = np.arange(len(varying)) if among is None else np.flatnonzero(np.isin(varying, among))
    if (nearest := min(nearest, len(varying) - 1)) < 1 or not len(asked):
        return Graph(d, np.empty((0, 2), np.intp), np.empty(0))
    others, strengths, step = [], [], max(1, _BLOCK // d)
    for first in range(0, len(asked), step):
        block = asked[first : first + step]
        r = np.abs(unit[block] @ unit.T)
        r[np.arange(len(block)), block] = -1
        others.append(np.argpartition(r, -nearest, axis=1)[:, -nearest:].copy())
        strengths.append(np.take_along_axis(r, others[-1], axis=1))
    pairs = np.column_stack([np.repeat(asked, nearest), np.vstack(others).ravel()])
    return graph_of_pairs(d, varying[pairs], np.sqrt(2 - 2 * np.vstack(strengths).ravel().astype(float).clip(max=1)))


def _standardised(values: Matrix, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that vary, and a row for each such that products of rows are correlations."""
    mean, deviation = column_moments(values, weight)
    varying, root = np.flatnonzero(deviation), np.sqrt(weight / weight.sum())[:, None]
    X, mean, scale = values[:, varying], mean[varying], 1 / deviation[varying, None]
    n, d = X.shape
    if n * d * d <= _EXACT_PRODUCTS or min(n, d) <= _DIRECTIONS:
        return varying, (((X if isinstance(X, np.ndarray) else X.toarray()) - mean) * root).T * scale
    unit = np.random.default_rng(0).standard_normal((d, _DIRECTIONS))
    for _ in range(2):  # subspace iteration (Halko, Martinsson and Tropp, 2011)
        basis = root * orthonormal(root * (X @ (unit * scale) - mean @ (unit * scale)))
        unit = (X.T @ basis - np.outer(mean, basis.sum(axis=0))) * scale
    return varying, (unit / np.linalg.norm(unit, axis=1, keepdims=True)).astype(np.float32)
