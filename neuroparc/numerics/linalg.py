"""Factorisations that stand in for matrices too large to form."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import ThreadpoolController

Matrix: TypeAlias = np.ndarray | sparse.csr_array


_blas = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """numpy and scipy each bring a pool of threads. Taking turns, the two spin on each other's cores."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


def gram_root(rows: np.ndarray) -> np.ndarray:
    """R of shape (rank, d) with R^T R = rows^T rows, by pivoted Cholesky, which collinear columns cannot break."""
    if len(rows) <= rows.shape[1]:
        return rows.astype(float)
    gram = (rows.T @ rows).astype(float)
    scale = np.sqrt(np.maximum(gram.diagonal(), np.finfo(rows.dtype).tiny))
    factor, order, rank, _ = linalg.lapack.dpstrf(gram / scale / scale[:, None], tol=16 * np.finfo(rows.dtype).eps)
    return np.triu(factor[:rank])[:, np.argsort(order)] * scale


def orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)[0]


@dataclass(frozen=True, eq=False)
class Downdated:
    """The covariance S = diag(spread) - basis basis^T, which may be singular, and a square root S = L L^T.

    With A = diag(spread)^-1/2 basis, L = diag(spread)^1/2 (I - A (I + (I - A^T A)^1/2)^-1 A^T).
    """

    spread: np.ndarray  # (d,)
    basis: np.ndarray  # (d, r)

    @cached_property
    def _directions(self) -> np.ndarray:
        whitened = self.basis / np.sqrt(np.where(self.spread > 0, self.spread, np.inf))[:, None]
        removed, axes = np.linalg.eigh(whitened.T @ whitened)
        return whitened @ (axes / np.sqrt(1 + np.sqrt(np.maximum(1 - removed, 0))))

    @cached_property
    def diagonal(self) -> np.ndarray:
        return np.maximum(self.spread - np.square(self.basis).sum(axis=1), 0)

    def unwhiten(self, z: np.ndarray) -> np.ndarray:
        """L z, for z of shape (d, m)."""
        return np.sqrt(self.spread)[:, None] * (z - self._directions @ (self._directions.T @ z))

    def project(self, g: np.ndarray) -> np.ndarray:
        """L^T g, for g of shape (d, m)."""
        g = np.sqrt(self.spread)[:, None] * g
        return g - self._directions @ (self._directions.T @ g)
