"""A fitted linear classifier, and its predictions. Needs only numpy, since `parcellate` loads it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from neuroparc.numerics.linalg import Matrix

_BLOCK = 1 << 22  # values of a dense X at a time, which bounds the temporary arrays


@dataclass(frozen=True, eq=False)
class Weights:
    """The Gaussian posterior of W in p(class | x) = softmax(x W + intercept). Rows of W sum to 0.

    Along any unit contrast between classes, the weights of (x - centre, 1) have the covariance
    diag(spread) - basis basis^T.
    """

    mean: np.ndarray  # (d, K)
    intercept: np.ndarray  # (K,)
    relevance: np.ndarray  # (d,) learned prior variance of a feature's weights, or of their correction; 0 if pruned
    inclusion: np.ndarray | None  # (d,) probability that those are not zero, under the spike-and-slab prior
    converged: bool
    centre: np.ndarray  # (d,) the mean training row
    spread: np.ndarray  # (d + 1,)
    basis: np.ndarray  # (d + 1, r)
    intercept_variance: float = 0.0  # its prior's, or its correction's
    hyperparameters: dict[str, float] = field(default_factory=dict)  # a structured prior's mean, scale and range
    source: Weights | None = None  # after a transfer, W = rho source.mean + correction
    rho: float = 0.0

    @property
    def centred(self) -> np.ndarray:
        """(d + 1, K) mean weights of (x - centre, 1)."""
        return np.vstack([self.mean, self.intercept + self.centre @ self.mean])

    def compact(self, wide: bool) -> Weights:
        """What a model keeps: no source, and for a `wide` design no covariance, since scoring never reads them.

        After a transfer a feature matters through the source or through its correction, so relevance and inclusion
        then count both.
        """
        relevance, inclusion = self.relevance, self.inclusion
        if self.source is not None:
            relevance = relevance + self.rho**2 * self.source.relevance
            if inclusion is not None and self.source.inclusion is not None:
                inclusion = 1 - (1 - inclusion) * (1 - self.source.inclusion)
        basis = self.basis[:, :0] if wide else self.basis
        return replace(self, relevance=relevance, inclusion=inclusion, basis=basis, source=None)


def score_variance(weights: Weights, X: Matrix) -> np.ndarray:
    """(n,) posterior variance of the difference between two classes' scores."""
    centre, spread, basis = weights.centre, weights.spread[:-1], weights.basis[:-1]
    if isinstance(X, np.ndarray):  # centring first is more exact, but would fill a sparse matrix
        X, centre = X - centre.astype(X.dtype), np.zeros_like(centre)
    prior = (X * X) @ spread.astype(X.dtype) - 2 * (X @ (centre * spread).astype(X.dtype)) + centre**2 @ spread
    along = X @ basis.astype(X.dtype, copy=False) + (weights.basis[-1] - centre @ basis).astype(X.dtype)
    return 2 * np.maximum(prior + weights.spread[-1] - np.einsum("nr,nr->n", along, along), 0)


def scores(weights: Weights, X: Matrix) -> np.ndarray:
    """(n, K) scores whose softmax averages over the posterior: f / sqrt(1 + π var(f) / 8) (MacKay, 1992)."""
    X = X.astype(np.result_type(X.dtype, np.float32), copy=False)
    step = max(1, _BLOCK // (X.shape[1] + 1))
    variance = np.zeros(X.shape[0])
    for first in range(0, len(variance), step):
        variance[first : first + step] = score_variance(weights, X[first : first + step])
    mean = X @ weights.mean.astype(X.dtype) + weights.intercept
    return mean / np.sqrt(1 + np.pi / 8 * variance)[:, None]
