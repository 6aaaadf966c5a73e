"""The generative classifier: what a fit keeps, and how it scores rows. Fitting is in the modules beside it.

    p(x | k) = p(numbers | k) p(categories | k)

Class k maps each number monotonically to a latent z ~ N(0, R_k), which is a Gaussian copula. A tied value, such as
a count of zero, says only that z lies in an interval. Categories follow a forest of conditional tables.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK = 1 << 21  # values in the per-row Cholesky factors at a time
_LOG_ROOT_TAU = np.log(2 * np.pi) / 2


@dataclass(frozen=True, eq=False)
class Marginals:
    """Piecewise-linear maps from each column to each class's latent scale, laid end to end."""

    columns: np.ndarray  # (d,) the numeric columns that vary, those with ties last
    first: np.ndarray  # (d + 1,) where each column's knots start
    knots: np.ndarray  # (m,) ascending within a column; a value beyond the outer knots counts as on them
    latent: np.ndarray  # (n_classes, m) z at each knot
    tied: np.ndarray  # (m,) whether the cell above the knot is one repeated value


@dataclass(frozen=True, eq=False)
class Forest:
    """Each class's tree-shaped model of the categorical columns. Level L of a column with L levels is "unseen"."""

    columns: np.ndarray  # (c,)
    first: np.ndarray  # (c + 1,) where each column's levels start
    levels: np.ndarray  # ascending within a column
    parents: np.ndarray  # (n_classes, c) positions in `columns`; a root is its own parent
    starts: np.ndarray  # (n_classes, c) where each table starts in `tables`
    tables: np.ndarray  # log p(level | parent's level), each (L_parent + 1, L + 1) and flattened; one row for a root

    def encode(self, X: np.ndarray) -> np.ndarray:
        """(c, n) level numbers."""
        codes = np.empty((len(self.columns), len(X)), np.intp)
        for j, column in enumerate(self.columns):
            levels = self.levels[self.first[j] : self.first[j + 1]]
            nearest = np.searchsorted(levels[:-1], X[:, column])
            codes[j] = np.where(levels[nearest] == X[:, column], nearest, len(levels))
        return codes


@dataclass(frozen=True, eq=False)
class Copula:
    marginals: Marginals
    correlation: np.ndarray  # (n_classes, d, d), in the order of `marginals.columns`
    shares: np.ndarray  # (n_classes, 5) how much of each correlation is each of `dependence.PARTS`
    forest: Forest


def log_likelihoods(copula: Copula, X: np.ndarray) -> np.ndarray:
    """(n, n_classes) log p(x | class), without the class prior: a probability in tied values, else a density."""
    cells, position = find_cells(copula.marginals, X)
    tied = copula.marginals.tied[cells]
    widths = np.diff(copula.marginals.knots)
    result = _forest_log_likelihoods(copula.forest, X)
    for k, (latent, correlation) in enumerate(zip(copula.marginals.latent, copula.correlation, strict=True)):
        rise = np.diff(latent)
        with np.errstate(divide="ignore", invalid="ignore"):  # the steps between columns, which no cell uses
            log_slope = np.where(copula.marginals.tied[:-1], 0, np.log(rise / widths))
        span = rise[cells]
        low = latent[cells] + np.where(tied, 0, position * span)
        result[:, k] += log_slope[cells].sum(axis=0) + latent_log_probability(correlation, low, span * tied)
    return result


def find_cells(marginals: Marginals, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (d, n) arrays: the knot below each value, and how far the value is towards the next, from 0 to 1."""
    shape = (len(marginals.columns), len(X))
    cells, position = np.empty(shape, np.intp), np.empty(shape)
    for j, column in enumerate(marginals.columns):
        knots = marginals.knots[marginals.first[j] : marginals.first[j + 1]]
        x = np.clip(X[:, column].astype(float), knots[0], knots[-1])
        cell = np.searchsorted(knots[1:-1], x)
        cells[j], position[j] = marginals.first[j] + cell, (x - knots[cell]) / np.diff(knots)[cell]
    return cells, position


def latent_log_probability(correlation: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    """(n,) log probability that z ~ N(0, R) lies in [low, low + span], both (d, n); a density where span is 0.

    The leading coordinates that are points in every row are exact. The others are conditioned on one at a time.
    """
    (intervals,) = np.nonzero(span.any(axis=1))
    c = intervals[0] if len(intervals) else len(low)
    factor = np.linalg.cholesky(correlation)
    white = np.linalg.inv(factor[:c, :c]) @ low[:c]
    result = -np.einsum("ij,ij->j", white, white) / 2 - np.log(np.diag(factor)[:c]).sum() - c * _LOG_ROOT_TAU
    if len(intervals):
        covariance, centred = factor[c:, c:] @ factor[c:, c:].T, low[c:] - factor[c:, :c] @ white
        step = max(1, _BLOCK // covariance.size)
        for first in range(0, len(result), step):
            rows = slice(first, first + step)
            result[rows] += _condition_in_turn(covariance, centred[:, rows].T.copy(), span[c:, rows].T)
    return result


def _condition_in_turn(covariance: np.ndarray, low: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Mendell and Elston's approximation: after each interval, match a Gaussian to what remains.

    Every step is a proper conditional distribution, so the probabilities of all outcomes sum to exactly 1.
    """
    n, t = low.shape
    factor, result = np.zeros((n, t, t)), np.zeros(n)
    for j in range(t):
        column = covariance[j, j:] - (factor[:, None, :j, j] @ factor[:, :j, j:])[:, 0]
        sd, tied = np.sqrt(column[:, 0]), span[:, j] > 0
        mean, variance = low[:, j] / sd, np.zeros(n)
        log_p = -(mean**2) / 2 - np.log(sd) - _LOG_ROOT_TAU
        log_p[tied], mean[tied], variance[tied] = truncated_normal(mean[tied], (mean + span[:, j] / sd)[tied])
        result += log_p
        low[:, j:] -= column * (mean / sd)[:, None]
        factor[:, j, j:] = column * (np.sqrt(1 - variance) / sd)[:, None]
    return result


def truncated_normal(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Log probability, mean and variance of a standard normal within finite [a, b], accurate far into the tails."""
    from scipy.special import log_ndtr

    upper = a + b > 0
    log_low, log_high = log_ndtr(np.where(upper, -b, a)), log_ndtr(np.where(upper, -a, b))
    log_p = log_high + np.log(-np.expm1(np.minimum(log_low - log_high, -1e-300)))
    at_a, at_b = (np.exp(-(x**2) / 2 - _LOG_ROOT_TAU - log_p) for x in (a, b))
    mean = np.clip(at_a - at_b, a, b)
    return log_p, mean, np.clip(1 + a * at_a - b * at_b - mean**2, 0, 1)


def _forest_log_likelihoods(forest: Forest, X: np.ndarray) -> np.ndarray:
    codes, widths = forest.encode(X), np.diff(forest.first) + 1
    result = np.zeros((len(X), len(forest.parents)))
    for (k, j), parent in np.ndenumerate(forest.parents):
        row = 0 if parent == j else codes[parent]
        result[:, k] += forest.tables[forest.starts[k, j] + row * widths[j] + codes[j]]
    return result
