from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

from neuroparc.atlas.frame import learn_frame
from neuroparc.data.profiles import Scan
from neuroparc.method import fit, fit_pooling
from neuroparc.method.examples import draw_rows
from neuroparc.method.fit_evidence import Task
from neuroparc.numerics.smoothing import smooth_guided
from neuroparc.settings import SETTINGS
from neuroparc.simulation.diffusion import simulate_cohort

VALUES, TASK = np.arange(1, 7), Task("ard", 6, False)


@pytest.fixture(scope="module")
def subjects():
    return simulate_cohort(np.random.default_rng(0), 4, voxel_size=3.0, n_targets=18)[0]


def cohort_of(subjects):
    frame = learn_frame([s.high.profiles.seed for s in subjects], SETTINGS)
    return fit.Cohort(TASK, frame, **fit.examples_of(subjects, VALUES, frame))


@given(st.integers(0, 999), st.integers(50, 3000))
def test_drawn_rows_keep_every_class_at_its_true_share(number, most):
    rng = np.random.default_rng(number)
    classes, sizes = rng.choice(4, 2000, p=[0.9, 0.09, 0, 0.01]), rng.uniform(0.5, 2, 2000)
    rows, share = draw_rows(sizes, classes, most)
    assert len(rows) <= most + 4
    assert np.bincount(classes[rows], share) == pytest.approx(np.bincount(classes, sizes) / sizes.sum())


def test_guided_smoothing_equals_the_dense_formula(subjects):
    rng, seed = np.random.default_rng(0), subjects[0].high.profiles.seed
    values, guide = rng.random((len(seed), 2)), rng.dirichlet(np.ones(3), len(seed))
    unit = guide / np.linalg.norm(guide, axis=1, keepdims=True)
    weights = np.exp(-np.square(seed.xyz[:, None] - seed.xyz).sum(axis=2) / (2 * 3.0**2)) * (unit @ unit.T)
    assert_allclose(smooth_guided(seed, values, 3.0, guide), weights @ values / weights.sum(axis=1)[:, None], atol=1e-4)


def test_pooling_finds_each_targets_zone_without_being_told(subjects):
    zones = subjects[0].high.profiles.targets.zones

    def untold(scan):
        return Scan(replace(scan.profiles, targets=replace(scan.profiles.targets, zones=None)), scan.labels)

    weights = fit_pooling.learn_pooling(
        cohort_of([replace(s, high=untold(s.high)) for s in subjects]).high, 6, SETTINGS
    )
    order = list(dict.fromkeys(zones))
    assert weights.min() >= 0 and weights.argmax(axis=1).tolist() == [order.index(zone) for zone in zones]


def test_the_poolings_gradient_equals_finite_differences(subjects, monkeypatch):
    seen = {}

    def minimize(loss, start, **options):
        seen.update(loss=loss, x=start + 0.2)
        return optimize.OptimizeResult(x=start)

    monkeypatch.setattr(fit_pooling, "minimize", minimize)
    fit_pooling.learn_pooling(cohort_of(subjects).high, 6, SETTINGS)
    loss, x = seen["loss"], seen["x"]
    for direction in np.random.default_rng(0).normal(size=(5, len(x))):
        slope = (loss(x + 1e-3 * direction)[0] - loss(x - 1e-3 * direction)[0]) / 2e-3
        assert loss(x)[1] @ direction == pytest.approx(slope, rel=0.01, abs=0.05)


def test_no_term_for_a_left_out_person_has_seen_any_of_their_scans(subjects):
    """The person's second row, such as the other side, gets other labels and scans. Their first row must not notice."""
    first, second, *others = subjects
    twin = replace(second, name=first.name, side="right")
    spoiled = Scan(replace(twin.low.profiles, values=twin.low.profiles.values[::-1]), 7 - twin.low.labels)
    before, after = (
        cohort_of([first, row, *others]).trials_without({first.name})["low"][0][1]
        for row in (twin, replace(twin, high=spoiled, low=spoiled))
    )
    assert set(before) == {"shape_atlas", "aligned_atlas", "pooled", "bias", "linear"}
    for name in before:
        assert_allclose(after[name], before[name], atol=1e-6)


@pytest.mark.parametrize("paired", [True, False])
def test_the_bias_makes_up_for_a_protocol_that_misses_a_zones_front(subjects, paired):
    def biased(scan):
        profiles, y = scan.profiles, scan.profiles.seed.xyz[:, 1]
        lost = np.outer(y > y.mean(), np.equal(profiles.targets.zones, "motor"))
        return Scan(replace(profiles, values=profiles.values * ~lost), None)

    cohort = cohort_of([replace(s, low=biased(s.high)) for s in subjects])
    cohort = cohort if paired else replace(cohort, high=cohort.high[:2], low=cohort.low[2:])
    example = cohort.high[0]
    bias, y = cohort.fit()[1]["low"].bias.at(example.position.place), example.position.place[:, 1]
    assert bias[y > 0.1, 2].mean() > bias[y < -0.1, 2].mean() + 0.3


def test_one_persons_low_quality_scans_give_no_bias_to_store(subjects):
    cohort = cohort_of([subjects[0], *(replace(s, low=None) for s in subjects[1:])])
    assert cohort.fit()[1]["low"].bias is None
