"""A scan's signal where streamlines can go, on a grid that belongs to the segmentation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neuroparc.connectivity.diffusion.images import apply, blur, in_view, sample, smooth_level
from neuroparc.io.freesurfer import Segmentation
from neuroparc.io.gradients import DiffusionScan

# Fibres are fitted on a grid of 3 mm, unless a scan has the voxels and the directions to support 2 mm.
_FINE_MM, _COARSE_MM = 2, 3
_FINE_DIRECTIONS = 28


@dataclass(frozen=True, eq=False)
class Signal:
    """Diffusion-weighted signal, without the coil's bias, at every second or third voxel of the segmentation."""

    voxel_mm: int
    mask: np.ndarray  # the voxels that have a row, in C order
    values: np.ndarray  # (n, n_weighted) float32
    tissue: np.ndarray  # (n,) each voxel's tissue, as atlases/freesurfer.tsv names it
    vectors: np.ndarray  # (n_weighted, 3) gradient directions along the axes of the segmentation's grid
    rotation: np.ndarray  # (3, 3) from the scan's world axes to those


def read_signal(scan: DiffusionScan, segmentation: Segmentation, transform: np.ndarray) -> Signal:
    """A second pass through the series. `transform` leads from the segmentation's world to the scan's."""
    fine = scan.grid.spacing.max() < 1.1 * _FINE_MM and scan.weighted.sum() >= _FINE_DIRECTIONS
    size = _FINE_MM if fine else _COARSE_MM
    labels = segmentation.labels[::size, ::size, ::size]
    tissues = np.array([region.tissue for region in segmentation.regions])
    mask = ndimage.binary_dilation(~np.isin(tissues, ["outside", "fluid", "cerebellum"])[labels])
    to_world = transform @ segmentation.grid.affine
    ijk = apply(np.linalg.inv(scan.grid.affine) @ to_world, np.argwhere(mask) * size)
    seen = in_view(scan.grid.shape, ijk)
    mask[mask], ijk = seen, ijk[seen]
    values = np.empty((scan.weighted.sum(), len(ijk)), np.float32)
    rows = iter(values)
    for weighted, volume in zip(scan.weighted, scan.volumes(), strict=True):
        if weighted:
            next(rows)[:] = sample(blur(volume, scan.grid.spacing, size), ijk)
    tissue = labels[mask]
    mean, weights = np.zeros((2, *mask.shape), np.float32)
    mean[mask] = values.mean(axis=0)
    weights[mask] = ~np.isin(tissues, ["outside", "fluid"])[tissue] & (mean[mask] > 0)
    level = smooth_level(mean[::2, ::2, ::2], weights[::2, ::2, ::2], np.full(3, 2.0 * size))
    level = sample(level, np.argwhere(mask) / 2)
    values /= np.maximum(level, 1e-3 * level.max())
    rotation = np.linalg.inv(to_world[:3, :3])
    return Signal(size, mask, values.T, tissues[tissue], scan.vectors[scan.weighted] @ rotation.T, rotation)
