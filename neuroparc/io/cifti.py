"""CIFTI-2 matrices. What an axis holds is decided by its type, never by the file's name or intent code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import OTHER_STRUCTURE, Sites
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.cifti_sites import common_structure, find_sites, read_sites, seed_among, short, structure_name
from neuroparc.io.files import Source, collecting, name_of, parsing, refuse
from neuroparc.io.images import load_image
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import exact_zeros
from neuroparc.io.reading import Reading

_BLOCK = 2**22  # values read at once


class UnclearSeed(InputError):
    """A sound file in which the seed could be any of several parts."""


@dataclass(frozen=True, eq=False)
class CiftiFile:
    """A CIFTI file with at least one axis of voxels or vertices, not yet read."""

    name: str
    image: Any
    axes: tuple[Any, ...]  # nibabel's two
    sites: dict[int, Sites]  # by axis number, for the brain-model axes

    def find(self, axis: int, wanted: Seed | Sites, owner: str = "the seed") -> np.ndarray:
        """The position on this axis of each voxel or vertex, or -1."""
        sites = Sites.of_seed(wanted) if isinstance(wanted, Seed) else wanted
        return find_sites(self.name, self.sites[axis], sites, owner)

    def seed(self, given: Seed | None, reading: Reading) -> tuple[Seed, int]:
        """The seed, which is the file's own unless one is given, and the axis that holds it."""
        if given is None:
            return self._own_seed(reading)
        if reading.structure is not None:
            given = self._within_structure(given, reading.structure)
        axis = self.axis_holding(given, reading)
        structure = given.structure or common_structure(self.sites[axis].structures[self.find(axis, given)])
        return replace(given, structure=structure), axis

    def axis_holding(self, seed: Seed, reading: Reading) -> int:
        """The axis that has every voxel or vertex of a seed."""
        found, mismatches = self._find_on_each_axis(seed)
        fewest = min(((positions < 0).sum() for positions in found.values()), default=len(seed))
        if fewest == len(seed):
            refuse(mismatches[:1])
        if fewest:
            raise InputError(
                f"{self.name}: it has no row for {fewest} of the seed's {len(seed)} voxels or vertices. "
                "Use a mask within the file's brain structures, or cut the mask to one with --structure."
            )
        return self._choose([axis for axis, positions in found.items() if (positions >= 0).all()], reading)

    def _find_on_each_axis(self, seed: Seed) -> tuple[dict[int, np.ndarray], list[str]]:
        """The seed's positions, and why some axes cannot hold it: the targets may well be on another grid."""
        found, mismatches = {}, list[str]()
        for axis in self.sites:
            with collecting(mismatches):
                found[axis] = self.find(axis, seed)
        return found, mismatches

    def _choose(self, axes: list[int], reading: Reading) -> int:
        """Of the axes that hold the seed: the one asked for, else the shorter, else axis 1 (Workbench's rows)."""
        if reading.seed_axis is None or len(self.sites) == 1:
            return min(axes, key=lambda axis: (len(self.axes[axis]), -axis))
        if reading.seed_axis not in axes:
            raise InputError(f"{self.name}: its axis {reading.seed_axis} does not hold the seed. Drop --seed-axis.")
        return reading.seed_axis

    def _own_seed(self, reading: Reading) -> tuple[Seed, int]:
        """The structure asked for, or the only one on an axis."""
        held = {axis: list(dict.fromkeys(sites.structures.tolist())) for axis, sites in self.sites.items()}
        choices = listing(dict.fromkeys(short(name) for names in held.values() for name in names), 25)
        if reading.structure is not None:
            wanted = structure_name(reading.structure)
            if not (axes := [axis for axis in held if wanted in held[axis]]):
                raise InputError(f"{self.name}: it has no {short(wanted)}. Give --structure one of: {choices}.")
            axis = self._choose(axes, reading)
        else:
            axes = [axis for axis in held if len(held[axis]) == 1]
            if len(axes) == 2 and reading.seed_axis is None and self.axes[0] != self.axes[1]:
                named = [a for a in axes if held[a] != [OTHER_STRUCTURE] and (self.sites[a].grid or reading.surface)]
                axes = named if len(named) == 1 else []
            if not axes:
                raise UnclearSeed(
                    f"{self.name}: it does not say which part is the seed. Give a mask with --seed, "
                    f"or --structure with one of: {choices}."
                )
            axis = self._choose(axes, reading)
            wanted = held[axis][0]
        return seed_among(self.name, self.sites[axis], self.sites[axis].structures == wanted, reading.surface), axis

    def _within_structure(self, seed: Seed, structure: str) -> Seed:
        """The part of a seed that this file puts in one structure."""
        wanted, keep = structure_name(structure), np.zeros(len(seed), bool)
        found, mismatches = self._find_on_each_axis(seed)
        for axis, positions in found.items():
            keep |= (positions >= 0) & (self.sites[axis].structures[positions] == wanted)
        if not keep.any():
            refuse(mismatches[:1])
            raise InputError(f"{self.name}: none of the seed is in its {short(wanted)}. Check --seed and --structure.")
        return Seed(seed.space, seed.index[keep], wanted)

    def blocks(self, axis: int, positions: np.ndarray) -> Iterator[tuple[Any, slice, np.ndarray]]:
        """(rows, columns, values) that tile the matrix whose row r is `positions[r]` on `axis`.

        Axis 0 is contiguous on disk, and only the part of the file that is needed is read.
        """
        data, (fast, slow) = self.image.dataobj, self.image.shape
        with parsing(self.name, "a CIFTI file"):
            if axis == 0:
                low, high = int(positions.min()), int(positions.max()) + 1
                step = max(1, _BLOCK // (high - low))
                for start in range(0, slow, step):
                    columns = slice(start, min(start + step, slow))
                    yield slice(None), columns, exact_zeros(data[low:high, columns][positions - low], self.image)
                return
            order, step = np.argsort(positions), max(1, _BLOCK // fast)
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

    @property
    def site_axis(self) -> int:
        """The one axis of voxels and vertices in a file of maps, such as a dscalar, dlabel or dtseries."""
        if len(self.sites) > 1:
            raise InputError(f"{self.name}: this is a dense connectome, but maps are needed. Give a dscalar or dlabel.")
        return next(iter(self.sites))

    @property
    def map_axis(self) -> Any:
        """nibabel's other axis in such a file."""
        return self.axes[1 - self.site_axis]

    def read_maps(self, dtype: type = np.float64) -> tuple[Sites, np.ndarray]:
        """Every site of such a file, and its (n, m) values."""
        axis = self.site_axis
        return self.sites[axis], self.take(axis, np.arange(len(self.axes[axis])), dtype)


def open_cifti(source: Source) -> CiftiFile:
    image, name = load_image(source), name_of(source)
    with parsing(name, "a CIFTI file"):
        if len(image.shape) != 2:
            raise InputError(f"{name}: it has {len(image.shape)} CIFTI axes. Give a file with two.")
        axes = tuple(image.header.get_axis(number) for number in range(2))
        if tuple(map(len, axes)) != image.shape:
            raise ValueError("its axes do not fit its matrix")
        sites = {}
        for number, axis in enumerate(axes):
            if isinstance(axis, BrainModelAxis):
                volume = image.header.get_index_map(number).volume
                exponent = volume.transformation_matrix_voxel_indices_ijk_to_xyz.meter_exponent if volume else -3
                sites[number] = read_sites(name, axis, 10.0 ** (exponent + 3))
    if not sites:
        raise InputError(
            f"{name}: neither of its axes holds voxels or vertices. Give a dscalar, dconn, dpconn or pdconn file."
        )
    return CiftiFile(name, image, axes, sites)


def column_names(axis: Any) -> tuple[str, ...] | None:
    """The names along an axis of parcels or maps; None if they are absent or Workbench's "#1", "#2", ..."""
    names = tuple(str(name).strip() for name in getattr(axis, "name", ()))
    return None if all(re.fullmatch(r"(#\d+|None)?", name) for name in names) else names
