"""The fMRI reference case: three boxcar time courses on three squares, and how well each retrieval finds them."""

from typing import NamedTuple

import numpy as np

from neuroparc.connectivity.dualreg import correlations, least_squares_maps, sparse_maps, standardise
from neuroparc.numerics.graph import voxel_graph

SHAPE = (21, 21)
METHODS = ("least squares", "sparse", "spatial-sparse")
_BOXCARS = ((0, 30, 15), (20, 45, 20), (0, 60, 25))  # first onset, period, duration
_SQUARES = {False: ((14, 18), (3, 7), (8, 13)), True: ((12, 18), (3, 17), (8, 14))}  # first and last pixel, from 1


class Case(NamedTuple):
    courses: np.ndarray  # (240, 3)
    maps: np.ndarray  # (441, 3)
    data: np.ndarray  # (240, 441)


def reference_case(rng: np.random.Generator, overlapping: bool, standardised: bool) -> Case:
    """X = (courses + noise of variance 0.25) (maps + noise of variance 0.05)^T."""
    time, pixel = np.arange(240), np.arange(1, SHAPE[0] + 1)
    boxcars = [(time >= first) & ((time - first) % period < duration) for first, period, duration in _BOXCARS]
    courses = standardise(np.column_stack(boxcars).astype(float))
    spans = [(pixel >= first) & (pixel <= last) for first, last in _SQUARES[overlapping]]
    maps = np.column_stack([np.outer(span, span).ravel() for span in spans]).astype(float)
    data = (courses + rng.normal(0, 0.25**0.5, courses.shape)) @ (maps + rng.normal(0, 0.05**0.5, maps.shape)).T
    return Case(courses, maps, standardise(data) if standardised else data)


def retrieve(case: Case, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Maps from the data and the true time courses; then time courses from the data and those maps.

    Least squares zeroes what is under a third of a map's largest magnitude. The sparse maps need no threshold.
    """
    if method == "least squares":
        maps = least_squares_maps(case.courses, case.data)
        maps[np.abs(maps) < np.abs(maps).max(axis=0) / 3] = 0
    else:
        pixels = voxel_graph(np.argwhere(np.ones((*SHAPE, 1))), np.eye(3))
        maps = sparse_maps(case.courses, case.data, pixels, spatial=method == "spatial-sparse")
    return maps, least_squares_maps(maps, case.data.T)


def score(case: Case, maps: np.ndarray, courses: np.ndarray) -> tuple[int, int, float]:
    """False positive and false negative pixels over the three maps, and the mean correlation of the time courses."""
    found, true = maps != 0, case.maps != 0
    return (
        int((found & ~true).sum()),
        int((true & ~found).sum()),
        float(correlations(courses, case.courses).diagonal().mean()),
    )
