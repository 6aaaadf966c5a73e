"""A scan as training sees it: features at a sample of its voxels.

Neighbouring voxels say nearly the same, so a few hundred per subject lose little, and training time and memory
no longer depend on the voxel size.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.method.features import Features
from neuroparc.numerics.lattice import spaced_sample

_ROWS_PER_SUBJECT = 80, 1500
_ROWS = 9000  # in all subjects together
_VALUES = 14_000_000  # rows times targets, likewise


@dataclass(frozen=True, eq=False)
class Site:
    """One seed in the frame, with its labels and the voxels drawn from it."""

    subject: int
    seed: Seed
    place: np.ndarray  # (n, 3)
    depth: np.ndarray  # (n,)
    classes: np.ndarray | None  # (n,)
    supplied: np.ndarray | None  # (n, K)
    rows: np.ndarray  # (m,) the voxels drawn
    share: np.ndarray  # (m,) the part of the seed that each stands for; they sum to 1


@dataclass(frozen=True, eq=False)
class Example:
    site: Site
    features: np.ndarray  # (m, n_targets)
    noisy: np.ndarray | None = None  # for a high-quality scan that stands in for a low-quality one, a worse copy

    @classmethod
    def of(cls, site: Site, features: Features) -> "Example":
        return cls(site, features.rows(site.rows))

    @property
    def real(self) -> bool:
        return self.noisy is None

    @property
    def trial(self) -> "Example":
        """The scan on which this subject is tested."""
        return self if self.noisy is None else Example(self.site, self.noisy, self.noisy)

    @property
    def place(self) -> np.ndarray:
        return self.site.place[self.site.rows]

    @property
    def classes(self) -> np.ndarray:
        assert self.site.classes is not None
        return self.site.classes[self.site.rows]


def rows_per_subject(n_subjects: int, n_targets: int) -> int:
    return int(np.clip(min(_ROWS, _VALUES / n_targets) / n_subjects, *_ROWS_PER_SUBJECT))


def draw_rows(sizes: np.ndarray, classes: np.ndarray | None, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About `most` voxels and their shares. A class gets a number in proportion to the root of its size."""
    strata = np.zeros(len(sizes), int) if classes is None else classes
    roots = np.sqrt(np.bincount(strata))
    share = np.zeros(len(sizes))
    for k in np.flatnonzero(roots):
        (members,) = np.nonzero(strata == k)
        drawn = members[spaced_sample(len(members), int(np.ceil(most * roots[k] / roots.sum())))]
        share[drawn] = sizes[drawn] * sizes[members].sum() / sizes[drawn].sum()
    (rows,) = np.nonzero(share)
    return rows, share[rows] / share.sum()
