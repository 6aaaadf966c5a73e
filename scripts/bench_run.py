"""Time `neuroparc run` beside MRtrix3's steps up to a tractogram, with the same seed voxels, streamlines and cores.

    python scripts/bench_run.py lq1_dwi.nii.gz aparc+aseg.nii.gz [--no-mrtrix]

The segmentation must be aligned with the scan. Compiled code is made in a first run, which is timed apart.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from timing import NEUROPARC, run

from neuroparc.connectivity.diffusion.regions import plans
from neuroparc.data.geometry import Grid
from neuroparc.io.freesurfer import THALAMI, read_segmentation
from neuroparc.io.gradients import gradient_files

STREAMLINES = 200
TRACKERS = {"iFOD2": [], "iFOD1": ["-algorithm", "iFOD1", "-step", 1, "-angle", 22]}


def write_seeds(segmentation, path):
    """Both of our seeds in one mask."""
    seeds = [plan.seed for plan in plans(read_segmentation(segmentation), THALAMI, 2.0).values()]
    affine = seeds[0].grid.affine @ nib.affines.from_matvec(np.eye(3), [-30] * 3)
    grid, mask = Grid((100,) * 3, affine), np.zeros((100,) * 3, np.uint8)
    for seed in seeds:
        mask[tuple(grid.voxel(seed.xyz).T)] = 1
    nib.Nifti1Image(mask, affine).to_filename(path)


def time_mrtrix(dwi, segmentation, folder):
    """Seconds up to each tracker's tractogram."""
    bval, bvec = gradient_files(dwi)
    series, mask, response, fod, seeds = (folder / name for name in ("d.mif", "m.mif", "r.txt", "f.mif", "seeds.nii"))
    write_seeds(segmentation, seeds)
    steps = [
        ["mrconvert", dwi, "-fslgrad", bvec, bval, series],
        ["dwi2mask", series, mask],
        ["dwi2response", "fa", series, response, "-mask", mask, "-lmax", 4, "-scratch", folder],
        ["dwi2fod", "csd", series, response, fod, "-mask", mask, "-lmax", 4],
    ]
    before = sum(run(step)[0] for step in steps)
    seeding = ["-seed_random_per_voxel", seeds, STREAMLINES, "-select", 0, "-seed_unidirectional"]
    return {
        name: before
        + run(["tckgen", fod, folder / f"{name}.tck", *seeding, "-mask", mask, "-maxlength", 130, *more])[0]
        for name, more in TRACKERS.items()
    }


def main(dwi, segmentation, *options):
    with TemporaryDirectory() as name:
        folder = Path(name)

        def ours(*more):
            shutil.rmtree(folder / "out", ignore_errors=True)
            inputs = [dwi, "--segmentation", segmentation, "--streamlines", STREAMLINES]
            return run([*NEUROPARC, "run", *inputs, "-o", folder / "out", *more])

        print(f"neuroparc run --aligned, first run: {ours('--aligned')[0]:.1f} s")
        seconds, megabytes = min(ours("--aligned") for _ in range(3))
        print(f"neuroparc run --aligned: {seconds:.1f} s, {megabytes:.0f} MB")
        registered = min(ours() for _ in range(3))[0]
        print(f"neuroparc run: {registered:.1f} s, {registered / seconds:.2f} times as long")
        if "--no-mrtrix" not in options:
            for tracker, theirs in time_mrtrix(dwi, segmentation, folder).items():
                print(f"MRtrix3 with {tracker}: {theirs:.1f} s, {theirs / seconds:.1f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
