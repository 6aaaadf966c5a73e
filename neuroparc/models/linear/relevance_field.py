"""A Gaussian process over the features' graph, θ ~ GP(mean, scale^2 Matérn(range)), by expectation propagation.

Each feature tells about its own θ through a likelihood that is not Gaussian. A Gaussian site stands in for it,
chosen so that the two give the same mean and variance given all the other features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from neuroparc.numerics.kernels import Modes

# Cavity means and variances (d,) -> the log of each feature's likelihood averaged over its cavity, and that log's
# slope and negative curvature in the mean.
Tilt = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]

_DAMPING = 0.5
_LEAST_PRECISION = 0.25  # of a site, over its squared slope: one with none would move θ without limit
_MEAN_DEVIATION = 5.0
_FIRST_RANGE = 7.0  # edges
_LOG_DEVIATION = 0.7  # of the priors on scale and range, around their first values
_TRIAL = 0.2  # a trial changes the log of one of them by this


@dataclass(frozen=True, eq=False)
class _Belief:
    mean: np.ndarray  # (d,) of each θ without its own site
    variance: np.ndarray  # (d,)
    level: float  # the GP's mean


class RelevanceField:
    def __init__(self, modes: Modes, mean: float, scale: float) -> None:
        self._modes, self._mean = modes, mean
        self._first = np.log([scale, _FIRST_RANGE * modes.step])
        self._logs, self._turn, self._direction = self._first.copy(), 0, np.ones(2)
        # Each site's precision, and its precision-weighted mean measured from the first mean.
        self._precision, self._weighted_mean = np.zeros((2, len(modes.patch)))
        self._belief = self._cavities(self._logs)

    @property
    def cavities(self) -> tuple[np.ndarray, np.ndarray]:
        return self._belief.mean, self._belief.variance

    def hyperparameters(self) -> dict[str, float]:
        scale, reach = np.exp(self._logs).tolist()
        return {"mean": self._belief.level, "scale": scale, "range": reach}

    def propagate(self, tilt: Tilt) -> None:
        """Refit every site. One that would have too little precision keeps only the right mean."""
        mean, variance = self.cavities
        _, slope, curvature = tilt(mean, variance)
        precision = np.maximum(curvature / np.maximum(1 - variance * curvature, 0.05), _LEAST_PRECISION * slope**2)
        weighted_mean = slope + precision * (mean - self._mean + variance * slope)
        self._precision += _DAMPING * (precision - self._precision)
        self._weighted_mean += _DAMPING * (weighted_mean - self._weighted_mean)
        self._belief = self._cavities(self._logs)

    def adapt(self, tilt: Tilt) -> None:
        """Try one step in scale or range, in turn, and keep it if each feature is then better predicted by the rest."""
        self._turn = which = 1 - self._turn
        logs = self._logs + _TRIAL * self._direction * (np.arange(2) == which)
        logs[0] = min(logs[0], self._first[0])  # the first scale already makes borders as sharp as they can be
        trial = self._cavities(logs)
        if self._left_out_score(trial, logs, tilt) > self._left_out_score(self._belief, self._logs, tilt):
            self._logs, self._belief = logs, trial
        else:
            self._direction[which] *= -1

    def _left_out_score(self, belief: _Belief, logs: np.ndarray, tilt: Tilt) -> float:
        log_z, slope, _ = tilt(belief.mean, belief.variance)
        recentring = slope.sum() ** 2 / (2 * slope @ slope + 1e-12)  # the gain from the mean that suits it best
        return log_z.sum() + recentring - np.sum((logs - self._first) ** 2) / (2 * _LOG_DEVIATION**2)

    def _cavities(self, logs: np.ndarray) -> _Belief:
        (scale, reach), patch = np.exp(logs), self._modes.patch
        root = scale * self._modes.matern_root(reach)
        root = np.column_stack([root, np.full(len(root), _MEAN_DEVIATION)])
        weighted = root * np.sqrt(np.bincount(patch, self._precision))[:, None]
        lower = linalg.cholesky(weighted.T @ weighted + np.eye(root.shape[1]), lower=True, check_finite=False)
        inverse = linalg.lapack.dtrtri(lower, lower=True)[0]
        whitened = linalg.blas.dtrmm(1.0, inverse, root.T, lower=True)
        z = whitened @ np.bincount(patch, self._weighted_mean)
        mean, variance = (z @ whitened)[patch], np.square(whitened).sum(axis=0)[patch]
        without = 1 / np.maximum(1 - variance * self._precision, 1e-3)
        level = self._mean + _MEAN_DEVIATION * float(inverse[-1, -1] * z[-1])
        return _Belief(self._mean + (mean - variance * self._weighted_mean) * without, variance * without, level)
