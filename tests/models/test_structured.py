import numpy as np
import pytest
from numpy.testing import assert_allclose
from structured_exact import errors
from structured_study import STRUCTURED, cluster_trial, true_weights

from neuroparc.models.linear.fit import fit_linear
from neuroparc.models.linear.weights import scores
from neuroparc.numerics import kernels
from neuroparc.numerics.graph import Graph, voxel_graph

SQUARE = voxel_graph(np.argwhere(np.ones((12, 12, 1))), 2 * np.eye(3))


def correlation(covariance):
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


@pytest.mark.parametrize(("patches", "tolerance"), [(1300, 1e-8), (50, 0.1)])
def test_modes_give_the_matern_correlation(patches, tolerance, monkeypatch):
    monkeypatch.setattr(kernels, "MOST_PATCHES", patches)
    modes = kernels.Modes.of(SQUARE, SQUARE.n)
    root = modes.matern_root(12.0)[modes.patch]
    exact = correlation(np.linalg.inv(kernels.matern_precision(SQUARE, 12.0).toarray()))
    assert np.abs(root @ root.T - exact).mean() < tolerance


def test_nodes_without_edges_share_a_patch_apart_from_the_rest():
    modes = kernels.Modes.of(Graph(3, np.array([[0, 1]]), np.ones(1)), 5)
    root = modes.matern_root(3.0)[modes.patch]
    assert_allclose(root[2:] @ root.T, [[0, 0, 1, 1, 1]] * 3, atol=1e-9)


@pytest.mark.parametrize("prior", STRUCTURED)
def test_posteriors_agree_with_exact_ones(prior):
    of_means, of_inclusion = np.mean([errors(prior, number) for number in range(2)], axis=0)
    assert of_means < 0.08
    assert prior != "spike-slab" or of_inclusion < 0.15


def test_clustered_weights_close_most_of_the_gap_to_the_true_support():
    lasso, best, _, *ours = np.mean([cluster_trial("2 of 25, 2D", number) for number in range(3)], axis=0)
    assert min(ours) - lasso >= 0.6 * (best - lasso)


def test_scattered_weights_lose_little_to_lasso():
    lasso, _, _, *ours = np.mean([cluster_trial("10 scattered", number) for number in range(3)], axis=0)
    assert min(ours) >= lasso - 0.02


@pytest.mark.parametrize("prior", STRUCTURED)
def test_a_correction_finds_the_cluster_that_changed(prior):
    rng = np.random.default_rng(0)
    (before, graph), (change, _) = (true_weights(rng, (14, 14), 1, 12) for _ in range(2))
    X = rng.normal(size=(2400, 196))
    high, low = ((5 * X @ w + rng.logistic(size=2400) > 0) * 1 for w in (before, before + change))
    source = fit_linear(X[:600], high[:600], 2, prior=prior, graph=graph)
    moved = fit_linear(X[600:900], low[600:900], 2, prior=prior, graph=graph, source=source)
    assert moved.relevance[change != 0].mean() > 10 * moved.relevance[change == 0].mean()
    assert moved.hyperparameters != source.hyperparameters
    assert np.mean(scores(moved, X[900:]).argmax(axis=1) == low[900:]) > 0.85
