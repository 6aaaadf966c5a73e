from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

import neuroparc
from neuroparc.data.geometry import Seed
from neuroparc.simulation.head import write_head


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    write_head(head := tmp_path_factory.mktemp("head"), qualities=["lq"])
    options = {"segmentation": head / "aparc+aseg.nii.gz", "aligned": True, "streamlines": 30}
    return neuroparc.track(head / "lq_dwi.nii.gz", **options).profiles


@pytest.mark.parametrize(("side", "degrees"), [("left", (35, 0, 0)), ("right", (-15, 10, 40))])
def test_a_tilted_head_gets_the_same_probabilities(tracked, side, degrees):
    upright, motion = tracked[side], from_matvec(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), (0, 9, -30))
    seed = Seed.of_voxels(replace(upright.seed.grid, affine=motion @ upright.seed.grid.affine), upright.seed.index)
    rows = upright.seed.rows_at(apply_affine(np.linalg.inv(motion), seed.xyz))
    targets = replace(upright.targets, xyz=apply_affine(motion, upright.targets.xyz))
    tilted = replace(upright, values=upright.values[rows], seed=seed, targets=targets)
    before, after = (neuroparc.parcellate("starter", profiles, side=side) for profiles in (upright, tilted))
    np.testing.assert_allclose(after.probabilities, before.probabilities[rows], atol=0.01)
