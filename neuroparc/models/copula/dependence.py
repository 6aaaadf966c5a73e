"""Each class's latent correlation matrix, as rich as its own left-out rows support.

The matrix is a weighted mean of five estimates, from none to all pairs. The weights maximise the likelihood of
left-out blocks of the class's rows, and a class that gains too little over independence stays independent.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from numpy.polynomial.polynomial import polyval
from scipy.optimize import minimize
from scipy.special import factorial

from neuroparc.models.copula.density import Marginals, find_cells, truncated_normal
from neuroparc.models.copula.forest import spanning_forest
from neuroparc.numerics.without_scipy import softmax

PARTS = ("independent", "tree", "factors", "other classes", "full")
FOLDS = 5
LEAST_GAIN = 2.0  # nats on left-out rows: about what four free weights gain from noise
RIDGE = 1e-3  # the least share of independence, which keeps collinear columns invertible
_HERMITE_TERMS = 16


def fit_dependence(
    marginals: Marginals, X: np.ndarray, y: np.ndarray, weight: np.ndarray, modes: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """(n_classes, d, d) correlations, and (n_classes, 5) shares of PARTS in them."""
    d = len(marginals.columns)
    result, shares = np.tile(np.eye(d), (len(modes), 1, 1)), np.tile(np.eye(len(PARTS))[0], (len(modes), 1))
    if d < 2:
        return result, shares
    scores = [_scores(marginals, k, X[y == k]) * np.sqrt(weight[y == k, None]) for k in range(len(modes))]
    scatters = np.array([z.T @ z for z in scores])
    for k, (mode, z) in enumerate(zip(modes, scores, strict=True)):
        if mode == "independent" or len(z) < FOLDS:
            continue
        others = _unit_diagonal(np.delete(scatters, k, axis=0).sum(axis=0))
        shares[k] = _validate(z, weight[y == k], others) if mode == "auto" else [RIDGE, 0, 0, 0, 1 - RIDGE]
        result[k] = _undo_ties(np.tensordot(shares[k], _parts(scatters[k], len(z), others), 1), marginals, k)
    return result, shares


def _scores(marginals: Marginals, k: int, X: np.ndarray) -> np.ndarray:
    """(n, d) E[z | x] under class k, column by column."""
    cells, position = find_cells(marginals, X)
    low, high, tied = marginals.latent[k][cells], marginals.latent[k][cells + 1], marginals.tied[cells]
    z = low + position * (high - low)
    z[tied] = truncated_normal(low[tied], high[tied])[1]
    return z.T


def _unit_diagonal(scatter: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.maximum(np.diag(scatter), 1e-300))
    result = scatter / sd / sd[:, None]
    np.fill_diagonal(result, 1)
    return result


def _parts(scatter: np.ndarray, n: int, others: np.ndarray) -> np.ndarray:
    """The (5, d, d) PARTS, from the scatter of n rows."""
    full, d = _unit_diagonal(scatter), len(scatter)
    tree = np.eye(d)
    order, parents = spanning_forest(np.abs(full))
    for i, node in enumerate(order):  # along a tree, correlations multiply
        if parents[node] != node:
            tree[node, order[:i]] = tree[order[:i], node] = full[node, parents[node]] * tree[parents[node], order[:i]]
    values, vectors = np.linalg.eigh(full)
    strong = values > (1 + np.sqrt(d / n)) ** 2  # the Marchenko-Pastur edge: noise alone stays below it
    factors = (vectors[:, strong] * (values[strong] - values[~strong].mean())) @ vectors[:, strong].T
    np.fill_diagonal(factors, 1)
    return np.array([np.eye(d), tree, factors, others, full])


def _validate(z: np.ndarray, weight: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The shares that minimise the sum over left-out blocks of n log|R| + tr(R^-1 S)."""
    scale = np.sqrt(np.maximum((z**2).sum(axis=0) / weight.sum(), 1e-300))
    held = np.array([block.T @ block for block in np.array_split(z / scale, FOLDS)]) / weight.sum()
    sizes = np.array([block.sum() for block in np.array_split(weight, FOLDS)]) / weight.sum()
    parts = np.stack([_parts(held.sum(axis=0) - s, len(z) - len(z) // FOLDS, others) for s in held], axis=1)
    independent = np.eye(len(PARTS))[0]

    def shares(logits: np.ndarray) -> np.ndarray:
        return (1 - RIDGE) * softmax(logits) + RIDGE * independent

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        matrices, p = np.tensordot(shares(logits), parts, 1), softmax(logits)
        inverse = np.linalg.inv(matrices)
        slope = np.tensordot(parts, sizes[:, None, None] * inverse - inverse @ held @ inverse, 3)
        value = sizes @ np.linalg.slogdet(matrices)[1] + np.vdot(inverse, held)
        return float(value), (1 - RIDGE) * p * (slope - p @ slope)

    best = minimize(loss, np.zeros(len(PARTS)), jac=True, method="L-BFGS-B", options={"ftol": 1e-5, "maxiter": 30})
    gain = weight.sum() * (np.trace(held.sum(axis=0)) - best.fun) / 2
    return shares(best.x) if gain > LEAST_GAIN else independent


def _undo_ties(observed: np.ndarray, marginals: Marginals, k: int) -> np.ndarray:
    """The latent correlation r that gives the scores their observed one, which ties have weakened.

    By Mehler's formula, scores with normalised Hermite coefficients a and b correlate by sum_m a_m b_m r^m.
    """
    if not marginals.tied.any():
        return observed
    grid = np.linspace(-6, 6, 2401)
    density = softmax(-(grid**2) / 2)
    basis = hermevander(grid, _HERMITE_TERMS) / np.sqrt(factorial(np.arange(_HERMITE_TERMS + 1)))
    coefficients = np.empty((_HERMITE_TERMS + 1, len(observed)))
    for j, (first, last) in enumerate(zip(marginals.first[:-1], marginals.first[1:], strict=True)):
        cuts = marginals.latent[k, first:last]
        cell = np.searchsorted(cuts[1:-1], grid)
        score = np.where(marginals.tied[first + cell], truncated_normal(cuts[:-1], cuts[1:])[1][cell], grid)
        score -= density @ score
        coefficients[:, j] = (density * score) @ basis / np.sqrt(max(density @ score**2, 1e-12))
    series, latent = coefficients[:, :, None] * coefficients[:, None], np.zeros_like(observed)
    for step in 0.5 ** np.arange(1, 16):  # bisection
        latent += step * np.sign(observed - polyval(latent, series, tensor=False))
    latent *= np.outer(coefficients[1], coefficients[1]) > 0.01  # a class that is nearly all one value shows no r
    np.fill_diagonal(latent, 1)
    # Pairwise estimates need not be positive definite. No direction may end far sharper than was observed.
    values, vectors = np.linalg.eigh(latent)
    return _unit_diagonal((vectors * np.maximum(values, np.linalg.eigvalsh(observed)[0] / 8)) @ vectors.T)
