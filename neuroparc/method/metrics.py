"""How well a parcellation agrees with reference labels."""

import numpy as np

from neuroparc.data.geometry import Seed

BINS = 10


def dice(found: np.ndarray, truth: np.ndarray, sizes: np.ndarray) -> float:
    """Overlap of two boolean maps; NaN when both are empty."""
    total = sizes @ found + sizes @ truth
    return float(2 * (sizes @ (found & truth)) / total) if total else np.nan


def centroid(seed: Seed, member: np.ndarray) -> np.ndarray:
    """(3,) centre of a boolean map in millimetres; NaN when it is empty."""
    return np.average(seed.xyz[member], axis=0, weights=seed.sizes[member]) if member.any() else np.full(3, np.nan)


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(3, BINS) count, summed probability and number of hits in equal bins. Tables of several maps add up."""
    p, hit = probabilities.ravel(), truth.ravel()
    bins = np.minimum((p * BINS).astype(int), BINS - 1)
    return np.array([np.bincount(bins, weights, BINS) for weights in (None, p, hit)])


def calibration_error(table: np.ndarray) -> float:
    """Expected calibration error of a reliability table: the mean gap between probability and frequency."""
    return float(np.abs(table[1] - table[2]).sum() / table[0].sum())
