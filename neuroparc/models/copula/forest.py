"""Unordered categories, tied within each class by a tree (Chow and Liu, 1968).

An edge is scored by its Bayes factor rather than by mutual information, and kept only if the data pay for it.
So a rare class gets a forest, or no edge at all, which is naive Bayes.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from scipy.special import gammaln

from neuroparc.models.copula.density import Forest
from neuroparc.numerics.without_scipy import softmax

_STRENGTHS = 2.0 ** np.arange(0, 11)  # prior observations in a table


def spanning_forest(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forest of greatest total gain: nodes with parents first, and each node's parent (itself for a root)."""
    edges = minimum_spanning_tree(sparse.csr_array(-np.triu(np.maximum(gain, 0), 1)))
    order, parents = [], np.arange(len(gain))
    for root in np.unique(connected_components(edges, directed=False)[1], return_index=True)[1]:
        nodes, above = breadth_first_order(edges, root, directed=False)
        parents[nodes[1:]] = above[nodes[1:]]
        order.append(nodes)
    return np.concatenate(order), parents


def fit_forest(X: np.ndarray, y: np.ndarray, weight: np.ndarray, modes: Sequence[str], columns: np.ndarray) -> Forest:
    levels = [np.unique(X[:, j]) for j in columns]
    first, shape = np.cumsum([0, *map(len, levels)]), (len(modes), len(columns))
    parents, starts = np.zeros(shape, np.intp), np.zeros(shape, np.intp)
    forest = Forest(columns, first, np.concatenate([np.empty(0), *levels]), parents, starts, np.empty(0))
    if not len(columns):
        return forest
    codes = (forest.encode(X).T + first[:-1]).ravel()
    onehot = sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(X) + 1) * len(columns)))
    owner = np.repeat(np.arange(len(columns)), np.diff(first))
    pooled = (weight @ onehot + 1 / np.diff(first)[owner]) / (weight.sum() + 1)
    blocks = [slice(*ends) for ends in pairwise(first)]
    tables: list[np.ndarray] = []
    for k, mode in enumerate(modes):
        rows, n = onehot[y == k], weight[y == k].sum()
        pairs = sparse.csr_array(rows.T @ (rows * weight[y == k, None]))
        count = pairs.diagonal()
        p = np.concatenate([_shrink(count[block], pooled[block]) for block in blocks])
        parents[k], strength = _structure(pairs, p, owner, n, mode)
        for j, parent in enumerate(parents[k]):
            table = p[None, blocks[j]]  # also the last row of a child's table, for an unseen level of its parent
            if parent != j:
                joint = pairs[blocks[parent], blocks[j]].toarray() + strength * p[blocks[parent], None] * table
                table = np.vstack([joint / joint.sum(axis=1, keepdims=True), table])
            starts[k, j] = sum(map(len, tables))
            tables.append(np.pad(np.log(table), ((0, 0), (0, 1))).ravel())  # an unseen level favours no class
    return replace(forest, tables=np.concatenate(tables))


def _rising(prior: np.ndarray, count: np.ndarray | float) -> np.ndarray:
    """log Gamma(prior + count) / Gamma(prior), the term of which Dirichlet evidence is made."""
    return gammaln(prior + count) - gammaln(prior)


def _shrink(count: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Level probabilities under a Dirichlet prior about the pooled ones, its strength averaged by the evidence."""
    prior = _STRENGTHS[:, None] * pooled
    evidence = _rising(prior, count).sum(axis=1) - _rising(_STRENGTHS, count.sum())
    return softmax(evidence) @ ((prior + count) / (_STRENGTHS[:, None] + count.sum()))


def _structure(
    pairs: sparse.csr_array, p: np.ndarray, owner: np.ndarray, n: float, mode: str
) -> tuple[np.ndarray, float]:
    """Parents, and the prior strength s, of the best forest when a pair's table is Dirichlet(s p_i p_j)."""
    c, seen = owner[-1] + 1, pairs.tocoo()
    if mode == "independent" or not n:
        return np.arange(c), 1.0
    fits = []
    for s in _STRENGTHS[:1] if mode == "full" else _STRENGTHS:
        terms = _rising(s * p[seen.row] * p[seen.col], seen.data)
        joint = np.bincount(owner[seen.row] * c + owner[seen.col], terms, c * c).reshape(c, c)
        single = np.bincount(owner, _rising(s * p, pairs.diagonal()))
        gain = joint - single - single[:, None] + _rising(s, n) - np.log(c)  # prior odds: about one edge a column
        parents = spanning_forest(gain - gain.min() + 1 if mode == "full" else gain)[1]
        fits.append((gain[np.arange(c), parents][parents != np.arange(c)].sum(), parents, s))
    return max(fits, key=lambda fit: fit[0])[1:]
