from itertools import combinations

import networkx as nx
import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, ndimage, sparse
from scipy.spatial.transform import Rotation
from sklearn.neighbors import kneighbors_graph

from neuroparc import InputError, graphs
from neuroparc.numerics import coactivation

SEEDS = st.integers(0, 2**32 - 1)
AFFINE = nib.affines.from_matvec(Rotation.from_rotvec((0.2, 0.1, -0.3)).as_matrix() * (-1.5, 2, 3), (4, -9, 2))


def pairs(graph):
    return {tuple(sorted(edge)) for edge in graph.edges()}


@given(SEEDS, st.sampled_from([(6, 1), (18, 2), (26, 3)]))
def test_voxels_join_as_in_a_search_of_all_pairs(seed, kind):
    mask = np.random.default_rng(seed).random((3, 4, 5)) < 0.4
    ijk, expected = np.argwhere(mask), {}
    for a, b in combinations(range(len(ijk)), 2):
        if np.abs(step := ijk[a] - ijk[b]).max() == 1 and np.count_nonzero(step) <= kind[1]:
            expected[a, b] = np.linalg.norm(AFFINE[:3, :3] @ step)
    image = nib.Nifti1Image(mask.astype(np.uint8), AFFINE)
    for graph in (graphs.voxel_graph(image, kind[0]), graphs.voxel_graph(mask, kind[0], spacing=(1.5, 2, 3))):
        assert nx.get_edge_attributes(graph, "length") == pytest.approx(expected)
        parts = ndimage.label(mask, ndimage.generate_binary_structure(3, kind[1]))[1]
        assert nx.number_connected_components(graph) == parts


def test_a_shell_one_voxel_thick_is_connected_by_default():
    ball = np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0) < 9
    shell = ball & ~ndimage.binary_erosion(ball)
    assert nx.is_connected(graphs.voxel_graph(shell))
    assert not nx.is_connected(graphs.voxel_graph(shell, 6))


def test_a_surface_graph_is_numbered_by_the_vertices_given_and_has_no_edge_of_length_zero():
    xyz, faces = np.float32([[0, 0, 0], [3, 0, 0], [0, 4, 0], [0, 4, 0]]), np.int32([[0, 1, 2], [1, 2, 3]])
    mesh = nib.GiftiImage(
        darrays=[nib.gifti.GiftiDataArray(xyz, "pointset"), nib.gifti.GiftiDataArray(faces, "triangle")]
    )
    assert nx.get_edge_attributes(graphs.surface_graph(mesh, [3, 0, 1]), "length") == {(0, 2): 5, (1, 2): 3}
    assert 0 < graphs.surface_graph(mesh).edges[2, 3]["length"] < 1


@given(SEEDS)
def test_regions_join_when_they_touch(seed):
    rng = np.random.default_rng(seed)
    centres = rng.random((9, 3)) * (8, 9, 10)
    atlas = 3 + 7 * np.linalg.norm(np.indices((8, 9, 10)).T[..., None, :] - centres, axis=-1).argmin(axis=-1).T
    graph, values = graphs.region_graph(nib.Nifti1Image(atlas.astype(np.int16), AFFINE)), np.unique(atlas)
    grown = [ndimage.binary_dilation(atlas == value) for value in values]
    assert pairs(graph) == {(a, b) for a, b in combinations(graph, 2) if values[b] in atlas[grown[a]]}
    assert [value for _, value in graph.nodes("value")] == values.tolist()


def test_a_region_that_touches_none_joins_the_nearest():
    atlas = np.reshape([1, 2, 3, 0, 0, 4], (6, 1, 1)) * np.ones((1, 2, 2))
    graph = graphs.region_graph(nib.Nifti1Image(atlas, np.diag([2, 1, 1, 1])))
    assert nx.get_edge_attributes(graph, "length") == {(0, 1): 2, (1, 2): 2, (0, 3): 10, (1, 3): 8, (2, 3): 6}


@given(SEEDS, st.integers(1, 7))
def test_centres_join_their_nearest(seed, nearest):
    xyz = np.random.default_rng(seed).normal(size=(30, 3))
    assert pairs(graphs.centre_graph(xyz, nearest)) == pairs(nx.Graph(kneighbors_graph(xyz, nearest)))


@given(SEEDS, st.sampled_from([np.asarray, sparse.csc_matrix]))
def test_coactivation_follows_the_correlation_matrix_whatever_the_units(seed, storage):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 20)).clip(0)
    r = np.abs(np.corrcoef(X.T)) - np.eye(20)
    expected = {(min(a, b), max(a, b)) for a in range(20) for b in np.argsort(r[a])[-3:]}
    graph = graphs.coactivation_graph(storage(np.c_[X * 10.0 ** rng.integers(-8, 8, 20), [0.1] * 40, [0] * 40]), 3)
    assert len(graph) == 22
    assert nx.get_edge_attributes(graph, "length") == pytest.approx({e: np.sqrt(2 - 2 * r[e]) for e in expected})


def test_coactivation_in_blocks_of_leading_directions_finds_the_same_groups(monkeypatch):
    for name, value in (("_EXACT_PRODUCTS", 0), ("_DIRECTIONS", 40), ("_BLOCK", 7000)):
        monkeypatch.setattr(coactivation, name, value)
    rng, group = np.random.default_rng(0), np.arange(300) % 20
    counts = rng.poisson(3 * (rng.random((500, 20)) < 0.1)[:, group] + 0.1)
    ends = np.array(graphs.coactivation_graph(sparse.csr_array(counts)).edges)
    assert len(ends) >= 900
    assert (group[ends[:, 0]] == group[ends[:, 1]]).all()


@given(SEEDS, st.floats(0.5, 6))
def test_kernels_are_functions_of_networkx_s_laplacian(seed, reach):
    rng, graph = np.random.default_rng(seed), nx.empty_graph(range(11, -1, -1))
    graph.add_weighted_edges_from((a, b, rng.uniform(0.2, 2)) for a, b in nx.gnm_random_graph(12, 14, seed).edges)
    laplacian = nx.laplacian_matrix(graph, range(12)).toarray()
    precision = np.linalg.matrix_power(4 / reach**2 * np.eye(12) + laplacian, 2)
    for form in (graph, nx.to_scipy_sparse_array(graph, range(12))):
        assert_allclose(graphs.matern_precision(form, reach).toarray(), precision, atol=1e-10)
        assert_allclose(graphs.matern_covariance(form, reach), linalg.inv(precision), atol=1e-8)
        assert_allclose(graphs.heat_covariance(form, reach), linalg.expm(-(reach**2) / 8 * laplacian), atol=1e-10)


def test_reach_is_in_millimetres_along_each_axis():
    covariance = graphs.heat_covariance(graphs.voxel_graph(np.ones((31, 21)), 6, spacing=(1, 1.5)), 9)
    around = covariance[15 * 21 + 10].reshape(31, 21)
    assert_allclose(np.array([around[24, 10], around[15, 16]]) / around[15, 10], np.exp(-2), atol=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: graphs.voxel_graph(np.ones((2, 2)), 8), "6, 18 or 26"),
        (lambda: graphs.voxel_graph(np.zeros((2, 2))), "not empty"),
        (lambda: graphs.heat_covariance(nx.path_graph("abc"), 0), "reach"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
