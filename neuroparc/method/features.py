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
from neuroparc.numerics.smoothing import smooth, smooth_rows
from neuroparc.settings import Settings


@dataclass(frozen=True, eq=False)
class Features:
    """The (n_voxels, n_targets) design of one scan, with unit variance over all its entries."""

    seed: Seed
    scaled: Any  # dense or sparse, before smoothing
    sigma: float  # millimetres
    settings: Settings

    @classmethod
    def of(cls, profiles: Profiles, sigma: float, settings: Settings) -> Features:
        values = profiles.values
        values = values / np.float32(abs(values).max() or 1)
        if profiles.signed:
            values = values if isinstance(values, np.ndarray) else values.toarray()
            values = values - values.mean(axis=0)
        else:
            values = values**0.5
        power = (values * values).mean(axis=0)
        scaled = values * (1 / np.sqrt(power + settings.weak_target * power.mean() + 1e-30)).astype(np.float32)
        return cls(profiles.seed, scaled if isinstance(scaled, np.ndarray) else scaled.tocsc(), sigma, settings)

    @property
    def wide(self) -> bool:
        return self.scaled.shape[1] > self.settings.wide_targets

    @cached_property
    def matrix(self) -> np.ndarray:
        if self.scaled.shape[1] <= self.settings.summary_columns:
            return self.summary / self._contrast
        return self.rows(np.arange(len(self.seed)))

    def rows(self, which: np.ndarray) -> np.ndarray:
        if self.scaled.shape[1] <= self.settings.summary_columns:
            return self.matrix[which]
        rows, mean = smooth_rows(self.seed, self.scaled, self.sigma, which)
        rows -= mean
        return np.divide(rows, self._contrast, out=rows)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """The design times (n_targets, m) weights. Smoothing is linear, so a wide design multiplies first."""
        weights = weights.astype(np.float32)
        if not self.wide:
            return self.matrix @ weights
        return self.smoothed(self.scaled @ weights, self.sigma) / self._contrast

    @cached_property
    def summary(self) -> np.ndarray:
        """Some of the columns, smoothed and centred, which stand for all in statistics of the whole scan."""
        columns = spaced_sample(self.scaled.shape[1], self.settings.summary_columns)
        return self.smoothed(self.scaled[:, columns], self.sigma)

    def smoothed(self, columns: Any, sigma: float) -> np.ndarray:
        values = smooth(self.seed, columns if isinstance(columns, np.ndarray) else columns.toarray(), sigma)
        return values - values.mean(axis=0)

    @cached_property
    def _contrast(self) -> np.float32:
        return np.float32(np.sqrt(np.mean(self.summary**2)) or 1)
