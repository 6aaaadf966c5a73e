"""The Gaussian posterior that a quadratic likelihood and a Gaussian prior give, without a d-by-d matrix.

The prior is W = shift + diag(variance)^1/2 z_0 + rho (m + L z_1) for standard normal z, where N(m, L L^T) is the
posterior of a source classifier, if there is one. In terms of z nothing is singular, however much is pruned.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroparc.models.linear.likelihood import Quadratic
from neuroparc.numerics.linalg import Downdated

_NEGLIGIBLE = 1e-3  # a direction whose variance the data reduce by less than this share is not stored


@dataclass(frozen=True, eq=False)
class SourcePosterior:
    """N(m, L L^T), the weights of the classifier that is being transferred."""

    mean: np.ndarray  # (d + 1, K)
    covariance: Downdated


@dataclass(frozen=True, eq=False)
class Prior:
    variance: np.ndarray  # (d + 1,)
    shift: np.ndarray  # (d + 1, K)
    source: SourcePosterior | None = None
    rho: float = 0.0

    @cached_property
    def mean(self) -> np.ndarray:
        return self.shift if self.source is None else self.shift + self.rho * self.source.mean

    @cached_property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.variance)[:, None]

    def unwhiten(self, z: np.ndarray) -> np.ndarray:
        """W - mean, from z of shape (1 or 2, d + 1, m)."""
        own = self.deviation * z[0]
        return own if self.source is None else own + self.rho * self.source.covariance.unwhiten(z[1])

    def project(self, g: np.ndarray) -> np.ndarray:
        """The transpose of `unwhiten`, which turns a gradient in W into one in z."""
        own = self.deviation * g
        return own[None] if self.source is None else np.stack([own, self.rho * self.source.covariance.project(g)])


class Gaussian:
    """With H = gain (R^T R + diag(rest)) and prior covariance P, one eigendecomposition of R P R^T serves every
    contrast, by Woodbury's identity. `source_gram` is R L L^T R^T, which stays the same while the prior is tuned.

    Where R leaves much to `rest`, the uncertain weights of other features act as noise on each row. That lowers
    the gains, as in approximate message passing.
    """

    def __init__(self, local: Quadratic, prior: Prior, source_gram: np.ndarray | float = 0.0) -> None:
        self.local, self.prior, self._source_gram = local, prior, source_gram
        typical = local.gains @ local.gains
        load = typical * local.rest * prior.variance
        self._signal_share = 1.0  # of a row's scatter, the part that is not such noise
        for _ in range(8 if load.any() else 0):
            self._signal_share = 1 / (1 + np.sum(load / (1 + self._signal_share * load)) / local.rows)
        self._kept = 1 / (1 + self._signal_share * load)[:, None]  # the share of the prior variance that `rest` leaves
        scaled = local.root * (prior.deviation * np.sqrt(self._kept)).T
        values, self._vectors = np.linalg.eigh(scaled @ scaled.T + prior.rho**2 * source_gram)
        self._gains = self._signal_share * local.gains
        self._filter = self._gains / (1 + np.maximum(values, 0)[:, None] * self._gains)  # (r, K - 1)
        self._values, self._directions = values, self._vectors.T @ local.root

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The posterior covariance of z times a gradient in z."""
        axes = self.local.axes
        turned = gradient @ axes
        turned[0] *= self._kept
        correction = self.prior.project(self._through(self.prior.unwhiten(turned)))
        correction[0] *= self._kept
        return (turned - correction) @ axes.T

    @cached_property
    def slope(self) -> np.ndarray:
        """(d + 1, K - 1) gradient of the likelihood at the posterior mean, which is prior.mean + P slope."""
        local = self.local
        curved = self._signal_share * local.curve((local.W - self.prior.mean) @ local.axes)
        return self._relax(local.gradient @ local.axes + curved)

    @cached_property
    def precision(self) -> np.ndarray:
        """(d + 1, K - 1) diagonal of (H^-1 + P)^-1, the curvature of the log evidence in the prior mean."""
        within = np.square(self._directions).T @ self._filter
        return self._kept * (self.local.rest[:, None] * self._gains + self._kept * within)

    def next_rho(self, source: SourcePosterior) -> float:
        """A fixed-point step on the log evidence, with the weak prior rho ~ N(1, 1) cut at 0.

        The slope is m.g + rho (g^T S g - tr(A S)), where g is `slope` and A = (H^-1 + P)^-1.
        """
        local, rho, mean = self.local, self.prior.rho, source.mean @ self.local.axes
        stiffness = np.vdot(mean, self._relax(self._signal_share * local.curve(mean)))
        trace = np.sum(self._vectors * np.dot(self._source_gram, self._vectors), axis=0) @ self._filter.sum(axis=1)
        trace += self._signal_share * (self._kept[:, 0] * local.rest) @ source.covariance.diagonal
        reach = np.square(source.covariance.project(self.slope)).sum()
        return max(0.0, float((rho * (stiffness + reach) + np.vdot(mean, self.slope) + 1) / (stiffness + trace + 1)))

    def covariance(self) -> Downdated:
        """The posterior covariance of W, averaged over contrasts in proportion to their gains."""
        prior, share = self.prior, self._filter @ self.local.gains
        keep = share * self._values > _NEGLIGIBLE
        z = prior.project(self._directions[keep].T * np.sqrt(share[keep]))
        z[0] *= self._kept
        spread, basis = prior.variance * self._kept[:, 0], prior.unwhiten(z)
        if prior.source is None:
            return Downdated(spread, basis)
        inherited = prior.source.covariance
        return Downdated(spread + prior.rho**2 * inherited.spread, np.hstack([basis, prior.rho * inherited.basis]))

    def _through(self, step: np.ndarray) -> np.ndarray:
        return self._directions.T @ (self._filter * (self._directions @ step))

    def _relax(self, gradient: np.ndarray) -> np.ndarray:
        """(I + H P)^-1 gradient."""
        z = self.prior.project(gradient)
        z[0] *= self._kept
        return self._kept * (gradient - self._through(self.prior.unwhiten(z)))
