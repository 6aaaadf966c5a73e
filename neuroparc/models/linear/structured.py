"""Priors under which neighbouring features are relevant together, whatever the signs of their weights.

Both make a weight a mixture of Gaussians, w ~ N(0, v), where the chances of each v follow a Gaussian process θ over
the graph. A learned share of the features ignores θ, so that a lone one can matter where its neighbours do not.
Expectation propagation gives the engine the Gaussian that acts most like that mixture.
"""

from functools import partial

import numpy as np
from scipy import special

from neuroparc.models.linear.ard import FeatureEvidence, Ridge
from neuroparc.models.linear.relevance_field import RelevanceField
from neuroparc.numerics.kernels import Modes

_DAMPING = 0.5
_WIDEST_SITE = 0.9  # a site may be this share of the way to flat; matching an in-between weight would want more
_FIRST_LONE = 0.02
_FIRST_SLAB = 10.0  # times the mean variance, since about a tenth of the features start out included
_LARGEST_SLAB = 200.0  # score variance from one average feature; separable classes would never let it settle
_WARM_UP, _FEWEST_UPDATES = 4, 40  # updates before the hyperparameters move, and before they count as settled


class Structured(Ridge):
    """v = size * levels[g], where g is the interval between `cuts` that holds θ plus independent noise."""

    averages, first_variance = True, 12.0
    levels: np.ndarray  # (g,)
    cuts: np.ndarray  # (g - 1,)
    noise: float  # the variance of that noise
    lone_chances: np.ndarray  # (g,) for a feature that ignores θ
    first_field: tuple[float, float]  # θ's mean and scale

    def __init__(self, modes: Modes, unit: float) -> None:
        self.field, self.lone = RelevanceField(modes, *self.first_field), _FIRST_LONE
        self.size = self._first_size = _FIRST_SLAB * self.first_variance * float(unit)
        self._updates, self._largest = 0, _LARGEST_SLAB * unit * len(modes.patch)

    @property
    def settled(self) -> bool:
        return self._updates >= _FEWEST_UPDATES

    def update(self, evidence: FeatureEvidence) -> tuple[np.ndarray, np.ndarray]:
        (s, q), v = evidence.cavity, self.size * self.levels[:, None]
        shrink = v / (1 + v * s[:, None])  # (d, g, K - 1): given v, a weight is N(shrink q, shrink)
        log_likelihood = (shrink * q[:, None] ** 2 - np.log1p(v * s[:, None])).sum(axis=2) / 2
        likelihood = np.exp(np.maximum(log_likelihood - log_likelihood.max(axis=1, keepdims=True), -200))
        tilt = partial(self._tilt, likelihood)
        self.field.propagate(tilt)
        self._updates += 1
        chance = self._chances(*self.field.cavities)[0]
        self.posterior = likelihood * ((1 - self.lone) * chance + self.lone * self.lone_chances)
        self.posterior /= self.posterior.sum(axis=1, keepdims=True)
        if self._updates > _WARM_UP:
            self.adapt(likelihood, chance, shrink, s, q)

        first, second = (np.einsum("dg,dgk->dk", self.posterior, shrink**power) for power in (1, 2))
        self._same_mean = _site_variance(first, s, 1 - 1e-6)
        variance = _site_variance(first + (second - first**2) * q**2, s, _WIDEST_SITE) * (evidence.variance > 0)
        variance = evidence.variance + _DAMPING * (variance - evidence.variance)
        now = evidence.shift + evidence.variance[:, None] * evidence.slope
        mean = now + _DAMPING * (first * q - now)
        return variance, mean - variance[:, None] * (q - s * mean)

    def adapt(
        self, likelihood: np.ndarray, chance: np.ndarray, shrink: np.ndarray, s: np.ndarray, q: np.ndarray
    ) -> None:
        """Move the field's scale or range, the share of lone features, and the size of the weights."""
        self.field.adapt(partial(self._tilt, likelihood))
        alone, together = likelihood @ self.lone_chances, (likelihood * chance).sum(axis=1)
        for _ in range(3):  # expectation-maximisation, with one imagined feature of each kind
            lone = self.lone * alone / (self.lone * alone + (1 - self.lone) * together)
            self.lone = float((lone.sum() + 1) / (len(lone) + 2))
        # MacKay's update, with one imagined weight of the first size for when none is in use.
        fit = np.einsum("dg,dgk->g", self.posterior, np.square(shrink * q[:, None])) / np.maximum(self.levels, 1e-12)
        freedom = np.einsum("dg,dgk,dk->", self.posterior, shrink, s)
        self.size *= float(np.clip((fit.sum() + self._first_size) / (freedom + 1) / self.size, 0.5, 2) ** _DAMPING)
        self.size = float(min(self.size, self._largest))

    def relevance(self, variance: np.ndarray) -> np.ndarray:
        return np.where(variance > 0, self._same_mean, 0)

    def hyperparameters(self) -> dict[str, float]:
        return self.field.hyperparameters() | {"lone": self.lone, "size": self.size}

    def _chances(self, mean: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
        """(d, g) chance of each level when θ ~ N(mean, variance), and its first two derivatives in the mean."""
        deviation = np.sqrt(variance + self.noise)[:, None]
        z = (self.cuts - mean[:, None]) / deviation
        slope = -np.exp(-np.minimum(z**2, 400) / 2) / np.sqrt(2 * np.pi) / deviation
        below = (special.ndtr(z), 1), (slope, 0), (slope * z / deviation, 0)
        return [np.diff(part, prepend=0, append=end) for part, end in below]

    def _tilt(self, likelihood: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        total, first, second = ((1 - self.lone) * (likelihood * c).sum(axis=1) for c in self._chances(mean, variance))
        total += self.lone * likelihood @ self.lone_chances + 1e-300
        return np.log(total), first / total, (first / total) ** 2 - second / total


def _site_variance(posterior_variance: np.ndarray, s: np.ndarray, widest: float) -> np.ndarray:
    """(d,) the prior variance that leaves this posterior variance under likelihoods of precision s."""
    return posterior_variance.mean(axis=1) / (1 - np.minimum((posterior_variance * s).mean(axis=1), widest))


class SpikeSlab(Structured):
    """A weight is drawn from the slab with probability σ(θ), taken as Φ(θ sqrt(π / 8)), and is else 0."""

    levels, cuts, noise, lone_chances = np.array([0.0, 1.0]), np.zeros(1), 8 / np.pi, np.array([0.0, 1.0])
    first_field = -17.0, 12.0

    def update(self, evidence: FeatureEvidence) -> tuple[np.ndarray, np.ndarray]:
        sites = super().update(evidence)
        self.inclusion = self.posterior[:, 1]
        return sites


class StructuredARD(Structured):
    """log v = log size + θ, on a grid whose ends hold all that lies beyond them."""

    _LOGS = np.arange(-6, 1, 1.5)
    levels, cuts, noise = np.exp(_LOGS), _LOGS[1:] - 0.75, 0.5
    lone_chances = np.array([0, 0, 0, 0.3, 0.7])
    first_field = -9.5, 6.0
