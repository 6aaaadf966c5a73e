import gzip
import tracemalloc
import warnings

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.data.geometry import Grid, Seed
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.maps import image_of, read_seed, read_values, write_map
from neuroparc.io.nifti import open_volume

from .formats import OBLIQUE, edit_header, save

MIRROR = np.diag([-1.0, 1, 1, 1])


@given(
    dtype=st.sampled_from(["u1", "i1", "i2", "u2", "i4", "f4", "f8"]),
    endian=st.sampled_from("<>"),
    kind=st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
    ending=st.sampled_from([".nii", ".nii.gz"]),
    shape=st.sampled_from([(3, 4, 1), (3, 4, 5, 1), (3, 4, 5, 2), (3, 4, 5, 1, 2), (47, 43, 41, 2)]),
)
def test_reading_equals_nibabel(tmp_path_factory, dtype, endian, kind, ending, shape):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("read") / f"a{ending}"
    image = nib.load(save(path, rng.normal(30, 100, shape), OBLIQUE, dtype, kind, endian))
    seed = Seed.of_mask(Grid(shape[:3], OBLIQUE), rng.random(shape[:3]) < 0.3)
    expected = image.get_fdata()[tuple(seed.index.T)].reshape(len(seed), -1)
    assert_allclose(read_values(path, seed), expected, atol=1e-4)


@pytest.mark.parametrize("slope", [0, np.nan])
def test_a_slope_of_zero_or_nan_means_no_scaling(sample, tmp_path, slope):
    path = edit_header(save(tmp_path / "a.nii", sample.counts.astype("i2")), scl_slope=slope, scl_inter=5)
    assert_array_equal(read_values(path, read_seed(sample.seed(tmp_path))), sample.counts[sample.mask])


def test_extensions_pairs_and_several_gzip_members_are_read(sample, tmp_path):
    image, seed = nib.Nifti1Image(sample.counts.astype("f4"), OBLIQUE), read_seed(sample.seed(tmp_path))
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"x" * 100))
    content = image.to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:700]) + gzip.compress(content[700:]))
    nib.Nifti1Pair.from_image(image).to_filename(tmp_path / "b.img")
    for name in ("a.nii.gz", "b.img", "b.hdr"):
        assert_array_equal(read_values(tmp_path / name, seed), sample.counts[sample.mask])


@pytest.mark.parametrize("damage", [lambda b: b[:-8] + bytes(4) + b[-4:], lambda b: b[:-3], lambda b: b[:-5000]])
def test_damage_after_the_last_seed_voxel_is_noticed(tmp_path, damage):
    path = save(tmp_path / "a.nii.gz", np.random.default_rng(0).integers(0, 2, (80, 80, 40)).astype("f4"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a\.nii\.gz: it is truncated, corrupt"):
        read_values(path, Seed.of_voxels(Grid((80, 80, 40), OBLIQUE), np.zeros((1, 3), int)))


def test_no_whole_volume_is_held_to_read_or_write(tmp_path):
    seed = Seed.of_voxels(Grid((182, 218, 182), MIRROR), np.array([[0, 0, 0], [90, 100, 80], [181, 217, 181]]))
    tracemalloc.start()
    write_map(tmp_path / "a.nii.gz", seed, np.arange(1.0, 7).reshape(3, 2))
    values = read_values(tmp_path / "a.nii.gz", seed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.tolist() == [[1, 2], [3, 4], [5, 6]] and peak < 182 * 218 * 182


def with_forms(path, sform, qform):
    image = nib.Nifti1Image(np.ones((3, 4, 5), np.uint8), None)
    image.header.set_qform(*qform)
    image.header.set_sform(*sform)
    image.to_filename(path)
    return path


def test_a_form_whose_code_is_zero_is_ignored(tmp_path):
    for forms, code in [(((OBLIQUE, 4), (MIRROR, 0)), 4), (((MIRROR, 0), (OBLIQUE, 1)), 1)]:
        grid = open_volume(with_forms(tmp_path / "a.nii", *forms)).grid
        assert_allclose(grid.affine, OBLIQUE, atol=1e-5)
        assert grid.code == code


def test_forms_that_differ_warn_and_the_sform_wins(tmp_path):
    with pytest.warns(InputWarning, match="sform and qform differ"):
        grid = open_volume(with_forms(tmp_path / "a.nii", (OBLIQUE, 2), (np.eye(4), 1))).grid
    assert_allclose(grid.affine, OBLIQUE, atol=1e-5)


@pytest.mark.parametrize(
    ("sform", "qform", "message"),
    [
        ((MIRROR, 1), (np.eye(4), 1), "opposite handedness"),
        ((MIRROR, 0), (MIRROR, 0), "neither its sform nor its qform"),
        ((np.diag([1.0, 0, 1, 1]), 1), (MIRROR, 0), "singular"),
        ((np.diag([1.0, np.nan, 1, 1]), 1), (MIRROR, 0), "not finite"),
    ],
)
def test_unknown_orientations_are_refused(tmp_path, sform, qform, message):
    with pytest.raises(InputError, match=rf"a\.nii: .*{message}"):
        open_volume(with_forms(tmp_path / "a.nii", sform, qform))


def test_analyze_and_complex_images_are_refused(tmp_path):
    nib.AnalyzeImage(np.ones((2, 2, 2), "f4"), np.eye(4)).to_filename(tmp_path / "a.img")
    with pytest.raises(InputError, match="Convert it to NIfTI"):
        open_volume(tmp_path / "a.img")
    with pytest.raises(InputError, match="complex"):
        open_volume(save(tmp_path / "b.nii", np.ones((2, 2, 2), "c8")))


def test_microns_become_millimetres(tmp_path):
    path = edit_header(save(tmp_path / "a.nii", np.ones((2, 2, 2), "u1"), np.diag([50.0, 50, 50, 1])), xyzt_units=3)
    assert_allclose(open_volume(path).grid.spacing, 0.05)


def test_noise_in_an_affine_is_the_same_grid_but_a_shift_or_crop_is_not(sample, tmp_path):
    seed, data = read_seed(sample.seed(tmp_path)), sample.counts.astype("f4")
    noisy = OBLIQUE * (1 + 1e-6 * np.random.default_rng(0).normal(size=(4, 4)) * [[1], [1], [1], [0]])
    assert_array_equal(read_values(save(tmp_path / "a.nii", data, noisy), seed), data[sample.mask])
    for other, affine in [(data, OBLIQUE + 0.2 * np.eye(4, k=3)), (data[:-1], OBLIQUE), (data, MIRROR @ OBLIQUE)]:
        with pytest.raises(InputError, match=r"a\.nii: its grid .* differs from that of the seed"):
            read_values(save(tmp_path / "a.nii", other, affine), seed)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(
    ("values", "dtype"), [([1, 2, 7], "u1"), ([1, 2, 8103], "i2"), ([1, 2, 70000], "i4"), ([0.001, 0.5, 0.9999], "f4")]
)
def test_outputs_get_a_new_header_and_a_wide_enough_type(tmp_path, name, values, dtype):
    seed = Seed.of_voxels(Grid((70, 60, 50), OBLIQUE, 4), np.array([[0, 0, 0], [5, 6, 47], [69, 59, 49]]))
    write_map(tmp_path / name, seed, np.array(values))
    if name.endswith(".gz"):
        gzip.decompress((tmp_path / name).read_bytes())  # verifies the checksum and length
    for image in (nib.load(tmp_path / name), image_of(seed, np.array(values))):
        assert image.get_data_dtype() == dtype and image.header.get_xyzt_units()[0] == "mm"
        assert_array_equal(np.asarray(image.dataobj), seed.unmask(np.array(values, dtype)))
        for form, code in (image.get_sform(coded=True), image.get_qform(coded=True)):
            assert_allclose(form, OBLIQUE, atol=1e-5)
            assert code == 4


def test_shear_leaves_the_qform_unset_and_long_axes_use_nifti2(tmp_path):
    affine = np.eye(4) + 0.2 * np.eye(4, k=1)
    seed = Seed.of_voxels(Grid((40000, 2, 1), affine), np.array([[39999, 1, 0]]))
    write_map(tmp_path / "a.nii.gz", seed, np.array([[0.25]]))
    image = nib.load(tmp_path / "a.nii.gz")
    assert isinstance(image, nib.Nifti2Image) and image.shape == (40000, 2, 1, 1) and image.header["qform_code"] == 0
    with warnings.catch_warnings(action="error"):
        assert read_values(tmp_path / "a.nii.gz", seed).tolist() == [[0.25]]
