"""A scan turned to lie as another head does, so that a tilt in the scanner does not move the atlas over the seed."""

from dataclasses import replace

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets


def turned(profiles: Profiles, like: Targets) -> Profiles:
    """The scan under the rotation that best lays its targets' centres on those of `like` (Kabsch, 1976).

    Only `track` is known to put the centres in the seed's own space, so other scans stay as they are.
    The rows keep their order.
    """
    seed, targets = profiles.seed, profiles.targets
    _, own, theirs = np.intersect1d(targets.names, like.names, return_indices=True)
    if np.isnan(profiles.directions) or targets.xyz is None or like.xyz is None or len(own) < len(targets) / 2:
        return profiles
    u, _, vt = np.linalg.svd((like.xyz[theirs] - like.xyz[theirs].mean(axis=0)).T @ targets.xyz[own])
    rotation, centre, motion = u * (1, 1, np.linalg.det(u @ vt)) @ vt, seed.xyz.mean(axis=0), np.eye(4)
    motion[:3] = np.column_stack([rotation, centre - rotation @ centre])
    seed = replace(seed, space=replace(seed.grid, affine=motion @ seed.grid.affine))
    return replace(profiles, seed=seed, targets=replace(targets, xyz=(targets.xyz - centre) @ rotation.T + centre))


def turned_alike(subjects: list[Subject]) -> list[Subject]:
    """The subjects, of one side, turned to their mean pose. Scans that share a seed still do."""
    scans = [scan.profiles for subject in subjects for scan in (subject.high, subject.low) if scan]
    if not scans or np.isnan(scans[0].directions) or scans[0].targets.xyz is None:
        return subjects
    first = scans[0].targets
    alike = [scan.targets.xyz for scan in scans if scan.targets.names == first.names and scan.targets.xyz is not None]
    mean, seeds = replace(first, xyz=np.mean(alike, axis=0)), dict[Seed, Seed]()

    def turn(scan: Scan) -> Scan:
        profiles = turned(scan.profiles, mean)
        return replace(scan, profiles=replace(profiles, seed=seeds.setdefault(scan.profiles.seed, profiles.seed)))

    return [replace(s, high=s.high and turn(s.high), low=s.low and turn(s.low)) for s in subjects]
