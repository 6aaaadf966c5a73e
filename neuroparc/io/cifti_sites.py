"""A CIFTI brain-model axis: which voxel or vertex each position is. Their order in a file is arbitrary."""

from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import OTHER_STRUCTURE, Sites
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.files import Source, name_of
from neuroparc.io.images import checked_grid, read_mesh
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import require_grid

_ALIGNED = 2  # CIFTI does not say which space its millimetres are in; this NIfTI code claims the least


def short(structure: str) -> str:
    return structure.removeprefix("CIFTI_STRUCTURE_").lower()


def structure_name(text: str) -> str:
    """The CIFTI name for "thalamus_left", "left-thalamus", "ThalamusLeft" and the like."""
    for spelling in (text, text.replace("-", "_").replace(" ", "_").lower()):
        try:
            return BrainModelAxis.to_cifti_brain_structure_name(spelling)
        except (ValueError, IndexError):
            continue
    raise InputError(f"--structure {text!r} is not a CIFTI brain structure. Give a name such as thalamus_left.")


def positions_of(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each wanted whole number is, or -1."""
    order = np.argsort(among, kind="stable")
    found = order[among[order].searchsorted(wanted).clip(max=len(among) - 1)]
    return np.where(among[found] == wanted, found, -1)


def find_sites(name: str, held: Sites, wanted: Sites, owner: str) -> np.ndarray:
    """The position of each of `owner`'s sites among those that the file `name` holds, or -1."""
    positions = np.full(len(wanted.vertex), -1)
    if held.grid is not None and wanted.grid is not None:
        require_grid(name, held.grid, wanted.grid, owner)
        voxels, strides = wanted.vertex < 0, np.cumprod((1, *held.grid.shape[:2]))
        ijk = wanted.grid.reindex(wanted.ijk[voxels], held.grid)
        positions[voxels] = positions_of(ijk @ strides, held.ijk @ strides)
    for structure, size in wanted.surface_sizes.items():
        if held.surface_sizes.get(structure, size) != size:
            raise InputError(
                f"{name}: its {short(structure)} is on a mesh of {held.surface_sizes[structure]} vertices, "
                f"not {size}. Use files of the same mesh (wb_command -cifti-resample)."
            )
        here = wanted.structures == structure
        positions[here] = positions_of(wanted.vertex[here], np.where(held.structures == structure, held.vertex, -1))
    return positions


def common_structure(structures: np.ndarray) -> str:
    return str(structures[0]) if (structures == structures[0]).all() else OTHER_STRUCTURE


def seed_among(name: str, sites: Sites, keep: np.ndarray, surface: Source | None) -> Seed:
    """The seed made of the sites marked in `keep`; `surface` is its mesh, if they are vertices."""
    require_within(name, int(keep.sum()), "seed voxels")
    structure = common_structure(sites.structures[keep])
    if sites.grid is not None and (sites.vertex[keep] < 0).all():
        return Seed.of_voxels(sites.grid, sites.ijk[keep], structure)
    if len(names := np.unique(sites.structures[keep])) > 1:
        raise InputError(
            f"{name}: the seed spans {listing(map(short, names))}, but a seed on a surface lies in one structure. "
            "Choose it with --structure."
        )
    if surface is None:
        raise InputError(
            f"{name}: the seed is on surface vertices, whose positions CIFTI does not hold. "
            f"Give the GIFTI mesh of {short(structure)} with --surface."
        )
    mesh = read_mesh(surface, structure)
    if len(mesh.xyz) != sites.surface_sizes[structure]:
        raise InputError(
            f"{name_of(surface)}: it has {len(mesh.xyz)} vertices, but {short(structure)} in {name} "
            f"has {sites.surface_sizes[structure]}. Give the mesh that the data are on."
        )
    return Seed.of_vertices(mesh, sites.vertex[keep], structure)


def read_sites(name: str, axis: Any, unit: float) -> Sites:
    """Check nibabel's brain-model axis, whose affine is in units of `unit` millimetres."""
    structure = np.asarray(axis.name, str)
    voxels = ~np.isin(structure, list(axis.nvertices))
    to_mm = np.diag([unit, unit, unit, 1])
    grid = checked_grid(name, axis.volume_shape, to_mm @ axis.affine, _ALIGNED) if voxels.any() else None
    ijk, vertex = np.where(voxels[:, None], axis.voxel, -1), np.where(voxels, -1, axis.vertex)
    if grid is not None:
        offsets = np.ravel_multi_index(tuple(ijk[voxels].T), grid.shape)  # raises for a voxel outside the grid
        if not np.diff(np.sort(offsets)).all():
            raise ValueError("it lists a voxel twice")
    for surface, size in axis.nvertices.items():
        listed = np.sort(vertex[structure == surface])
        if not np.diff(listed).all() or listed[0] < 0 or listed[-1] >= size:
            raise ValueError("it lists a vertex twice, or one outside its mesh")
    return Sites(grid, ijk, vertex, structure, {key: int(n) for key, n in axis.nvertices.items()})
