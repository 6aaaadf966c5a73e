"""Seeds, and maps on a seed: labels, atlases and any other values, in NIfTI, MGZ or CIFTI."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import FileBasedImage

from neuroparc.data.geometry import CORNERS, Grid, Seed
from neuroparc.data.labels import MAX_LABEL, label_table
from neuroparc.data.profiles import Sites
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.cifti import open_cifti
from neuroparc.io.cifti_sites import seed_among, structure_name
from neuroparc.io.cifti_writer import label_image, scalar_image
from neuroparc.io.files import AnyPath, Source, name_of, parsing, refuse_foreign
from neuroparc.io.images import load_image
from neuroparc.io.limits import TooLarge
from neuroparc.io.nifti import GridMismatch, Volume, data_scaling, open_volume, require_single
from neuroparc.io.nifti_writer import volume_image, write_volume
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.tables import read_list

_NEAR_WHOLE = 1e-3  # a label this close to a whole number is that number
_COARSEST_STEP = 0.1  # of a scaled integer type; with wider steps, a label cannot be told from a fraction
_NOISE = 1e-6  # relative; float32 rounding must not carry a value over a threshold
_OVERSHOOT = 0.15  # spline interpolation takes a probability this far outside 0 to 1
_IMAGE_NAME = re.compile(r"\.(nii|gz|mg[hz]|hdr|img|gii|head|par)$", re.IGNORECASE)
_CIFTI_ENDINGS = (".dscalar.nii", ".dlabel.nii")


def _above(values: np.ndarray, threshold: float) -> np.ndarray:
    return values > np.float64(threshold + _NOISE * max(1, abs(threshold)))


def _tolerance(image: Any) -> float:
    step = abs(data_scaling(image)[0])
    return max(_NEAR_WHOLE, 0.51 * step) if step <= _COARSEST_STEP else _NEAR_WHOLE


def _chosen(values: np.ndarray, image: Any, reading: Reading) -> np.ndarray:
    """Which values belong to the seed. NaN never does."""
    if reading.seed_threshold is not None:
        return _above(values, reading.seed_threshold)
    if reading.seed_value is not None:
        near = [np.abs(values - float(value)) <= _tolerance(image) for value in np.atleast_1d(reading.seed_value)]
        return np.any(near, axis=0)
    return (values > _NEAR_WHOLE) | (values < -_NEAR_WHOLE)


def _require_mask(name: str, values: np.ndarray, image: Any, reading: Reading) -> None:
    """`values` are those chosen. Unless the user said how to choose, they must be all one."""
    rule = None
    if reading.seed_threshold is not None:
        rule = f"is above --seed-threshold {reading.seed_threshold}"
    elif reading.seed_value is not None:
        rule = f"has --seed-value {listing(np.atleast_1d(reading.seed_value))}"
    if not len(values):
        raise InputError(f"{name}: the seed is empty, as no voxel {rule or 'is non-zero'}. Check how it was made.")
    if rule or np.allclose(values, values[0], rtol=0, atol=2 * _NEAR_WHOLE):
        return
    if np.allclose(values, np.rint(values), rtol=0, atol=_tolerance(image)):
        found = listing(f"{value:.0f}" for value in np.unique(np.rint(values)))
        raise InputError(
            f"{name}: it holds several labels ({found}), not one mask. "
            "Choose the seed with --seed-value N, or take them all with --seed-threshold 0."
        )
    raise InputError(
        f"{name}: it holds fractions from {values.min():.3g} to {values.max():.3g}, like a probability map. "
        "Say where the seed ends with --seed-threshold T."
    )


def _is_list(source: AnyPath) -> bool:
    """A list of masks may have any name, but no image is free of zero bytes."""
    if _IMAGE_NAME.search(os.fspath(source)):
        return False
    refuse_foreign(source)
    with parsing(source, "a seed mask"), open(source, "rb") as stream:
        return Path(source).suffix.lower() == ".txt" or b"\0" not in stream.read(1024)


def seed_masks(source: Source) -> list[Source]:
    """The masks of a seed: itself, or those in a text file such as probtrackx2 takes, relative to that file."""
    if isinstance(source, FileBasedImage) or not _is_list(source):
        return [source]

    def mask(entry: str) -> Path:
        spellings = [Path(source).parent / (entry + ending) for ending in ("", ".nii.gz", ".nii")]  # FSL allows each
        return next(filter(os.path.isfile, spellings), spellings[0])

    masks: list[Source] = []
    for entry in read_list(source):
        words = [mask(word) for word in entry.split()]
        masks += words if all(map(os.path.isfile, words)) else [mask(entry)]
    if not masks:
        raise InputError(f"{source}: this list of seed masks is empty. Put one mask on each line.")
    return masks


def _mask_voxels(volume: Volume, reading: Reading) -> np.ndarray:
    volume.require_single("a seed")
    try:
        ijk, values = volume.where(lambda values: _chosen(values, volume.image, reading), "seed voxels")
    except TooLarge as error:
        raise TooLarge(f"{error} To take part of an image, give --seed-value or --seed-threshold.") from None
    _require_mask(volume.name, values, volume.image, reading)
    return ijk


def read_seed(source: Source, reading: Reading = PLAIN) -> Seed:
    """A mask, part of a segmentation or probability map, a list of masks, or a CIFTI ROI."""
    image, *others = map(load_image, seed_masks(source))
    if isinstance(image, nib.Cifti2Image) and not others:
        cifti = open_cifti(image)
        require_single(cifti.name, len(cifti.map_axis), "a seed")
        sites, values = cifti.read_maps()
        keep = _chosen(values[:, 0], image, reading)
        if reading.structure is not None:
            keep &= sites.structures == structure_name(reading.structure)
        _require_mask(cifti.name, values[keep, 0], image, reading)
        return seed_among(cifti.name, sites, keep, reading.surface)
    first = open_volume(image)
    ijk = _mask_voxels(first, reading)
    for volume in map(open_volume, others):
        volume.require_grid(first.grid, first.name)
        ijk = np.unique(np.vstack([ijk, volume.grid.reindex(_mask_voxels(volume, reading), first.grid)]), axis=0)
    return Seed.of_voxels(first.grid, ijk)


def read_values(source: Source, seed: Seed, *, partial: bool = False, dtype: type = np.float64) -> np.ndarray:
    """(n, m) values of every map in a file, as they are. With `partial`, CIFTI may cover only part of the seed."""
    image = load_image(source)
    if isinstance(image, nib.Cifti2Image):
        cifti = open_cifti(image)
        positions = cifti.find(cifti.site_axis, seed)
        if not (positions >= 0).any() or not partial:
            cifti.axis_holding(seed, PLAIN)
        return cifti.take(cifti.site_axis, positions, dtype)
    volume = open_volume(image)
    if not isinstance(seed.space, Grid):
        raise InputError(f"{volume.name}: this is a volume, but the seed is on a surface. Give a CIFTI file.")
    volume.require_grid(seed.space)
    return volume.take(volume.offsets(seed.space, seed.index), dtype)


def whole_labels(values: np.ndarray, image: Any, fix: str) -> np.ndarray:
    """Label values as integers, rounded and never truncated. NaN is background."""
    values = np.where(np.isnan(values), 0, values)
    whole = np.rint(values)
    if (wrong := (whole < 0) | (whole > MAX_LABEL)).any():
        raise InputError(
            f"{name_of(image)}: it holds the label {values[wrong][0]:g}. "
            f"Number the labels from 1 to {MAX_LABEL}, with 0 for none."
        )
    if (wrong := np.abs(values - whole) > _tolerance(image) + _NOISE * whole).any():
        raise InputError(
            f"{name_of(image)}: it holds fractions such as {values[wrong][0]:.9g}, so its labels are ambiguous. {fix}"
        )
    return whole.astype(np.int64)


def read_labels(source: Source, seed: Seed, threshold: float | None = None, *, any_grid: bool = False) -> np.ndarray:
    """(n,) the user's label values; or, with a threshold, 1 for what is above it.

    With `any_grid`, each seed voxel takes the label at its centre from any image in the seed's space.
    """
    image = load_image(source)
    values = _nearest(open_volume(image), seed) if any_grid else read_values(image, seed, partial=True)
    require_single(name_of(image), values.shape[1], "a label image")
    if threshold is not None:
        return _above(values[:, 0], threshold).astype(np.int64)
    fix = "Use whole numbers (resample labels by nearest neighbour), or make one structure with --label-threshold T."
    return whole_labels(values[:, 0], image, fix)


def _require_same_space(volume: Volume, seed: Seed) -> None:
    if (grid := volume.grid).in_template != seed.grid.in_template:
        raise GridMismatch(
            f"{volume.name}: its grid differs from the seed's, and it is in {grid.space} while the seed is in "
            f"{seed.grid.space}. Warp it into the seed's space, or correct the code in its header."
        )


def _nearest(volume: Volume, seed: Seed) -> np.ndarray:
    """(n, m) values of the voxels that hold the centres of the seed's, with zero beyond the image."""
    _require_same_space(volume, seed)
    grid = volume.grid.canonical  # so that a centre on a border falls to the same side in any axis order
    ijk = grid.voxel(seed.xyz + 1e-3)
    if not (inside := ((ijk >= 0) & (ijk < grid.shape)).all(axis=1, keepdims=True)).any():
        raise InputError(f"{volume.name}: it does not reach the seed. Give labels in the segmentation's space.")
    return volume.take(volume.offsets(grid, ijk * inside)) * inside


def _interpolated(volume: Volume, seed: Seed) -> np.ndarray:
    """(n, m) values at the seed's voxels by trilinear interpolation, with zero beyond the image."""
    _require_same_space(volume, seed)
    grid = volume.grid
    logging.getLogger(__name__).info("%s is on another grid, and was interpolated at the seed's voxels.", volume.name)
    position = nib.affines.apply_affine(np.linalg.inv(grid.affine), seed.xyz)[:, None]
    corners = np.floor(position).astype(np.int64) + CORNERS
    weights = (1 - np.abs(position - corners)).prod(axis=2) * ((corners >= 0) & (corners < grid.shape)).all(axis=2)
    offsets = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), grid.shape, mode="clip", order="F")
    return np.einsum("nc,ncm->nm", weights, np.nan_to_num(volume.take(offsets)).reshape(*weights.shape, -1))


def read_atlas(source: Source, seed: Seed) -> np.ndarray:
    """(n, m) prior probabilities, interpolated if they are on another grid in the seed's space. NaN is background."""
    try:
        values = read_values(source, seed, partial=True)
    except GridMismatch:
        if isinstance(load_image(source), nib.Cifti2Image):
            raise
        values = _interpolated(open_volume(source, check_forms=False), seed)
    values[np.isnan(values)] = 0
    if values.min() < -_OVERSHOOT or values.max() > 1 + _OVERSHOOT:
        raise InputError(
            f"{name_of(source)}: it holds values from {values.min():.4g} to {values.max():.4g}, but an atlas holds "
            "probabilities from 0 to 1, one volume for each label. Divide percentages by 100 (fslmaths -div 100)."
        )
    if values.max() <= 0:
        raise InputError(f"{name_of(source)}: this atlas is zero all over the seed. Check its side and registration.")
    return values.clip(0, 1)


def image_of(seed: Seed, values: np.ndarray) -> Any:
    """(n,) or (n, m) values as a NIfTI image on the seed's own grid, or as a dscalar for a surface seed."""
    return scalar_image(Sites.of_seed(seed), values) if seed.on_surface else volume_image(seed, values)


def require_ending(path: AnyPath, seed: Seed) -> None:
    name = Path(path).name.lower()
    endings = _CIFTI_ENDINGS if seed.on_surface else (".nii.gz", ".nii", *_CIFTI_ENDINGS)
    if not name.endswith(endings):
        raise InputError(f"{path}: this map cannot be saved under that name. End it in one of: {listing(endings)}.")


def write_map(path: AnyPath, seed: Seed, values: np.ndarray, names: Sequence[str] = ()) -> None:
    """Save (n,) or (n, m) values as the path's ending says: .nii.gz, .nii, .dscalar.nii or .dlabel.nii."""
    require_ending(path, seed)
    path, name = Path(path), Path(path).name.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".dlabel.nii"):
        label_image(Sites.of_seed(seed), values, label_table(np.unique(values))).to_filename(path)
    elif name.endswith(".dscalar.nii"):
        scalar_image(Sites.of_seed(seed), values, names).to_filename(path)
    else:
        write_volume(path, seed.grid, seed.index, values)


def write_site_maps(stem: AnyPath, sites: Sites, values: np.ndarray, names: Sequence[str]) -> None:
    """Save (n_targets, m) values where dense columns lie: `stem.dscalar.nii` for CIFTI sites, else `stem.nii.gz`."""
    if sites.structure is None and sites.grid is not None:
        write_volume(Path(f"{stem}.nii.gz"), sites.grid, sites.ijk, values)
    else:
        scalar_image(sites, values, names).to_filename(f"{stem}.dscalar.nii")
