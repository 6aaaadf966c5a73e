import subprocess
import sys
from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr
from sklearn.metrics import mutual_info_score

from neuroparc.models.copula.density import latent_log_probability, log_likelihoods, truncated_normal
from neuroparc.models.copula.fit import fit_copula

R = np.array([[1, 0.7, -0.4], [0.7, 1, -0.2], [-0.4, -0.2, 1]])


def one_class(X, **options):
    return fit_copula(X, np.zeros(len(X), int), 1, **options)


def normal(n, correlation=R, seed=0):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(len(correlation)), correlation, n)


def counts(z, zeros=0.5):
    return np.maximum(stats.poisson.ppf((ndtr(z) - zeros).clip(0) / (1 - zeros), 2), 0)


@pytest.mark.parametrize(("a", "b"), [(-8, 0), (-0.3, 1.2), (2, 2.1), (9, 12), (-30, -28)])
def test_truncated_normal_equals_scipy(a, b):
    log_p, mean, variance = truncated_normal(np.array(a), np.array(b))
    assert_allclose([mean, variance], stats.truncnorm.stats(a, b), rtol=1e-5)
    assert_allclose(log_p, stats.norm.logpdf((a + b) / 2) - stats.truncnorm.logpdf((a + b) / 2, a, b))


def test_points_give_the_gaussian_density_even_beside_rows_with_intervals():
    z, span = normal(20).T, np.zeros((3, 20))
    expected = stats.multivariate_normal(cov=R).logpdf(z.T)
    assert_allclose(latent_log_probability(R, z, span), expected)
    span[1, 0] = 1
    assert_allclose(latent_log_probability(R, z, span)[1:], expected[1:])


def test_boxes_sum_to_one_and_are_near_numerical_integration():
    cuts = np.array([-8, -0.2, 0.9, 8])
    cells = np.array(list(product(range(3), repeat=3)))
    p = np.exp(latent_log_probability(R, cuts[cells].T, np.diff(cuts)[cells].T))
    exact = stats.multivariate_normal(cov=R, seed=0).cdf(cuts[cells + 1], lower_limit=cuts[cells])
    assert_allclose(p.sum(), 1)
    assert_allclose(p, exact, atol=0.005)


def test_density_is_near_the_true_one_for_skewed_marginals():
    train, test = normal(5000), normal(2000, seed=1)
    truth = stats.multivariate_normal(cov=R).logpdf(test) - test.sum(axis=1)
    error = truth - log_likelihoods(one_class(np.exp(train)), np.exp(test))[:, 0]
    assert -0.01 < error.mean() < 0.06


def test_a_point_mass_and_a_skewed_tail_integrate_to_one():
    rng = np.random.default_rng(0)
    y = (np.arange(4000) < 400).astype(int)
    x = rng.gamma(2, size=4000) * (rng.random(4000) > np.where(y, 0.2, 0.6))
    copula = fit_copula(x[:, None], y, 2)
    grid = np.linspace(x[x > 0].min() / 1.99, copula.marginals.knots[-1], 50000)
    zero = np.exp(log_likelihoods(copula, np.zeros((1, 1))))[0]
    assert_allclose(zero, [np.mean(x[y == k] == 0) for k in (0, 1)], atol=0.02)
    assert_allclose(zero + np.trapezoid(np.exp(log_likelihoods(copula, grid[:, None])), grid, axis=0), 1, atol=2e-3)


def test_ties_do_not_weaken_the_latent_correlation():
    X = counts(normal(8000))
    assert np.corrcoef(X.T)[0, 1] < 0.62
    assert_allclose(one_class(X).correlation[0], R, atol=0.04)


def test_probabilities_of_counts_match_their_frequencies():
    X = np.minimum(counts(normal(20000)), 3)
    outcomes, seen = np.unique(X, axis=0, return_counts=True)
    assert_allclose(np.exp(log_likelihoods(one_class(X), outcomes))[:, 0], seen / len(X), atol=0.008)


def test_dependence_follows_the_data_that_each_class_has():
    rng = np.random.default_rng(0)
    rich = np.corrcoef(rng.normal(size=(12, 20)))
    X, y = np.vstack([normal(3000, rich), rng.normal(size=(25, 12))]), np.repeat([0, 1], [3000, 25])
    copula = fit_copula(X, y, 2)
    assert_allclose(copula.correlation[0], rich, atol=0.07)
    assert_allclose(copula.correlation[1], np.eye(12))


def test_a_rare_class_borrows_the_dependence_that_it_shares():
    rich = np.corrcoef(np.random.default_rng(0).normal(size=(12, 20)))
    copula = fit_copula(normal(3025, rich), np.repeat([0, 1], [3000, 25]), 2)
    assert_allclose(copula.correlation[1], rich, atol=0.15)


def test_independence_is_naive_bayes():
    X, y = np.column_stack([normal(600)[:, 0], counts(normal(600))]), np.arange(600) % 2
    each = sum(log_likelihoods(fit_copula(x[:, None], y, 2), x[:, None]) for x in X.T)
    assert_allclose(log_likelihoods(fit_copula(X, y, 2, dependence="independent"), X), each)


@pytest.mark.parametrize("shared_by_subjects", [True, False])
def test_only_dependence_that_carries_over_to_other_subjects_is_kept(shared_by_subjects):
    signs = [1, 1, 1] if shared_by_subjects else [1, 1, -1]
    X = np.vstack([normal(300, np.array([[1, r], [r, 1]]), i) for i, s in enumerate(signs) for r in (0.9 * s, 0)])
    copula = fit_copula(X, np.arange(1800) // 300 % 2, 2, groups=np.arange(1800) // 600)
    assert_allclose(copula.correlation[0, 0, 1], 0.9 * shared_by_subjects, atol=0.05)


def test_rows_without_weight_are_ignored():
    X, y, weight = normal(400), np.arange(400) % 2, np.arange(400) < 300
    expected = log_likelihoods(fit_copula(X[:300], y[:300], 2), X)
    assert_allclose(log_likelihoods(fit_copula(X, y, 2, weight=weight), X), expected)


def branching(n):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(n, 6))
    for child, parent in [(0, 3), (1, 3), (4, 1), (2, 1)]:
        X[:, child] = np.where(rng.random(n) < 0.6, (X[:, parent] + 1) % 3, X[:, child])
    return X


def test_forest_is_the_chow_liu_tree_without_its_idle_edge():
    X = branching(2000)
    graph = nx.Graph([(i, j, {"weight": mutual_info_score(X[:, i], X[:, j])}) for i, j in combinations(range(6), 2)])
    expected = {frozenset(edge) for edge in nx.maximum_spanning_tree(graph).edges if 5 not in edge}
    parents = one_class(X, categorical=range(6)).forest.parents[0]
    assert {frozenset((j, parent)) for j, parent in enumerate(parents) if j != parent} == expected


@pytest.mark.parametrize("n", [3, 40, 2000])
def test_category_probabilities_sum_to_one_whatever_their_codes(n):
    X, codes = branching(n), np.array([7.5, -2, 100])
    outcomes = np.array(list(product(*map(np.unique, X.T))))
    log_p = log_likelihoods(one_class(X, categorical=range(6)), outcomes)
    assert_allclose(np.exp(log_p).sum(), 1)
    assert_allclose(log_likelihoods(one_class(codes[X], categorical=range(6)), codes[outcomes]), log_p)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 7, 30, 300]), st.booleans(), st.sampled_from(["auto", "full"]))
def test_awkward_columns_and_empty_classes_score_finitely(seed, n, ties, dependence):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=n), rng.integers(2, size=n)
    columns = [x, x, np.ones(n), y, np.exp(9 * x), 1e9 + x, x > 2, counts(x), x * y, rng.integers(50, size=n)]
    X = np.column_stack(columns)
    weight = rng.random(n) * 10.0 ** rng.integers(-3, 2)
    copula = fit_copula(X, y, 3, categorical=[9], weight=weight, ties=ties, dependence=dependence)
    assert np.isfinite(log_likelihoods(copula, np.vstack([X, 1e12 * rng.normal(size=(5, 10))]))).all()


@given(st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_units_do_not_matter(scale, shift):
    X, y = np.column_stack([normal(200), counts(normal(200))]), np.arange(200) % 2
    odds = [log_likelihoods(fit_copula(x, y, 2), x) @ [-1, 1] for x in (X, (X + shift) * scale)]
    assert_allclose(*odds, atol=1e-3)


def test_scoring_loads_no_scipy():
    code = """
import sys, numpy as np
from neuroparc.models.copula.density import *
none = np.empty(0, int)
marginals = Marginals(np.arange(1), np.array([0, 2]), np.array([-8.0, 8]), np.array([[-8.0, 8]]), np.zeros(2, bool))
forest = Forest(none, np.zeros(1, int), none, none[None], none[None], none)
print(log_likelihoods(Copula(marginals, np.ones((1, 1, 1)), none, forest), np.ones((1, 1)))[0, 0])
assert "scipy" not in sys.modules
"""
    assert_allclose(float(subprocess.check_output([sys.executable, "-c", code])), stats.norm.logpdf(1))
