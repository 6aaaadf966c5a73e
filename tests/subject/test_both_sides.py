"""One model serves both hemispheres, and never gives a mirrored map."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroparc
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.mirror import mirror
from neuroparc.data.profiles import Profiles, Sites
from neuroparc.data.sides import mirrored_name
from neuroparc.data.targets import site_targets


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[("ctx-lh-insula", "ctx-rh-insula"), ("L_V1_ROI", "R_V1_ROI"), ("Left-Putamen", "Right-Putamen")],
        *[("7Networks_LH_Vis_1", "7Networks_RH_Vis_1"), ("ThalamusLeft", "ThalamusRight"), ("leftM1", "rightM1")],
        *[("11129_1", "12129_1"), ("1024", "2024"), ("CIFTI_STRUCTURE_CORTEX_LEFT", "CIFTI_STRUCTURE_CORTEX_RIGHT")],
        *[(name, name) for name in ("precentral", "a24r", "7PL", "entorhinal", "volume-12", "Brain-Stem", "Bright")],
    ],
)
def test_names_change_sides(left, right):
    assert (mirrored_name(left), mirrored_name(right)) == (right, left)


def test_dense_columns_move_across_the_midline_if_their_grid_is_symmetric():
    seed = Seed.of_mask(Grid((2, 1, 1), nib.affines.from_matvec(np.eye(3), (5, 0, 0))), np.ones((2, 1, 1), bool))

    def scan(first_x):
        grid = Grid((5, 1, 1), nib.affines.from_matvec(2 * np.eye(3), (first_x, 0, 0)))
        targets, _ = site_targets(Sites.of_voxels(grid, np.array([[3, 0, 0], [4, 0, 0]])))
        return Profiles(np.array([[1, 2], [3, 4]], np.float32), seed, targets)

    found = mirror(scan(-4)).profiles
    assert (found.seed.xyz[:, 0].tolist(), found.targets.xyz[:, 0].tolist()) == ([-6, -5], [-4, -2])
    assert found.values.tolist() == [[4, 3], [2, 1]]
    with pytest.raises(neuroparc.InputError, match="not symmetric"):
        mirror(scan(-3.5))


def image(folder, subject, column, side):
    """The left scan as it is, or its mirror image as a right one, in a scanner's space."""
    found = nib.load(folder / f"sub-0{subject}" / f"{column}.nii.gz")
    return nib.Nifti1Image(np.asarray(found.dataobj), np.diag([-1 if side == "right" else 1, 1, 1, 1]) @ found.affine)


@pytest.fixture(scope="module")
def rows(cohort):
    columns = ("seed", "hq", "lq", "labels")
    return [
        {"subject": f"p{i // 2}", "side": side, **{c: image(cohort, i + 1, c, side) for c in columns}}
        for i, side in enumerate(["left", "right"] * 3)
    ]


@pytest.fixture(scope="module")
def both(rows):
    return neuroparc.train(rows)


def label(model, unseen, side, /, **options):
    return neuroparc.parcellate(model, image(unseen, 1, "lq", side), seed=image(unseen, 1, "seed", side), **options)


def test_a_right_scan_gets_its_mirror_images_map_in_its_own_place(both, unseen, tmp_path):
    model = neuroparc.load_model(both.save(tmp_path / "both.npz"))
    left, right = (label(model, unseen, side, side=side) for side in ("left", "right"))
    assert (model.side, model.summary["subjects"]["all"], right.provenance["Side"]) == ("both", 3, "right")
    assert_allclose(right.probabilities_img.get_fdata(), left.probabilities_img.get_fdata(), atol=1e-4)
    assert_array_equal(right.labels_img.affine, image(unseen, 1, "seed", "right").affine)
    assert_allclose([s.x for s in right.structures], [-s.x for s in left.structures], atol=0.05)
    truth = image(unseen, 1, "labels", "right").get_fdata()
    assert np.mean((right.labels_img.get_fdata() == truth)[truth > 0]) > 0.75 and not right.quality.flagged


def test_an_unknown_or_wrong_side_is_refused(both, unseen):
    with pytest.raises(neuroparc.InputError, match="Give --side"):
        label(both, unseen, "right")
    for side, stated in (("right", "left"), ("left", "right")):
        with pytest.raises(neuroparc.InputError, match=f"said to be of the {stated} hemisphere, but .* the {side}"):
            label(both, unseen, side, side=stated)


def test_evaluate_scores_both_sides_of_each_person(rows):
    evaluation = neuroparc.evaluate([row | {"hq": None} for row in rows[:4]], jobs=1)
    assert {(row["subject"], row["side"]) for row in evaluation.scores} == {(r["subject"], r["side"]) for r in rows[:4]}
    assert evaluation.summary[0]["dice"] > 0.65


def test_a_model_that_ignores_the_scan_says_so(model, unseen):
    low = model.classifiers["low"]
    usual = label(model, unseen, "left", quality="low")
    blind = replace(low, blend=replace(low.blend, weights={"shape_atlas": 1.0}, shift=0 * low.blend.shift))
    result = label(replace(model, classifiers={"low": blind}), unseen, "left", quality="low")
    assert result.quality.measures["scan_share"] < 1e-3 and usual.quality.measures["scan_share"] > 0.03
    assert any("no effect" in reason for reason in result.quality.reasons)
    assert max(s.atlas_shift_mm for s in result.structures) < 0.05
    gaps = [
        np.linalg.norm([a.x - b.x, a.y - b.y, a.z - b.z])
        for a, b in zip(usual.structures, result.structures, strict=True)
    ]
    assert [s.atlas_shift_mm for s in usual.structures] == pytest.approx(gaps, abs=0.05)
