from dataclasses import replace

import numpy as np
import pytest

from neuroparc.checks.reference import fit_reference
from neuroparc.checks.side import side_of
from neuroparc.checks.verdict import assess
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Targets
from neuroparc.data.sides import side_of_name
from neuroparc.errors import InputError

LEFT = ["ctx-lh-insula", "aHIP-lh", "7Networks_LH_Vis_1", "L_V1_ROI", "Precentral_L", "Left-Thalamus", "11101_1"]
RIGHT = ["rh.precentral", "R_7PL", "CIFTI_STRUCTURE_THALAMUS_RIGHT", "ThalamusRight", "seeds_to_12175", "R_a24l"]
NEITHER = ["Cont_PFCl_1", "7PL", "a24r", "bright", "rhinal", "lh_to_rh", "111010", "volume-1", ""]
REFUSAL = "the right hemisphere, but the model is for the left"


@pytest.mark.parametrize(("names", "side"), [(LEFT, "left"), (RIGHT, "right"), (NEITHER, None)])
def test_side_of_name(names, side):
    assert [side_of_name(name) for name in names] == [side] * len(names)


def placed(scan, *, x, mirror=False, code=1, structure=None):
    """The scan with its seed centred on x, and nothing about its side in its targets' names."""
    affine = np.diag([-1 if mirror else 1, 1, 1, 1]) @ scan.seed.grid.affine
    affine[0, 3] += x - (-1 if mirror else 1) * scan.seed.xyz[:, 0].mean()
    seed = Seed.of_voxels(Grid(scan.seed.grid.shape, affine, code), scan.seed.index, structure)
    return named(replace(scan, seed=seed, values=scan.seed.unmask(scan.values)[tuple(seed.index.T)]), "t")


def named(scan, *prefixes):
    return replace(scan, targets=Targets(tuple(f"{prefixes[j % len(prefixes)]}_{j}" for j in range(36))))


@pytest.fixture(scope="module")
def left(scans):
    return fit_reference([placed(scan, x=-12) for scan in scans[2:]], "left")


@pytest.mark.parametrize(
    "change",
    [
        {"x": 12, "code": 4},
        {"x": -12, "structure": "CIFTI_STRUCTURE_THALAMUS_RIGHT"},
        {"x": 12, "mirror": True},
        {"x": -40, "mirror": True},
    ],
)
def test_the_other_hemisphere_is_refused_by_name(left, scans, change):
    with pytest.raises(InputError, match=REFUSAL):
        assess(left, placed(scans[0], **change))


@pytest.mark.parametrize("change", [{"x": 12}, {"x": 90, "code": 2}, {"x": 1, "code": 4}, {"x": -12, "code": 4}])
def test_a_translation_is_not_another_hemisphere(left, scans, change):
    assert not assess(left, placed(scans[0], **change)).flagged


def test_target_names_tell_the_side_only_by_a_clear_majority(left, scans):
    scan = placed(scans[0], x=-12)
    assert side_of(named(scan, "lh", "rh")) is side_of(named(scan, "rh", "t", "t")) is side_of(scan) is None
    assert side_of(named(scan, *["lh"] * 5, "rh")) == "left"
    with pytest.raises(InputError, match=REFUSAL):
        left.hemisphere.require(named(scan, "rh"))


def test_a_seed_may_be_trained_with_targets_of_the_other_side(scans):
    crossed = [named(placed(scan, x=-12, code=4), "rh") for scan in scans[:5]]
    reference = fit_reference(crossed[1:])
    assert reference.hemisphere.side == "left"
    assert not assess(reference, crossed[0]).flagged


def test_training_on_both_sides_is_refused(scans):
    with pytest.raises(InputError, match="--side"):
        fit_reference([placed(scans[0], x=-12, code=4), placed(scans[1], x=12, code=4)])
