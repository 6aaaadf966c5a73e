"""Smooth maps over the common frame, and the warp that fits a subject to one.

Positions in the frame are in seed radii: a seed's root mean square distance from its centre is about 1.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.data.geometry import CORNERS
from neuroparc.numerics.lattice import corners, weights_of
from neuroparc.numerics.smoothing import convolve_box, gaussian_matrix
from neuroparc.settings import Settings


@dataclass(frozen=True, eq=False)
class Template:
    origin: np.ndarray  # (3,) position of the first node
    step: float  # between nodes
    values: np.ndarray  # (x, y, z, m)

    @classmethod
    def around(cls, places: list[np.ndarray], settings: Settings) -> "Template":
        """A lattice without values that covers every (n, 3) set of positions."""
        step, extent, margin = settings.lattice_step, settings.lattice_extent, settings.lattice_margin
        low = np.maximum(np.min([p.min(axis=0) for p in places], axis=0), -extent) - margin
        high = np.minimum(np.max([p.max(axis=0) for p in places], axis=0), extent) + margin
        origin = np.floor(low / step) * step
        return cls(origin, step, np.zeros((*np.ceil((high - origin) / step + 1).astype(int), 0), np.float32))

    def rounded(self) -> "Template":
        """In half precision, which is ample for a mean over people and halves a model's file."""
        return Template(self.origin, self.step, self.values.astype(np.float16))

    def sums(self, place: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(n, m) values at (n, 3) positions, shared out among the nodes around each."""
        shape = self.values.shape[:3]
        nodes, factors = corners((place - self.origin) / self.step, shape)
        weights, size = weights_of(factors), int(np.prod(shape))
        sums = [np.bincount(nodes.ravel(), (weights * column[:, None]).ravel(), size) for column in values.T]
        return np.stack(sums, axis=-1, dtype=np.float32).reshape(*shape, -1)

    def at(self, place: np.ndarray) -> np.ndarray:
        """(n, m) values at (n, 3) positions."""
        around, factors = self._around(place)
        return (weights_of(factors)[:, None] @ around)[:, 0]

    def slopes(self, place: np.ndarray) -> np.ndarray:
        """(n, 3, m) derivatives of `at`."""
        around, factors = self._around(place)
        rates = np.roll(factors, 1, axis=2) * np.roll(factors, 2, axis=2) * (2 * CORNERS - 1) / self.step
        return rates.transpose(0, 2, 1) @ around

    def _around(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes, factors = corners((place - self.origin) / self.step, self.values.shape[:3])
        return self.values.reshape(-1, self.values.shape[3])[nodes].astype(np.float32, copy=False), factors


def blur(box: np.ndarray, width: float, step: float) -> np.ndarray:
    """Convolve an (x, y, z, m) array with a Gaussian of unit sum."""
    line = np.arange(max(box.shape[:3])) * step
    kernel = gaussian_matrix(line, line, width)
    kernel /= 2 * kernel[0].sum() - 1
    return convolve_box(box, [kernel[:n, :n] for n in box.shape[:3]])


def average(
    places: list[np.ndarray],
    values: list[np.ndarray],
    width: float,
    settings: Settings,
    weights: list[np.ndarray] | None = None,
) -> Template:
    """The kernel average of subjects' (n, m) values, continued smoothly beyond their edges.

    Without (n,) `weights`, each subject counts equally.
    """
    lattice, step = Template.around(places, settings), settings.lattice_step
    weight = np.concatenate(weights or [np.full(len(place), 1 / len(place)) for place in places])[:, None]
    sums = lattice.sums(np.vstack(places), weight * np.column_stack([np.ones(len(weight)), np.vstack(values)]))
    sums = blur(sums, width, step) + 0.01 * blur(sums, 3 * width, step)
    return Template(lattice.origin, step, sums[..., 1:] / (sums[..., :1] + 1e-12))


def polynomial(place: np.ndarray) -> np.ndarray:
    """(n, 10) monomials up to degree 2, each of lower size than those of the degree before."""
    z = 1.5 * place
    a, b = np.tril_indices(3)
    return np.column_stack([np.ones(len(z)), z, z[:, a] * z[:, b] / 2])


def fit_warp(
    template: Template, place: np.ndarray, values: np.ndarray, share: np.ndarray, stiffness: float, settings: Settings
) -> np.ndarray:
    """(10, 3) coefficients C such that the template at place + polynomial(place) C resembles (n, m) values.

    Gauss-Newton on the squared difference, weighted by `share`, plus |C|^2 times `stiffness` times the curvature
    of a plain shift, which makes the penalty independent of the values' scale.
    """
    basis = polynomial(place)
    pairs = (share[:, None, None] * basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    warp = np.zeros((basis.shape[1], 3))
    for _ in range(settings.warp_steps):
        moved = place + basis @ warp
        residual, slopes = values - template.at(moved), template.slopes(moved)
        residual -= share @ residual / share.sum()
        products = pairs.T @ (slopes @ slopes.transpose(0, 2, 1)).reshape(-1, 9)
        curvature = products.reshape(len(warp), len(warp), 3, 3).transpose(0, 2, 1, 3).reshape(warp.size, -1)
        penalty = stiffness * np.trace(curvature[:3, :3]) / 3 + 1e-20
        gradient = (basis.T * share) @ (slopes @ residual[:, :, None])[..., 0] - penalty * warp
        warp += np.linalg.solve(curvature + penalty * np.eye(warp.size), gradient.ravel()).reshape(-1, 3)
    return warp


def warped(place: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return place + polynomial(place) @ warp
