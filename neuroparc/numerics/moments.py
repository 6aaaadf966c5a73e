"""Weighted means and standard deviations of the columns of a dense or sparse matrix."""

import numpy as np

from neuroparc.numerics.linalg import Matrix

_BLOCK = 1 << 16  # values at a time, which stay in the cache


def column_moments(X: Matrix, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (d,) arrays. The deviation is exactly 0 where a column varies by no more than rounding would explain."""
    share, (n, d) = weight / weight.sum(), X.shape
    if isinstance(X, np.ndarray):
        first, sums, step = X[share.argmax()].astype(float), np.zeros((2, d)), max(1, _BLOCK // d)
        for i in range(0, n, step):
            block = X[i : i + step] - first  # so that a large offset does not cancel
            sums += share[i : i + step] @ block, share[i : i + step] @ np.square(block)
        mean, variance = first + sums[0], sums[1] - sums[0] ** 2
    else:
        X = X.astype(float)
        X.sum_duplicates()
        mean, shares = share @ X, np.repeat(share, np.diff(X.indptr))
        absent = np.where(np.bincount(X.indices, minlength=d) < n, 1 - np.bincount(X.indices, shares, d), 0)
        variance = np.bincount(X.indices, shares * (X.data - mean[X.indices]) ** 2, d) + absent * mean**2
    deviation = np.sqrt(np.maximum(variance, 0))
    return mean, np.where(deviation > 16 * np.sqrt(n) * np.finfo(float).eps * np.abs(mean), deviation, 0)
