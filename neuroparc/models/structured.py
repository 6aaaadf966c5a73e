"""Priors under which neighbouring features are relevant together, whatever the signs of their weights.

Both make a weight a mixture of Gaussians, w ~ N(0, v), where the chances of each v follow a Gaussian process θ over
the graph. Expectation propagation gives the engine the Gaussian that acts most like that mixture.
"""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np
from scipy import special

from neuroparc.core.kernels import Modes
from neuroparc.core.softmax import softmax
from neuroparc.models.ard import Evidence, Ridge
from neuroparc.models.relevance_field import RelevanceField

_DAMPING = 0.5
_WIDEST_SITE = 0.9  # a site may be this share of the way to flat; matching an in-between weight would want more
_LOGISTIC_VARIANCE = 8 / np.pi  # of the normal whose distribution function is close to the logistic one
_WARM_UP = 4  # updates before the hyperparameters move


class Structured(Ridge, ABC):
    """The part that both priors share. `learn=False` holds the hyperparameters at their first values."""

    def __init__(self, modes: Modes, unit: float, mean: float, scale: float, learn: bool = True) -> None:
        self.unit, self.field = unit, RelevanceField(modes, mean, scale)
        self._learn, self._updates = learn, 0

    @property
    @abstractmethod
    def variances(self) -> np.ndarray:
        """(g,) the values of v."""

    @abstractmethod
    def chances(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(d, g) log chance of each v under these cavities of θ, and its first two derivatives in their mean."""

    @abstractmethod
    def adapt(self, log_likelihood: np.ndarray, posterior: np.ndarray, evidence: Evidence) -> None:
        """Move the hyperparameter that is not the field's."""

    def update(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        s, q = evidence.cavity
        shrink = self.variances[:, None] / (1 + self.variances[:, None] * s[:, None])  # (d, g, K - 1)
        log_likelihood = (shrink * q[:, None] ** 2 - np.log1p(self.variances[:, None] * s[:, None])).sum(axis=2) / 2
        tilt = partial(self._tilt, log_likelihood)
        self.field.propagate(tilt)
        self._updates += 1
        if adapting := self._learn and self._updates > _WARM_UP:
            self.field.adapt(tilt)
        self.posterior = softmax(self.chances(*self.field.cavities)[0] + log_likelihood)
        first, second = (np.einsum("dg,dgk->dk", self.posterior, shrink**power) for power in (1, 2))
        mean, spread = first * q, first + (second - first**2) * q**2
        self._same_mean = _site_variance(first, s, 1 - 1e-6)
        variance = _site_variance(spread, s, _WIDEST_SITE)
        variance = np.where(evidence.precision.any(axis=1), variance, 0)
        variance = evidence.variance + _DAMPING * (variance - evidence.variance)
        now = evidence.shift + evidence.variance[:, None] * evidence.pull
        mean = now + _DAMPING * (mean - now)
        if adapting:
            self.adapt(log_likelihood, self.posterior, evidence)
        return variance, mean - variance[:, None] * (q - s * mean)

    def relevance(self, variance: np.ndarray) -> np.ndarray:
        return np.where(variance > 0, self._same_mean, 0)

    def _tilt(
        self, log_likelihood: np.ndarray, mean: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_chance, slope, bend = self.chances(mean, variance)
        joint = log_chance + log_likelihood
        top = joint.max(axis=1, keepdims=True)
        mass = np.exp(joint - top)
        total = mass.sum(axis=1)
        first = (mass * slope).sum(axis=1) / total
        return top[:, 0] + np.log(total), first, first**2 - (mass * (bend + slope**2)).sum(axis=1) / total


def _site_variance(posterior_variance: np.ndarray, s: np.ndarray, widest: float) -> np.ndarray:
    """(d,) the prior variance that leaves this posterior variance under likelihoods of precision s."""
    return posterior_variance.mean(axis=1) / (1 - np.minimum((posterior_variance * s).mean(axis=1), widest))


class SpikeSlab(Structured):
    """v is the slab's variance with probability σ(θ), and else 0."""

    def __init__(self, modes: Modes, unit: float, learn: bool = True) -> None:
        super().__init__(modes, unit, mean=-4.0, scale=3.5, learn=learn)
        self.slab = 10 * unit

    @property
    def variances(self) -> np.ndarray:
        return np.array([0, self.slab])

    def chances(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rate = np.array([-1, 1]) / np.sqrt(_LOGISTIC_VARIANCE + variance)[:, None]
        z = rate * mean[:, None]
        log_chance = special.log_ndtr(z)
        hazard = np.exp(-(z**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
        return log_chance, rate * hazard, -(rate**2) * hazard * (z + hazard)

    def adapt(self, log_likelihood: np.ndarray, posterior: np.ndarray, evidence: Evidence) -> None:
        (s, q), included = evidence.cavity, posterior[:, 1]
        # MacKay's update over the included weights, and one more of the first size, for when there are none.
        fit = included @ np.square(q * self.slab / (1 + self.slab * s)).sum(axis=1) + 10 * self.unit
        freedom = included @ (self.slab * s / (1 + self.slab * s)).sum(axis=1) + 1
        self.slab *= np.clip(fit / freedom / self.slab, 0.5, 2) ** _DAMPING

    def update(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        sites = super().update(evidence)
        self.inclusion = self.posterior[:, 1]
        return sites

    def hyperparameters(self) -> dict[str, float]:
        return self.field.hyperparameters() | {"slab_variance": float(self.slab)}


class StructuredARD(Structured):
    """log v = θ + an independent part, which lets a lone feature matter where its neighbours do not.

    log v takes the values of a grid, whose ends hold all that lies beyond them.
    """

    _GRID = np.arange(-4.5, 8, 1.5)  # around the log of the variance that a ridge would give to all

    def __init__(self, modes: Modes, unit: float, learn: bool = True) -> None:
        super().__init__(modes, unit, mean=-2.5, scale=2.5, learn=learn)
        self.independent, self._heading = 1.5, 1

    @property
    def variances(self) -> np.ndarray:
        return self.unit * np.exp(self._GRID)

    def chances(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        deviation = np.sqrt(variance + self.independent**2)[:, None]
        z = ((self._GRID[1:] + self._GRID[:-1]) / 2 - mean[:, None]) / deviation
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        chance = np.diff(special.ndtr(z), prepend=0, append=1) + 1e-12
        slope, curve = (-np.diff(part, prepend=0, append=0) / chance for part in (density, z * density))
        return np.log(chance), slope / deviation, (curve - slope**2) / deviation**2

    def adapt(self, log_likelihood: np.ndarray, posterior: np.ndarray, evidence: Evidence) -> None:
        def merit() -> float:
            log_z, slope, _ = self._tilt(log_likelihood, *self.field.cavities)
            return log_z.sum() + slope.sum() ** 2 / (2 * slope @ slope + 1e-12) - np.log(self.independent / 1.5) ** 2

        before, kept = merit(), self.independent
        self.independent *= np.exp(0.15 * self._heading)
        if merit() <= before:
            self.independent, self._heading = kept, -self._heading

    def hyperparameters(self) -> dict[str, float]:
        field = self.field.hyperparameters()
        return field | {"mean": field["mean"] + float(np.log(self.unit)), "independent": float(self.independent)}
