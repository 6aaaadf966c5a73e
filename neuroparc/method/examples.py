"""A scan as training sees it: placed in the frame, with a sample of its voxels.

Neighbouring voxels say nearly the same, so a few hundred per scan lose little, and training time and memory
no longer depend on the voxel size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroparc.atlas.frame import Position
from neuroparc.data.profiles import Profiles
from neuroparc.method.features import Features
from neuroparc.method.pooling import levelled_counts
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.smoothing import SmoothedRows, smooth_rows
from neuroparc.settings import POOLING_SMOOTHING_MM, ROWS, ROWS_PER_SCAN, VALUES, Settings


@dataclass(frozen=True, eq=False)
class Example:
    person: str
    profiles: Profiles
    position: Position  # the same object for two scans on one seed
    classes: np.ndarray | None  # (n,)
    supplied: np.ndarray | None  # (n, K) a supplied atlas's probabilities
    rows: np.ndarray  # (m,) the voxels drawn
    weight: np.ndarray  # (m,) how many independent voxels each stands for
    sigma: float  # millimetres by which the features are smoothed
    settings: Settings
    quality: str

    @property
    def row_places(self) -> np.ndarray:
        return self.position.place[self.rows]

    @property
    def row_classes(self) -> np.ndarray:
        assert self.classes is not None
        return self.classes[self.rows]

    @cached_property
    def features(self) -> np.ndarray:
        """(m, n_targets)"""
        return Features.of(self.profiles, self.sigma, self.settings).rows(self.rows)

    @cached_property
    def counts(self) -> SmoothedRows:
        sigma = POOLING_SMOOTHING_MM[self.quality]
        return smooth_rows(self.profiles.seed, levelled_counts(self.profiles), sigma, self.rows)


def labelled(examples: list[Example]) -> list[Example]:
    return [example for example in examples if example.classes is not None]


def rows_per_scan(n_scans: int, n_targets: int) -> int:
    return int(np.clip(min(ROWS, VALUES / n_targets) / n_scans, *ROWS_PER_SCAN))


def draw_rows(sizes: np.ndarray, classes: np.ndarray | None, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About `most` voxels, and the share of the seed that each stands for.

    A class gets a number in proportion to the root of its size, so that small ones are seen.
    """
    strata = np.zeros(len(sizes), int) if classes is None else classes
    roots = np.sqrt(np.bincount(strata))
    share = np.zeros(len(sizes))
    for k in np.flatnonzero(roots):
        (members,) = np.nonzero(strata == k)
        drawn = members[spaced_sample(len(members), int(np.ceil(most * roots[k] / roots.sum())))]
        share[drawn] = sizes[drawn] * sizes[members].sum() / sizes[drawn].sum()
    (rows,) = np.nonzero(share)
    return rows, share[rows] / share.sum()
