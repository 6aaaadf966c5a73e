"""Winner takes all (Behrens et al., 2003): plain, or scaled and smoothed so that small zones survive."""

import numpy as np

from neuroparc.data.profiles import Profiles
from neuroparc.numerics.smoothing import smooth

# A strongly connected voxel is decided by its nearest neighbours; the wide scale speaks for one that few streamlines
# leave, as along the ventricle, where the local winner is noise.
SCALES_MM = (1.0, 4.0)


def zone_totals(profiles: Profiles, member: np.ndarray) -> np.ndarray:
    """(n_voxels, n_zones) sums over each zone's targets. Anticorrelation counts as no connection.

    `member` is (n_targets, n_zones), true where a target is in a zone.
    """
    return np.maximum(profiles.values @ member.astype(np.float64), 0)


def zone_shares(profiles: Profiles, member: np.ndarray) -> np.ndarray:
    """(n_voxels, n_zones) shares of each voxel's connectivity; a row of zeros where nothing near it connects.

    Each zone's total is divided by its mean over the seed, so that a large or near zone gains nothing, and is smoothed
    as a square root, so that a few voxels with thousands of streamlines do not spread over their neighbours.
    """
    totals = zone_totals(profiles, member)
    roots = np.sqrt(divide(totals, totals.mean(axis=0)))
    return row_shares(np.square(sum(smooth(profiles.seed, roots, sigma) for sigma in SCALES_MM), dtype=np.float64))


def winners(shares: np.ndarray) -> np.ndarray:
    """Each row's largest column, from 1. As in FSL's find_the_biggest, the first wins a tie and zeros give 0."""
    return np.where(shares.any(axis=1), shares.argmax(axis=1) + 1, 0)


def row_shares(scores: np.ndarray) -> np.ndarray:
    return divide(scores, scores.sum(axis=1, keepdims=True))


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a / b, for an `a` that is zero wherever b is."""
    return a / np.where(b > 0, b, 1)
