"""Where the Vim recipe puts the Vim in real heads, and how steadily a model of it does so from low-quality scans.

python scripts/vim_recipe.py ../shared/data/clinical TRACKED

TRACKED keeps what `track` makes, as <head>/<scan>/, and scans that are already there are not tracked again.
"""

import argparse
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from scipy.linalg import polar

import neuroparc

SIDES = {"left": -1, "right": 1}
HCP_VIM = np.array([4.7, 1.0, -3.7])  # mm lateral to, in front of and above the thalamus's centroid, in hcp-vim
REPEATED_HEAD, REPEATS = "canon", ("lq1", "lq2", "lq3")


def tracked(head: Path, scan: str, cache: Path) -> Path:
    folder = cache / head.name.removeprefix("sub-") / scan
    if not folder.exists():
        neuroparc.track(head / f"{scan}_dwi.nii.gz", folder, segmentation=head / "aparc+aseg.nii.gz")
    return folder


def tilt(head: Path) -> np.ndarray:
    """The rotation from MNI's axes to the head's. HCP's heads are aligned to those axes, and these are not."""
    field = nib.load(head / "to-MNI_xfm.nii.gz")
    mni = nib.affines.apply_affine(field.affine, np.indices(field.shape[:3]).reshape(3, -1).T)
    own = mni + field.get_fdata().reshape(-1, 3) * (-1, -1, 1)  # ITK's vectors point left and back
    in_brain = np.linalg.norm(mni - (0, -18, 10), axis=1) < 55
    linear = np.linalg.lstsq(np.c_[mni, np.ones(len(mni))][in_brain], own[in_brain], rcond=None)[0][:3].T
    return polar(linear)[0]


def centroid(result) -> np.ndarray:
    (vim,) = result.structures
    return np.array([vim.x, vim.y, vim.z])


def files(folder: Path, side: str) -> tuple[Path, Path]:
    return folder / side / "profiles.nii.gz", folder / side / "seed.nii.gz"


def by_recipe(folder: Path, side: str):
    profiles, seed = files(folder, side)
    return neuroparc.label(profiles, seed=seed, zones="vim", side=side)


def report_recipe(heads: list[Path], cache: Path) -> None:
    distances = []
    for head in heads:
        rotation = tilt(head)
        for side, outwards in SIDES.items():
            result = by_recipe(tracked(head, "hq", cache), side)
            offset = centroid(result) - result.seed.xyz.mean(axis=0)
            offsets = np.array([offset, rotation.T @ offset]) * (outwards, 1, 1)
            distances.append(np.linalg.norm(offsets - HCP_VIM, axis=1))
            print(head.name, side, "upright offset", offsets[1].round(1), "distances", distances[-1].round(1))
    for name, column in zip(("in the scanner's axes", "with the tilt taken out"), np.transpose(distances), strict=True):
        print(f"From the HCP Vim, {name}: median {np.median(column):.1f} mm, largest {column.max():.1f} mm")


def largest_gap(points: list[np.ndarray]) -> float:
    return max(np.linalg.norm(a - b) for a, b in combinations(points, 2))


def report_model(heads: list[Path], repeated: Path, cache: Path) -> None:
    rows = []
    for head in heads:
        for side in SIDES:
            profiles, seed = files(tracked(head, "hq", cache), side)
            rows.append({"subject": head.name, "side": side, "seed": seed, "hq": profiles})
            if (head / "lq1_dwi.nii.gz").exists():
                rows[-1]["lq"] = files(tracked(head, "lq1", cache), side)[0]
    with TemporaryDirectory() as folder:
        neuroparc.label_cohort(rows, folder, zones="vim")
        model = neuroparc.train(Path(folder, "cohort.tsv"))
    for side in SIDES:
        scans = [tracked(repeated, scan, cache) for scan in REPEATS]
        inputs = [files(scan, side) for scan in scans]
        results = [neuroparc.parcellate(model, profiles, seed=seed, side=side) for profiles, seed in inputs]
        found, reference = list(map(centroid, results)), centroid(by_recipe(tracked(repeated, "hq", cache), side))
        print(f"{repeated.name}, {side}, by a model of the other people")
        print(f"  largest distance between scans: {largest_gap(found):.1f} mm", end="; ")
        print(f"by the recipe alone: {largest_gap([centroid(by_recipe(scan, side)) for scan in scans]):.1f} mm")
        print("  from the recipe on its high-quality scan, mm:", np.linalg.norm(found - reference, axis=1).round(1))
        print("  from the atlas alone, mm:", np.round([r.structures[0].atlas_shift_mm for r in results], 1))
        print("  the scan's share of the information:", [r.quality.measures["scan_share"] for r in results])
        print("  90% radius, mm:", np.round([r.structures[0].radius_mm for r in results], 1))
        print("  flags:", [r.quality.reasons for r in results])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clinical", type=Path)
    parser.add_argument("tracked", type=Path)
    options = parser.parse_args()
    research = [path.parent for path in sorted(options.clinical.glob("sub-*/hq_dwi.nii.gz"))]
    left_out = options.clinical / f"sub-{REPEATED_HEAD}"
    report_recipe(research, options.tracked)
    report_model([head for head in research if head != left_out], left_out, options.tracked)
