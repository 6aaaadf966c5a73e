"""The loop shared by every linear classifier: expand the likelihood, let a rule tune the prior, find the mode."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from neuroparc.models.linear.ard import FeatureEvidence, Ridge
from neuroparc.models.linear.design import Design, column_squares
from neuroparc.models.linear.gaussian import Gaussian, Prior
from neuroparc.models.linear.likelihood import Likelihood, Quadratic
from neuroparc.numerics.laplace import find_mode
from neuroparc.numerics.linalg import Matrix

_UPDATES = 4  # of the prior for each expansion, which is the part whose cost grows with the rows
_SETTLED = 0.01  # mean squared move of the scores in a round, in posterior variances
_MAX_SCORE_VARIANCE = 1e4  # from one feature: separable classes would otherwise drive it to infinity
_SOFTEST = 0.3  # the least κ: with separable classes, softening and the prior's variance would drive each other on
_MODE_TOLERANCE = 1e-3  # in log density; above the rounding noise of single precision
_ROUNDING = 1e-9  # a smaller gradient needs no step, and conjugate gradients would divide 0 by 0 on it


@dataclass(frozen=True, eq=False)
class _Curvature:
    """The exact negative Hessian in z, inverted by conjugate gradients with the Gaussian as preconditioner."""

    likelihood: Likelihood
    p: np.ndarray
    gaussian: Gaussian

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        prior, shape, size = self.gaussian.prior, gradient.shape, (gradient.size, gradient.size)

        def curve(z: np.ndarray) -> np.ndarray:
            return z + prior.project(self.likelihood.curve(self.p, prior.unwhiten(z.reshape(shape)))).ravel()

        hessian = LinearOperator(size, curve, dtype=float)
        guess = LinearOperator(size, lambda g: self.gaussian.solve(g.reshape(shape)).ravel(), dtype=float)
        return cg(hessian, gradient.ravel(), rtol=0.1, atol=_ROUNDING, maxiter=25, M=guess)[0].reshape(shape)


class Engine:
    """One fit in progress: the weights W of (x - centre, 1), their prior, and the likelihood expanded around W."""

    local: Quadratic
    _likelihood: Likelihood

    def __init__(self, X: Matrix, truth: np.ndarray, weight: np.ndarray) -> None:
        self.dtype = X.dtype
        self._X, share = X, (weight / weight.sum()).astype(X.dtype)
        self.centre = (share @ X).astype(float)
        self.centre += share @ (X - self.centre.astype(X.dtype)) if isinstance(X, np.ndarray) else 0  # rounding
        squares = column_squares(X, self.centre.astype(X.dtype), share)
        self.column_variance = np.where(squares > (16 * np.finfo(X.dtype).eps * self.centre) ** 2, squares, 0)
        self._truth, self._weight = np.asfortranarray(truth, X.dtype), weight.astype(X.dtype)[:, None]
        self._in_use, self.kappa = np.inf, 1.0

    def centre_near(self, centre: np.ndarray) -> None:
        """Shrink the rows' mean towards a source's, by the share of their difference that sampling explains.

        A transfer lines up the two centres, which removes an offset between scanners; the mean of a few rows would
        add one.
        """
        gap, noise = self.centre - centre, self.column_variance / self._weight.sum()
        real = max(float(np.mean(gap**2 - noise)), 0)
        self.centre = self.centre - gap * noise / np.where(noise > 0, noise + real, np.inf)

    def begin(self, prior: Prior) -> None:
        self.prior, self._z = prior, prior.project(np.zeros_like(prior.mean))
        self._expand(prior.mean)

    def tune(self, rule: Ridge, rounds: int) -> bool:
        """Alternate updates of the prior with Newton steps, and tell whether the scores settled."""
        for _ in range(rounds):
            before = self.local
            for _ in range(_UPDATES):
                gaussian = self.gaussian()
                freedom = self.prior.variance @ gaussian.precision.sum(axis=1)
                self.adopt(self._updated(rule, gaussian))
            if rule.averages:
                self.soften(1)
            else:
                self.climb(1)
            step = (self.local.W - before.W) @ before.axes
            if np.vdot(step, before.curve(step)) < _SETTLED * max(freedom, 1) and rule.settled:
                return True
        return False

    def soften(self, steps: int) -> None:
        """Climb the likelihood averaged over the scores' mean posterior variance, not taken at their mode."""
        for _ in range(steps):
            freedom = self.prior.variance @ self.gaussian().precision.sum(axis=1)
            variance = 2 * freedom / np.square(self.local.root[:, -1]).sum()
            self.kappa = max(float(1 + np.pi / 8 * variance) ** -0.5, _SOFTEST)
            self._likelihood = replace(self._likelihood, kappa=self.kappa)
            self.climb(1)

    def adopt(self, prior: Prior) -> None:
        """Change the prior, and z so that each feature's own term stays as it is unless its variance shrinks."""
        own = self.prior.shift + self.prior.deviation * self._z[0] - prior.shift
        self._z[0] = own / np.where(prior.deviation > 0, np.maximum(prior.deviation, self.prior.deviation), np.inf)
        self.prior = prior

    def climb(self, steps: int) -> bool:
        """Move W towards the mode under the present prior, and tell whether it got there."""
        prior, likelihood, gaussian = self.prior, self._likelihood, self.gaussian()
        known: list[tuple[np.ndarray, float, np.ndarray, np.ndarray]] = []

        def evaluate(z: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            for entry in known:
                if entry[0] is z:
                    return entry[1:]
            value, gradient, p = likelihood.evaluate(prior.mean + prior.unwhiten(z))
            known[:] = [*known[-1:], (z, value - float(np.vdot(z, z)) / 2, prior.project(gradient) - z, p)]
            return known[-1][1:]

        gaussian_mean = prior.project(gaussian.slope @ self.local.axes.T)  # in z; it may overshoot
        mode = find_mode(
            lambda z: evaluate(z)[:2],
            lambda z: _Curvature(likelihood, evaluate(z)[2], gaussian),
            max(gaussian_mean, self._z, key=lambda z: evaluate(z)[0]),
            tolerance=_MODE_TOLERANCE,
            max_steps=steps,
        )
        self._z = mode.x
        self._expand(prior.mean + prior.unwhiten(mode.x))
        return mode.converged

    def gaussian(self) -> Gaussian:
        return Gaussian(self.local, self.prior, self._source_gram)

    def _expand(self, W: np.ndarray) -> None:
        source, used = self.prior.source, self.prior.variance[:-1] > 0
        if source is not None:
            used |= source.covariance.spread[:-1] > 0
        if used.sum() < 0.7 * self._in_use:  # enough is pruned to repay a copy of the rest
            self._in_use = used.sum()
            self._likelihood = Likelihood(Design(self._X, self.centre, used), self._truth, self._weight, self.kappa)
        self.local = self._likelihood.expand(W)
        self._source_gram: np.ndarray | float = 0.0
        if source is not None:
            root = source.covariance.project(self.local.root.T)
            self._source_gram = root.T @ root

    def _updated(self, rule: Ridge, gaussian: Gaussian) -> Prior:
        prior, axes = self.prior, self.local.axes
        parts = prior.variance, prior.shift @ axes, gaussian.slope, gaussian.precision
        variance, shift = rule.update(FeatureEvidence(*(part[:-1] for part in parts)))
        ceiling = _MAX_SCORE_VARIANCE / np.where(self.column_variance > 0, self.column_variance, np.inf)
        variance = np.append(np.minimum(variance, ceiling), prior.variance[-1])
        shift = np.vstack([shift @ axes.T, prior.shift[-1]])
        if prior.source is None:
            return replace(prior, variance=variance, shift=shift)
        variance[-1] *= FeatureEvidence(*(part[-1:] for part in parts)).growth()[0]
        return Prior(variance, shift, prior.source, gaussian.next_rho(prior.source))
