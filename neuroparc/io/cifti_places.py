"""A CIFTI brain-model axis: which voxel or vertex each position is. Their order in a file is arbitrary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Sites
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.files import name_of
from neuroparc.io.images import checked_grid, read_mesh
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import require_grid
from neuroparc.io.reading import Reading

OTHER = "CIFTI_STRUCTURE_OTHER"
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


def locate(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each wanted whole number is, or -1."""
    order = np.argsort(among, kind="stable")
    found = order[among[order].searchsorted(wanted).clip(max=len(among) - 1)]
    return np.where(among[found] == wanted, found, -1)


@dataclass(frozen=True, eq=False)
class Places:
    """The voxels and vertices along one axis, in the file's order."""

    name: str
    axis: int
    grid: Grid | None
    ijk: np.ndarray  # (n, 3); -1 for a vertex
    vertex: np.ndarray  # (n,); -1 for a voxel
    structure: np.ndarray  # (n,)
    surface_sizes: dict[str, int]

    @property
    def structures(self) -> list[str]:
        return list(dict.fromkeys(self.structure.tolist()))

    def find_voxels(self, grid: Grid, ijk: np.ndarray, owner: str = "the seed") -> np.ndarray:
        """The position on this axis of each voxel, or -1."""
        if self.grid is None:
            return np.full(len(ijk), -1)
        require_grid(self.name, self.grid, grid, owner)
        strides = np.cumprod((1, *self.grid.shape[:2]))
        return locate(grid.reindex(ijk, self.grid) @ strides, self.ijk @ strides)

    def find_vertices(self, structure: str, size: int, vertices: np.ndarray) -> np.ndarray:
        if self.surface_sizes.get(structure, size) != size:
            raise InputError(
                f"{self.name}: its {short(structure)} is on a mesh of {self.surface_sizes[structure]} vertices, "
                f"not {size}. Use files of the same mesh (wb_command -cifti-resample)."
            )
        return locate(vertices, np.where(self.structure == structure, self.vertex, -1))

    def find(self, seed: Seed) -> np.ndarray:
        if isinstance(seed.space, Grid):
            return self.find_voxels(seed.space, seed.index)
        return self.find_vertices(seed.structure or OTHER, len(seed.space.xyz), seed.index)

    def find_sites(self, sites: Sites, owner: str) -> np.ndarray:
        positions = np.full(len(sites.vertex), -1)
        if sites.grid is not None:
            positions[sites.vertex < 0] = self.find_voxels(sites.grid, sites.ijk[sites.vertex < 0], owner)
        for structure, size in sites.surface_sizes.items():
            here = sites.structure == structure
            positions[here] = self.find_vertices(structure, size, sites.vertex[here])
        return positions

    def structure_at(self, positions: np.ndarray) -> str:
        names = set(self.structure[positions].tolist())
        return names.pop() if len(names) == 1 else OTHER

    def seed(self, keep: np.ndarray, reading: Reading) -> Seed:
        """The seed made of the places marked in `keep`."""
        require_within(self.name, int(keep.sum()), "seed voxels")
        structure = self.structure_at(keep)
        if self.grid is not None and (self.vertex[keep] < 0).all():
            return Seed.of_voxels(self.grid, self.ijk[keep], structure)
        if len(names := set(self.structure[keep].tolist())) > 1:
            raise InputError(
                f"{self.name}: the seed spans {listing(sorted(map(short, names)))}, but a seed on a surface "
                "lies in one structure. Choose it with --structure."
            )
        if reading.surface is None:
            raise InputError(
                f"{self.name}: the seed is on surface vertices, whose positions CIFTI does not hold. "
                f"Give the GIFTI mesh of {short(structure)} with --surface."
            )
        mesh = read_mesh(reading.surface, structure)
        if len(mesh.xyz) != self.surface_sizes[structure]:
            raise InputError(
                f"{name_of(reading.surface)}: it has {len(mesh.xyz)} vertices, but {short(structure)} in {self.name} "
                f"has {self.surface_sizes[structure]}. Give the mesh that the data are on."
            )
        return Seed.of_vertices(mesh, self.vertex[keep], structure)

    def sites(self) -> Sites:
        ijk, grid = self.ijk.copy(), self.grid
        if grid is not None:
            ijk[self.vertex < 0] = grid.reindex(ijk[self.vertex < 0], grid.canonical)
        return Sites(grid and grid.canonical, ijk, self.vertex, self.structure, self.surface_sizes)


def read_places(name: str, number: int, axis: Any, unit: float) -> Places:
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
    return Places(name, number, grid, ijk, vertex, structure, {key: int(n) for key, n in axis.nvertices.items()})
