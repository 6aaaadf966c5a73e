"""Whether a chain of transforms can be the one that takes a seed to the reference."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from neuroparc.data.geometry import CORNERS, Grid, Seed
from neuroparc.errors import InputError
from neuroparc.io.nifti import Volume
from neuroparc.io.transforms import Transform
from neuroparc.method.resample import DisplacementField, rotation_degrees

_SAME_VIEW_MM = 4  # between the corners of two fields of view
_MOST_FOLDED = 0.01  # of the seed
_MOST_VOLUME_CHANGE = 5  # a newborn's brain has about a third of an adult's volume
_MOST_DEGREES = 135
_PROBE_MM = 4
_SMALLEST_HEAD_MM3 = 8e5
DIRECTION_FIX = (
    "Check that each transform leads from the result towards the reference, and that the one nearest the reference "
    "comes first. '[FILE,1]' inverts a matrix."
)


def names(steps: Sequence[Transform]) -> str:
    """How a message names a chain."""
    return " and ".join(dict.fromkeys(step.name for step in steps)) or "With no --transform"


def require_forwards(steps: Sequence[Transform], start: Grid, reference: Grid) -> None:
    """Refuse a chain whose own files show that it runs from the reference to the result."""
    if not steps or _same_view(steps[0].target, reference):
        return
    first, last = steps[0], steps[-1]
    ends_at_result = _same_view(first.target, start)
    starts_at_reference = _same_view(last.source, reference) and not _same_view(last.source, start)
    # A field lies on the grid that it leads to. If the reference is the result's own image, it leads elsewhere.
    leads_away = isinstance(first.pull, DisplacementField) and _same_view(start, reference)
    if ends_at_result or starts_at_reference or leads_away:
        raise InputError(
            f"{names(steps)}: the grids that it records show that it runs backwards, or leads to another image than "
            f"the reference. {DIRECTION_FIX}"
        )


def require_ants_order(steps: Sequence[Transform]) -> None:
    """ANTs numbers its files in the order in which the image meets them, and takes them in the reverse order."""
    numbered = [re.fullmatch(r"(.*)(\d)(GenericAffine\.mat|Warp\.nii(\.gz)?)", step.name) for step in steps]
    for earlier, later in pairwise(numbered):
        if earlier and later and earlier[1] == later[1] and earlier[2] < later[2]:
            raise InputError(
                f"{earlier[0]}: the transforms are out of order. Give {Path(later[0]).name} first, "
                "as for antsApplyTransforms."
            )


def _same_view(grid: Grid | None, other: Grid) -> bool:
    """Whether both grids cover the same box, whatever their voxels' size."""
    if grid is None:
        return False
    a, b = (one.canonical.world(CORNERS * np.array(one.canonical.shape) - 0.5) for one in (grid, other))
    return bool(np.abs(a - b).max() < _SAME_VIEW_MM)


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


def require_in_head(steps: Sequence[Transform], seeds: Sequence[Seed], reference: Volume) -> None:
    """Refuse seeds that land in the air around the head. A blank or cropped reference shows none, and passes."""
    grid = reference.grid
    stride = np.ceil(np.maximum(_PROBE_MM / grid.spacing, np.array(grid.shape) / 96)).astype(int)
    shape = -(-np.array(grid.shape) // stride)
    probes = np.argwhere(np.ones(shape, bool))
    values = np.nan_to_num(reference.take(reference.offsets(grid, probes * stride), np.float32)[:, 0])
    air = values[((probes == 0) | (probes == shape - 1)).sum(axis=1) >= 2]  # along the twelve edges of the image
    if (values > air.max()).sum() * math.prod(stride * grid.spacing) < _SMALLEST_HEAD_MM3:
        return
    for seed in seeds:
        if np.median(values.reshape(shape)[tuple((seed.index // stride).T)]) <= np.quantile(air, 0.9):
            raise InputError(
                f"{names(steps)}: the seed lands outside the head in {reference.name}, where that image is empty. "
                f"{DIRECTION_FIX}"
            )
