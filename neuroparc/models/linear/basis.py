"""A nonlinear basis: Gaussian bumps on some training rows, whitened so that ridge weights give a Gaussian process."""

from dataclasses import dataclass

import numpy as np

from neuroparc.numerics.lattice import spaced_sample

_CENTRES = 160
_WIDTH = 0.5  # of the rows' root mean square distance from their mean
_JITTER = 1e-3


@dataclass(frozen=True, eq=False)
class Basis:
    scale: np.ndarray  # (d,) turns inputs into kernel widths
    centres: np.ndarray  # (m, d) in kernel widths
    whitening: np.ndarray  # (m, m)

    def expand(self, blocks: list[np.ndarray]) -> np.ndarray:
        """(n, m) features of rows given as blocks of columns (the Nyström approximation)."""
        return _kernel((np.hstack(blocks) * self.scale).astype(np.float32), self.centres) @ self.whitening


def learn_basis(blocks: list[np.ndarray]) -> Basis:
    """Each (n, d_i) block of columns counts equally in the distance between two rows."""
    spreads = [np.full(b.shape[1], np.sqrt(b.var(axis=0).sum() * len(blocks)) + 1e-12) for b in blocks]
    scale = 1 / (_WIDTH * np.concatenate(spreads))
    centres = np.hstack(blocks)[spaced_sample(len(blocks[0]), _CENTRES)] * scale
    values, vectors = np.linalg.eigh(_kernel(centres, centres))
    whitening = vectors * np.sqrt(len(centres) / (values + _JITTER))
    return Basis(scale, centres.astype(np.float32), whitening.astype(np.float32))


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(a @ b.T - (a * a).sum(axis=1)[:, None] / 2 - (b * b).sum(axis=1) / 2, -30))
