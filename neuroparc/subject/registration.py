"""Whether a chain of transforms can be the one that takes a seed to the reference."""

import math
import os
import re
from collections.abc import Sequence
from shlex import quote

import numpy as np

from neuroparc.data.geometry import CORNERS, Grid, Seed
from neuroparc.errors import InputError
from neuroparc.io.nifti import Volume
from neuroparc.io.transforms import Transform
from neuroparc.method.resample import DisplacementField, Linear, chain, rotation_degrees

_SAME_VIEW_MM = 4  # between the corners of two fields of view
_EDITIONS_MM = 10  # those of the MNI152 template differ by up to 8
_MOST_FOLDED = 0.01  # of the seed
_MOST_VOLUME_CHANGE = 5  # a newborn's brain has about a third of an adult's volume
_MOST_DEGREES = 135
_PROBE_MM = 4
_SMALLEST_HEAD_MM3 = 8e5
_CRANIUM_MM = 130  # from the top of the head; the neck below it is in some scans and not in others
_CENTRAL_MM, _OFF_CENTRE_MM = 22, 35  # from the middle of the cranium; a thalamus lies about 15 mm from it
UNALIGNED_FIX = "The two images are not aligned: register them, and give the registration with --transform."
DIRECTION_FIX = (
    "Check that each transform leads from the result towards the reference, and that the one nearest the reference "
    "comes first. '[FILE,1]' inverts a matrix."
)


def names(steps: Sequence[Transform]) -> str:
    """How a message names a chain."""
    return " and ".join(dict.fromkeys(step.name for step in steps)) or "With no --transform"


def require_forwards(steps: Sequence[Transform], start: Grid, reference: Grid) -> None:
    """Refuse a chain whose recorded grids show that it does not run from `start` to `reference`."""
    if not steps or _same_view(steps[0].target, reference):
        return
    first, last = steps[0], steps[-1]
    if _same_view(first.target, start) or (_same_view(last.source, reference) and not _same_view(last.source, start)):
        raise InputError(f"{names(steps)}: the grids that it records show that it runs backwards. {DIRECTION_FIX}")
    is_field = isinstance(first.point_map, DisplacementField)
    if is_field and first.target and (_same_view(start, reference) or not _may_share_space(first.target, reference)):
        raise InputError(
            f"{first.name}: this field leads to another image ({first.target}) than the reference ({reference}), so "
            "it seems to run backwards. Give the opposite warp, or the registration's fixed image as the reference."
        )


def _corners(grid: Grid) -> np.ndarray:
    return grid.canonical.world(CORNERS * np.array(grid.canonical.shape) - 0.5)


def _same_view(grid: Grid | None, other: Grid, tolerance_mm: float = _SAME_VIEW_MM) -> bool:
    """Whether both grids cover the same box, whatever their voxels' size."""
    return grid is not None and bool(np.abs(_corners(grid) - _corners(other)).max() < tolerance_mm)


def _may_share_space(fixed: Grid, reference: Grid) -> bool:
    """Whether the reference looks like the fixed image: another edition of it, padded evenly, or a small part."""
    concentric = np.linalg.norm((_corners(fixed) - _corners(reference)).mean(axis=0)) < _SAME_VIEW_MM
    fixed_mm3, reference_mm3 = (math.prod(grid.shape * grid.spacing) for grid in (fixed, reference))
    within = fixed.voxel(_corners(reference))
    is_part = reference_mm3 < fixed_mm3 / 4 and ((within >= -1) & (within <= fixed.shape)).all()
    return bool(concentric or is_part or _same_view(fixed, reference, _EDITIONS_MM))


def require_ants_order(steps: Sequence[Transform]) -> None:
    """The warp and the affine of one ANTs registration go together, in one of two ways."""
    given = [(step.name, step.inverted) for step in steps]
    for number, step in enumerate(steps):
        if not (found := re.fullmatch(r"(.*)1(Inverse)?Warp\.nii(\.gz)?", step.name)):
            continue
        affine, inverse = f"{found[1]}0GenericAffine.mat", bool(found[2])
        neighbour = given[number - 1 : number] if inverse else given[number + 1 : number + 2]
        if os.path.exists(affine) and neighbour != [(affine, inverse)]:
            pair = (f"[{affine},1]", step.name) if inverse else (step.name, affine)
            raise InputError(
                f"{step.name}: it is only half of an ANTs registration, whose other half is missing, out of order or "
                f"backwards. Give: --transform {quote(pair[0])} --transform {quote(pair[1])}"
            )


def require_named_direction(steps: Sequence[Transform], space: str) -> None:
    """Refuse a chain whose last file has a BIDS name which says that it leads away from the reference's space."""
    if steps and (found := re.search(r"from-([^_]+)_to-([^_.]+)", os.path.basename(steps[0].name))):
        start, end = found.groups()[:: -1 if steps[0].inverted else 1]
        if start == space != end:
            raise InputError(f"{steps[0].name}: by its name it runs backwards, from {start} to {end}. {DIRECTION_FIX}")


def require_anatomical(steps: Sequence[Transform], jacobians: np.ndarray) -> None:
    """Refuse a chain that does to the seed what no registration of heads does, by its (m, 3, 3) Jacobians there."""
    determinants = np.linalg.det(jacobians)
    typical, folded = np.median(determinants), np.mean(determinants <= 0)
    if not 1 / _MOST_VOLUME_CHANGE < abs(typical) < _MOST_VOLUME_CHANGE:
        fault = f"changes the seed's volume by a factor of over {_MOST_VOLUME_CHANGE}"
    elif typical < 0:
        fault = "mirrors the seed, so left and right would be exchanged"
    elif folded > _MOST_FOLDED:
        fault = f"folds {folded:.0%} of the seed inside out"
    elif rotation_degrees(jacobians.mean(axis=0)) > _MOST_DEGREES:
        fault = "turns the head right round, as when LPS and RAS are mixed up"
    else:
        return
    raise InputError(
        f"{names(steps)}: it {fault}. Check the registration, the images' headers, and that the file is in a format "
        "that `neuroparc warp --help` lists."
    )


def require_in_head(steps: Sequence[Transform], before: Sequence[Seed], after: Sequence[Seed], image: Volume) -> None:
    """Refuse seeds that land in the air, or far from the middle of the head where the inverse would put them in it.

    A blank or cropped reference shows no head, and passes.
    """
    grid = image.grid
    stride = np.ceil(np.maximum(_PROBE_MM / grid.spacing, np.array(grid.shape) / 96)).astype(int)
    shape = -(-np.array(grid.shape) // stride)
    probes = np.argwhere(np.ones(shape, bool))
    values = np.nan_to_num(image.take(image.offsets(grid, probes * stride), np.float32)[:, 0])
    air = values[((probes == 0) | (probes == shape - 1)).sum(axis=1) >= 2]  # along the twelve edges of the image
    head = grid.world(probes[values > air.max()] * stride)
    if len(head) * math.prod(stride * grid.spacing) < _SMALLEST_HEAD_MM3:
        return
    middle = head[head[:, 2] > np.quantile(head[:, 2], 0.99) - _CRANIUM_MM].mean(axis=0)
    is_linear = all(isinstance(step.point_map, Linear) for step in steps)
    for old, new in zip(before, after, strict=True):
        if np.median(values.reshape(shape)[tuple((new.index // stride).T)]) <= np.quantile(air, 0.9):
            raise InputError(
                f"{names(steps)}: the seed lands outside the head in {image.name}, where that image is empty. "
                + (DIRECTION_FIX if steps else UNALIGNED_FIX)
            )
        backwards = chain([step.point_map for step in steps])(old.xyz)
        found, if_inverted = (np.linalg.norm(xyz.mean(axis=0) - middle) for xyz in (new.xyz, backwards))
        if is_linear and found > _OFF_CENTRE_MM and if_inverted < _CENTRAL_MM:
            raise InputError(
                f"{names(steps)}: it seems to run backwards. It puts the seed {found:.0f} mm from the middle of the "
                f"head in {image.name}, and its inverse {if_inverted:.0f} mm. {DIRECTION_FIX} If the seed does lie so "
                "far out, give a blank image on the same grid as the reference."
            )
