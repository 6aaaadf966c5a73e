"""Functional connectivity from time series. Time is always the first axis.

Dual regression (Beckmann et al., 2009) models the data as X = D A: group maps give a subject's time courses D,
and those give the subject's own maps A.
"""

import warnings

import numpy as np
from scipy import sparse

from neuroparc.errors import ConvergenceWarning
from neuroparc.numerics.graph import Graph

# Penalties in standard deviations of the noise. Alone, a voxel must pass a one-sided test at about 2%; with its
# neighbours' support, half that evidence is enough.
_SPARSITY = {False: 2.0, True: 1.0}
_COHESION = 3.0  # shared among a voxel's edges
_MAD_TO_SD = 1.4826
_MAX_STEPS = 5000
_NEGLIGIBLE = 1e-3  # of the largest weight: what the solver leaves where the exact answer is zero


def standardise(series: np.ndarray) -> np.ndarray:
    """Columns of zero mean and unit variance; zero where a column is constant."""
    centred = series - series.mean(axis=0, dtype=np.float64)
    spread = centred.std(axis=0)
    return centred / np.where(np.ptp(series, axis=0) > 0, spread, np.inf)


def correlations(courses: np.ndarray, series: np.ndarray) -> np.ndarray:
    """(n_voxels, m) Pearson correlations of (t, n_voxels) series with (t, m) courses."""
    return standardise(series).T @ standardise(courses) / len(series)


def spatial_regression(maps: np.ndarray) -> np.ndarray:
    """The (n_voxels, m) matrix that turns a volume into its least-squares weights on m maps.

    No constant is fitted, so voxels where every map is zero play no part, and no brain mask is needed.
    """
    return np.linalg.pinv(maps.astype(np.float64)).T


def least_squares_maps(courses: np.ndarray, series: np.ndarray) -> np.ndarray:
    """(n_voxels, m) weights of (t, m) courses in (t, n_voxels) series, both centred."""
    return (np.linalg.pinv(courses) @ series).T


def sparse_maps(courses: np.ndarray, series: np.ndarray, graph: Graph, *, spatial: bool = True) -> np.ndarray:
    """Like `least_squares_maps`, but non-negative, mostly zero and, if `spatial`, in patches.

    The penalties follow each map's noise: the larger of what the residuals imply and of how much adjoining voxels
    differ. The second catches noise that shares the sources' time courses, which leaves no residual.
    """
    t, m = courses.shape
    gram, covariance = courses.T @ courses / t, series.T @ courses / t
    residual = series - courses @ least_squares_maps(courses, series).T
    live = np.ptp(series, axis=0) > 0
    noise = np.sqrt(np.median((residual[:, live] ** 2).sum(axis=0)) / (t - m) * np.diag(gram) / t)
    a, b = graph.edges[live[graph.edges].all(axis=1)].T
    if len(a):
        noise = np.maximum(noise, _MAD_TO_SD * np.median(np.abs(covariance[a] - covariance[b]), axis=0) / np.sqrt(2))
    edges = graph.edges if spatial else graph.edges[:0]
    per_edge = _COHESION * graph.n / max(2 * len(edges), graph.n)
    maps = fused_lasso(gram, covariance, edges, _SPARSITY[spatial] * noise, per_edge * noise)
    return np.where(maps > _NEGLIGIBLE * maps.max(), maps, 0)


def fused_lasso(
    gram: np.ndarray,
    covariance: np.ndarray,
    edges: np.ndarray,
    sparsity: np.ndarray,
    cohesion: np.ndarray,
    tol: float = 1e-5,
) -> np.ndarray:
    """The (n, m) A >= 0 that minimises

        sum_v (a_v^T G a_v / 2 - c_v . a_v + sparsity . a_v) + sum_(u, v) cohesion . |a_u - a_v|

    for G = `gram` and rows c_v of `covariance`, by the primal-dual method of Condat (2013) and Vu (2013).
    """
    n, e = len(covariance), len(edges)
    difference = sparse.csr_array((np.tile([1.0, -1.0], e), edges.ravel(), np.arange(0, 2 * e + 1, 2)), shape=(e, n))
    gather = difference.T.tocsr()
    curvature = np.linalg.eigvalsh(gram)[-1]
    # Converges if 1 / step > curvature / 2 + dual_step |difference|^2, and that norm is under twice the top degree.
    dual_step = curvature / (2 * np.bincount(edges.ravel(), minlength=1).max().clip(1))
    step = 1 / ((1.55 if e else 1.0) * curvature)
    maps, dual, linear_term = np.zeros_like(covariance), np.zeros((e, len(gram))), covariance - sparsity
    for _ in range(_MAX_STEPS):
        new = np.maximum(maps - step * (maps @ gram - linear_term + gather @ dual), 0)
        dual = np.clip(dual + dual_step * (difference @ (2 * new - maps)), -cohesion, cohesion)
        change, maps = np.abs(new - maps).max(), new
        if change <= tol * maps.max():
            return maps
    warnings.warn(f"The sparse maps were still changing after {_MAX_STEPS} steps.", ConvergenceWarning, stacklevel=2)
    return maps
