import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, optimize
from scipy.spatial.distance import cdist

from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.numerics.graph import seed_graph
from neuroparc.numerics.laplace import find_mode
from neuroparc.numerics.smoothing import smooth

AFFINE = np.diag([-1.0, 2.0, 3.0, 1.0])


def ragged(rng, fill=0.6):
    return Seed.of_mask(Grid((5, 6, 7), AFFINE), rng.random((5, 6, 7)) < fill)


@given(st.integers(0, 999), st.sampled_from([(6, 1), (18, 2), (26, 3)]))
def test_components_equal_scipy_labelling(number, kind):
    seed = ragged(np.random.default_rng(number), 0.25)
    pieces, count = ndimage.label(seed.unmask(np.ones(len(seed))), ndimage.generate_binary_structure(3, kind[1]))
    found = seed_graph(seed, kind[0]).components()
    assert len(set(found)) == count == len(set(zip(found, pieces[tuple(seed.index.T)], strict=True)))


def test_laplacian_is_in_millimetres_and_equals_networkx():
    seed = ragged(np.random.default_rng(0))
    steps, distance = cdist(seed.index, seed.index, "cityblock"), cdist(seed.xyz, seed.xyz)
    expected = nx.laplacian_matrix(nx.from_numpy_array((steps == 1) / np.maximum(distance, 1e-9) ** 2))
    assert_allclose(seed_graph(seed).laplacian().toarray(), expected.toarray())


@given(st.integers(0, 999), st.floats(0.5, 6))
def test_smoothing_equals_a_dense_gaussian_average(number, sigma):
    rng = np.random.default_rng(number)
    seed = ragged(rng)
    values, kernel = rng.normal(size=(len(seed), 3)), np.exp(-cdist(seed.xyz, seed.xyz, "sqeuclidean") / 2 / sigma**2)
    assert_allclose(smooth(seed, values, sigma), kernel @ values / kernel.sum(axis=1)[:, None], atol=1e-4)


def test_smoothing_on_a_mesh_spreads_by_sigma():
    number = np.arange(41 * 41).reshape(41, 41)
    a, b, c, d = (number[i : i + 40, j : j + 40].ravel() for i, j in np.ndindex(2, 2))
    xyz = np.column_stack([*np.divmod(number.ravel(), 41), np.zeros(number.size)]) - [20, 20, 0]
    seed = Seed.of_vertices(Mesh(xyz, np.vstack([np.c_[a, b, c], np.c_[b, c, d]])), number.ravel())
    spread = smooth(seed, (number == number[20, 20]).reshape(-1, 1) * 1.0, 3.0)[:, 0]
    assert spread @ (xyz**2).sum(axis=1) / 2 == pytest.approx(9, rel=0.05)


@given(st.permutations([0, 1, 2]), st.lists(st.booleans(), min_size=3, max_size=3), st.floats(0, np.pi / 4))
def test_row_order_depends_on_world_position_alone(order, flips, angle):
    mask = np.random.default_rng(0).random((5, 6, 7)) < 0.5
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    grid, affine, stored = Grid(mask.shape, turn @ AFFINE), (turn @ AFFINE)[:, [*order, 3]], mask.transpose(order)
    for axis in np.flatnonzero(flips):
        stored = np.flip(stored, axis)
        affine[:, 3] += affine[:, axis] * (stored.shape[axis] - 1)
        affine[:, axis] *= -1
    one, other = Seed.of_mask(grid, mask), Seed.of_mask(Grid(stored.shape, affine), stored)
    assert grid.matches(other.grid)
    assert_allclose(one.xyz, other.xyz, atol=1e-9)
    assert_array_equal(one.lattice, other.lattice)


def test_newton_finds_the_mode_from_where_full_steps_diverge():
    class Curvature:
        def __init__(self, x):
            self.value = 1 / np.cosh(x - 2) ** 2 + 0.01

        def solve(self, gradient):
            return gradient / self.value

    def density(x):
        return -np.log(np.cosh(x[0] - 2)) - 0.005 * x[0] ** 2, -np.tanh(x - 2) - 0.01 * x

    mode = find_mode(density, Curvature, np.array([9.0]))
    assert mode.converged
    assert mode.x == pytest.approx(optimize.minimize_scalar(lambda x: -density(np.array([x]))[0]).x, abs=1e-5)
