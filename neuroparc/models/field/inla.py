"""Nested Laplace approximations (Rue, Martino and Chopin, 2009) for labels that observe Gaussian Markov fields.

Row v's class follows softmax(offset_v + C sum_j weights_vj x[nodes_vj]), where x is (n_knots, K - 1), each of its
columns has the same banded precision, and C is `contrasts(K)`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from neuroparc.numerics.laplace import Mode, find_mode
from neuroparc.numerics.without_scipy import contrasts, log_softmax, softmax


@dataclass(frozen=True, eq=False)
class Banded:
    """The Cholesky factor of a banded precision over x, flattened knot by knot."""

    lower: np.ndarray

    @classmethod
    def of(cls, band: np.ndarray) -> Banded:
        return cls(linalg.cholesky_banded(band, lower=True, check_finite=False))

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower[0]).sum())

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return linalg.cho_solve_banded((self.lower, True), gradient.ravel(), check_finite=False).reshape(gradient.shape)

    def unwhiten(self, z: np.ndarray) -> np.ndarray:
        """Turn columns of white noise into draws with this precision."""
        return linalg.lapack.dtbtrs(self.lower, z, uplo="L", trans="T")[0]


@dataclass(frozen=True, eq=False)
class LatentField:
    precision: sparse.csr_array  # (n_knots, n_knots)
    nodes: np.ndarray  # (n, j), ascending along each row
    weights: np.ndarray  # (n, j)
    offset: np.ndarray  # (n, K)
    classes: np.ndarray  # (n,)

    def fit(self, start: np.ndarray | None = None, tolerance: float = 1e-6) -> Mode[Banded]:
        start = np.zeros((self.precision.shape[0], self.offset.shape[1] - 1)) if start is None else start
        return find_mode(self.density, self.curvature, start, tolerance=tolerance)

    def log_evidence(self, mode: Mode[Banded]) -> float:
        """The Laplace approximation of log p(classes)."""
        return mode.value + (self.prior.log_determinant * mode.x.shape[1] - mode.curvature.log_determinant) / 2

    @cached_property
    def prior(self) -> Banded:
        """The factor of one field's precision."""
        return Banded.of(self._band)

    def density(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        log_p, penalty = log_softmax(self.scores(x)), self.precision @ x
        truth = self.classes[:, None] == np.arange(log_p.shape[1])
        gradient = self._projection.T @ ((truth - np.exp(log_p)) @ self._contrasts) - penalty
        return log_p[truth].sum() - np.vdot(x, penalty) / 2, gradient

    def curvature(self, x: np.ndarray) -> Banded:
        p, fields, (depth, n_knots) = softmax(self.scores(x)), x.shape[1], self._band.shape
        centred = self._contrasts - (p @ self._contrasts)[:, None]
        information = (centred * p[:, :, None]).transpose(0, 2, 1) @ centred
        places, products = self._pairs
        band = np.zeros((depth * fields, n_knots * fields))
        for j, k in np.ndindex(fields, fields):
            block = np.bincount(places, (products * information[:, j, k, None]).ravel(), depth * n_knots)
            block = block.reshape(depth, n_knots) + (self._band if j == k else 0)
            first = int(j < k)  # the main diagonal's blocks are stored below their own diagonal only
            band[first * fields + j - k :: fields, k::fields][: depth - first] = block[first:]
        return Banded.of(band)

    def mean_shift(self, mode: Mode[Banded], deviations: np.ndarray) -> np.ndarray:
        """The simplified-Laplace correction from mode to mean, H^-1 l'''[covariance] / 2.

        `deviations` is (n_knots, K - 1, s), and the sum of its outer products is the posterior covariance.
        """
        p = softmax(self.scores(mode.x))
        moved = self._projection @ deviations.reshape(len(deviations), -1)
        moved = self._contrasts @ moved.reshape(len(p), *deviations.shape[1:])  # (n, K, s) changes of the scores
        spread = ((moved - p[:, None] @ moved) ** 2).sum(axis=2)
        third = -p * (spread - (p * spread).sum(axis=1, keepdims=True))
        return mode.curvature.solve(self._projection.T @ (third @ self._contrasts)) / 2

    def scores(self, x: np.ndarray) -> np.ndarray:
        return self.offset + self._projection @ x @ self._contrasts.T

    @cached_property
    def _contrasts(self) -> np.ndarray:
        return contrasts(self.offset.shape[1])

    @cached_property
    def _projection(self) -> sparse.csr_array:
        return projection(self.nodes, self.weights, self.precision.shape[0])

    @cached_property
    def _band(self) -> np.ndarray:
        """One field's precision in LAPACK's lower band storage, deep enough for the observations too."""
        entries = self.precision.tocoo()
        below, lower = entries.row - entries.col, entries.row >= entries.col
        band = np.zeros((max(below.max(), np.ptp(self.nodes, axis=1).max()) + 1, entries.shape[0]))
        band[below[lower], entries.col[lower]] = entries.data[lower]
        return band

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pair of a row's knots: its flat place in the band, and the product of its weights."""
        a, b = np.tril_indices(self.nodes.shape[1])
        places = (self.nodes[:, a] - self.nodes[:, b]) * self.precision.shape[0] + self.nodes[:, b]
        return places.ravel(), self.weights[:, a].astype(float) * self.weights[:, b]


def projection(nodes: np.ndarray, weights: np.ndarray, n_knots: int) -> sparse.csr_array:
    """The (n, n_knots) matrix that interpolates knots to voxels."""
    starts = np.arange(len(nodes) + 1) * nodes.shape[1]
    return sparse.csr_array((weights.ravel().astype(float), nodes.ravel(), starts), shape=(len(nodes), n_knots))
