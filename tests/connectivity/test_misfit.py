"""A toy head in FreeSurfer's numbering, whose parts are then moved apart."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.streamlines import Tractogram

from neuroparc import InputError, profiles
from neuroparc.errors import InputWarning
from neuroparc.io.profiles import read_profiles

SHAPE, AFFINE = (41, 53, 35), nib.affines.from_matvec(4 * np.eye(3), (-80, -110, -60))
XYZ = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
RADII, THALAMUS = np.array([68, 85, 58]), np.array([-12, -6, 0])
DEPTH, RIGHT = np.linalg.norm(XYZ / RADII, axis=-1), XYZ[..., 0] > 0
ASEG = np.where(DEPTH < 0.8, 2 + 39 * RIGHT, 1024 - 2 * (XYZ[..., 1] < 0) + 1000 * RIGHT) * (DEPTH < 1)
for code, sign in ((10, 1), (49, -1)):
    ASEG[np.linalg.norm((XYZ * [sign, 1, 1] - THALAMUS) / [10, 16, 10], axis=-1) < 1] = code


def image(values, shift=(0, 0, 0), code=1):
    made = nib.Nifti1Image(values.astype(np.int16), nib.affines.from_matvec(np.eye(3), shift) @ AFFINE)
    made.set_sform(made.affine, code)
    return made


@pytest.fixture
def count(tmp_path):
    """Streamlines from the left thalamus to its own side's cortex, mostly in front."""
    rng = np.random.default_rng(0)
    towards = np.abs(rng.normal(size=(600, 3))) * [-1, 1, 1] - [0.1, 0.3, 0]
    ends = 0.92 * RADII * towards / np.linalg.norm(towards, axis=1, keepdims=True)
    lines = np.stack([rng.choice(XYZ[ASEG == 10], len(ends)), ends], axis=1)

    def run(flip=(1, 1, 1), **options):
        centre = XYZ.mean(axis=(0, 1, 2))
        content = Tractogram(list((lines - centre) * flip + centre), affine_to_rasmm=np.eye(4))
        header = {"voxel_to_rasmm": AFFINE, "voxel_sizes": (4, 4, 4), "dimensions": SHAPE, "voxel_order": "RAS"}
        nib.streamlines.save(content, tmp_path / "a.trk", header=header)
        inputs = {"seed": image(ASEG == 10), "target_atlas": image(ASEG), "target_names": "desikan"}
        return profiles(tmp_path / "a.trk", tmp_path / "p.nii.gz", **inputs | options)

    return run


def test_sound_inputs_are_not_flagged(count):
    assert count().flags == count(target_names=None).flags == count(target_atlas=image(ASEG, code=4)).flags == ()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target_atlas": image(ASEG, (0, 2, 0), code=4)}, "atlas is in MNI space and the seed in the scanner's"),
        ({"target_atlas": image(ASEG, (0, -12, -10))}, "of the seed lies in the atlas's thalamus"),
        ({"target_atlas": image(ASEG * (ASEG > 1000), (12, -4, 0))}, "ends lie outside the brain"),
        ({"flip": (1, 1, -1)}, "flipped in z"),
    ],
)
def test_a_misfit_is_said_and_stays_with_the_profiles(count, tmp_path, options, cause):
    with pytest.warns(InputWarning) as said:
        scan = count(**options)
    assert any(cause in flag for flag in scan.flags) and any(cause in str(one.message) for one in said)
    assert read_profiles(tmp_path / "p.nii.gz", image(ASEG == 10)).flags == scan.flags


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("0 a\n1 b\n", "seems to count from 0"), ("1 unknown\n2 a\n3 b\n", "background as 1"), ("2 a\n3 b\n", "as 1")],
)
def test_a_table_that_is_off_by_one_is_refused(count, tmp_path, rows, cause):
    (tmp_path / "names.txt").write_text(rows)
    with pytest.raises(InputError, match=cause):
        count(target_atlas=image((ASEG == 1022) + 2 * (ASEG == 1024)), target_names=tmp_path / "names.txt")


def test_another_atlass_table_is_flagged(count, tmp_path):
    (tmp_path / "nodes.txt").write_text("".join(f"{index} node-{index}\n" for index in range(1, 85)))
    with pytest.warns(InputWarning, match="may be another atlas's"):
        assert count(target_names=tmp_path / "nodes.txt").flags
