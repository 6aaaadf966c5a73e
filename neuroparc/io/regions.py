"""The region of a target atlas that each dense column lies in."""

from __future__ import annotations

from typing import Any

import nibabel as nib
import numpy as np

from neuroparc.data.profiles import Sites
from neuroparc.data.targets import listing, repeated
from neuroparc.errors import InputError
from neuroparc.io.cifti import open_cifti
from neuroparc.io.files import Source, beside, name_of
from neuroparc.io.images import load_image
from neuroparc.io.maps import whole_labels
from neuroparc.io.nifti import open_volume, require_single
from neuroparc.io.tables import read_label_names

_OWNER = "the profile's targets"


def read_regions(source: Source, sites: Sites) -> tuple[np.ndarray, dict[int, str]]:
    """(n_targets,) region values, 0 for none, and their names: from a dlabel, or a .tsv of the same stem."""
    image, name = load_image(source), name_of(source)
    values, names = (
        _from_cifti(image, sites) if isinstance(image, nib.Cifti2Image) else (_from_volume(image, sites), {})
    )
    regions = whole_labels(values, image, "Give an atlas of whole numbers, resampled by nearest neighbour.")
    if not regions.any():
        raise InputError(f"{name}: none of the profile's columns lies in any of its regions. Check its space.")
    if table := beside(source, ".tsv"):
        names = {label.index: label.name for label in read_label_names(table) if label.name}
    if twice := repeated(names.get(value, str(value)) for value in np.unique(regions[regions > 0]).tolist()):
        raise InputError(f"{table or name}: more than one region is called {listing(twice)}. Give each its own name.")
    return regions, names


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
