"""The steps from a diffusion scan to each seed's streamline counts."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

from neuroparc.connectivity.diffusion import fibres
from neuroparc.connectivity.diffusion.counting import Field, Tracker
from neuroparc.connectivity.diffusion.faults import check_axes, check_coverage, check_reach, check_volumes, place
from neuroparc.connectivity.diffusion.images import Summary, apply, summarise
from neuroparc.connectivity.diffusion.regions import counted_labels, plans
from neuroparc.connectivity.diffusion.signal import Signal, read_signal
from neuroparc.data.geometry import Grid
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import Side
from neuroparc.io.freesurfer import Segmentation
from neuroparc.io.gradients import DiffusionScan

# Raise the number with any change that shifts the counts, so that models refuse the profiles of another version.
METHOD = "neuroparc-track-1"
CAVEAT = "No motion or distortion is corrected in the diffusion scan."
ORDER = 4
_RESPONSE_MM3 = 10_000  # of the white matter that is most like a single bundle
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Tracking:
    """What `track` makes of one scan. Everything is in the segmentation's world space."""

    profiles: dict[Side, Profiles]  # for each side that has a seed
    anatomy: np.ndarray  # the scan's mean b = 0 image, on `anatomy_grid`
    anatomy_grid: Grid
    transform: np.ndarray  # (4, 4) rigid, from a point in the segmentation to the same point in the scan, in RAS mm
    fit: float  # the share of the scan's contrast that the segmentation's tissues explain


def _orientations(scan: DiffusionScan, signal: Signal, tensors: np.ndarray, segmentation: Segmentation) -> Field:
    (white,) = np.nonzero(signal.tissue == "white")
    count = _RESPONSE_MM3 // signal.voxel_mm**3
    chosen, directions = fibres.single_fibres(tensors[white], count, count)
    matrix = fibres.convolution(signal.values[white[chosen]], directions, signal.vectors, scan.shells, ORDER)
    rows = np.zeros(signal.mask.shape, np.int32)
    rows[signal.mask] = np.arange(1, len(tensors) + 1)
    return Field(
        rows, signal.voxel_mm, fibres.deconvolve(signal.values, matrix, ORDER), ORDER, counted_labels(segmentation)
    )


def _anatomy(summary: Summary, segmentation: Segmentation, transform: np.ndarray) -> tuple[np.ndarray, Grid]:
    shape = segmentation.labels[::2, ::2, ::2].shape
    grid = Grid(shape, segmentation.grid.affine @ np.diag([2, 2, 2, 1]), segmentation.grid.code)
    to_scan = np.linalg.inv(summary.grid.affine) @ transform @ grid.affine
    return ndimage.affine_transform(summary.b0, to_scan, output_shape=shape, order=1, mode="grid-constant"), grid


def with_scaled_bvals(scan: DiffusionScan, summary: Summary) -> DiffusionScan:
    """Some tables give weaker shells as shorter vectors, as MRtrix3 allows. The signal shows whether this one does."""
    squares, brightness = scan.lengths[scan.weighted] ** 2, summary.brightness[scan.weighted]
    if scan.shells.any() or squares.min() > 0.8 * squares.max() or np.corrcoef(squares, brightness)[0, 1] > -0.8:
        return scan
    return replace(scan, bvals=np.where(scan.weighted, scan.bvals * scan.lengths**2 / squares.max(), scan.bvals))


def track_scan(
    scan: DiffusionScan,
    segmentation: Segmentation,
    seed_values: tuple[int, ...],
    *,
    aligned: bool,
    streamlines: int,
    voxel_size: float,
) -> Tracking:
    """Register, fit fibre orientations and count streamlines. `neuroparc.track` describes the arguments."""
    with threadpool_limits(1):  # our own threads use the cores, and sums must not depend on their number
        sides = plans(segmentation, seed_values, voxel_size)
        summary = summarise(scan)
        if (scaled := with_scaled_bvals(scan, summary)) is not scan:
            scan, summary = scaled, summarise(scaled)
        check_volumes(scan, summary)
        _log.info("Checking the alignment" if aligned else "Registering the segmentation to the scan")
        fit, flags = place(scan.name, summary, segmentation, aligned=aligned)
        coverage = {
            side: check_coverage(scan.name, summary, segmentation, fit.transform, side, plan.seed)
            for side, plan in sides.items()
        }
        _log.info("Fitting fibre orientations")
        signal = read_signal(scan, segmentation, fit.transform)
        tensors = fibres.anisotropy(signal.values, signal.vectors, scan.bvals[scan.weighted], scan.shells)
        flags += check_axes(scan, signal, tensors)
        tracker, profiles = Tracker(_orientations(scan, signal, tensors, segmentation)), {}
        for side, plan in sides.items():
            _log.info(f"Tracking {streamlines * len(plan.seed):,} streamlines from the {side} seed")
            centres = apply(np.linalg.inv(segmentation.grid.affine), plan.seed.xyz)
            counts = tracker.count(centres, voxel_size, streamlines, plan.rules, len(plan.targets))
            profiles[side] = Profiles(
                counts.astype(np.float32),
                plan.seed,
                plan.targets,
                method=METHOD,
                source=scan.name,
                flags=flags + coverage[side].flags + check_reach(counts),
                caveats=(CAVEAT, *coverage[side].caveats),
                directions=len(signal.vectors),
                scan_voxel_mm=round(float(np.cbrt(scan.grid.spacing.prod())), 2),
            )
        return Tracking(profiles, *_anatomy(summary, segmentation, fit.transform), fit.transform, fit.explained)
