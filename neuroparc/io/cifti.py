"""CIFTI-2 matrices. What an axis holds is decided by its type, never by the file's name or intent code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis, ScalarAxis

from neuroparc.data import Sites
from neuroparc.errors import InputError
from neuroparc.geometry import Grid, Seed
from neuroparc.io.files import Source, name_of, parsing
from neuroparc.io.images import checked_grid, load_image, read_mesh
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import exact_zeros, require_grid
from neuroparc.io.reading import Reading
from neuroparc.targets import listing

OTHER = "CIFTI_STRUCTURE_OTHER"
_BLOCK = 2**22  # values read at once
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
        mesh = read_mesh(reading.surface)
        if len(mesh.xyz) != self.surface_sizes[structure]:
            raise InputError(
                f"{name_of(reading.surface)}: it has {len(mesh.xyz)} vertices, but {short(structure)} in {self.name} "
                f"has {self.surface_sizes[structure]}. Give the mesh that the data are on."
            )
        if (
            mesh.xyz[:, 0].mean() * (structure.endswith("_LEFT") - structure.endswith("_RIGHT"))
            > np.ptp(mesh.xyz[:, 0]) / 4
        ):
            raise InputError(
                f"{name_of(reading.surface)}: it lies in the other hemisphere from {short(structure)}. "
                "Give the mesh of the seed's own side."
            )
        return Seed.of_vertices(mesh, self.vertex[keep], structure)

    def sites(self) -> Sites:
        ijk, grid = self.ijk.copy(), self.grid
        if grid is not None:
            ijk[self.vertex < 0] = grid.reindex(ijk[self.vertex < 0], grid.canonical)
        return Sites(grid and grid.canonical, ijk, self.vertex, self.structure, self.surface_sizes)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A CIFTI file with at least one axis of voxels or vertices, not yet read."""

    name: str
    image: Any
    axes: tuple[Any, ...]  # nibabel's two
    places: dict[int, Places]  # axis number -> its places, for the brain-model axes

    def choose(self, holding: list[Places], reading: Reading) -> Places:
        """Of the axes that hold the seed: the one asked for, else the shorter, else axis 1 (Workbench's rows)."""
        if reading.seed_axis is not None and len(self.places) > 1:
            holding = [places for places in holding if places.axis == reading.seed_axis]
            if not holding:
                raise InputError(f"{self.name}: its axis {reading.seed_axis} does not hold the seed. Drop --seed-axis.")
        return min(holding, key=lambda places: (len(places.vertex), -places.axis))

    def own_seed(self, reading: Reading) -> tuple[Seed, Places]:
        """The seed when no mask is given: the structure asked for, or the only one on an axis."""
        every = list(self.places.values())
        held = listing(dict.fromkeys(short(name) for places in every for name in places.structures), 25)
        if reading.structure is not None:
            wanted = structure_name(reading.structure)
            if not (holding := [places for places in every if wanted in places.structures]):
                raise InputError(f"{self.name}: it has no {short(wanted)}. Give --structure one of: {held}.")
            places = self.choose(holding, reading)
            return places.seed(places.structure == wanted, reading), places
        holding = [places for places in every if len(places.structures) == 1]
        if len(holding) == 2 and reading.seed_axis is None:
            named = [p for p in holding if p.structures != [OTHER] and (p.grid is not None or reading.surface)]
            square = self.axes[0] == self.axes[1]
            holding = holding if square else named if len(named) == 1 else []
        if not holding:
            raise InputError(
                f"{self.name}: it does not say which part is the seed. Give a mask with --seed, "
                f"or --structure with one of: {held}."
            )
        places = self.choose(holding, reading)
        return places.seed(np.ones(len(places.vertex), bool), reading), places

    def holding(self, seed: Seed, reading: Reading) -> Places:
        """The axis that has every voxel or vertex of a given seed."""
        every = list(self.places.values())
        lacking = [int((places.find(seed) < 0).sum()) if _may_hold(places, seed) else None for places in every]
        if all(count is None for count in lacking):
            every[-1].find(seed)  # raises, naming the grid or mesh that differs
        if 0 not in lacking:
            raise InputError(
                f"{self.name}: it has no row for {min(c for c in lacking if c)} of the seed's {len(seed)} voxels or "
                "vertices. Use a mask that lies within the file's brain structures, or --structure alone."
            )
        return self.choose([places for places, count in zip(every, lacking, strict=True) if count == 0], reading)

    def blocks(self, axis: int, positions: np.ndarray) -> Iterator[tuple[Any, slice, np.ndarray]]:
        """(rows, columns, values) that tile the matrix whose row r is `positions[r]` on `axis`.

        Axis 0 is contiguous on disk, and only the part of the file that is needed is read.
        """
        data, (fast, slow) = self.image.dataobj, self.image.shape
        step = max(1, _BLOCK // fast)
        with parsing(self.name, "a CIFTI file"):
            if axis == 0:
                low, high = int(positions.min()), int(positions.max()) + 1
                for start in range(0, slow, step):
                    columns = slice(start, min(start + step, slow))
                    yield slice(None), columns, exact_zeros(data[low:high, columns][positions - low], self.image)
                return
            order = np.argsort(positions)
            for rows in np.split(order, np.flatnonzero(np.diff(positions[order] // step)) + 1):
                low, high = int(positions[rows[0]]), int(positions[rows[-1]]) + 1
                yield rows, slice(0, fast), exact_zeros(data[:, low:high].T[positions[rows] - low], self.image)

    def take(self, axis: int, positions: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(n, m) values at these positions on `axis`, with zero where a position is -1."""
        width, (held,) = self.image.shape[1 - axis], np.nonzero(positions >= 0)
        require_within(self.name, len(positions) * width, "values in one scan")
        values: np.ndarray = np.zeros((len(positions), width), dtype)
        with np.errstate(all="ignore"):
            for rows, columns, block in self.blocks(axis, positions[held]) if len(held) else ():
                values[held[rows], columns] = block
        return values

    def maps(self) -> Places:
        """The one axis of places in a file of maps, such as a dscalar, dlabel or dtseries."""
        if len(self.places) > 1:
            raise InputError(f"{self.name}: this is a dense connectome, but maps are needed. Give a dscalar or dlabel.")
        return next(iter(self.places.values()))


def _may_hold(places: Places, seed: Seed) -> bool:
    if isinstance(seed.space, Grid):
        return places.grid is None or places.grid.matches(seed.space)
    return places.surface_sizes.get(seed.structure or OTHER, len(seed.space.xyz)) == len(seed.space.xyz)


def open_matrix(source: Source) -> Matrix:
    image, name = load_image(source), name_of(source)
    with parsing(name, "a CIFTI file"):
        if len(image.shape) != 2:
            raise InputError(f"{name}: it has {len(image.shape)} CIFTI axes. Give a file with two.")
        require_within(name, max(image.shape), "targets")
        for number, size in enumerate(image.shape):  # before nibabel allocates what the XML claims
            if sum(model.index_count for model in image.header.get_index_map(number).brain_models) not in (0, size):
                raise ValueError("its brain models do not fit its matrix")
        axes = tuple(image.header.get_axis(number) for number in range(2))
        if tuple(map(len, axes)) != image.shape:
            raise ValueError("its axes do not fit its matrix")
        places = {n: _places(name, n, axis) for n, axis in enumerate(axes) if isinstance(axis, BrainModelAxis)}
    if not places:
        raise InputError(
            f"{name}: neither of its axes holds voxels or vertices. Give a dscalar, dconn, dpconn or pdconn file."
        )
    return Matrix(name, image, axes, places)


def _places(name: str, number: int, axis: Any) -> Places:
    structure = np.asarray(axis.name, str)
    voxels = ~np.isin(structure, list(axis.nvertices))
    grid = checked_grid(name, axis.volume_shape, axis.affine, _ALIGNED) if voxels.any() else None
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


def column_names(axis: Any) -> tuple[str, ...] | None:
    """The names along an axis of parcels or maps; None if they are absent or Workbench's "#1", "#2", ..."""
    names = tuple(str(name or "").strip() for name in getattr(axis, "name", ()))
    blank = isinstance(axis, ScalarAxis) and all(
        name.lstrip("#") in ("", "None", str(n + 1)) and not name.isdigit() for n, name in enumerate(names)
    )
    return None if blank or not names else names
