"""Target atlases: the region that each voxel or vertex lies in, and what the regions are called."""

import os
import re
from contextlib import suppress
from typing import Any

import nibabel as nib
import numpy as np

from neuroparc.data.profiles import Sites
from neuroparc.data.targets import listing, repeated
from neuroparc.errors import InputError
from neuroparc.io.cifti import open_cifti
from neuroparc.io.files import AnyPath, Source, beside, name_of
from neuroparc.io.images import load_image
from neuroparc.io.maps import whole_labels
from neuroparc.io.nifti import open_volume, require_single
from neuroparc.io.tables import NoHeader, read_label_names, read_table
from neuroparc.io.zones import ATLASES, read_zones

_OWNER = "the profile's targets"
_BACKGROUND = re.compile(r"unknown|background|unlabel|clear label|medial.?wall|^(\?+|none|n/a|bg|0)$", re.IGNORECASE)
_CORTEX, _FIRST_CORTICAL_CODE = {"left": "ctx-lh", "right": "ctx-rh"}, 1000  # as FreeSurfer names and numbers it


def read_target_atlas(source: Source, table: AnyPath | None = None) -> tuple[Sites, np.ndarray, dict[int, str]]:
    """Every labelled voxel or vertex of an atlas, with what `read_regions` says of them."""
    image = load_image(source)
    if isinstance(image, nib.Cifti2Image):
        sites = open_cifti(image).read_maps()[0].canonical()
    else:
        volume = open_volume(image, check_forms=False)
        volume.require_single("a target atlas")
        sites = Sites.of_voxels(volume.grid, volume.where(lambda values: np.abs(values) > 0, "targets")[0])
        if not len(sites.ijk):
            raise InputError(f"{volume.name}: this atlas is zero everywhere. Check the file.")
    return sites, *read_regions(image, sites, table)


def read_regions(source: Source, sites: Sites, table: AnyPath | None = None) -> tuple[np.ndarray, dict[int, str]]:
    """Each site's region value, 0 for none, and their names: from `table`, a .tsv of the same stem, or a dlabel."""
    image, name = load_image(source), name_of(source)
    values, names = (
        _from_cifti(image, sites) if isinstance(image, nib.Cifti2Image) else (_from_volume(image, sites), {})
    )
    regions = whole_labels(values, image, "Give an atlas of whole numbers, resampled by nearest neighbour.")
    if not regions.any():
        raise InputError(f"{name}: none of the profile's columns lies in any of its regions. Check its space.")
    if table := table or beside(source, ".tsv"):
        names = read_region_names(table, regions, name)
    if twice := repeated(names.get(value, str(value)) for value in np.unique(regions[regions > 0]).tolist()):
        raise InputError(f"{table or name}: more than one region is called {listing(twice)}. Give each its own name.")
    return regions, names


def read_region_names(table: AnyPath, regions: np.ndarray, atlas: str) -> dict[int, str]:
    """Value -> name, from a label table or from the `left` and `right` codes of a zone table such as desikan."""
    if is_zone_table(table):
        return {
            code: f"{_CORTEX[side] if code >= _FIRST_CORTICAL_CODE else side}-{row.name}"
            for row in read_zones(table).rows
            for code, side in row.codes.items()
        }
    names = {label.index: label.name or str(label.index) for label in read_label_names(table, background=True)}
    first, last = min(names), max(names)
    if first == 0 and not _BACKGROUND.search(names[0]) and (regions == last + 1).any():
        raise InputError(
            f"{table}: it seems to count from 0, so each region would take the next one's name. Index 0 is "
            f"{names[0]}, and {atlas} has a value {last + 1} that the table lacks. Add 1 to every index."
        )
    from_two = _BACKGROUND.search(names[1]) if first == 1 else first == 2 and (regions == 1).any()
    if from_two and regions.max() == last - 1:
        raise InputError(
            f"{table}: it seems to count the background as 1, so each region would take the previous one's name. "
            f"Index 1 is {names.get(1, 'absent')}, and {atlas} has no value {last}. Subtract 1 from every index."
        )
    return {value: name for value, name in names.items() if value}


def is_zone_table(table: AnyPath) -> bool:
    """Whether this is one of our zone tables by name, or a file with the columns that give their codes."""
    if not os.path.isfile(table):
        return str(table).casefold() in ATLASES
    with suppress(NoHeader):
        return bool(read_table(table, ("name", "zone", "left", "right")))
    return False


def _from_volume(image: Any, sites: Sites) -> np.ndarray:
    volume, values, voxels = open_volume(image), np.zeros(len(sites.vertex)), sites.vertex < 0
    volume.require_single("a target atlas")
    if sites.grid is not None:
        volume.require_grid(sites.grid, _OWNER)
        values[voxels] = volume.take(volume.offsets(sites.grid, sites.ijk[voxels]))[:, 0]
    return values


def _from_cifti(image: Any, sites: Sites) -> tuple[np.ndarray, dict[int, str]]:
    cifti = open_cifti(image)
    axis, maps = cifti.site_axis, cifti.map_axis
    require_single(cifti.name, len(maps), "a target atlas")
    entries = maps.label[0] if isinstance(maps, nib.cifti2.LabelAxis) else {}
    return cifti.take(axis, cifti.find(axis, sites, _OWNER))[:, 0], {key: name for key, (name, _) in entries.items()}
