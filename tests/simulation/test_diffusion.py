import numpy as np
import pytest

from neuroparc import InputError, simulate
from neuroparc.io.cohort import read_cohort, read_subject
from neuroparc.labelling.winner import zone_shares
from neuroparc.simulation.anatomy import ZONES
from neuroparc.simulation.diffusion import simulate_cohort


def cohort(n=1, **options):
    return simulate_cohort(np.random.default_rng(0), n, **options)[0]


def accuracy(scan):
    shares = zone_shares(scan.profiles, np.equal.outer(scan.profiles.targets.zones, list(ZONES)))
    return np.mean(shares.argmax(axis=1) + 1 == scan.labels)


def test_a_thalamus_has_its_size_place_and_order_of_zones():
    scans = [subject.high for subject in cohort(8)]
    assert all(700 < len(scan.labels) < 1400 for scan in scans)
    assert np.mean([scan.profiles.seed.xyz.mean(axis=0) for scan in scans], axis=0) == pytest.approx(
        [-12, -18, 7], abs=1.5
    )
    y = np.mean([[scan.profiles.seed.xyz[scan.labels == k, 1].mean() for k in (1, 3, 4, 5)] for scan in scans], axis=0)
    assert (np.diff(y) < 0).all()


def test_a_scan_tells_more_than_other_peoples_labels_and_less_as_it_degrades():
    subjects = cohort(6)
    volumes = np.array([subject.high.profiles.seed.unmask(subject.high.labels) for subject in subjects])
    atlas = []
    for i, own in enumerate(volumes):
        votes = (np.delete(volumes, i, axis=0)[..., None] == np.arange(1, 7)).sum(axis=0)
        atlas.append(np.mean((votes.argmax(axis=-1) + 1 == own)[own > 0]))
    high, low = (np.mean([accuracy(getattr(s, quality)) for s in subjects]) for quality in ("high", "low"))
    assert high > low > np.mean(atlas) + 0.03
    assert np.mean([accuracy(s.low) for s in cohort(6, degradation=3)]) < low - 0.05


def test_the_right_side_mirrors_the_left_and_finer_voxels_keep_the_volume():
    left, right, fine = (
        cohort(**options)[0].high.profiles.seed for options in ({}, {"side": "right"}, {"voxel_size": 1})
    )
    assert set(map(tuple, left.xyz * [-1, 1, 1])) == set(map(tuple, right.xyz))
    assert fine.sizes.sum() == pytest.approx(left.sizes.sum(), rel=0.04)


def test_the_command_writes_the_cohort_that_the_generator_makes(cli, tmp_path):
    cli("simulate", "-o", tmp_path, "--subjects", 2, "--pairs", 1, "--low-only", 1, "--targets", 13)
    read = [read_subject(row, targets=tmp_path / "targets.tsv") for row in read_cohort(tmp_path / "cohort.tsv")]
    made = cohort(2, pairs=1, low_only=1, n_targets=13)
    assert [(bool(s.high), bool(s.low)) for s in read] == [(True, True), (True, False), (False, True)]
    assert read[2].low.labels is None
    assert read[0].low.profiles.targets.names == made[0].low.profiles.targets.names
    np.testing.assert_array_equal(read[0].low.profiles.values, made[0].low.profiles.values)
    np.testing.assert_array_equal(read[1].high.labels, made[1].high.labels)


@pytest.mark.parametrize("bad", [{"subjects": 0}, {"pairs": 9}, {"voxel_size": 0}, {"degradation": float("nan")}])
def test_impossible_options_are_refused(tmp_path, bad):
    with pytest.raises(InputError, match="--" + next(iter(bad)).replace("_", "-")):
        simulate(tmp_path / "out", **bad)
    assert not list(tmp_path.iterdir())
