"""Smoothing and sampling a diffusion scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neuroparc.data.geometry import Grid
from neuroparc.errors import InputError
from neuroparc.io.gradients import DiffusionScan

_BIAS_MM = 14.0


@dataclass(frozen=True, eq=False)
class Summary:
    """What registration needs of a scan. Each image is on its grid."""

    grid: Grid
    b0: np.ndarray  # the mean b = 0 image
    mean: np.ndarray  # the mean diffusion-weighted image
    spread: np.ndarray  # the standard deviation over directions, which is high in white matter
    brightness: np.ndarray  # (n_volumes,) each volume's root mean square


def apply(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A (4, 4) affine applied to (n, 3) points."""
    return (affine[:3, :3] @ points.T).T + affine[:3, 3]


def blur(image: np.ndarray, spacing: np.ndarray, resolution: float) -> np.ndarray:
    """The image as blurred as one with voxels of `resolution` mm. Axes that are already coarser are left alone."""
    sigma = np.sqrt(np.maximum(resolution**2 - spacing**2, 0) / 6) / spacing
    return ndimage.gaussian_filter(image, np.where(sigma > 0.25, sigma, 0), mode="nearest", truncate=3)


def sample(image: np.ndarray, ijk: np.ndarray) -> np.ndarray:
    """Trilinear values at (n, 3) voxel positions; outside the image, those at its edge."""
    return ndimage.map_coordinates(image, ijk.T, order=1, mode="nearest")


def in_view(shape: tuple[int, ...], ijk: np.ndarray) -> np.ndarray:
    """(n,) which of these voxel positions lie in the image."""
    return ((ijk > -0.5) & (ijk < np.array(shape) - 0.5)).all(axis=1)


def summarise(scan: DiffusionScan) -> Summary:
    """One pass through the series."""
    b0, squares = np.zeros((2, *scan.grid.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
    shell_of = np.full(len(scan.bvals), -1)
    shell_of[scan.weighted] = scan.shells
    sizes = np.bincount(scan.shells)
    shell = len(sizes) - 1 - sizes[::-1].argmax()  # the one with most volumes
    total, scale = np.zeros_like(b0), 0.0
    brightness = np.empty(len(scan.bvals))
    for number, volume in enumerate(scan.volumes()):
        scale = scale or float(volume.max())  # any unit of intensity must survive being squared
        volume /= scale or 1
        square = np.square(volume)
        brightness[number] = np.sqrt(square.mean(dtype=float))
        if scan.unweighted[number]:
            b0 += volume
        elif shell_of[number] == shell:
            total += volume
            squares += square
    b0, mean = b0 / np.float32(scan.unweighted.sum()), total / np.float32(sizes[shell])
    if not b0.any() or not mean.any():
        raise InputError(f"{scan.name}: its b = 0 or its diffusion-weighted images are empty. Convert the scan again.")
    spread = np.sqrt(np.maximum(squares / np.float32(sizes[shell]) - mean**2, 0))
    return Summary(scan.grid, b0 * np.float32(scale), mean, spread, brightness)


def measured(summary: Summary, xyz: np.ndarray) -> np.ndarray:
    """(n,) whether the scan has signal at these world positions."""
    ijk = apply(np.linalg.inv(summary.grid.affine), xyz)
    return in_view(summary.grid.shape, ijk) & (sample(summary.mean, ijk) > 0)


def smooth_level(image: np.ndarray, weights: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The weighted mean of an image around each voxel, over a distance at which only the coil's bias is left."""
    total, weight = (
        ndimage.gaussian_filter(part, _BIAS_MM / spacing, mode="constant", truncate=2.5)
        for part in (image * weights, weights)
    )
    return total / np.maximum(weight, 1e-6 * weight.max())
