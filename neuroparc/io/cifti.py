"""CIFTI-2 matrices. What an axis holds is decided by its type, never by the file's name or intent code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.cifti2 import BrainModelAxis

from neuroparc.data.geometry import Seed
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.cifti_places import OTHER, Places, read_places, short, structure_name
from neuroparc.io.files import Source, collecting, name_of, parsing, refuse
from neuroparc.io.images import load_image
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import exact_zeros
from neuroparc.io.reading import Reading

_BLOCK = 2**22  # values read at once


class UnclearSeed(InputError):
    """A sound file in which the seed could be any of several parts."""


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
            raise UnclearSeed(
                f"{self.name}: it does not say which part is the seed. Give a mask with --seed, "
                f"or --structure with one of: {held}."
            )
        places = self.choose(holding, reading)
        return places.seed(np.ones(len(places.vertex), bool), reading), places

    def holding(self, seed: Seed, reading: Reading) -> Places:
        """The axis that has every voxel or vertex of a given seed."""
        lacking, mismatches = {}, list[str]()
        for places in self.places.values():
            with collecting(mismatches):  # the targets may well be on another grid
                lacking[places] = int((places.find(seed) < 0).sum())
        fewest = min(lacking.values(), default=len(seed))
        if fewest == len(seed):
            refuse(mismatches[:1])
        if fewest:
            raise InputError(
                f"{self.name}: it has no row for {fewest} of the seed's {len(seed)} voxels or vertices. "
                "Use a mask within the file's brain structures, or cut the mask to one with --structure."
            )
        return self.choose([places for places, count in lacking.items() if not count], reading)

    def within_structure(self, seed: Seed, structure: str) -> Seed:
        """The part of a seed that this file puts in one structure."""
        wanted, keep = structure_name(structure), np.zeros(len(seed), bool)
        mismatches: list[str] = []
        for places in self.places.values():
            with collecting(mismatches):
                positions = places.find(seed)
                keep |= (positions >= 0) & (places.structure[positions] == wanted)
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

    def maps(self) -> Places:
        """The one axis of places in a file of maps, such as a dscalar, dlabel or dtseries."""
        if len(self.places) > 1:
            raise InputError(f"{self.name}: this is a dense connectome, but maps are needed. Give a dscalar or dlabel.")
        return next(iter(self.places.values()))


def open_matrix(source: Source) -> Matrix:
    image, name = load_image(source), name_of(source)
    with parsing(name, "a CIFTI file"):
        if len(image.shape) != 2:
            raise InputError(f"{name}: it has {len(image.shape)} CIFTI axes. Give a file with two.")
        axes = tuple(image.header.get_axis(number) for number in range(2))
        if tuple(map(len, axes)) != image.shape:
            raise ValueError("its axes do not fit its matrix")
        places = {}
        for number, axis in enumerate(axes):
            if isinstance(axis, BrainModelAxis):
                volume = image.header.get_index_map(number).volume
                exponent = volume.transformation_matrix_voxel_indices_ijk_to_xyz.meter_exponent if volume else -3
                places[number] = read_places(name, number, axis, 10.0 ** (exponent + 3))
    if not places:
        raise InputError(
            f"{name}: neither of its axes holds voxels or vertices. Give a dscalar, dconn, dpconn or pdconn file."
        )
    return Matrix(name, image, axes, places)


def column_names(axis: Any) -> tuple[str, ...] | None:
    """The names along an axis of parcels or maps; None if they are absent or Workbench's "#1", "#2", ..."""
    names = tuple(str(name).strip() for name in getattr(axis, "name", ()))
    return None if all(re.fullmatch(r"(#\d+|None)?", name) for name in names) else names
