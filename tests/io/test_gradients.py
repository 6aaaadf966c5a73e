import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from neuroparc import InputError
from neuroparc.connectivity.diffusion.fibres import half_sphere
from neuroparc.io.gradients import read_diffusion

BVALS = np.r_[0, [1000] * 12]
VECTORS = np.vstack([np.zeros(3), half_sphere(12)])


def write(folder, bvals=BVALS, vectors=VECTORS, axes=(-2, 2, 2), count=None, turn=(0, 0, 0)):
    affine = nib.affines.from_matvec(Rotation.from_rotvec(turn).as_matrix() * axes)
    nib.Nifti1Image(np.ones((3, 4, 5, count or len(bvals)), np.float32), affine).to_filename(folder / "dwi.nii.gz")
    np.savetxt(folder / "dwi.bval", [bvals], fmt="%g")
    np.savetxt(folder / "dwi.bvec", vectors.T)
    return folder / "dwi.nii.gz"


@pytest.mark.parametrize("x", [-2, 2])
def test_fsls_x_points_left_in_either_handedness(tmp_path, x):
    assert_allclose(read_diffusion(write(tmp_path, axes=(x, 2, 5))).vectors, VECTORS * (-1, 1, 1), atol=1e-6)


@pytest.mark.skipif(not shutil.which("mrinfo"), reason="MRtrix3 is not installed")
@pytest.mark.parametrize("x", [-2, 2])
def test_an_oblique_scans_vectors_are_mrtrix3s(tmp_path, x):
    dwi = write(tmp_path, axes=(x, 1.7, 5), turn=(0.9, -0.4, 1.3))
    command = "mrinfo dwi.nii.gz -fslgrad dwi.bvec dwi.bval -export_grad_mrtrix grad.b -quiet"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert_allclose(read_diffusion(dwi).vectors, read_diffusion(dwi, grad=tmp_path / "grad.b").vectors, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ","}, {"delimiter": "\t", "newline": "\r\n"}, {"header": "x y z", "encoding": "utf-8-sig"}],
)
def test_transposed_tables_with_vectors_of_any_length_are_the_same(tmp_path, options):
    expected = read_diffusion(dwi := write(tmp_path)).vectors
    vectors = VECTORS * np.linspace(0.5, 3, 13)[:, None]
    vectors[0] = np.nan
    np.savetxt(tmp_path / "dwi.bvec", vectors, **options)
    np.savetxt(tmp_path / "dwi.bval", BVALS)
    assert_allclose(read_diffusion(dwi).vectors, expected)


def test_shells_leave_out_b0_weak_and_trace_volumes(tmp_path):
    bvals = np.r_[5, 65, 300, [990, 1010] * 3, [1985, 2005] * 3, 1000]
    scan = read_diffusion(write(tmp_path, bvals, np.vstack([np.eye(3), half_sphere(12), np.zeros(3)])))
    assert np.flatnonzero(scan.unweighted).tolist() == [0, 1]
    assert np.flatnonzero(scan.weighted).tolist() == list(range(3, 15))
    assert scan.shells.tolist() == [0] * 6 + [1] * 6


def test_hcps_file_names_are_found(tmp_path):
    write(tmp_path).rename(tmp_path / "data.nii.gz")
    with pytest.raises(InputError, match=r"no \.bval or \.bvec file"):
        read_diffusion(tmp_path / "data.nii.gz")
    for ending in ("bval", "bvec"):
        (tmp_path / f"dwi.{ending}").rename(tmp_path / f"{ending}s")
    assert_array_equal(read_diffusion(tmp_path / "data.nii.gz").bvals, BVALS)


def test_qsipreps_own_table_is_preferred_to_its_bvec(tmp_path):
    write(tmp_path)
    for ending in ("nii.gz", "bval", "bvec"):
        (tmp_path / f"dwi.{ending}").rename(tmp_path / f"sub-1_desc-preproc_dwi.{ending}")
    np.savetxt(tmp_path / "sub-1_desc-preproc_dwi.b", np.column_stack([VECTORS, BVALS]))
    assert_allclose(read_diffusion(tmp_path / "sub-1_desc-preproc_dwi.nii.gz").vectors, VECTORS)


def test_a_voxel_that_is_not_a_number_takes_its_neighbours_mean(tmp_path):
    data = np.full((5, 5, 9, 13), 7, np.float32)
    data[2, 2, 1], data[:, :, 6:] = np.inf, np.nan
    write(tmp_path)
    scan = read_diffusion(nib.Nifti1Image(data, np.eye(4)), tmp_path / "dwi.bval", tmp_path / "dwi.bvec")
    assert_allclose(next(scan.volumes())[2, 2], [7] * 6 + [0] * 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"count": 14}, "13 b-values, but .* has 14 volumes.*trace"),
        ({"vectors": VECTORS[1:]}, "12 vectors, but .* has 13 volumes"),
        ({"vectors": VECTORS[:, :2]}, "2 rows of 13 numbers"),
        ({"bvals": np.full(13, 1000)}, "no b = 0 image"),
        ({"bvals": BVALS / 1000}, "no volume is diffusion-weighted"),
        ({"bvals": -BVALS}, "negative"),
        ({"vectors": np.vstack([VECTORS[:7], -VECTORS[1:7]])}, "6 different directions"),
        ({"vectors": 0 * VECTORS}, "0 different directions"),
        ({"vectors": np.column_stack([np.cos(np.arange(13) / 4), np.sin(np.arange(13) / 4), [0] * 13])}, "one plane"),
        ({"count": 1}, "1 volume, but"),
    ],
)
def test_unusable_tables_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_diffusion(write(tmp_path, **changes))
