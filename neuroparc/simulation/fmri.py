"""Functional time series with known sources."""

from dataclasses import dataclass

import numpy as np

from neuroparc.connectivity.dualreg import standardise
from neuroparc.data.geometry import Seed
from neuroparc.numerics.smoothing import gaussian_matrix
from neuroparc.simulation.anatomy import ZONES
from neuroparc.simulation.diffusion import Person

REPETITION_TIME = 2.0  # seconds
_NOISE = 2.5  # over a source's size: a voxel then correlates about 0.25 with its best target
_CORTEX_MM = 30  # the stand-in for the cortex is the slab of the field of view beyond this distance from the midline


@dataclass(frozen=True, eq=False)
class Run:
    """One resting scan, and the truth behind it."""

    brain: Seed  # the thalamus and the cortex
    series: np.ndarray  # (t, len(brain))
    confounds: np.ndarray  # (t, 2) a drift and head motion, both mixed into every voxel
    sources: np.ndarray  # (t, n_zones) the networks' time courses


def cortex(person: Person) -> tuple[Seed, np.ndarray, np.ndarray]:
    """A slab beside the thalamus cut into one strip per target: its voxels, their target numbers from 0, and
    (n_voxels, n_zones) group maps. It is the same for every subject.
    """
    grid, zones = person.seed.grid, person.targets.zones
    assert zones is not None
    ijk = np.indices(grid.shape).reshape(3, -1).T
    slab = Seed.of_voxels(grid, ijk[np.abs(grid.world(ijk)[:, 0]) >= _CORTEX_MM])
    rank = np.argsort(np.argsort(-slab.xyz[:, 1], kind="stable"))
    regions = rank * len(zones) // len(slab)
    return slab, regions, np.equal.outer(zones, list(ZONES))[regions].astype(np.float32)


def rest(rng: np.random.Generator, person: Person, n_times: int = 200, noise: float = 1.0) -> Run:
    """Each target follows its zone's source, and each thalamic voxel the targets that it connects to."""
    slab, regions, _ = cortex(person)
    assert person.targets.zones is not None
    haemodynamics = gaussian_matrix(np.arange(n_times), np.arange(n_times), 2.5 / REPETITION_TIME)
    slow = standardise(haemodynamics @ rng.normal(size=(n_times, len(ZONES) + len(person.targets) + 1)))
    sources, own, motion = np.split(slow, [len(ZONES), -1], axis=1)
    targets = 0.9 * sources @ np.equal.outer(list(ZONES), person.targets.zones) + 0.45 * own
    signal = np.hstack([targets @ person.connectivity(person.seed.xyz).T, 2 * targets[:, regions]])
    confounds = np.column_stack([1.4 * np.cos(np.linspace(0, 4, n_times)), motion])
    signal += confounds @ rng.normal(1, 0.5, (2, signal.shape[1])) + noise * _NOISE * rng.normal(size=signal.shape)
    index = np.vstack([person.seed.index, slab.index])
    brain, order = Seed.of_voxels(slab.grid, index), slab.grid.canonical_order(index)
    return Run(brain, (1000 + 5 * signal[:, order]).astype(np.float32), confounds, sources)
