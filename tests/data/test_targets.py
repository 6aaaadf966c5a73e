from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.data.targets import common_targets, match_targets, numbered, pool, site_targets
from neuroparc.errors import InputError, InputWarning

GRID = Grid((40, 1, 1), np.eye(4))
SEED = Seed.of_voxels(GRID, np.zeros((1, 3), int))


def scan(targets):
    return Profiles(np.arange(len(targets), dtype="f4")[None], SEED, targets, source="here")


def files(*names):
    return scan(Targets(names))


def stack(*names):
    return scan(Targets(names, ordered=True))


def dense(places, grid=GRID):
    """Each column's value is its place plus 1."""
    places = np.array(places)
    targets, order = site_targets(Sites(grid, places[:, None] * (1, 0, 0), np.full(len(places), -1)))
    return Profiles(sparse.csr_array(np.float32(places[None, order] + 1)), SEED, targets, source="here")


def test_names_match_whatever_their_order_extension_or_case():
    assert match_targets(files("c.nii.gz", "A", "b"), Targets(("a", "b.nii", "c"))).values.tolist() == [[1, 2, 0]]
    assert match_targets(files("a", "A"), Targets(("A", "a"))).values.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("given", "trained_on", "message"),
    [
        (files("a"), [files("a", "b")], "here: missing targets: b"),
        (files("a", "b", "c"), [files("a", "b")], "here: extra targets: c"),
        (scan(numbered(2)), [files("a", "b")], "Name the volumes with --targets"),
        (scan(numbered(2)), [stack("a", "b"), stack("b", "a")], "Name the volumes with --targets"),
        (scan(numbered(3)), [stack("a", "b")], "3 volumes, but 2 targets"),
        (files("a", "b"), [scan(numbered(2))], "trained on stacks without names"),
        (dense([1, 2]), [files("a", "b")], "--target-atlas"),
        (files("a", "b"), [dense([1, 2])], "its targets are regions"),
        (dense([1, 2], Grid((40, 1, 1), 2 * np.eye(4))), [dense([1, 2])], "do not correspond.*--target-atlas"),
        (dense([1, 3]), [dense([1, 2])], "50% of the expected target sites"),
    ],
)
def test_targets_that_do_not_correspond_are_refused(given, trained_on, message):
    expected = common_targets(trained_on)
    with pytest.raises(InputError, match=message):
        match_targets(given, expected)


def test_an_unnamed_stack_follows_the_order_of_the_training_stacks():
    expected = common_targets([files("a", "b"), stack("b", "a")])
    assert match_targets(scan(numbered(2)), expected).targets.names == ("b", "a")
    assert match_targets(stack("x", "y"), numbered(2)).values.tolist() == [[0, 1]]
    with pytest.raises(InputError, match="--targets"):
        common_targets([scan(numbered(2)), files("a", "b")])


def test_dense_columns_correspond_by_position():
    expected = common_targets([dense(range(30)), dense(range(31, 0, -1))])
    assert_array_equal(expected.xyz[:, 0], range(1, 30))
    assert_array_equal(match_targets(dense(range(39, -1, -1)), expected).values.toarray()[0], range(2, 31))
    with pytest.warns(InputWarning, match="1 of 29 target sites"):
        assert_array_equal(match_targets(dense(range(2, 33)), expected).values.toarray()[0], [0, *range(3, 31)])


def test_pooling_adds_counts_and_averages_signed_values():
    counts, regions = dense([0, 1, 2, 3]), np.array([7, 0, 7, 2])
    pooled = pool(counts, regions, {7: "M1"})
    assert pooled.targets.names == ("2", "M1") and pooled.values.tolist() == [[4, 4]]
    assert_allclose(pooled.targets.xyz[:, 0], [3, 1])
    assert pool(replace(counts, signed=True), regions, {}).values.tolist() == [[4, 2]]
