import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose

from neuroparc import InputError
from neuroparc.data.sides import side_of_name
from neuroparc.io.freesurfer import read_segmentation, region_of, regions, target_groups
from neuroparc.io.zones import read_zones


def test_every_cortical_group_is_in_all_three_atlases_and_in_one_zone():
    cortex = [region for region in regions().values() if region.group and region.tissue == "cortex"]
    for group in {region.group for region in cortex}:
        members = [region for region in cortex if region.group == group]
        assert {"dkt", "destrieux"} <= {region.atlas for region in members}
        assert len({region.zone for region in members}) == 1
    desikan = read_zones("desikan")
    assert all(desikan.find(one.name)[0].zone == one.zone for one in cortex if one.atlas != "destrieux")
    assert [sum(one.atlas == atlas for one in cortex) for atlas in ("dkt", "desikan", "destrieux")] == [62, 6, 148]


def test_a_targets_group_is_on_its_side():
    assert target_groups()["ctx_lh_G_precentral"] == target_groups()["ctx-lh-precentral"] == "lh-precentral"
    assert all(side_of_name(name) == side_of_name(group) for name, group in target_groups().items())


def test_finer_labels_stand_for_their_structure():
    assert [region_of(code).index for code in (8129, 8229, 3024, 5002, 175, 253)] == [10, 49, 2, 41, 16, 253]


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.5, 0.5, 2)])
@pytest.mark.parametrize("orientation", [[[0, 1], [1, 1], [2, 1]], [[2, -1], [0, 1], [1, -1]]])
def test_labels_keep_their_place_in_the_world(spacing, orientation):
    codes = np.zeros((30, 40, 20), np.float32)
    codes[4:12, 6:30, 2:9], codes[12:28, 10:14, 9:15], codes[0, 0, 0] = 10, 11129, np.nan
    affine = nib.affines.from_matvec(np.diag(spacing), (5, -7, 11))
    found = read_segmentation(nib.Nifti1Image(codes, affine).as_reoriented(orientation))
    assert found.codes.tolist() == [0, 10, 11129]
    for label in (1, 2):
        expected = nib.affines.apply_affine(affine, np.argwhere(codes == found.codes[label]))
        assert_allclose(found.grid.world(np.argwhere(found.labels == label)).mean(axis=0), expected.mean(axis=0))


@pytest.mark.parametrize(("value", "spacing", "message"), [(0, 1, "no labels"), (2.5, 1, "fractions"), (2, 99, "span")])
def test_what_is_no_segmentation_is_refused(value, spacing, message):
    with pytest.raises(InputError, match=message):
        read_segmentation(nib.Nifti1Image(np.full((9, 9, 9), value, np.float32), np.diag([spacing] * 3 + [1])))
