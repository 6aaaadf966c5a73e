"""Pooled connectivity: the share of a voxel's streamlines that goes to each label's own targets.

High-quality scans tell which targets belong to which label. That holds for a scan of any quality, and one weight in
the blend then says how far to trust it, so a few people are enough to carry it over.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroparc.data.profiles import Profiles
from neuroparc.numerics.smoothing import smooth_guided
from neuroparc.settings import Settings


@dataclass(frozen=True, eq=False)
class Pooling:
    weights: np.ndarray  # (n_targets, K), not negative: how much each target counts for each class
    sigma: float  # millimetres of smoothing

    def scores(self, profiles: Profiles, atlas: np.ndarray, settings: Settings) -> np.ndarray:
        """(n, K) log shares. Smoothing mixes voxels to which the (n, K) atlas gives like probabilities.

        Trackers differ twofold in contrast, so the scores are scaled to unit variance over the seed.
        """
        pooled = smooth_guided(profiles.seed, levelled_counts(profiles) @ self.weights, self.sigma, atlas)
        shares = size_corrected_shares(pooled, pooled.mean(axis=0), settings)
        scores = np.log(shares + settings.share_floor / shares.shape[1])
        scores -= scores.mean(axis=1, keepdims=True)
        return scores / np.sqrt(scores.var(axis=0).mean() + 1e-4)


def levelled_counts(profiles: Profiles) -> Any:
    """Counts over their voxel's total plus the mean total, so that no voxel drowns its neighbours when smoothed.

    Anticorrelation counts as no connection.
    """
    counts = (profiles.values + abs(profiles.values)) / 2 if profiles.signed else profiles.values
    totals = counts.sum(axis=1, dtype=np.float64)
    levelled = counts * (1 / (totals + (totals.mean() or 1))).astype(np.float32)[:, None]
    return levelled if isinstance(levelled, np.ndarray) else levelled.tocsc()


def size_corrected_shares(pooled: np.ndarray, mean: np.ndarray, settings: Settings) -> np.ndarray:
    """Shares of (n, K) pooled counts, after dividing each class's by a power of its mean over the seed."""
    corrected = pooled / (mean + 1e-9) ** settings.size_exponent
    return corrected / (corrected.sum(axis=1, keepdims=True) + 1e-9)
