"""Nested Laplace approximations (Rue, Martino and Chopin, 2009) for labels that observe Gaussian Markov fields.

Row v's class follows softmax(offset_v + C sum_j weights_vj x[nodes_vj]), where x is (n_knots, K - 1), each of its
columns has the same banded precision, and C is `contrasts(K)`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, sparse

from neuroparc.models.field.sampling import contrasts
from neuroparc.numerics.laplace import Mode, find_mode
from neuroparc.numerics.softmax import log_softmax, softmax

Grade = Literal["gaussian", "simplified", "full"]
_MAX_SKEWNESS = 0.95  # a skew-normal cannot reach 1
_LAPLACE_POINTS = np.linspace(-4, 6, 11)  # in standard deviations, on the side that the skew favours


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

    def colour(self, z: np.ndarray) -> np.ndarray:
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
        log_p, pull = log_softmax(self._scores(x)), self.precision @ x
        truth = self.classes[:, None] == np.arange(log_p.shape[1])
        gradient = self._projection.T @ ((truth - np.exp(log_p)) @ self._contrasts) - pull
        return log_p[truth].sum() - np.vdot(x, pull) / 2, gradient

    def curvature(self, x: np.ndarray) -> Banded:
        p, fields, (depth, n_knots) = softmax(self._scores(x)), x.shape[1], self._band.shape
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
        p, centred = self._centred(mode, deviations)
        spread = (centred**2).sum(axis=2)
        third = -p * (spread - (p * spread).sum(axis=1, keepdims=True))
        return mode.curvature.solve(self._projection.T @ (third @ self._contrasts)) / 2

    def marginal(self, mode: Mode[Banded], combination: np.ndarray, grade: Grade, values: np.ndarray) -> np.ndarray:
        """The posterior density at evenly spaced `values` of sum(combination * x), at one of three grades."""
        from scipy import interpolate, stats

        column = mode.curvature.solve(combination)
        centre, deviation = np.vdot(combination, mode.x), np.sqrt(np.vdot(combination, column))
        z, direction = (values - centre) / deviation, column / deviation
        p, along = self._centred(mode, direction[:, :, None])
        skewness = float(np.clip(-(p * along[..., 0] ** 3).sum(), -_MAX_SKEWNESS, _MAX_SKEWNESS))
        if grade == "gaussian":
            log_density = -(z**2) / 2
        elif grade == "simplified":
            root = mode.curvature.colour(np.eye(mode.x.size)).reshape(*mode.x.shape, -1)
            log_density = stats.skewnorm.logpdf(
                z, *_skew_normal(np.vdot(combination, self.mean_shift(mode, root)) / deviation, skewness)
            )
        else:
            points = np.sort(np.copysign(1, skewness) * _LAPLACE_POINTS)
            excess = [self._held_at(mode.x + t * direction, combination) + t**2 / 2 for t in points]
            log_density = interpolate.CubicSpline(points, excess)(np.clip(z, points[0], points[-1])) - z**2 / 2
        density = np.exp(log_density - log_density.max())
        return density / np.trapezoid(density, values)

    def _held_at(self, start: np.ndarray, combination: np.ndarray) -> float:
        """Log of the density integrated, by Laplace, over all x that keep the combination as it is at `start`."""
        mode = find_mode(self.density, lambda x: _Held(self.curvature(x), combination), start)
        free = mode.curvature.free
        return mode.value - (free.log_determinant + np.log(np.vdot(combination, free.solve(combination)))) / 2

    def _scores(self, x: np.ndarray) -> np.ndarray:
        return self.offset + self._projection @ x @ self._contrasts.T

    def _centred(self, mode: Mode[Banded], deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, K) probabilities at the mode, and (n, K, s) changes of the scores less their means under those."""
        p = softmax(self._scores(mode.x))
        moved = self._projection @ deviations.reshape(len(deviations), -1)
        moved = self._contrasts @ moved.reshape(len(p), *deviations.shape[1:])
        return p, moved - p[:, None] @ moved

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


@dataclass(frozen=True, eq=False)
class _Held:
    """Newton steps that leave one linear combination unchanged."""

    free: Banded
    combination: np.ndarray

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step, column = self.free.solve(gradient), self.free.solve(self.combination)
        return step - column * np.vdot(self.combination, step) / np.vdot(self.combination, column)


def _skew_normal(mean: float, skewness: float) -> tuple[float, float, float]:
    """Shape, location and scale of the skew-normal with this mean and skewness, and unit variance."""
    ratio = np.cbrt(2 * skewness / (4 - np.pi))  # (mean - location) / standard deviation
    scale = np.hypot(1, ratio)
    delta = ratio / scale * np.sqrt(np.pi / 2)
    return delta / np.sqrt(1 - delta**2), mean - ratio, scale
