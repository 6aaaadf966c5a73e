import numpy as np
import pytest
from fmri_case import reference_case, retrieve, score
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, minimize
from sklearn.linear_model import Lasso

from neuroparc.connectivity.dualreg import correlations, fused_lasso


@given(st.integers(0, 1000))
def test_correlations_are_pearsons_and_zero_for_a_constant(seed):
    rng = np.random.default_rng(seed)
    courses, series = rng.normal(size=(20, 2)), rng.normal(1000, 3, (20, 4))
    series[:, 3] = 1000.1
    found = correlations(courses, series)
    np.testing.assert_allclose(found[:3], np.corrcoef(series[:, :3].T, courses.T)[:3, 3:], atol=1e-10)
    assert not found[3].any()


@given(st.integers(0, 1000))
def test_without_edges_the_solver_is_the_positive_lasso(seed):
    rng = np.random.default_rng(seed)
    courses, series = rng.normal(size=(30, 3)), rng.normal(size=(30, 5))
    expected = Lasso(0.05, positive=True, fit_intercept=False, tol=1e-12).fit(courses, series).coef_
    found = fused_lasso(courses.T @ courses / 30, series.T @ courses / 30, np.empty((0, 2), int), 0.05, 0)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_with_edges_it_equals_the_quadratic_programme(seed):
    rng, edges = np.random.default_rng(seed), np.array([[0, 1], [1, 2], [3, 2], [0, 2], [3, 4]])
    gram, drive, cohesion = np.array([[1, 0.4], [0.4, 1]]), rng.normal(0.5, 1, (5, 2)), np.array([0.1, 0.3])

    def objective(x):  # the maps, then a bound on each edge's difference
        maps, bounds = x.reshape(2, 5, 2)
        return np.sum(maps @ gram * maps / 2 + (0.2 - drive) * maps + cohesion * bounds)

    difference = np.kron(np.eye(5)[edges[:, 0]] - np.eye(5)[edges[:, 1]], np.eye(2))
    bounded = LinearConstraint(np.block([[difference, np.eye(10)], [-difference, np.eye(10)]]), lb=0)
    expected = minimize(
        objective, np.zeros(20), bounds=[(0, None)] * 20, constraints=bounded, method="SLSQP", tol=1e-13
    )
    np.testing.assert_allclose(fused_lasso(gram, drive, edges, 0.2, cohesion).ravel(), expected.x[:10], atol=1e-3)


def test_the_reference_case_is_as_specified():
    apart, overlapping = (reference_case(np.random.default_rng(0), overlap, overlap) for overlap in (False, True))
    assert apart.maps.sum(axis=0).tolist() == [25, 25, 36]
    assert overlapping.maps.sum(axis=0).tolist() == [49, 225, 49]
    assert np.argwhere(apart.maps[:, 0].reshape(21, 21))[0].tolist() == [13, 13]
    assert (apart.courses > 0).sum(axis=0).tolist() == [120, 100, 100]
    assert np.flatnonzero(np.diff(apart.courses[:, 1]) > 0).tolist() == [19, 64, 109, 154, 199]
    np.testing.assert_allclose(overlapping.data.std(axis=0), 1)


@pytest.mark.parametrize("seed", range(100, 105))
@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("standardised", [False, True])
def test_sparse_retrieval_makes_at_most_half_the_pixel_errors_of_least_squares(seed, overlapping, standardised):
    case = reference_case(np.random.default_rng(seed), overlapping, standardised)
    plain, ours = (score(case, *retrieve(case, method)) for method in ("least squares", "spatial-sparse"))
    assert sum(ours[:2]) <= sum(plain[:2]) / 2
    assert ours[2] > 0.85  # the noise in the courses allows 1 / sqrt(1.25) = 0.89
