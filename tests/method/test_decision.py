from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.labels import Label
from neuroparc.method.calibration import fit_blend
from neuroparc.method.decision import decide
from neuroparc.method.metrics import calibration_error, dice, reliability
from neuroparc.method.structures import describe


def expected_dice(p, classes, first=0):
    return sum(2 * p[classes == k, k].sum() / ((classes == k).sum() + p[:, k].sum()) for k in range(first, p.shape[1]))


@given(st.integers(0, 999))
def test_one_structure_gets_the_best_of_all_thresholds(number):
    chance = np.random.default_rng(number).beta(0.2, 4, 300)
    p = np.column_stack([1 - chance, chance])
    best = max(expected_dice(p, (chance >= cut) * 1, 1) for cut in chance)
    assert expected_dice(p, decide(p, np.ones(300), True), 1) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("number", range(4))
def test_several_structures_come_close_to_exhaustive_search(number):
    p = np.random.default_rng(number).dirichlet([1.5, 1, 0.4], 8)
    best = max(expected_dice(p, np.array(classes)) for classes in product(range(3), repeat=8))
    found = expected_dice(p, decide(p, np.ones(8), False))
    assert max(0.97 * best, expected_dice(p, p.argmax(axis=1))) <= found <= best + 1e-12


def test_a_small_structure_survives_though_no_voxel_reaches_one_half():
    chance = 0.4 * np.exp(-(np.linspace(-8, 8, 400) ** 2))
    assert 20 < decide(np.column_stack([1 - chance, chance]), np.ones(400), True).sum() < 80


def test_a_structure_that_is_surely_absent_stays_empty():
    p = np.column_stack([np.random.default_rng(0).dirichlet([1, 1], 500), np.full(500, 1e-7)])
    assert (decide(p, np.ones(500), False) < 2).all()
    assert not decide(np.tile([1 - 1e-7, 1e-7], (500, 1)), np.ones(500), True).any()


def test_metrics_equal_scikit_learn():
    rng = np.random.default_rng(0)
    p = rng.random(2000)
    truth = rng.random(2000) < p**2
    assert dice(p > 0.5, truth, np.ones(2000)) == pytest.approx(f1_score(truth, p > 0.5))
    observed, predicted = calibration_curve(truth, p, n_bins=10)
    expected = np.average(np.abs(observed - predicted), weights=np.histogram(p, 10, (0, 1))[0])
    assert calibration_error(reliability(p, truth)) == pytest.approx(expected)


def test_the_blend_is_the_mode_of_its_posterior():
    rng = np.random.default_rng(0)
    terms, weight = rng.normal(size=(500, 3, 3)), rng.random(500)
    classes = (terms @ [1.0, -0.7, 0.4] + rng.gumbel(size=(500, 3))).argmax(axis=1)
    mean, covariance = np.r_[0.3, 0.3, 0.3, 0, 0, 0], 0.25 * np.eye(6)

    def loss(x):
        log_p = special.log_softmax(terms @ x[:3] + x[3:], axis=1)[np.arange(500), classes]
        return (x - mean) @ np.linalg.solve(covariance, x - mean) / 2 - weight @ log_p

    expected = optimize.minimize(loss, mean, bounds=[(0, None)] * 3 + [(None, None)] * 3).x
    named = dict(zip("abc", terms.transpose(2, 0, 1), strict=True))
    found = fit_blend(named, classes, weight, dict.fromkeys("abc", (0.3, 0.5)), np.full(3, 0.5))
    assert np.r_[list(found.weights.values()), found.shift] == pytest.approx(expected, abs=1e-3)
    assert found.weights["b"] == 0


def test_structures_of_a_line_of_voxels():
    seed = Seed.of_mask(Grid((20, 1, 1), np.diag([2.0, 2, 2, 1])), np.ones((20, 1, 1), bool))
    labels = np.array([5] * 4 + [9] * 6 + [0] * 8 + [9] * 2)
    samples = np.array([np.where(np.arange(20) < size, 5, 0) for size in [2, 4, 6] * 40])
    first, absent, split = describe(seed, tuple(Label(i, "", "") for i in (5, 7, 9)), labels, samples)
    assert (first.volume_mm3, first.volume_lo, first.volume_hi) == pytest.approx((32, 16, 48))
    assert (first.x, first.radius_mm, first.pieces) == pytest.approx((3, 2, 1))
    assert (absent.volume_mm3, absent.pieces, split.pieces) == (0, 0, 2)
    assert np.isnan(absent.x)
