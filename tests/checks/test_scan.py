from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neuroparc.checks.scan import check_scan, holds_both_sides
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.errors import InputError

LEFT, RIGHT = ((-11, -18, 6), (10, 16, 8)), ((11, -18, 6), (10, 16, 8))


def seed_of(*eggs, code=1, turn=0, shift=0, size=2):
    """Ellipsoids, each a centre and three radii, in a head that is turned and shifted."""
    grid = Grid((90 // size,) * 3, nib.affines.from_matvec(size * np.eye(3), (-45, -60, -40)), code)
    ijk = np.indices(grid.shape).reshape(3, -1).T
    xyz = Rotation.from_euler("yz", (turn / 2, turn), degrees=True).apply(grid.world(ijk))
    inside = np.any([np.linalg.norm((xyz - centre) / radii, axis=1) < 1 for centre, radii in eggs], axis=0)
    return Seed.of_voxels(
        replace(grid, affine=nib.affines.from_matvec(np.eye(3), (shift, 0, 0)) @ grid.affine), ijk[inside]
    )


def scan_of(seed, names=("a", "b"), counts=1, x=None):
    xyz = None if x is None else np.outer(x, (1, 0, 0))
    return Profiles(np.ones((len(seed), len(names))) * counts, seed, Targets(tuple(names), xyz=xyz))


@pytest.mark.parametrize("where", [{"code": 4}, {"shift": 90}, {"turn": 20, "size": 3}, {"turn": -15, "size": 1}])
@pytest.mark.parametrize("side", [None, "left"])
def test_both_thalami_are_refused_in_any_space(where, side):
    with pytest.raises(InputError, match="both hemispheres"):
        check_scan(scan_of(seed_of(LEFT, RIGHT, **where)), side)


def test_thalami_that_touch_over_a_wide_face_are_still_a_pair():
    assert holds_both_sides(seed_of(*(((x, -18, 6), (12, 16, 8)) for x in (-8, 8)), size=1))


def test_a_pair_is_found_when_one_has_shrunk_and_allowed_only_on_request():
    scan = scan_of(seed_of(LEFT, (RIGHT[0], (8, 12, 6))))
    assert holds_both_sides(scan.seed) and check_scan(scan, bilateral=True) == ()
    with pytest.raises(InputError, match="both hemispheres"):
        check_scan(scan, "left", bilateral=True)


@pytest.mark.parametrize(
    "eggs",
    [
        [LEFT],
        [((0, -18, 6), (30, 10, 5))],  # a wide midline structure
        [((-12, -30, 6), (6, 6, 6)), ((-12, -6, 6), (6, 6, 6))],  # one piece behind the other
        [((-12, -10, 10), (4, 18, 6)), ((-29, -14, 2), (5, 9, 16))],  # side by side, like caudate and putamen
        [LEFT, ((20, -18, 6), (3, 3, 3))],  # a stray island
    ],
)
def test_other_seeds_are_not_taken_for_a_pair(eggs):
    assert check_scan(scan_of(seed_of(*eggs)), "left") == ()


def test_a_stated_side_must_be_the_seeds_own_in_a_template_only():
    assert check_scan(scan_of(seed_of(LEFT)), "right") == ()
    with pytest.raises(InputError, match="lies on the left"):
        check_scan(scan_of(seed_of(LEFT, code=4)), "right")


@pytest.mark.parametrize(
    ("names", "counts", "x", "cause"),
    [
        (("lh.a", "lh.b", "lh.c", "Right-Cerebellum"), 1, (-40, -30, -5, 25), None),
        (("lh.a", "rh.a"), (9, 1), (-30, 30), None),
        (("lh.precentral", "Right-Cerebellum"), (1, 9), (-40, 25), None),
        (("a", "b"), 1, (30, 40), None),
        (("rh.a", "rh.b"), 1, (30, 40), "names are of the right"),
        (("lh.a", "rh.a"), (1, 9), (-30, 30), "reach targets named for the right"),
        (("lh.a", "rh.a"), (9, 1), (30, -30), "named left lie to the right"),
        (("lh.a", "lh.b"), 1, (30, 40), "centres lie in the right"),
        (("1", "2"), 1, (30, 40), "centres lie in the right"),
    ],
)
def test_names_counts_and_centres_are_held_against_the_side(names, counts, x, cause):
    reasons = check_scan(scan_of(seed_of(LEFT), names, counts, x), "left")
    assert [cause in reason for reason in reasons] == ([True] if cause else [])


def test_crossed_targets_and_a_templates_centres_are_no_fault():
    assert check_scan(scan_of(seed_of(LEFT), ("rh.a", "rh.b"), x=(30, 40)), "left", crossed=True) == ()
    assert check_scan(scan_of(seed_of(LEFT, shift=-100), ("lh.a", "lh.b"), x=(-30, -40)), "left") == ()


def test_real_thalami_are_a_pair_together_and_not_alone(shared):
    for path in sorted(shared.glob("clinical/sub-*/aparc+aseg.nii.gz"))[:3]:
        image = nib.load(path)
        grid, values = Grid(image.shape, image.affine), np.asarray(image.dataobj)
        found = [holds_both_sides(Seed.of_mask(grid, np.isin(values, codes))) for codes in ([10, 49], [10], [49])]
        assert found == [True, False, False]
