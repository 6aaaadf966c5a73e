"""Images as other programs write them."""

import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.data.geometry import Grid, Seed
from neuroparc.errors import InputError
from neuroparc.io.maps import read_atlas, read_seed, read_values

from .formats import OBLIQUE, edit_header, save

DATA = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
EVERYWHERE = Seed.of_mask(Grid(DATA.shape, OBLIQUE), np.ones(DATA.shape, bool))


def whole(source):
    return EVERYWHERE.unmask(read_values(source, EVERYWHERE)[:, 0])


def mgz(path, offset, field):
    content = bytearray(nib.MGHImage(DATA, OBLIQUE).to_bytes())
    content[offset : offset + len(field)] = field
    path.write_bytes(gzip.compress(content))
    return path


def test_an_mgz_may_carry_an_intent_in_its_version(tmp_path):
    assert_array_equal(whole(mgz(tmp_path / "a.mgz", 0, struct.pack(">i", 1 << 8 | 1))), DATA)


def test_an_mgz_without_orientation_is_refused(tmp_path):
    with pytest.raises(InputError, match="left and right are unknown"):
        read_seed(mgz(tmp_path / "a.mgz", 28, bytes(2)))


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_a_vox_offset_of_zero_means_after_the_header(tmp_path, kind):
    path = edit_header(save(tmp_path / "a.nii", DATA, kind=kind), vox_offset=0, scl_slope=2, scl_inter=0)
    assert_array_equal(whole(path), 2 * DATA)
    assert_array_equal(whole(nib.load(path)), 2 * DATA)


def test_an_afni_image_is_read(tmp_path):
    attributes = {
        ("integer", "DATASET_RANK"): "3 1",
        ("integer", "DATASET_DIMENSIONS"): "4 5 6",
        ("integer", "BRICK_TYPES"): "3",
        ("float", "DELTA"): "1.5 2 2.5",
        ("float", "IJK_TO_DICOM_REAL"): " ".join(map(str, (OBLIQUE[:3] * [[-1], [-1], [1]]).ravel())),
        ("string", "BYTEORDER_STRING"): "'LSB_FIRST~",
    }
    blocks = [
        f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(text.split())}\n{text}\n"
        for (kind, name), text in attributes.items()
    ]
    (tmp_path / "a+orig.HEAD").write_text("".join(blocks))
    (tmp_path / "a+orig.BRIK").write_bytes(DATA.astype("<f4").tobytes("F"))
    assert_array_equal(whole(tmp_path / "a+orig.HEAD"), DATA)


@pytest.mark.parametrize(("name", "advice"), [("a b.mif.gz", r"mrconvert '.*a b'\.nii\.gz"), ("a.nrrd", "c3d")])
def test_an_unread_format_is_named_with_the_command_that_converts_it(tmp_path, name, advice):
    (tmp_path / name).write_text("an image")
    with pytest.raises(InputError, match=advice):
        read_seed(tmp_path / name)


def test_an_atlas_on_another_grid_is_interpolated_unless_it_is_in_another_space(tmp_path):
    def ramp(xyz):
        return 0.5 + (xyz + np.array([20, 25, 0])) @ [[0.01, 0], [-0.004, 0.002], [0.003, -0.01]]

    affine = nib.affines.from_matvec(np.diag([-3.0, 3, 3]), (0, -45, -15))
    maps = ramp(nib.affines.apply_affine(affine, np.moveaxis(np.indices((14, 14, 14)), 0, -1)))
    path = save(tmp_path / "atlas.nii", maps, affine)
    assert_allclose(read_atlas(path, EVERYWHERE), ramp(EVERYWHERE.xyz), atol=1e-6)
    with pytest.raises(InputError, match="it is in MNI space while the seed is in the scanner's"):
        read_atlas(edit_header(path, sform_code=4), EVERYWHERE)
