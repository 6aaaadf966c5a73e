import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.errors import InputError
from neuroparc.io.maps import read_atlas, read_labels, read_seed, read_values, write_map, write_site_maps
from neuroparc.io.profiles import Reading, read_profiles

from .formats import at_world, save


@pytest.fixture
def line(tmp_path):
    """Saves values as a row of voxels."""
    return lambda values, dtype=None: save(tmp_path / "a.nii", np.array(values, "f4")[:, None, None], dtype=dtype)


@pytest.fixture
def four(line):
    return read_seed(line([1, 1, 1, 1]))


@pytest.mark.parametrize(
    ("values", "options", "kept"),
    [
        ([0, 1, np.nan, 0.9999999, 1e-9], {}, [1, 3]),
        ([255, 0, 255], {}, [0, 2]),
        ([0, -1, -1], {}, [1, 2]),
        ([10, 49, 9.9999999, 2], {"seed_value": 10}, [0, 2]),
        ([10, 49, 10, 2], {"seed_value": (49, 2)}, [1, 3]),
        ([0.1, 0.3, 0.31, np.nan], {"seed_threshold": 0.3}, [2]),
    ],
)
def test_seed_voxels(line, values, options, kept):
    assert read_seed(line(values), Reading(**options)).index[:, 0].tolist() == kept


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0, np.nan], {}, "the seed is empty"),
        ([1, 2], {"seed_value": 10}, "empty, as no voxel has --seed-value 10"),
        ([0.2, 1], {}, "--seed-threshold T"),
        ([10, 49], {}, r"several labels \(10, 49\).*--seed-value"),
    ],
)
def test_unclear_seeds_are_refused(line, values, options, message):
    with pytest.raises(InputError, match=rf"a\.nii: .*{message}"):
        read_seed(line(values), Reading(**options))


def test_a_trailing_axis_is_dropped_and_several_volumes_are_refused(tmp_path):
    seed = read_seed(save(tmp_path / "a.nii", np.ones((2, 3, 1, 1), bool)))
    assert seed.grid.shape == (2, 3, 1)
    for read in (read_seed, lambda path: read_labels(path, seed)):
        with pytest.raises(InputError, match=r"b\.nii: it has 2 volumes"):
            read(save(tmp_path / "b.nii", np.ones((2, 3, 1, 2), bool)))


def test_labels_are_rounded_never_truncated(line, four):
    assert read_labels(line([2.9999999993, 0.9999, np.nan, 8103]), four).tolist() == [3, 1, 0, 8103]
    assert read_labels(line([0, 1, 2, 7], "u1"), four).tolist() == [0, 1, 2, 7]  # stored as 0.988, 2.004, ...
    with pytest.raises(InputError, match="the label -1"):
        read_labels(line([0, -1, 2, 7]), four)


def test_fractional_labels_need_a_threshold_which_keeps_what_is_above_it(line, four):
    path = line([0, 1.3, 2170, 0.0005])
    with pytest.raises(InputError, match="--label-threshold"):
        read_labels(path, four)
    assert read_labels(path, four, 0).tolist() == [0, 1, 1, 1]
    assert read_labels(path, four, 1.3).tolist() == [0, 0, 1, 0]


def test_an_atlas_holds_probabilities(line, four):
    assert_allclose(read_atlas(line([-0.01, 0.5, np.nan, 1.02]), four)[:, 0], [0, 0.5, 0, 1])
    for values, message in [([0, 50, 100, 0], "Divide percentages"), ([0, 0, 0, 0], "zero all over the seed")]:
        with pytest.raises(InputError, match=message):
            read_atlas(line(values), four)


def test_a_map_is_refused_a_name_that_would_misstate_its_format(four, tmp_path):
    with pytest.raises(InputError, match=r"End it in one of: \.nii\.gz"):
        write_map(tmp_path / "a.mgz", four, np.ones(4))
    assert not (tmp_path / "a.mgz").exists()


def test_cifti_maps_serve_a_nifti_seed(sample, tmp_path):
    seed = read_seed(sample.seed(tmp_path))
    labels = np.arange(len(seed)) % 3 * 4
    write_map(tmp_path / "a.dlabel.nii", seed, labels)
    assert_array_equal(read_labels(tmp_path / "a.dlabel.nii", seed), labels)
    roi = read_seed(tmp_path / "a.dlabel.nii", Reading(seed_value=8))
    assert_allclose(roi.xyz, seed.xyz[labels == 8], atol=1e-4)
    assert_array_equal(read_values(sample.dscalar(tmp_path)[0], roi), sample.counts[sample.mask][labels == 8])


@pytest.mark.parametrize("form", ["matrix2", "dconn"])
def test_site_maps_lie_where_the_columns_do(sample, tmp_path, form):
    targets = read_profiles(*getattr(sample, form)(tmp_path)[:2]).targets
    write_site_maps(tmp_path / "w", targets.sites, targets.xyz, list("xyz"))
    image = nib.load(next(tmp_path.glob("w.*")))
    if form == "matrix2":
        assert_allclose(at_world(image, targets.xyz), targets.xyz)
    else:
        places = image.header.get_axis(1)
        assert_allclose(image.get_fdata().T, nib.affines.apply_affine(places.affine, places.voxel))
