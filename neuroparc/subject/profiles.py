"""Make profiles from a tractogram or a functional time series."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.data.targets import listing, repeated
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.atomic import staged_folder
from neuroparc.io.files import AnyPath, Source, name_of, refuse_foreign
from neuroparc.io.maps import read_seed, require_ending
from neuroparc.io.profiles import write_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.series import open_series, read_group_maps, read_target_atlas
from neuroparc.io.tables import read_label_names
from neuroparc.io.tractogram import is_tractogram

# What is given -> its methods, the default first.
_METHODS = {
    "a tractogram": ("passage", "start", "endpoint"),
    "a time series and --target-atlas": ("correlation",),
    "a time series and --maps": ("dual-regression", "sparse", "spatial-sparse"),
}
_RADIUS_MM = 4.0  # tck2connectome's: streamlines often stop just short of the grey matter


def profiles(
    source: Source,
    output: AnyPath | None = None,
    *,
    seed: Source | None = None,
    target_names: AnyPath | None = None,
    maps: Source | None = None,
    method: str | None = None,
    weights: AnyPath | None = None,
    radius: float | None = None,
    confounds: AnyPath | None = None,
    confound: Sequence[str] = (),
    high_pass: float | None = None,
    low_pass: float | None = None,
    tr: float | None = None,
    **reading: Any,
) -> Profiles:
    """Connectivity from each seed voxel to the regions of `target_atlas=`, or to each of the group `maps`.

    `source` is a .tck or .trk tractogram, or a NIfTI or CIFTI time series. The result goes straight into
    `parcellate` or `label`; with `output` it is also saved, as .nii.gz or .dscalar.nii with a .json beside it.
    """
    refuse_foreign(name_of(source))
    settings, tracts = Reading(**reading), is_tractogram(source)
    atlas = settings.target_atlas
    cleaning: dict[str, Any] = {"confounds": confounds, "high_pass": high_pass, "low_pass": low_pass, "tr": tr}
    given = list(_METHODS)[0 if tracts else 1 if maps is None else 2]
    method = method or _METHODS[given][0]
    if method not in _METHODS[given]:
        raise InputError(f"--method {method} does not apply to {given}. Give one of: {listing(_METHODS[given])}.")
    unused: dict[str, Any] = (
        {"maps": maps, "confound": confound or None, **cleaning} if tracts else {"weights": weights}
    )
    unused |= {} if method == "endpoint" else {"radius": radius}
    unused |= {} if maps is None or tracts else {"target_atlas": atlas}
    if options := [f"--{name.replace('_', '-')}" for name, value in unused.items() if value is not None]:
        raise InputError(f"{listing(options)} cannot be used with {given} and --method {method}. Leave that out.")
    if atlas is None and maps is None:
        raise InputError(f"{name_of(source)}: no targets are given. Give --target-atlas, or --maps for a time series.")
    if output is not None and any(_same_file(output, item) for item in (source, seed, atlas, maps)):
        raise InputError(f"{output}: the output would replace one of the inputs. Choose another name.")
    if tracts and seed is None:
        raise InputError(f"{source}: a tractogram does not say which voxels are the seed. Give a mask with --seed.")

    series = None if tracts else open_series(source, seed, settings)
    mask = read_seed(seed, settings) if series is None else series.seed
    if output is not None:
        require_ending(output, mask)
    if maps is None:
        sites, columns, targets = _regions(atlas, target_names)
    else:
        sites, columns, targets = _maps(maps, target_names)
    if series is None:
        from neuroparc.connectivity.tractogram import count_streamlines

        if mask.on_surface or sites.surface_sizes:
            raise InputError(f"{source}: streamlines are counted in voxels. Give the seed and the atlas as volumes.")
        reach = _RADIUS_MM if radius is None else radius
        values, _ = count_streamlines(name_of(source), mask, sites, columns, method, weights=weights, radius=reach)
        method = method if weights is None else f"weighted {method}"
    else:
        from neuroparc.connectivity.functional import Cleaning, connectivity

        owner = name_of(atlas if maps is None else maps)
        values = connectivity(series, sites, columns, targets, owner, method, Cleaning(**cleaning, columns=confound))
    scan = Profiles(values.astype(np.float32), mask, targets, not tracts, method, name_of(source))
    if output is not None:
        with staged_folder(Path(output).parent) as staged:
            write_profiles(scan, staged / Path(output).name)
    return scan


def _same_file(output: AnyPath, item: Source | None) -> bool:
    return item is not None and os.path.realpath(output) == os.path.realpath(name_of(item))


def _regions(atlas: Source, table: AnyPath | None) -> tuple[Sites, np.ndarray, Targets]:
    """An atlas's sites, the target number of each (-1 for none), and the targets. A table names and selects them."""
    sites, values, names = read_target_atlas(atlas)
    present = np.unique(values[values > 0])
    if table is not None:
        names = {label.index: label.name or str(label.index) for label in read_label_names(table)}
        if not len(present := present[np.isin(present, list(names))]):
            raise InputError(f"{table}: none of its values is in {name_of(atlas)}. Give the table of that atlas.")
        if absent := [names[value] for value in np.setdiff1d(list(names), present)]:
            warnings.warn(f"{name_of(atlas)} has no {listing(absent)}; they are left out.", InputWarning, stacklevel=3)
    kept, xyz = np.isin(values, present), None
    numbers = np.where(kept, present.searchsorted(values), -1)
    if sites.grid is not None and (sites.vertex[kept] < 0).all():
        sums = [np.bincount(numbers[kept], axis) for axis in sites.ijk[kept].T]
        xyz = sites.grid.world(np.column_stack(sums) / np.bincount(numbers[kept])[:, None])
    return sites, numbers, _targets([names.get(value, str(value)) for value in present.tolist()], table, xyz)


def _maps(source: Source, table: AnyPath | None) -> tuple[Sites, np.ndarray, Targets]:
    sites, maps, targets = read_group_maps(source)
    if table is None:
        return sites, maps, targets
    labels = read_label_names(table)
    if [label.index for label in labels] != list(range(1, len(targets) + 1)):
        raise InputError(f"{table}: {name_of(source)} has {len(targets)} maps. Give a row for each, indexed from 1.")
    return sites, maps, _targets([label.name or f"map-{label.index}" for label in labels], table)


def _targets(names: list[str], table: AnyPath | None, xyz: np.ndarray | None = None) -> Targets:
    if twice := repeated(names):
        raise InputError(f"{table}: more than one target is called {listing(twice)}. Give each its own name.")
    return Targets(tuple(names), xyz=xyz)
