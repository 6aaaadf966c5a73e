"""Time `neuroparc profiles` beside MRtrix3 on simulated streamlines.

    python scripts/benchmark_tractogram.py FOLDER [--streamlines 1000000]

FOLDER needs 1 kB for each streamline. MRtrix3 must be on the path.
"""

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
from timing import NEUROPARC, run

POINTS, STEP_MM, VOXEL_MM, TARGETS = 80, 0.9, 1.5, 72
CENTRE = np.array([-12.0, -18.0, 7.0])


def write_images(folder: Path) -> None:
    """A seed, a shell cut into targets, and both in one image with a node for each seed voxel, as MRtrix3 needs."""
    affine = nib.affines.from_matvec(np.eye(3) * VOXEL_MM, CENTRE - 75.2)
    x, y, z = offset = np.indices((101,) * 3) * VOXEL_MM - 75.2
    radius = np.linalg.norm(offset, axis=0)
    seed = (x / 9) ** 2 + (y / 16) ** 2 + (z / 9) ** 2 < 1
    sector = (np.arctan2(y, x) / np.pi + 1) * 6 // 1 % 12 * 6 + (z / radius + 1) * 3 // 1 % 6
    atlas = np.where((radius > 60) & (radius < 70), sector + 1, 0)
    nodes = atlas.copy()
    nodes[seed] = TARGETS + 1 + np.arange(seed.sum())
    for name, data in {"seed": seed, "atlas": atlas, "nodes": nodes}.items():
        nib.Nifti1Image(data.astype(np.uint16), affine).to_filename(folder / f"{name}.nii.gz")


def write_tracks(path: Path, count: int, spread: float) -> None:
    """Bent lines that start within `spread` mm of the seed's centre."""
    rng, along = np.random.default_rng(0), np.arange(POINTS + 1, dtype=np.float32)[:, None] * STEP_MM
    with path.open("wb") as stream:
        stream.write(f"mrtrix tracks\ncount: {count}\ndatatype: Float32LE\nfile: . 128\nEND\n".encode().ljust(128))
        for size in np.diff([*range(0, count, 10_000), count]):
            heading, bend = rng.normal(size=(2, size, 1, 3)).astype(np.float32)
            heading /= np.linalg.norm(heading, axis=2, keepdims=True)
            start = (CENTRE + rng.uniform(-spread, spread, (size, 1, 3))).astype(np.float32)
            lines = start + along * heading + along**2 * bend / 1000
            lines[:, -1] = np.nan
            stream.write(lines.astype("<f4").tobytes())
        stream.write(np.full(3, np.inf, "<f4").tobytes())


def main(folder: Path, streamlines: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_images(folder)
    seed, atlas, nodes, tracks = (folder / name for name in ("seed.nii.gz", "atlas.nii.gz", "nodes.nii.gz", "a.tck"))
    ours = [*NEUROPARC, "profiles", tracks, "--seed", seed, "--target-atlas", atlas, "-o", folder / "ours.nii.gz"]
    connectome = ["tck2connectome", tracks, nodes, folder / "theirs.csv"]
    # By passage, MRtrix3 needs tckedit and tckmap once for each target. One tckmap alone is less work than ours.
    jobs = {
        "end voxel": (["--method", "endpoint", "--radius", 0], [*connectome, "-assignment_end_voxels"]),
        "end within 4 mm": (["--method", "endpoint"], connectome),
        "passage": ([], ["tckmap", tracks, folder / "theirs.nii", "-template", seed, "-upsample", 1]),
    }
    print("| Streamlines start | Counting | neuroparc s | MB | MRtrix3 s | MB | Time ratio |\n" + "|---" * 7 + "|")
    for where, spread in {"in the seed": 5.0, "anywhere": 45.0}.items():
        write_tracks(tracks, streamlines, spread)
        for job, (options, theirs) in jobs.items():
            (a, a_mb), (b, b_mb) = run([*ours, *options]), run([*theirs, "-quiet", "-force"])
            print(f"| {where} | {job} | {a:.2f} | {a_mb:.0f} | {b:.2f} | {b_mb:.0f} | {a / b:.2f} |", flush=True)
    tracks.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--streamlines", type=int, default=1_000_000)
    main(**vars(parser.parse_args()))
