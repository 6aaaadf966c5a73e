"""The anatomy under a result, resampled for display only."""

import numpy as np
from scipy.ndimage import affine_transform

from neuroparc.data.geometry import CORNERS, Grid, Seed
from neuroparc.errors import InputError, warn
from neuroparc.io.files import Source
from neuroparc.io.nifti import Volume, open_volume
from neuroparc.views.scene import Scene

MARGIN_MM, ANATOMY_MARGIN_MM = 5, 14  # anatomy needs room for landmarks: the ventricles and the internal capsule
BRIGHTEST = 205  # of 255: white matter must stay darker than the colours and marks over it
SEED_GREY = 80


def scene_over(seeds: tuple[Seed, ...], background: Source | None) -> tuple[Scene, np.ndarray]:
    """A scene around the seeds, and its grey levels from 0 to 255: those of the background, or else the seeds' shape.

    The background may have any grid, but must share the seeds' world space.
    """
    scene = Scene(seeds, MARGIN_MM)
    if background is None:
        return scene, np.where(scene.rows >= 0, SEED_GREY, 0).astype(np.uint8)
    volume = open_volume(background)
    volume.require_single("the background")
    _require_overlap(volume, scene)
    shown, image = _corners(scene.grid), _corners(volume.grid)
    room = MARGIN_MM + min(*(shown.min(axis=0) - image.min(axis=0)), *(image.max(axis=0) - shown.max(axis=0))) - 1
    # Stop at the edge of an image that was cropped round the seed, rather than frame it in black.
    scene = Scene(seeds, room if MARGIN_MM <= room < ANATOMY_MARGIN_MM else ANATOMY_MARGIN_MM)
    return scene, _grey_levels(_resample(volume, scene.grid))


def _corners(grid: Grid) -> np.ndarray:
    return grid.world(CORNERS * (np.array(grid.shape) - 1))


def _require_overlap(volume: Volume, scene: Scene) -> None:
    under = volume.grid.voxel(scene.xyz)
    covered = ((under >= 0) & (under < volume.grid.shape)).all(axis=1)
    if not covered.any():
        raise InputError(
            f"{volume.name}: the seed lies outside this image ({volume.grid}). "
            "Give this subject's own anatomy, registered to the space of the seed."
        )
    if not covered.all():
        warn(f"{volume.name}: it covers only {covered.mean():.0%} of the seed. Check that it is in the seed's space.")


def _resample(volume: Volume, onto: Grid) -> np.ndarray:
    """Read only the part of the image that is shown, and interpolate it linearly."""
    grid = volume.grid
    corners = grid.voxel(_corners(onto))
    low, high = np.maximum(corners.min(axis=0) - 1, 0), np.minimum(corners.max(axis=0) + 2, grid.shape)
    ijk = np.indices(high - low).reshape(3, -1).T + low
    values = np.nan_to_num(volume.take(volume.offsets(grid, ijk), np.float32), posinf=0, neginf=0)
    to_voxels = np.linalg.solve(grid.affine, onto.affine)
    return affine_transform(values.reshape(high - low), to_voxels[:3, :3], to_voxels[:3, 3] - low, onto.shape, order=1)


def _grey_levels(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values[values != 0], [0.5, 99.5]) if values.any() else (0, 1)
    low = low if high > low else min(0, high - 1)  # a mask has one value
    return np.where(values != 0, BRIGHTEST * np.clip((values - low) / (high - low), 0, 1), 0).astype(np.uint8)
