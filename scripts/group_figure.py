"""Run real heads as a study, measure where their group maps lie in MNI space, and redraw docs/images/group.png.

    python scripts/group_figure.py HEADS OUTPUT

HEADS has a folder sub-* for each person, with lq1_dwi.nii.gz or hq_dwi.nii.gz, aparc+aseg.nii.gz and
to-MNI_xfm.nii.gz. A second run with the same OUTPUT does not track again.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from nilearn.datasets import load_mni152_template

import neuroparc

FIGURE = Path(__file__).parents[1] / "docs" / "images" / "group.png"


def row_of(head: Path) -> dict:
    scan = {"lq_dwi": low} if (low := head / "lq1_dwi.nii.gz").exists() else {"hq_dwi": head / "hq_dwi.nii.gz"}
    files = {"segmentation": head / "aparc+aseg.nii.gz", "transform": head / "to-MNI_xfm.nii.gz"}
    return {"subject": head.name, **scan, **files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("heads", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    rows = list(map(row_of, sorted(args.heads.glob("sub-*/"))))
    print(neuroparc.run(rows, args.output, jobs=args.jobs))
    sides = [neuroparc.load_result(args.output / "group" / side) for side in ("left", "right")]
    for group in sides:
        centroid = np.average(group.seed.xyz, axis=0, weights=group.probabilities.sum(axis=1))
        print(f"{group.provenance['Side']}, {group.provenance['NumberOfSubjects']} people: {centroid.round(1)} mm")
    title, background = f"Group maps of {len(rows)} volunteers in MNI space", load_mni152_template(resolution=1)
    neuroparc.view(sides, args.output / FIGURE.name, background=background, title=title, panels="labels,uncertainty")
    FIGURE.write_bytes((args.output / FIGURE.name).read_bytes())


if __name__ == "__main__":
    main()
