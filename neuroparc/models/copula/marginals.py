"""Each class's distribution of each numeric column, as smooth as its data require.

A column is cut into cells at its quantiles, and a repeated value gets a cell to itself. A class's cell probabilities
have a Pólya tree prior, centred on the pooled distribution or on a Gaussian. Centres and prior strengths are averaged
by their evidence, so a rare class stays near a two-parameter shape while an abundant one follows its histogram.
"""

import numpy as np
from scipy.special import betaln, ndtr, ndtri

from neuroparc.models.copula.density import Marginals, truncated_normal
from neuroparc.numerics.without_scipy import softmax

CELLS = 32  # about a fifth of a standard deviation each
TAIL_ROWS = 4  # beyond each outer cut: enough to size the tail
TIE_SHARE, TIE_ROWS = 0.02, 3  # a rarer value's latent interval is so narrow that a point serves
FAR = 8.0  # stands for an infinite z
TAIL_REACH = 8  # mean excesses beyond the outer cut; further out, an outlier adds no more evidence
_STRENGTHS = np.array([0.05, 0.5, 3, 20, 200, 1e6])[:, None]  # prior observations at the tree's root


def fit_marginals(
    X: np.ndarray, y: np.ndarray, weight: np.ndarray, n_classes: int, numeric: np.ndarray, ties: bool
) -> Marginals:
    fits = {j: _fit_column(X[:, j].astype(float), y, weight, n_classes, ties) for j in numeric}
    kept = sorted(((j, *fit) for j, fit in fits.items() if fit), key=lambda fit: fit[3].any())
    columns, knots, latent, tied = ([fit[i] for fit in kept] for i in range(4))
    return Marginals(
        np.array(columns, np.intp),
        np.cumsum([0, *map(len, knots)]),
        np.concatenate([np.empty(0), *knots]),
        np.hstack([np.empty((n_classes, 0)), *latent]),
        np.concatenate([np.empty(0, bool), *tied]),
    )


def _fit_column(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, n_classes: int, ties: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Knots, (n_classes, n_knots) latent values and tie flags; None for a constant column."""
    cuts, repeated = _cut(x)
    if not len(cuts):
        return None
    cell, size = np.searchsorted(cuts, x), len(cuts) + 1
    tied = np.zeros(size + 1, bool)
    tied[np.searchsorted(cuts, repeated)] = ties
    counts = np.bincount(y * size + cell, weight, n_classes * size).reshape(n_classes, size)
    total = counts.sum(axis=0)
    tree = _splits(total)
    pooled = _average(total, [_gaussian(cuts, *_moments(x, weight), total / total.sum())], np.zeros(1), tree)
    bounds = np.r_[-FAR, _latent(pooled), FAR]
    _, centres, spreads = truncated_normal(bounds[:-1], bounds[1:])
    latent = np.empty((n_classes, size + 1))
    means = counts @ centres / np.maximum(counts.sum(axis=1), 1e-300)
    squares = (counts * ((centres - means[:, None]) ** 2 + spreads)).sum(axis=1)
    for k, (count, n) in enumerate(zip(counts, counts.sum(axis=1), strict=True)):
        shapes = [pooled]
        if n:  # Gaussians: on the pooled latent scale with the common and the class's variance, and on the raw scale
            shapes += [
                _gaussian(bounds[1:-1], means[k], v, n, pooled) for v in (squares.sum() / total.sum(), squares[k] / n)
            ]
            shapes += [_gaussian(cuts, *_moments(x[y == k], weight[y == k]), pooled)]
        cost = np.log1p(n) / 2 * np.array([0, 1, 2, 2])[: len(shapes)]  # BIC for each shape's free parameters
        latent[k, 1:-1] = _latent(_average(count, shapes, cost, tree))
    knots = np.r_[0, cuts, 0]
    for end, inner, sign, tail in ((0, 1, -1, 0), (-1, -2, 1, size - 1)):
        # Beyond the outer cut, z goes on at the slope that gives every class the mean excess seen there.
        knots[end] = knots[inner] + TAIL_REACH * (x[cell == tail] - knots[inner]).mean()
        edge = sign * latent[:, inner]
        excess = truncated_normal(edge, np.full(n_classes, 2 * FAR))[1] - edge
        latent[:, end] = sign * (np.maximum(FAR, edge + 1) if tied[tail] else edge + TAIL_REACH * excess)
    return knots, latent, tied


def _cut(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts midway between observed values, evenly spaced in normal scores, and the values that count as ties."""
    values, rows = np.unique(x, return_counts=True)
    reach = -ndtri(min(TAIL_ROWS / len(x), 0.25))
    quantiles = np.searchsorted(np.cumsum(rows), len(x) * ndtr(np.linspace(-reach, reach, CELLS - 1)))
    (repeated,) = np.nonzero(rows >= max(TIE_ROWS, TIE_SHARE * len(x)))
    after = np.unique(np.r_[quantiles, quantiles[-1] - 1, repeated - 1, repeated])
    after = after[(after >= 0) & (after < len(values) - 1)]
    cuts = values[after] / 2 + values[after + 1] / 2
    return cuts[(values[after] < cuts) & (cuts < values[after + 1])], values[repeated]


def _moments(x: np.ndarray, weight: np.ndarray) -> tuple[float, float, float]:
    mean = np.average(x, weights=weight)
    return mean, np.average((x - mean) ** 2, weights=weight), weight.sum()


def _gaussian(cuts: np.ndarray, mean: float, variance: float, n: float, fallback: np.ndarray) -> np.ndarray:
    """Cell probabilities of a Gaussian fitted to n rows, plus one row's worth of `fallback` for outliers."""
    cells = np.diff(ndtr((cuts - mean) / np.sqrt(variance)), prepend=0, append=1) if variance > 0 else fallback
    return (n * cells + fallback) / (n + 1)


def _splits(mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halve the cells by mass, repeatedly. Returns (2, n_splits, n_cells) members of each half, and each depth."""
    size, below = len(mass), np.r_[0, np.cumsum(mass)]
    halves, nodes = np.zeros((2, size - 1, size)), [(0, size, 1)]
    for i, (low, high, depth) in enumerate(nodes):
        middle = low + 1 + int(np.abs(below[low + 1 : high] - (below[low] + below[high]) / 2).argmin())
        halves[0, i, low:middle] = halves[1, i, middle:high] = 1
        nodes += [(a, b, depth + 1) for a, b in ((low, middle), (middle, high)) if b - a > 1]
    return halves, np.array(nodes)[:, 2]


def _average(
    count: np.ndarray, shapes: list[np.ndarray], cost: np.ndarray, tree: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Posterior mean cell probabilities, where each split is Beta(s depth^2 q, s depth^2 (1 - q)) about a shape's q."""
    halves, depth = tree
    mass = np.einsum("hsc,mc->hms", halves, np.array(shapes))[:, :, None]
    prior = _STRENGTHS * depth**2 * mass / mass.sum(axis=0)  # (2, shapes, strengths, splits)
    posterior = prior + (halves @ count)[:, None, None]
    evidence = (betaln(*posterior) - betaln(*prior)).sum(axis=-1) - cost[:, None]
    log_split = np.log(posterior / posterior.sum(axis=0)).reshape(2, evidence.size, -1)
    cells = softmax(evidence.ravel()) @ np.exp((log_split @ halves).sum(axis=0))
    return np.maximum(cells, 1e-12)  # keeps the latent cuts finite and apart


def _latent(cells: np.ndarray) -> np.ndarray:
    """z at the cuts between cells, each from its nearer tail."""
    below, above = np.cumsum(cells)[:-1] / cells.sum(), np.cumsum(cells[::-1])[-2::-1] / cells.sum()
    return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))
