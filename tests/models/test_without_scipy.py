import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats
from scipy.sparse import csgraph

from neuroparc.models.field.knots import place_knots
from neuroparc.numerics import without_scipy
from neuroparc.numerics.graph import voxel_graph
from neuroparc.numerics.kernels import matern_precision

RNG = np.random.default_rng(0)
GRAPH = voxel_graph(np.argwhere(RNG.random((6, 7, 5)) < 0.3), np.diag([1.0, 2, 3]))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name):
    scores = RNG.normal(size=(5, 3, 4)) * 500
    assert_allclose(getattr(without_scipy, name)(scores), getattr(special, name)(scores, axis=-1), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3, 9])
def test_contrasts_are_helmerts_rotated(n_classes):
    ours, theirs = without_scipy.contrasts(n_classes), linalg.helmert(n_classes)
    assert_allclose(2 * ours @ ours.T, theirs.T @ theirs, atol=1e-12)


def test_connected_components():
    count, piece = csgraph.connected_components(GRAPH.adjacency())
    smallest = np.unique(piece, return_index=True)[1]
    assert count > 5 and (without_scipy.connected_components(GRAPH.n, GRAPH.edges) == smallest[piece]).all()


def test_dense_laplacian():
    expected = csgraph.laplacian(GRAPH.adjacency(GRAPH.lengths)).toarray()
    assert_allclose(without_scipy.dense_laplacian(GRAPH.n, GRAPH.edges, GRAPH.lengths), expected)


def test_students_quantile():
    freedom = np.arange(2, 200)
    assert_allclose([without_scipy.student_quantile_995(n) for n in freedom], stats.t.ppf(0.995, freedom), rtol=0.005)


def test_the_knots_covariance_is_the_inverse_of_the_matern_precision():
    knots = place_knots(RNG.normal(size=(200, 3)) * 5, 80)
    root = knots.covariance_root(9.0)
    assert_allclose(matern_precision(knots.graph, 9.0) @ root @ root.T, np.eye(knots.graph.n), atol=1e-8)
