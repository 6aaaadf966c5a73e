"""From a diffusion scan and a segmentation to connectivity profiles."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

from neuroparc.connectivity.diffusion.tracking import Tracking, track_scan
from neuroparc.data.sides import SIDES
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.freesurfer import read_segmentation, seed_codes
from neuroparc.io.gradients import gradient_files, read_diffusion
from neuroparc.io.outputs import guard_folder
from neuroparc.io.profiles import PROFILES, SEED, write_with_seed
from neuroparc.io.result import seed_digest
from neuroparc.settings import STREAMLINES, VOXEL_SIZE

MAX_STREAMLINES = 100_000
ANATOMY = "b0.nii.gz"
TRANSFORM = "from-segmentation_to-scan_xfm.txt"
_SIDE_FILES = (PROFILES, "profiles.json", SEED)
FILES = (ANATOMY, TRANSFORM, *(f"{side}/{name}" for side in SIDES for name in _SIDE_FILES))


def track(
    dwi: Source,
    output: AnyPath | None = None,
    *,
    segmentation: Source,
    seed_value: int | Sequence[int] | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
    bval: AnyPath | None = None,
    bvec: AnyPath | None = None,
    grad: AnyPath | None = None,
    overwrite: bool = False,
) -> Tracking:
    """Count probabilistic streamlines from each voxel of both thalami to the regions of a segmentation.

    No motion or distortion is corrected. The same input gives the same counts on any number of threads.

    Args:
        dwi: A 4D diffusion image, with a b = 0 volume and at least 10 directions.
        output: A folder for left/ and right/, the scan's b = 0 image and the transform. Without it, nothing is saved.
        segmentation: The same head in FreeSurfer's Desikan, DKT or Destrieux codes, such as aparc+aseg.mgz.
        seed_value: The code or codes of another structure to seed from. Those of one side are merged.
        aligned: Trust the two headers to place the segmentation in the scan, and do not register them.
        streamlines: How many start in each seed voxel.
        voxel_size: The side of a seed voxel in millimetres.
        bval: FSL's b-values, if they are not beside the image under its name.
        bvec: FSL's gradient vectors, likewise.
        grad: MRtrix3's gradient table, in place of those two.
        overwrite: Also replace files that were edited, or that another run or program wrote.

    Returns:
        Each side's profiles, which `parcellate` and `label` take, with the scan's anatomy and the transform.
    """
    require_settings(streamlines, voxel_size)
    values = seed_codes(seed_value)
    scan, regions = read_diffusion(dwi, bval, bvec, grad), read_segmentation(segmentation)
    inputs = [dwi, segmentation, *gradient_files(dwi, bval, bvec, grad)]
    if output is not None:
        guard_folder(output, "track", FILES, identity={"scan": scan.digest}, inputs=inputs, overwrite=overwrite)
    tracking = track_scan(scan, regions, values, aligned=aligned, streamlines=int(streamlines), voxel_size=voxel_size)
    if output is not None:
        seeds = "".join(seed_digest(profiles.seed) for profiles in tracking.profiles.values())
        identity = {"scan": scan.digest, "seed": seeds}
        guard = guard_folder(output, "track", FILES, identity=identity, inputs=inputs, overwrite=overwrite)
        with guard.writing() as folder:
            write_tracking(tracking, folder)
    return tracking


def require_settings(streamlines: int, voxel_size: float) -> None:
    if not (1 <= streamlines <= MAX_STREAMLINES and streamlines == int(streamlines)):
        raise InputError(f"--streamlines is {streamlines}. Give a whole number from 1 to {MAX_STREAMLINES:,}.")
    if not 0.5 <= voxel_size <= 5:
        raise InputError(f"--voxel-size is {voxel_size}. Give a size from 0.5 to 5 mm.")


def write_tracking(tracking: Tracking, folder: Path) -> None:
    """Write `FILES` into a folder, unguarded."""
    for side, profiles in tracking.profiles.items():
        write_with_seed(profiles, folder / side)
    nib.Nifti1Image(tracking.anatomy, tracking.anatomy_grid.affine).to_filename(folder / ANATOMY)
    # ITK stores the way back, from a point of the scan to the segmentation, with x to the left and y to the back.
    to_lps = np.diag([-1, -1, 1, 1])
    pull = to_lps @ np.linalg.inv(tracking.transform) @ to_lps
    parameters = " ".join(f"{value:.10g}" for value in (*pull[:3, :3].ravel(), *pull[:3, 3]))
    (folder / TRANSFORM).write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    )
