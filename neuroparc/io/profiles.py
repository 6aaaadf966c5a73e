"""Profiles in any format, recognised from the file or folder itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.sides import side_of_name
from neuroparc.data.targets import annotate, find, listing, numbered, plain_name, pool, repeated, site_targets
from neuroparc.errors import InputError
from neuroparc.io.cifti import CiftiFile, column_names, open_cifti
from neuroparc.io.files import AnyPath, Source, beside, companion, name_of, parsing, path_of, read_json, write_json
from neuroparc.io.fsl_matrix import DOT, TEXT, first_present, read_dot, read_text_matrix
from neuroparc.io.images import load_image
from neuroparc.io.limits import require_within
from neuroparc.io.maps import read_seed, read_values, seed_masks, write_map
from neuroparc.io.probtrackx import LAST_LINE, counting_method, not_finite, read_target_volumes, target_files
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.regions import read_regions
from neuroparc.io.tables import read_targets
from neuroparc.io.tractogram import is_tractogram

if TYPE_CHECKING:
    from scipy import sparse

PROFILES, SEED = "profiles.nii.gz", "seed.nii.gz"  # in a folder of `write_with_seed`
_SIDECAR_KEY = "ConnectivityProfiles"
_NOISE = 1e-6  # of the largest value: a negative number this small is a zero that was rounded


def read_profiles(
    profiles: Source,
    seed: Source | None = None,
    *,
    targets: AnyPath | Targets | None = None,
    reading: Reading = PLAIN,
    loaded: Seed | None = None,
) -> Profiles:
    """Read one scan. `loaded` is what `seed` holds, where the caller has read it already."""
    table = targets if targets is None or isinstance(targets, Targets) else read_targets(targets)
    place = probtrackx_files(profiles)
    image = load_image(profiles) if place is None else None
    if seed is None and (reading.seed_value is not None or reading.seed_threshold is not None):
        raise InputError("--seed-value and --seed-threshold choose part of an image. Give that image with --seed.")
    if loaded is None and seed is not None:
        loaded = read_seed(seed, reading)
    if isinstance(image, nib.Cifti2Image):
        scan = _described(_read_cifti(open_cifti(image), loaded, reading), image)
    elif seed is None or loaded is None:
        raise InputError(
            f"{name_of(profiles)}: this format does not say which voxels are the seed. "
            "Give the seed mask with --seed, or in the cohort table's seed column."
        )
    elif place is None:
        values = read_values(image, loaded, dtype=np.float32)
        scan = _described(Profiles(values, loaded, numbered(values.shape[1]), source=name_of(profiles)), profiles)
    else:
        scan = _read_probtrackx(place, seed, loaded, table)
    scan = _checked(scan, counts_only=place is not None)
    if seed is not None:
        scan = replace(scan, flags=(*scan.flags, *_untracked_masks(scan, seed, reading)))
    if reading.target_atlas is not None and scan.targets.sites is not None:
        scan = pool(scan, *read_regions(reading.target_atlas, scan.targets.sites))
    return scan if table is None or scan.targets.sites is not None else _named(scan, table)


def probtrackx_files(source: Source) -> Path | dict[str, list[Path]] | None:
    """The per-target volumes or else the matrix that a path stands for; None for an image."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    with parsing(path, "a folder of profiles"):
        if not path.is_dir():
            name = path.name.removesuffix(".gz")
            if name.endswith(("_lengths", "_lengths.dot")):
                raise InputError(f"{path}: it holds path lengths, not connectivity. Give the file without _lengths.")
            if is_tractogram(path):
                raise InputError(f"{path}: this is a tractogram. Make profiles from it with `neuroparc profiles`.")
            path.stat()
            return path if name == TEXT or name.endswith((".dot", ".txt")) else None
        if found := target_files(path) or first_present(path, DOT, TEXT):
            return found
        if stack := first_present(path, "profiles.nii"):
            raise InputError(f"{path}: this is a folder. Give {stack} as the profiles, and the seed beside it.")
    raise InputError(
        f"{path}: it has no seeds_to_*.nii.gz, {DOT} or {TEXT}. "
        "Give the folder of a finished probtrackx2 run (--os2t or --omatrix2, from a seed volume), or an image file."
    )


def _read_probtrackx(
    place: Path | dict[str, list[Path]], source: Source, seed: Seed, table: Targets | None
) -> Profiles:
    folder = (place if isinstance(place, Path) else next(iter(place.values()))[0]).parent
    if seed.on_surface:
        raise InputError(f"{folder}: it is read for seed voxels, but the seed is on a surface. Convert it to CIFTI.")
    values: np.ndarray | sparse.csr_array
    if isinstance(place, dict):
        values, targets = read_target_volumes(place, seed)
    elif ".dot" in place.suffixes:
        values, targets = read_dot(place, source, seed)
    else:
        values, targets = read_text_matrix(place, source, seed, table)
    method = counting_method(folder, _stored(values))
    return Profiles(values, seed, targets, method=method, source=str(folder if isinstance(place, dict) else place))


def _read_cifti(cifti: CiftiFile, given: Seed | None, reading: Reading) -> Profiles:
    seed, axis = cifti.seed(given, reading)
    positions, other = cifti.find(axis, seed), cifti.axes[1 - axis]
    if columns := cifti.sites.get(1 - axis):
        targets, order = site_targets(columns)
        values = _sparse_rows(cifti, axis, positions)[:, order]
        values.sort_indices()
        return Profiles(values, seed, targets, source=cifti.name)
    if isinstance(other, nib.cifti2.LabelAxis):
        raise InputError(f"{cifti.name}: it holds labels, not connectivity. Give a dscalar, dconn, dpconn or pdconn.")
    names = tuple(map(plain_name, column_names(other) or ()))
    named = bool(names) and all(names) and not repeated(names)
    if len(set(names)) > 1 and not named:
        raise InputError(
            f"{cifti.name}: its targets' names are partly empty or repeated ({listing(map(repr, repeated(names)))}). "
            "Give each its own name (wb_command -set-map-names)."
        )
    targets = Targets(names) if named else numbered(len(other))
    return Profiles(cifti.take(axis, positions, np.float32), seed, targets, source=cifti.name)


def _sparse_rows(cifti: CiftiFile, axis: int, positions: np.ndarray) -> sparse.csr_array:
    from scipy import sparse

    blocks, rows, count = [], [], 0
    for where, _, block in cifti.blocks(axis, positions):
        with np.errstate(all="ignore"):
            blocks.append(sparse.csr_array(block.astype(np.float32)))
        rows.append(where)
        require_within(cifti.name, count := count + blocks[-1].nnz, "values in one scan")
    if axis == 0:
        return sparse.hstack(blocks, format="csr")
    stacked = sparse.vstack(blocks, format="csr")
    del blocks
    return stacked[np.argsort(np.concatenate(rows))]


def _stored(values: np.ndarray | sparse.csr_array) -> np.ndarray:
    return values if isinstance(values, np.ndarray) else values.data


def _checked(scan: Profiles, *, counts_only: bool) -> Profiles:
    stored = _stored(scan.values)
    if not np.isfinite(stored).all():
        with np.errstate(all="ignore"):
            raise not_finite(scan.source, np.isnan((scan.values * 0).sum(axis=1)), scan.seed)
    lowest = stored.min(initial=0)
    if scan.signed or lowest == 0:
        return scan
    if -lowest <= _NOISE * stored.max():
        np.maximum(stored, 0, out=stored)
        return scan
    if counts_only:
        raise InputError(
            f"{scan.source}: it holds negative values (down to {lowest:.3g}), which streamline counts cannot be. "
            "Use probtrackx2's own output, or resample it with linear interpolation."
        )
    return replace(scan, signed=True)


def _untracked_masks(scan: Profiles, seed: Source, reading: Reading) -> Iterator[str]:
    """A flag for each mask of a seed list whose own voxels have no streamlines."""
    if scan.seed.on_surface or len(masks := seed_masks(seed)) == 1:
        return
    grid, reached = scan.seed.grid, abs(scan.values).sum(axis=1) > 0
    parts = [read_seed(mask, reading) for mask in masks]
    voxels = [np.ravel_multi_index(tuple(grid.voxel(part.xyz).T), grid.shape) for part in (scan.seed, *parts)]
    member = np.array([np.isin(voxels[0], part) for part in voxels[1:]])
    for mask, own in zip(masks, member & (member.sum(axis=0) == 1), strict=True):
        if own.any() and not reached[own].any():
            yield f"No streamline comes from {Path(name_of(mask)).name}, a mask of the seed list. {LAST_LINE}"


def _named(scan: Profiles, table: Targets) -> Profiles:
    if scan.targets.named:
        targets, flags = annotate(scan.targets, table, scan.source), scan.flags
        sides = {None, *map(side_of_name, targets.names)}  # one table may list the targets of both hemispheres
        unfound = np.compress(find(table.names, targets.names) < 0, table.names).tolist()
        if absent := [name for name in unfound if sides == {None} or side_of_name(name) in sides]:
            flags += (
                f"The profiles have no {listing(absent)}, though the targets table lists it. "
                f"A file may be lost, or its mask left out of the tracking. {LAST_LINE}",
            )
        return replace(scan, targets=targets, flags=flags)
    if len(table) != len(scan.targets):
        raise InputError(
            f"{scan.source}: it has {len(scan.targets)} volumes, but the targets table names {len(table)}. "
            "List one target for each volume, in order."
        )
    return replace(scan, targets=replace(table, ordered=True))


def _described(scan: Profiles, source: Source) -> Profiles:
    """Add what the sidecar of `write_profiles` says. Another program's sidecar is left alone."""
    path = beside(source, ".json") or _shortened_sidecar(path_of(source))
    content = read_json(path) if path else None
    if not isinstance(content, dict) or _SIDECAR_KEY not in content:
        return scan
    with parsing(path, "the sidecar of these profiles", "Make the profiles again, or remove this file."):
        facts, targets, count = content[_SIDECAR_KEY], scan.targets, len(scan.targets)
        if facts["Names"] is not None:
            names, zones = tuple(map(str, facts["Names"])), facts["Zones"] and tuple(map(str, facts["Zones"]))
            if len(set(names)) != count or len(names) != count or len(zones or names) != count:
                raise ValueError(f"it names {len(names)} targets for {count} volumes")
            if targets.named and targets.names != tuple(map(plain_name, names)):
                raise ValueError("its names are not those in the image")
            xyz = facts["Centres"] and np.array(facts["Centres"], float).reshape(count, 3)
            targets = Targets(names, ordered=targets.ordered, zones=zones, xyz=xyz)
        return replace(
            scan,
            targets=targets,
            signed=bool(facts["Signed"]),
            method=facts["Method"] and str(facts["Method"]),
            flags=tuple(map(str, facts.get("Flags", ()))),
            caveats=tuple(map(str, facts.get("Caveats", ()))),
            directions=float(facts.get("Directions") or np.nan),
            scan_voxel_mm=float(facts.get("ScanVoxelMm") or np.nan),
        )


def _shortened_sidecar(image: Path | None) -> Path | None:
    """The first release described thal.pre.nii.gz in thal.json, as it did thal.post.nii.gz. It wrote no Flags."""
    ending = r"(\.[dp][a-z]+)?\.nii(\.gz)?"
    if image is None or not (name := re.fullmatch(f"(.+?){ending}", image.name, re.IGNORECASE)):
        return None
    path = image.with_name(f"{name[1]}.json")
    content = read_json(path) if os.path.isfile(path) else None
    facts = content.get(_SIDECAR_KEY) if isinstance(content, dict) else None
    if not isinstance(facts, dict) or "Flags" in facts:
        return None
    images = sorted(filter(re.compile(re.escape(name[1]) + ending, re.IGNORECASE).fullmatch, os.listdir(image.parent)))
    if len(images) > 1:
        raise InputError(
            f"{path}: it could describe any of {listing(images)}. Make these profiles again or, if it belongs to "
            f"{image.name}, rename it to {companion(image, '.json').name}."
        )
    return path


def write_profiles(profiles: Profiles, path: AnyPath) -> None:
    """Write a 4D stack or a .dscalar.nii, and beside it a .json with all else that `Profiles` holds.

    Both files are written in place, so `path` belongs in a staged folder.
    """
    path, targets = Path(path), profiles.targets
    if not isinstance(profiles.values, np.ndarray) or targets.sites is not None:
        raise InputError(f"{path}: a column per voxel cannot be saved as a stack. Pool them with --target-atlas.")
    facts: dict[str, Any] = {
        "Names": targets.names if targets.named else None,
        "Zones": targets.zones,
        "Centres": targets.xyz,
        "Signed": profiles.signed,
        "Method": profiles.method,
        "Flags": profiles.flags,
        "Caveats": profiles.caveats,
        "Directions": profiles.directions,
        "ScanVoxelMm": profiles.scan_voxel_mm,
    }
    write_map(path, profiles.seed, profiles.values.astype(np.float32), facts["Names"] or ())
    write_json(companion(path, ".json"), {_SIDECAR_KEY: facts})


def write_with_seed(profiles: Profiles, folder: Path) -> None:
    """Write profiles, and the mask of their seed, into a staged folder."""
    write_profiles(profiles, folder / PROFILES)
    write_map(folder / SEED, profiles.seed, np.ones(len(profiles.seed), np.uint8))
