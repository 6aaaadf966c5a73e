from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from inla_grades import compare, lattice
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.spatial.distance import cdist

from neuroparc.data.geometry import Grid, Seed
from neuroparc.models.field.inla import LatentField, projection
from neuroparc.models.field.knots import place_knots
from neuroparc.models.field.known import sample_given
from neuroparc.models.field.learn import Errors, grid_values, integrate, learn_field, matern
from neuroparc.models.field.sampling import RandomField, sample_prior
from neuroparc.numerics.without_scipy import contrasts, log_softmax
from neuroparc.settings import SETTINGS

SEED = Seed.of_mask(Grid((10, 14, 10), np.diag([2.0, 2, 2, 1])), np.ones((10, 14, 10), bool))
RADIUS = float(np.sqrt(SEED.xyz.var(axis=0).sum()))
LOG_P = log_softmax(np.outer(SEED.xyz[:, 1] - 13, [-0.2, 0, 0.2]) + np.array([0, 0.5, 0]))


def field(reach=12.0, scale=4.0):
    return RandomField(np.full(3, reach), np.full(3, scale), {})


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_better_grades_come_closer_to_mcmc(n_classes):
    error = {grade: value for grade, (value, _) in compare(n_classes, 1200, range(0, 25, 6)).items()}
    assert error["gaussian"] < 0.15
    assert max(error["simplified"], error["full"]) < min(0.04, error["gaussian"] / 2)


def test_banded_curvature_equals_dense_differences():
    rng, knots = np.random.default_rng(0), place_knots(SEED.xyz, 40).of(np.arange(0, len(SEED), 23))
    precision, weights = matern(knots, 10.0)
    model = LatentField(precision, knots.nodes, weights, rng.normal(size=(61, 4)), rng.integers(4, size=61))
    x, step = rng.normal(size=(2, knots.graph.n, 3))
    change = (model.density(x - 1e-5 * step)[1] - model.density(x + 1e-5 * step)[1]) / 2e-5
    assert_allclose(model.curvature(x).solve(change), step, atol=1e-4)


def test_the_hyperparameters_posterior_matches_monte_carlo():
    """The oracle integrates the field by averaging the likelihood over draws from its prior."""
    rng, base = np.random.default_rng(0), lattice(2)
    eigenvalues, modes = np.linalg.eigh(nx.laplacian_matrix(nx.grid_2d_graph(5, 5)).toarray())
    (reaches, scales), white = grid_values(np.linspace(-2.5, 2.5, 4), 2.0), rng.standard_normal((25, 200_000))
    laplace, sampled = np.zeros((2, 4, 4))
    for i, reach in enumerate(reaches):
        root = modes / ((2 / reach) ** 2 + eigenvalues)
        unit = 1 / np.linalg.norm(root, axis=1, keepdims=True)
        draws = (2 * base.classes[:, None] - 1) * unit * (root @ white)
        for j, scale in enumerate(scales):
            precision = np.linalg.inv(root @ root.T)
            model = LatentField(sparse.csr_array(precision), base.nodes, scale * unit, base.offset, base.classes)
            laplace[i, j] = model.log_evidence(model.fit())
            sampled[i, j] = special.logsumexp(-np.logaddexp(0, -scale * draws).sum(axis=0)) - np.log(200_000)
    found, expected = integrate(laplace, 2.0).marginals, integrate(sampled, 2.0).marginals
    for name in expected:
        assert found[name] == pytest.approx(expected[name], rel=0.12)


def test_the_field_has_unit_variance_and_the_stated_range():
    knots = place_knots(SEED.xyz, SETTINGS.knots)
    precision, weights = matern(knots, 10.0)
    to_voxels = projection(knots.nodes, weights, knots.graph.n).toarray()
    covariance = to_voxels @ np.linalg.solve(precision.toarray(), to_voxels.T)
    assert knots.graph.n <= SETTINGS.knots
    assert_allclose(covariance.diagonal(), 1, atol=1e-4)
    assert 0.1 < covariance[np.isclose(cdist(SEED.xyz, SEED.xyz), 10)].mean() < 0.4
    assert np.ptp(contrasts(2)) == pytest.approx(1)


def test_samples_repeat_keep_the_probabilities_and_err_in_patches():
    posterior = sample_prior(field(), SEED, LOG_P, SETTINGS)
    assert_array_equal(posterior.samples, sample_prior(field(), SEED, LOG_P, SETTINGS).samples)
    member = posterior.samples[:, :, None] == np.arange(3)
    assert np.abs(member.mean(axis=0) - np.exp(LOG_P)).mean() < 0.035
    independent = np.sum(np.exp(LOG_P) * (1 - np.exp(LOG_P)), axis=0)
    assert (member.sum(axis=1).var(axis=0) > 20 * independent).all()


@pytest.mark.parametrize(("reach", "scale"), [(10.0, 5.0), (18.0, 3.0)])
def test_learning_recovers_the_field_that_made_the_labels(reach, scale):
    rows = np.arange(len(SEED))
    maps = sample_prior(field(reach, scale), SEED, LOG_P, SETTINGS).samples[:5].astype(int)
    found = learn_field([Errors(SEED.xyz, rows, labels, np.exp(LOG_P), np.ones(3)) for labels in maps], RADIUS)
    assert np.median(found.reach) == pytest.approx(reach, rel=0.3)
    assert np.median(found.scale) == pytest.approx(scale, rel=0.3)


def test_a_known_voxel_moves_its_neighbours_as_rejection_sampling_does():
    row = int(np.linalg.norm(SEED.xyz - [4, 13, 4], axis=1).argmin())
    distance = np.linalg.norm(SEED.xyz - SEED.xyz[row], axis=1)
    found = sample_given(field(), SEED, LOG_P, np.array([row]), np.array([2]), SETTINGS)
    maps = sample_prior(field(), SEED, LOG_P, replace(SETTINGS, samples=4500)).samples
    near, expected = (distance > 0) & (distance < 5), (maps[maps[:, row] == 2] == 2).mean(axis=0)
    assert found.probabilities[near, 2].mean() == pytest.approx(expected[near].mean(), abs=0.05)
    assert found.probabilities[near, 2].mean() > np.exp(LOG_P[near, 2]).mean() + 0.15
    assert np.abs(found.probabilities - np.exp(LOG_P))[distance > 22].max() < 0.03
    assert (found.samples[:, row] == 2).all()
