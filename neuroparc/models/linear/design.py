"""The design matrix (X - centre, 1), dense or sparse, and a cheap stand-in for its weighted Gram matrix."""

import numpy as np
from scipy import sparse

from neuroparc.numerics.linalg import Matrix, gram_root, orthonormal

EXACT_RANK = 512  # up to this many rows or columns the Gram matrix is exact; every update costs its cube
SKETCH_RANK = 320  # beyond it, this many leading directions are kept, and only the diagonal of the rest


class Design:
    """Products with the centred columns of X and a last column of ones. Columns not in `used` count as zero."""

    def __init__(self, X: Matrix, centre: np.ndarray, used: np.ndarray) -> None:
        (self.n, self.d), self.columns = X.shape, np.flatnonzero(used)
        self.dtype = X.dtype
        exact = min(self.n, len(self.columns)) <= EXACT_RANK
        X, centre = X if used.all() else X[:, self.columns], centre[self.columns].astype(X.dtype)
        if isinstance(X, np.ndarray) or exact:
            X, centre = (X if isinstance(X, np.ndarray) else X.toarray()) - centre, np.zeros_like(centre)
        self._X, self._centre = X, centre  # what remains to be subtracted: a sparse matrix stays sparse
        self._sketch = None if exact else self._leading_directions()

    def dot(self, W: np.ndarray) -> np.ndarray:
        """(n, m) from (d + 1, m). Column-major, in which sums over a few classes are many times faster."""
        used = W[self.columns].astype(self.dtype)
        return np.asfortranarray(self._X @ used) + (W[-1] - self._centre @ used).astype(self.dtype)

    def transposed_dot(self, values: np.ndarray) -> np.ndarray:
        """(d + 1, m) from (n, m)."""
        values, result = values.astype(self.dtype, copy=False), np.zeros((self.d + 1, values.shape[1]))
        result[-1] = values.sum(axis=0)
        result[self.columns] = (values.T @ self._X).T - np.outer(self._centre, result[-1])
        return result

    def gram(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """R (r, d + 1) and e (d + 1,) such that the Gram matrix with these row weights is R^T R + diag(e)."""
        factor, rest = np.sqrt(weight).astype(self.dtype)[:, None], np.zeros(self.d + 1)
        left = self._X if self._sketch is None else self._sketch[0]
        rows = np.empty((self.n, left.shape[1] + 1), self.dtype)
        np.multiply(left, factor, out=rows[:, :-1])
        rows[:, -1:] = factor
        small = gram_root(rows)
        root = np.zeros((len(small), self.d + 1))
        root[:, -1] = small[:, -1]
        if self._sketch is None:
            root[:, self.columns] = small[:, :-1]
        else:
            root[:, self.columns] = small[:, :-1].astype(self.dtype) @ self._sketch[1]
            rest[self.columns] = self._sketch[2] * column_squares(self._X, self._centre, weight)
        return root, rest

    def _leading_directions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X ≈ Q F from a random range (Halko, Martinsson and Tropp, 2011), and each column's share left out."""
        probes = np.random.default_rng(0).standard_normal((len(self.columns), SKETCH_RANK)).astype(self.dtype)
        left = orthonormal(self._X @ probes - self._centre @ probes)
        right = left.T @ self._X - np.outer(left.sum(axis=0), self._centre)
        total = np.maximum(column_squares(self._X, self._centre, np.ones(self.n)), np.finfo(self.dtype).tiny)
        return left, right, np.clip(1 - np.square(right).sum(axis=0) / total, 0, 1)


def column_squares(X: Matrix, centre: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Σ_i weight_i (X_ij - centre_j)^2 for each column j."""
    weight = weight.astype(X.dtype)
    if sparse.issparse(X):
        return np.maximum(weight @ (X * X) - 2 * centre * (weight @ X) + weight.sum() * centre**2, 0).astype(float)
    step = max(1, (1 << 18) // max(1, X.shape[1]))  # rows that fit in the cache
    blocks = (weight[i : i + step] @ np.square(X[i : i + step] - centre) for i in range(0, len(X), step))
    return sum(blocks, np.zeros(X.shape[1]))
