"""Profiles to features: square roots of counts, scaled per target, smoothed inside the seed and centred.

Every step is relative to the scan itself, so features do not depend on how many streamlines were drawn.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.smoothing import smooth

WIDE = 1000  # with more targets than this, smoothed features are never held for a whole seed
_WEAK_TARGET = 0.1  # of the mean target's strength: a target weaker than this is mostly noise, and is not scaled up
_SKETCH = 256  # columns that stand for all in a scan's summary statistics
_BLOCK = 1 << 23  # values smoothed at a time


@dataclass(frozen=True, eq=False)
class Features:
    """The (n_voxels, n_targets) design of one scan, with unit variance over all its entries."""

    seed: Seed
    scaled: Any  # dense or sparse, before smoothing
    sigma: float  # millimetres

    @classmethod
    def of(cls, profiles: Profiles, sigma: float) -> Features:
        values = profiles.values
        values = values / np.float32(abs(values).max() or 1)
        if profiles.signed:
            values = values if isinstance(values, np.ndarray) else values.toarray()
            values = values - values.mean(axis=0)
        else:
            values = values**0.5
        power = (values * values).mean(axis=0)
        scaled = values * (1 / np.sqrt(power + _WEAK_TARGET * power.mean() + 1e-30)).astype(np.float32)
        return cls(profiles.seed, scaled if isinstance(scaled, np.ndarray) else scaled.tocsc(), sigma)

    @property
    def wide(self) -> bool:
        return self.scaled.shape[1] > WIDE

    @cached_property
    def matrix(self) -> np.ndarray:
        if self.scaled.shape[1] <= _SKETCH:
            return self._sketch / self._contrast
        return self.rows(np.arange(len(self.seed)))

    def rows(self, which: np.ndarray) -> np.ndarray:
        if self.scaled.shape[1] <= _SKETCH:
            return self.matrix[which]
        width = max(1, _BLOCK // len(self.seed))
        rows = np.empty((len(which), self.scaled.shape[1]), np.float32)
        for first in range(0, rows.shape[1], width):
            rows[:, first : first + width] = self._smoothed(self.scaled[:, first : first + width], self.sigma)[which]
        return np.divide(rows, self._contrast, out=rows)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The design times (n_targets, m) weights. Smoothing is linear, so a wide design multiplies first."""
        weights = weights.astype(np.float32)
        if not self.wide:
            return self.matrix @ weights
        return self._smoothed(self.scaled @ weights, self.sigma) / self._contrast

    def roughness(self, sigma: float) -> float:
        """How much detail is left after smoothing by `sigma`: the log of the variance lost on smoothing again."""
        once = self._smoothed(self._sketched, sigma)
        twice = self._smoothed(once, 2 * self.sigma)
        return float(np.log((np.mean(once**2) + 1e-30) / (np.mean(twice**2) + 1e-30)))

    @cached_property
    def _sketched(self) -> Any:
        return self.scaled[:, spaced_sample(self.scaled.shape[1], _SKETCH)]

    @cached_property
    def _sketch(self) -> np.ndarray:
        return self._smoothed(self._sketched, self.sigma)

    @cached_property
    def _contrast(self) -> np.float32:
        return np.float32(np.sqrt(np.mean(self._sketch**2)) or 1)

    def _smoothed(self, columns: Any, sigma: float) -> np.ndarray:
        values = smooth(self.seed, columns if isinstance(columns, np.ndarray) else columns.toarray(), sigma)
        return values - values.mean(axis=0)


def matching_sigma(scans: list[Features], roughness: float) -> float:
    """The smoothing, from half to twice their own, that leaves these scans with the given roughness."""
    ladder = scans[0].sigma * 2.0 ** np.linspace(1, -1, 5)
    curve = [np.mean([scan.roughness(sigma) for scan in scans]) for sigma in ladder]
    return float(np.interp(roughness, np.maximum.accumulate(curve), ladder))
