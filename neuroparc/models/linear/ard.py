"""The evidence about each feature's weights, and the two simplest rules that set a prior from it: ridge and ARD."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_TINY = 1e-300
_MAX_FACTOR = 10.0  # of a variance in one update, since the quadratic likelihood holds only nearby
_PRUNED = 0.02  # of the mean degrees of freedom of the features still in use


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    """Each feature's present prior N(shift, variance), and the slope and curvature of the log evidence in shift."""

    variance: np.ndarray  # (d,)
    shift: np.ndarray  # (d, K - 1)
    slope: np.ndarray  # (d, K - 1)
    precision: np.ndarray  # (d, K - 1)

    @cached_property
    def cavity(self) -> tuple[np.ndarray, np.ndarray]:
        """s and q: with all other weights integrated out, the likelihood of one is exp(q w - s w^2 / 2)."""
        variance = self.variance[:, None]
        s = self.precision / np.maximum(1 - variance * self.precision, 1e-9)
        return s, self.slope + s * (self.shift + variance * self.slope)

    def growth(self, pooled: bool = False, extra: float = 0.0) -> np.ndarray:
        """MacKay's (1992) factor on a variance, |w|^2 / (variance * degrees of freedom); 1 at the evidence's peak."""
        fit, cost = np.square(self.slope).sum(axis=1), self.precision.sum(axis=1) + extra
        if pooled:
            fit, cost = fit @ self.variance, cost @ self.variance
        return np.clip(fit / np.maximum(cost, _TINY), 1 / _MAX_FACTOR, _MAX_FACTOR)


class Ridge:
    """One variance for all features, chosen by the evidence. Every other prior overrides `update`."""

    inclusion: np.ndarray | None = None
    first_variance = 1.0  # of the scores, where the search begins
    averages = False  # whether the likelihood is averaged over the posterior while the prior is tuned

    @property
    def settled(self) -> bool:
        """Whether the rule's own hyperparameters have stopped moving."""
        return True

    def update(self, evidence: FeatureEvidence) -> tuple[np.ndarray, np.ndarray]:
        """The next variance and shift."""
        return evidence.variance * evidence.growth(pooled=True), evidence.shift

    def relevance(self, variance: np.ndarray) -> np.ndarray:
        """The variances with which a prior centred on zero gives the same posterior mean."""
        return variance

    def hyperparameters(self) -> dict[str, float]:
        return {}


class ARD(Ridge):
    """A variance for each feature (Tipping, 2001), pruned once it is small and its posterior peaks at zero.

    The variances share an exponential prior, whose rate is learned from the features in use. Without it, a third of
    the useless features would stay, since by chance each raises the evidence a little.
    """

    def update(self, evidence: FeatureEvidence) -> tuple[np.ndarray, np.ndarray]:
        variance, (s, q) = evidence.variance, evidence.cavity
        freedom = variance * evidence.precision.mean(axis=1)
        # Twice the exponential prior's rate, which is 0 for a lone feature.
        cost = 2 * max(float(freedom.sum()) - 1, 0) / float(variance.sum() or 1)
        small = freedom <= _PRUNED * max(float(freedom.sum()), 1) / max(int(np.count_nonzero(variance)), 1)
        useless = np.square(q).sum(axis=1) <= s.sum(axis=1) + cost
        return np.where(small & useless, 0, variance * evidence.growth(extra=cost)), evidence.shift
