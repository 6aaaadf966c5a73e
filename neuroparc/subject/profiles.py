"""Make profiles from a tractogram or a functional time series."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuroparc.checks.scan import check_scan, holds_both_sides
from neuroparc.connectivity.misfit import seed_misfits, tractogram_misfits
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.data.targets import listing, repeated
from neuroparc.errors import InputError, warn
from neuroparc.io.files import AnyPath, Source, companion, name_of, path_of, refuse_foreign
from neuroparc.io.maps import read_seed, require_ending
from neuroparc.io.outputs import Output, digest, guard_file
from neuroparc.io.profiles import write_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.regions import is_zone_table, read_target_atlas
from neuroparc.io.result import seed_digest
from neuroparc.io.series import open_series, read_group_maps
from neuroparc.io.tables import read_label_names
from neuroparc.io.tractogram import grid_centre, is_tractogram

_TRACTOGRAM, _REGIONS, _MAPS = "a tractogram", "a time series and --target-atlas", "a time series and --maps"
_CLEANING = ("confounds", "confound", "high_pass", "low_pass", "tr")
# What is given -> its methods, the default first.
_METHODS = {
    _TRACTOGRAM: ("passage", "start", "endpoint"),
    _REGIONS: ("correlation",),
    _MAPS: ("dual-regression", "sparse", "spatial-sparse"),
}
# What is given, or a method -> the options that go with it.
_OPTIONS = {
    _TRACTOGRAM: ("target_atlas", "weights"),
    _REGIONS: ("target_atlas", *_CLEANING),
    _MAPS: ("maps", *_CLEANING),
    "start": ("start_points",),
    "endpoint": ("radius",),
}
_RADIUS_MM = 4.0  # tck2connectome's: streamlines often stop just short of the grey matter
_MOST_UNMATCHED = 0.25  # a table may select from an atlas, or cover more than it, but not both by this much


class TargetMaps(NamedTuple):
    """Where the targets lie."""

    sites: Sites
    columns: np.ndarray  # each site's target number, -1 for none; for group maps, their (n_sites, n_targets) values
    targets: Targets
    flags: tuple[str, ...] = ()


def profiles(
    source: Source,
    output: AnyPath | None = None,
    *,
    seed: Source | None = None,
    target_atlas: Source | None = None,
    target_names: AnyPath | None = None,
    maps: Source | None = None,
    method: str | None = None,
    weights: AnyPath | None = None,
    radius: float | None = None,
    start_points: AnyPath | None = None,
    confounds: AnyPath | None = None,
    confound: str | Sequence[str] = (),
    high_pass: float | None = None,
    low_pass: float | None = None,
    tr: float | None = None,
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    overwrite: bool = False,
) -> Profiles:
    """Connectivity from each seed voxel to the regions of an atlas, or to each of some group maps.

    The result goes straight into `parcellate` or `label`. What looks unlikely is in its `flags`, is given as a
    warning, and flags every result made from it.

    source: a .tck, .trk or .trx tractogram, or a NIfTI or CIFTI time series.
    output: a .nii.gz or .dscalar.nii to write, with a .json beside it.
    seed: the seed's mask. A CIFTI time series may use `structure` instead.
    target_atlas: a label image whose regions are the targets.
    target_names: a table that names and selects the regions, or names the maps; or "desikan" or "destrieux".
    maps: group maps, which are the targets of dual regression.
    method: "passage", "start" or "endpoint" for a tractogram, "correlation" for a time series with an atlas,
        and "dual-regression", "sparse" or "spatial-sparse" with maps. The first of each is the default.
    weights: a weight for each streamline, from tcksift2.
    radius: how far, in millimetres, an end point may be from its target; 4 by default.
    start_points: where each streamline was seeded, from tckgen -output_seeds; by default its first point.
    confounds: a table of signals to remove, with a row for each volume.
    confound: the columns of that table to use, in which * stands for any text; all by default.
    high_pass: remove changes slower than this many Hz.
    low_pass: remove changes faster than this many Hz.
    tr: the repetition time in seconds, which the filters need.
    seed_value: the seed is this label, or these labels, of a segmentation.
    seed_threshold: the seed is everything above this value.
    structure: the seed's CIFTI structure, such as "thalamus_left".
    seed_axis: the seed's axis in a dense connectome; a time series has only one.
    surface: the GIFTI mesh of a seed on surface vertices.
    overwrite: also replace files that were edited, or that another run or program wrote.
    """
    name = name_of(source)
    refuse_foreign(name)
    given = _TRACTOGRAM if is_tractogram(source) else _REGIONS if maps is None else _MAPS
    options = {"target_atlas": target_atlas, "maps": maps, "weights": weights, "radius": radius}
    options |= {"start_points": start_points, "confounds": confounds, "confound": confound or None}
    options |= {"high_pass": high_pass, "low_pass": low_pass, "tr": tr}
    method = _method(given, method, [option for option, value in options.items() if value is not None])
    if (target_image := target_atlas if maps is None else maps) is None:
        raise InputError(f"{name}: no targets are given. Give --target-atlas, or --maps for a time series.")

    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface)
    if given != _TRACTOGRAM:
        series = open_series(source, seed, reading)
        mask = series.seed
    elif seed is None:
        raise InputError(f"{name}: a tractogram does not say which voxels are the seed. Give a mask with --seed.")
    else:
        mask = read_seed(seed, reading)
    inputs = (seed, target_image, target_names, weights, start_points, confounds, surface)
    guard = None if output is None else _guard(Path(output), source, mask, inputs, overwrite)
    where = atlas_targets(target_image, target_names, mask) if maps is None else _map_targets(maps, target_names)

    if given == _TRACTOGRAM:
        reach = _RADIUS_MM if radius is None else radius
        scan = tractogram_profiles(name, mask, where, method, weights, reach, start_points)
    else:
        from neuroparc.connectivity.functional import Cleaning, connectivity

        cleaning = Cleaning(confounds, [confound] if isinstance(confound, str) else confound, high_pass, low_pass, tr)
        values = connectivity(
            series, where.sites, where.columns, where.targets, name_of(target_image), method, cleaning
        )
        scan = Profiles(values.astype(np.float32), mask, where.targets, signed=True, method=method, source=name)

    scan = replace(scan, flags=(*where.flags, *scan.flags, *check_scan(scan, bilateral=True)))
    for flag in scan.flags:
        warn(f"{flag} Results from these profiles will be flagged.")
    if holds_both_sides(mask):
        warn("The seed holds a structure of both hemispheres. Label one side at a time, each with its own mask.")
    if guard is not None:
        with guard.writing() as path:
            write_profiles(scan, path)
    return scan


def _method(given: str, method: str | None, options: list[str]) -> str:
    """The method asked for or the default, once it and these options are known to suit what is given."""
    method = method or _METHODS[given][0]
    if method not in _METHODS[given]:
        raise InputError(f"--method {method} does not apply to {given}. Give one of: {listing(_METHODS[given])}.")
    allowed = _OPTIONS[given] + _OPTIONS.get(method, ())
    if unused := [f"--{option.replace('_', '-')}" for option in options if option not in allowed]:
        raise InputError(f"{listing(unused)} cannot be used with {given} and --method {method}. Leave that out.")
    return method


def _guard(output: Path, source: Source, seed: Seed, inputs: Sequence[Source | None], overwrite: bool) -> Output:
    """People may share a seed in a template, so the source's path tells them apart."""
    require_ending(output, seed)
    path = path_of(source)
    scan = None if path is None else digest(os.path.relpath(os.path.realpath(path), os.path.realpath(output.parent)))
    return guard_file(
        output,
        "profiles",
        beside=[companion(output, ".json").name],
        identity={"seed": seed_digest(seed), "scan": scan},
        inputs=[path_of(item) for item in (source, *inputs) if item is not None],
        overwrite=overwrite,
    )


def tractogram_profiles(
    path: str,
    seed: Seed,
    where: TargetMaps,
    method: str = "passage",
    weights: AnyPath | None = None,
    radius: float = _RADIUS_MM,
    start_points: AnyPath | None = None,
) -> Profiles:
    from neuroparc.connectivity.tractogram import count_streamlines

    if seed.on_surface or where.sites.surface_sizes:
        raise InputError(f"{path}: streamlines are counted in voxels. Give the seed and the atlas as volumes.")
    counts, tips = count_streamlines(
        path, seed, where.sites, where.columns, method, weights=weights, radius=radius, start_points=start_points
    )
    flags = tractogram_misfits(tips.reshape(-1, 3), seed, where.sites, where.columns >= 0, grid_centre(path))
    method = method if weights is None else f"weighted {method}"
    return Profiles(counts.astype(np.float32), seed, where.targets, method=method, source=path, flags=tuple(flags))


def atlas_targets(atlas: Source, table: AnyPath | None, seed: Seed | None = None) -> TargetMaps:
    """The regions of an atlas as targets. A table names and selects them, and a seed is held against the atlas."""
    sites, values, names = read_target_atlas(atlas, table)
    present = every = np.unique(values[values > 0])
    flags = [] if seed is None else list(seed_misfits(seed, sites, values))
    if table is not None:
        if not len(present := every[np.isin(every, list(names))]):
            raise InputError(f"{table}: none of its values is in {name_of(atlas)}. Give the table of that atlas.")
        if absent := [names[value] for value in np.setdiff1d(list(names), present)]:
            text = f"The atlas has no {listing(absent)}, which the table of names lists"
            if is_zone_table(table):  # it lists the regions of every release of its atlas
                logging.getLogger(__name__).info("%s; they are left out.", text)
            elif len(present) < (1 - _MOST_UNMATCHED) * min(len(names), len(every)):
                flags.append(f"{text}, and many of its own values have no name. The table may be another atlas's.")
            else:
                warn(f"{text}; they are left out.")
    kept, xyz = np.isin(values, present), None
    numbers = np.where(kept, present.searchsorted(values), -1)
    if sites.grid is not None and (sites.vertex[kept] < 0).all():
        sums = [np.bincount(numbers[kept], axis) for axis in sites.ijk[kept].T]
        xyz = sites.grid.world(np.column_stack(sums) / np.bincount(numbers[kept])[:, None])
    targets = Targets(tuple(names.get(value, str(value)) for value in present.tolist()), xyz=xyz)
    return TargetMaps(sites, numbers, targets, tuple(flags))


def _map_targets(source: Source, table: AnyPath | None) -> TargetMaps:
    sites, maps, targets = read_group_maps(source)
    if table is None:
        return TargetMaps(sites, maps, targets)
    labels = read_label_names(table)
    if [label.index for label in labels] != list(range(1, len(targets) + 1)):
        raise InputError(f"{table}: {name_of(source)} has {len(targets)} maps. Give a row for each, indexed from 1.")
    names = tuple(label.name or f"map-{label.index}" for label in labels)
    if twice := repeated(names):
        raise InputError(f"{table}: more than one target is called {listing(twice)}. Give each its own name.")
    return TargetMaps(sites, maps, Targets(names))
