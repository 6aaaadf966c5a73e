"""Cohorts of high- and low-quality tractography profiles with known zones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.labels import Label
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.sides import Side
from neuroparc.errors import InputError
from neuroparc.numerics.smoothing import smooth
from neuroparc.simulation.anatomy import (
    SEMI_AXES,
    ZONES,
    cortical_targets,
    field_of_view,
    random_field,
    random_thalamus,
)

_COLORS = ("#e69f00", "#009e73", "#d55e00", "#0072b2", "#cc79a7", "#56b4e9")  # Okabe and Ito's, for colour blindness
TABLE = tuple(Label(i + 1, zone, color) for i, (zone, color) in enumerate(zip(ZONES, _COLORS, strict=True)))

_REACH_MM = 3.6  # standard deviation of the patch of thalamus that one target reaches
_TOPOGRAPHY = 0.07  # millimetres that a patch moves in its zone, per millimetre across the cortex
_BORDER_MM = 1.7  # how far a person's zones stray from the average, along each axis
_STREAMLINES = 5000  # per voxel of a high-quality scan: probtrackx2's default


@dataclass(frozen=True, eq=False)
class Person:
    """The truth behind one subject's scans."""

    seed: Seed
    targets: Targets
    labels: np.ndarray  # (n_voxels,) zone numbers from 1
    connectivity: Callable[[np.ndarray], np.ndarray]  # (n, 3) positions -> (n, n_targets) shares of streamlines


def simulate_cohort(
    rng: np.random.Generator,
    n_subjects: int = 8,
    *,
    pairs: int | None = None,
    low_only: int = 0,
    voxel_size: float = 2.0,
    n_targets: int = 36,
    degradation: float = 1.0,
    side: Side = "left",
) -> tuple[list[Subject], tuple[Label, ...]]:
    """Labelled high-quality subjects, of whom the first `pairs` (by default all) have a low-quality scan too.

    `low_only` further subjects have only a low-quality scan, without labels. `degradation` scales every fault of
    that scan; 0 is a second high-quality scan. A subject's anatomy depends only on `rng` and their number.
    """
    pairs = n_subjects if pairs is None else pairs
    if not 0 <= pairs <= n_subjects:
        raise InputError(f"--pairs {pairs} is not between 0 and the {n_subjects} subjects. Lower it, or add subjects.")
    subjects = []
    for number, own in enumerate(rng.spawn(n_subjects + low_only)):
        body, first, second = own.spawn(3)
        person = random_person(body, voxel_size, n_targets, side)
        labels = person.labels if number < n_subjects else None
        high = Scan(track(first, person, 0.0), labels) if number < n_subjects else None
        low = Scan(track(second, person, degradation), labels) if number < pairs or high is None else None
        subjects.append(Subject(f"sub-{number + 1:02d}", side, high, low))
    return subjects, TABLE


def random_person(rng: np.random.Generator, voxel_size: float, n_targets: int, side: str) -> Person:
    """Each target reaches a Gaussian patch of the thalamus; a voxel's zone is the one whose patches cover it most."""
    seed, in_egg = random_thalamus(rng, field_of_view(voxel_size, side), side)
    left = cortical_targets(n_targets, "left")
    assert left.zones is not None and left.xyz is not None
    member = np.equal.outer(left.zones, list(ZONES))
    mean_of_zone = member / member.sum(axis=0)
    wander, strays = random_field(rng, 3, 10.0), rng.normal(0, _BORDER_MM / 2, (len(ZONES), 3))
    homes = member @ (np.array(list(ZONES.values())) * SEMI_AXES + strays)
    homes += _TOPOGRAPHY * (left.xyz - member @ mean_of_zone.T @ left.xyz)
    strength = np.exp(rng.normal(0, 0.3, n_targets) - np.linalg.norm(left.xyz, axis=1) / 60)  # far is hard to reach

    def patches(xyz: np.ndarray) -> np.ndarray:
        at = in_egg(xyz) * SEMI_AXES
        at += _BORDER_MM * wander(at)
        squared = (at**2).sum(axis=1)[:, None] - 2 * at @ homes.T + (homes**2).sum(axis=1)
        return np.exp(-np.minimum(squared / (2 * _REACH_MM**2), 500))

    def connectivity(xyz: np.ndarray) -> np.ndarray:
        reached = patches(xyz) * strength
        return reached / (reached.sum(axis=1, keepdims=True) + 0.01 * strength.sum())

    labels = (patches(seed.xyz) @ mean_of_zone).argmax(axis=1) + 1
    return Person(seed, cortical_targets(n_targets, side), labels, connectivity)


def track(rng: np.random.Generator, person: Person, degradation: float) -> Profiles:
    """One scan's streamline counts: shifted, blurred, unevenly sensitive, leaky and sparse as `degradation` grows."""
    seed, centres, d = person.seed, person.targets.xyz, degradation
    assert centres is not None
    # Susceptibility distorts mostly along the phase-encoding axis, front to back.
    shift = d * (np.array([0, 0.8, 0]) + random_field(rng, 3, 14.0)(seed.xyz) * [0.5, 1.0, 0.5])
    shares = smooth(seed, person.connectivity(seed.xyz + shift), 2.4 * d)
    nearby = np.exp(-np.linalg.norm(centres[:, None] - centres, axis=2) / 25)
    nearby /= nearby.sum(axis=1, keepdims=True)
    leak = 1 - 0.97 * 0.55**d
    shares = (1 - leak) * shares + leak * shares @ nearby
    # Neighbouring targets share their path through the white matter, and so their errors.
    shared = random_field(rng, len(centres), 5.0)(seed.xyz) @ (nearby.T / np.linalg.norm(nearby, axis=1))
    gain = np.exp((0.1 + 0.4 * d) * (shared + rng.normal(size=shares.shape)))
    counts = rng.poisson(_STREAMLINES / (1 + 124 * d**2) * shares * gain)
    return Profiles(counts.astype(np.float32), seed, person.targets, source="simulated profiles")
