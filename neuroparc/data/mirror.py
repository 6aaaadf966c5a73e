"""A scan as its mirror image, so that one model serves both hemispheres."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuroparc.data.geometry import GRID_TOLERANCE, Grid, Mesh, Seed
from neuroparc.data.profiles import Profiles, Scan, Sites, Subject, Targets
from neuroparc.data.sides import mirrored_name
from neuroparc.data.targets import site_targets
from neuroparc.errors import InputError

_FLIP = np.array([-1.0, 1, 1])


class Mirrored(NamedTuple):
    profiles: Profiles
    rows: np.ndarray  # (n,) the original's row for each of its own


def mirror(profiles: Profiles) -> Mirrored:
    """Reflect the seed in x = 0, and exchange left and right in the targets, so that own side stays own side."""
    seed, targets = profiles.seed, profiles.targets
    structure = seed.structure and mirrored_name(seed.structure)
    if isinstance(seed.space, Mesh):
        rows, space = np.arange(len(seed)), Mesh(seed.space.xyz * _FLIP, seed.space.faces)
        reflected = Seed(space, seed.index, structure)
    else:
        grid = Grid(seed.space.shape, np.diag([*_FLIP, 1]) @ seed.space.affine, seed.space.code)
        rows = grid.canonical_order(seed.index)
        reflected = Seed(grid, seed.index[rows], structure)
    values = profiles.values[rows]
    if targets.sites is None:
        xyz = None if targets.xyz is None else targets.xyz * _FLIP
        targets = replace(targets, names=tuple(map(mirrored_name, targets.names)), xyz=xyz)
    else:
        targets, columns = _mirrored_sites(targets.sites, profiles.source)
        values = values[:, columns]
    source = f"{profiles.source} (mirrored to the left)"
    return Mirrored(replace(profiles, values=values, seed=reflected, targets=targets, source=source), rows)


def mirror_subject(subject: Subject) -> Subject:
    """Its scans with their labels and atlases. Its `side` still says which it was, and shared seeds stay shared."""
    seeds: dict[Seed, Seed] = {}

    def mirror_scan(scan: Scan) -> Scan:
        profiles, rows = mirror(scan.profiles)
        profiles = replace(profiles, seed=seeds.setdefault(scan.profiles.seed, profiles.seed))
        return Scan(profiles, *(None if values is None else values[rows] for values in (scan.labels, scan.atlas)))

    return replace(
        subject, high=subject.high and mirror_scan(subject.high), low=subject.low and mirror_scan(subject.low)
    )


def _mirrored_sites(sites: Sites, source: str) -> tuple[Targets, np.ndarray]:
    """A voxel becomes the one across the midline, and a vertex that of the same number in the other hemisphere."""
    ijk, voxels = sites.ijk.copy(), sites.vertex < 0
    if sites.grid is not None and voxels.any():
        across = sites.grid.world(ijk[voxels]) * _FLIP
        ijk[voxels] = sites.grid.voxel(across)
        if np.abs(sites.grid.world(ijk[voxels]) - across).max() > GRID_TOLERANCE * sites.grid.spacing.min():
            raise InputError(
                f"{source}: its target grid is not symmetric about x = 0, so the two sides' columns do not "
                "correspond. Pool them with --target-atlas, or train one model for each side with --side."
            )
    structure = None
    if sites.structure is not None:
        names, which = np.unique(sites.structure, return_inverse=True)
        structure = np.array([mirrored_name(name) for name in names])[which]
    sizes = {mirrored_name(name): size for name, size in sites.surface_sizes.items()}
    return site_targets(replace(sites, ijk=ijk, structure=structure, surface_sizes=sizes))
