"""Label one subject by the Destrieux zones: their order, agreement with other labels, and the time of the command.

python scripts/zone_agreement.py SUBJECT/streamlines/left SUBJECT/roi/left/tha.nii.gz LABELS.nii.gz
"""

import argparse
from tempfile import TemporaryDirectory

from sklearn.metrics import adjusted_rand_score
from timing import NEUROPARC, run

from neuroparc import load_result
from neuroparc.io.nifti import open_volume


def main(profiles: str, seed: str, labels: str) -> None:
    with TemporaryDirectory() as folder:
        command = [*NEUROPARC, "label", "--profiles", profiles, "--seed", seed, "--zones", "destrieux", "-o", folder]
        seconds = min(run(command)[0] for _ in range(3))
        found = load_result(folder)
    reference = open_volume(labels)  # it may be cropped, so voxels are found by position
    theirs = reference.take(reference.offsets(found.seed.grid, found.seed.index))[:, 0].round()
    print("Centroid y, mm:", ", ".join(f"{zone.name} {zone.y:.1f}" for zone in found.structures))
    print(f"Adjusted Rand index {adjusted_rand_score(theirs, found.labels):.2f}, in {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("profiles", "seed", "labels"):
        parser.add_argument(name)
    main(**vars(parser.parse_args()))
