"""The common frame: every seed is centred, stretched and bent towards the training seeds' mean shape.

No step reflects or turns a seed on purpose, so left stays left and the world axes keep their meaning.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.atlas.template import Template, blur, fit_warp, warped
from neuroparc.data.geometry import Seed
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.settings import MOST_SHAPES, Settings

_ROUNDS = 3  # of averaging the outlines and warping each to the average


@dataclass(frozen=True, eq=False)
class Position:
    """Where a seed's voxels lie in the frame."""

    place: np.ndarray  # (n, 3) in radii
    depth: np.ndarray  # (n,) about 1 inside the seed and 0.6 at its surface


@dataclass(frozen=True, eq=False)
class Frame:
    covariance: np.ndarray  # (3, 3) the training seeds' mean second moments, in mm^2
    outline: Template  # their mean density
    settings: Settings  # those of the model that it belongs to

    @property
    def radius(self) -> float:
        """Millimetres in a unit of the frame."""
        return float(np.sqrt(np.trace(self.covariance)))

    def distortion(self, seed: Seed) -> float:
        """The largest factor by which the seed is stretched or squeezed to fit, in any direction."""
        return float(np.exp(np.abs(np.log(np.linalg.eigvalsh(_transport(seed, self.covariance)))).max()))

    def locate(self, seed: Seed) -> Position:
        place = _stretched(seed, self.covariance)
        depth = _depth(seed, place, self.settings)
        return Position(warped(place, _bend(self.outline, place, depth, self.settings)), depth)


def learn_frame(seeds: list[Seed], settings: Settings) -> Frame:
    seeds = [seeds[i] for i in spaced_sample(len(seeds), MOST_SHAPES)]
    covariance = np.mean([_moments(seed) for seed in seeds], axis=0)
    starts = places = [_stretched(seed, covariance) for seed in seeds]
    depths = [_depth(seed, place, settings) for seed, place in zip(seeds, starts, strict=True)]
    for _ in range(_ROUNDS):
        outline = _density(seeds, places, settings)
        warps = np.array([_bend(outline, *start, settings) for start in zip(starts, depths, strict=True)])
        places = [warped(place, warp) for place, warp in zip(starts, warps - warps.mean(axis=0), strict=True)]
    return Frame(covariance, _density(seeds, places, settings), settings)


def _moments(seed: Seed) -> np.ndarray:
    """Covariance of the seed as a solid: each voxel adds its own extent, so one slice is not singular."""
    extent = seed.sizes.mean() * np.eye(3) if seed.on_surface else seed.grid.affine[:3, :3] @ seed.grid.affine[:3, :3].T
    return np.cov(seed.xyz.T, aweights=seed.sizes, bias=True) + extent / 12


def _transport(seed: Seed, covariance: np.ndarray) -> np.ndarray:
    """The linear map that gives the seed this covariance with the least movement (optimal transport)."""
    root = _power(covariance, 0.5)
    return root @ _power(root @ _moments(seed) @ root, -0.5) @ root


def _stretched(seed: Seed, covariance: np.ndarray) -> np.ndarray:
    centred = seed.xyz - np.average(seed.xyz, axis=0, weights=seed.sizes)
    return centred @ _transport(seed, covariance) / np.sqrt(np.trace(covariance))


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def _density(seeds: list[Seed], places: list[np.ndarray], settings: Settings) -> Template:
    lattice = Template.around(places, settings)
    mass = np.concatenate([seed.sizes / seed.sizes.sum() for seed in seeds]) / len(seeds)
    sums = lattice.sums(np.vstack(places), mass[:, None])
    density = blur(sums, settings.outline_blur, lattice.step)
    return Template(lattice.origin, lattice.step, density * np.float32(0.8 / np.vdot(sums, density)))


def _depth(seed: Seed, place: np.ndarray, settings: Settings) -> np.ndarray:
    return _density([seed], [place], settings).at(place)[:, 0]


def _bend(outline: Template, place: np.ndarray, depth: np.ndarray, settings: Settings) -> np.ndarray:
    some = spaced_sample(len(place), settings.warp_points)
    return fit_warp(outline, place[some], depth[some, None], np.ones(len(some)), settings.shape_stiffness, settings)
