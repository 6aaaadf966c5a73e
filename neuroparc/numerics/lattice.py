"""Trilinear interpolation between scattered points and a regular lattice."""

import numpy as np

from neuroparc.data.geometry import CORNERS


def corners(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The nodes around (n, 3) points given in lattice units; a point outside moves to the nearest face.

    Returns (n, 8) flat node numbers, and (n, 8, 3) factors whose product over the last axis is a node's weight.
    """
    inside = np.clip(points, 0, np.array(shape) - 1 - 1e-6)
    low = inside.astype(np.int64)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    fraction = (inside - low).astype(np.float32)[:, None]
    return (low @ strides)[:, None] + CORNERS @ strides, np.where(CORNERS, fraction, 1 - fraction)


def weights_of(factors: np.ndarray) -> np.ndarray:
    return factors[..., 0] * factors[..., 1] * factors[..., 2]


def spaced_sample(n: int, most: int) -> np.ndarray:
    """Up to `most` of the numbers below n, ascending. Golden-ratio steps spread them without a lattice's aliasing."""
    return np.sort(np.argsort(np.arange(n) * 0.6180339887498949 % 1)[:most])
