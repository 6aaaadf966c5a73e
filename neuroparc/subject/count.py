"""Profiles from a whole-brain tractogram, with the seeds and targets that `track` takes from a segmentation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from neuroparc.connectivity.diffusion.faults import place
from neuroparc.connectivity.diffusion.images import summarise
from neuroparc.connectivity.diffusion.regions import counted_labels, plans
from neuroparc.data.geometry import Grid
from neuroparc.data.profiles import Profiles, Sites
from neuroparc.data.sides import Side
from neuroparc.io.files import Source
from neuroparc.io.freesurfer import read_segmentation
from neuroparc.io.gradients import read_diffusion
from neuroparc.subject.profiles import TargetMaps, tractogram_profiles


def count_tractogram(
    tractogram: Any,
    segmentation: Any,
    dwi: Source | None,
    seed_values: tuple[int, ...],
    voxel_size: float,
    side: str | None,
) -> tuple[dict[Side, Profiles], np.ndarray]:
    """Counts by passage for one side or both, in the segmentation's space, and the transform to the tractogram's.

    The segmentation is registered to `dwi`, the scan that the tractogram was made from. Without it, the two must
    share their world coordinates.
    """
    regions = read_segmentation(segmentation)
    sides, labels = plans(regions, seed_values, voxel_size), counted_labels(regions)
    to_scan, flags = np.eye(4), tuple[str, ...]()
    if dwi is not None:
        scan = read_diffusion(dwi)
        fit, flags = place(scan.name, summarise(scan), regions, aligned=False)
        to_scan = fit.transform

    def moved(grid: Grid) -> Grid:
        return Grid(grid.shape, to_scan @ grid.affine, grid.code)

    found, brain = {}, Sites.of_voxels(moved(regions.grid), np.argwhere(labels))
    for own, plan in sides.items():
        if side not in (own, None):
            continue
        where = TargetMaps(brain, plan.rules.target[labels[labels > 0]], plan.targets)
        counted = tractogram_profiles(str(tractogram), replace(plan.seed, space=moved(plan.seed.grid)), where)
        found[own] = replace(counted, seed=plan.seed, flags=flags + counted.flags)
    return found, to_scan
