"""Functional time series in NIfTI or CIFTI, with their group maps and confounds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Sites, Targets
from neuroparc.data.targets import listing, repeated
from neuroparc.errors import InputError
from neuroparc.io.cifti import CiftiFile, column_names, open_cifti
from neuroparc.io.files import AnyPath, Source, name_of, parsing, read_text
from neuroparc.io.images import load_image
from neuroparc.io.maps import read_seed
from neuroparc.io.nifti import Volume, open_volume
from neuroparc.io.reading import Reading
from neuroparc.io.tables import column_name, read_table


@dataclass(frozen=True, eq=False)
class Series:
    """A run that is not yet read, and its seed."""

    file: Volume | CiftiFile
    seed: Seed

    def __len__(self) -> int:
        file = self.file
        return file.count if isinstance(file, Volume) else len(file.map_axis)

    def read(self, sites: Sites, owner: str) -> tuple[np.ndarray, np.ndarray]:
        """(n, t) values in the seed and (n_sites, t) at these sites, in one pass; zero at a site that it lacks."""
        file, seed = self.file, self.seed
        if isinstance(file, CiftiFile):
            axis = file.site_axis
            values = file.take(axis, np.append(file.find(axis, seed), file.find(axis, sites, owner)), np.float32)
        elif sites.grid is None or sites.surface_sizes:
            raise InputError(f"{owner}: it is on a surface, but {file.name} is a volume. Give both in one format.")
        else:
            file.require_grid(sites.grid, owner)
            offsets = np.append(file.offsets(seed.grid, seed.index), file.offsets(sites.grid, sites.ijk))
            values = file.take(offsets, np.float32)
        return values[: len(seed)], values[len(seed) :]


def open_series(source: Source, seed: Source | None, reading: Reading) -> Series:
    image, mask = load_image(source), None if seed is None else read_seed(seed, reading)
    if isinstance(image, nib.Cifti2Image):
        cifti = open_cifti(image)
        if len(cifti.sites) > 1:
            raise InputError(f"{cifti.name}: this is a connectome, not a time series. Give it to --profiles as it is.")
        return Series(cifti, cifti.seed(mask, reading)[0])
    volume = open_volume(image)
    if mask is None or mask.on_surface:
        raise InputError(f"{volume.name}: a volume does not say which voxels are the seed. Give a mask with --seed.")
    volume.require_grid(mask.grid)
    return Series(volume, mask)


def read_group_maps(source: Source) -> tuple[Sites, np.ndarray, Targets]:
    """Where maps such as those of a group ICA lie, their (n_sites, m) values, and their names."""
    image, names = load_image(source), None
    if isinstance(image, nib.Cifti2Image):
        cifti = open_cifti(image)
        sites, maps = cifti.read_maps(np.float32)
        maps, names = np.nan_to_num(maps, posinf=np.inf), column_names(cifti.map_axis)
    else:
        volume = open_volume(image)
        maps = volume.take(np.arange(math.prod(volume.grid.shape)), np.float32)
        np.nan_to_num(maps, copy=False, posinf=np.inf)
        (used,) = np.nonzero(maps.any(axis=1))
        ijk = np.column_stack(np.unravel_index(used, volume.grid.shape, order="F"))
        sites, maps = Sites.of_voxels(volume.grid, ijk), maps[used]
    if not maps.any() or np.abs(maps).max() >= np.finfo(np.float32).max:
        raise InputError(f"{name_of(source)}: these maps are all zero, or hold infinite values. Check the file.")
    if not names or not all(names) or repeated(names):
        names = tuple(f"map-{number + 1}" for number in range(maps.shape[1]))
    return sites, maps, Targets(names)


def read_confounds(path: AnyPath, columns: Sequence[str] = ()) -> np.ndarray:
    """(t, c) values from a table such as fMRIPrep's, or from bare numbers such as FSL's motion parameters.

    `columns` are names, in which * stands for any text. An absent value, as in the first row of a derivative,
    becomes its column's mean.
    """
    lines = [line for line in read_text(path).splitlines() if line.strip() and not line.startswith("#")]
    if lines and not re.search(r"[^\d\s,.eE+-]", lines[0]):
        if columns:
            raise InputError(f"{path}: its columns have no names. Leave out --confound, or add a header row.")
        with parsing(path, "a table of numbers"):
            return np.asarray_chkfinite(np.loadtxt(lines, delimiter="," if "," in lines[0] else None, ndmin=2))
    records = read_table(path)
    patterns = [column_name(name.strip()) for text in columns or "*" for name in text.split(",")]
    chosen = {pattern: [name for name in records[0] if name and fnmatchcase(name, pattern)] for pattern in patterns}
    if absent := [pattern for pattern, names in chosen.items() if not names]:
        raise InputError(
            f"{path}: it has no column {listing(absent)}. Give --confound among: {listing(records[0], 12)}."
        )
    names = list(dict.fromkeys(name for found in chosen.values() for name in found))
    if not columns:  # a column of remarks is no confound
        names = [name for name in names if any(re.search(r"\d", record[name]) for record in records)] or names
    values = np.ma.masked_invalid([[record.number(name) for name in names] for record in records])
    return values.filled(values.mean(axis=0).filled(0))
