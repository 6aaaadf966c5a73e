import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull

from neuroparc.cohort.executor import executor
from neuroparc.cohort.group import group_maps, same_space, space_of
from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Verdict
from neuroparc.io.result import Result, write_result
from neuroparc.method.structures import describe

TABLE = (Label(7, "Vim", "#ff0000"),)


def saved(folder, seed, p):
    labels = 7 * (p > 0.5)
    found = Result(seed, TABLE, labels, p[:, None], 0 * p, describe(seed, TABLE, labels, None), Verdict())
    write_result(found, folder)
    return folder


def test_a_structure_that_is_nowhere_more_likely_than_not_survives(tmp_path):
    seed = Seed.of_mask(Grid((12, 3, 3), np.eye(4)), np.ones((12, 3, 3), bool))
    x = seed.xyz[:, 0]
    group = group_maps([saved(tmp_path / str(at), seed, 1.0 * (x == at)) for at in (4, 5, 6)], executor(1))
    assert_allclose(group.probabilities[:, 0], np.isin(x, (4, 5, 6)) / 3, atol=1e-6)
    assert_array_equal(group.labels, 7 * np.isin(x, (4, 5, 6)))


def test_surface_results_are_averaged_by_vertex(tmp_path):
    rng = np.random.default_rng(0)
    xyz = rng.normal(size=(60, 3))
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    seeds = [
        Seed.of_vertices(Mesh(size * xyz, ConvexHull(xyz).simplices), vertices, "CIFTI_STRUCTURE_CORTEX_LEFT")
        for size, vertices in ((10, np.arange(30)), (12, np.arange(20, 50)))
    ]
    assert same_space(*map(space_of, seeds))
    values = rng.random((2, 30))
    group = group_maps([saved(tmp_path / str(n), seeds[n], values[n]) for n in range(2)], executor(1))
    assert_array_equal(group.seed.index, np.arange(50))
    assert_allclose(group.probabilities[:, 0], (np.pad(values[0], (0, 20)) + np.pad(values[1], (20, 0))) / 2, atol=1e-6)


def test_a_space_allows_rounding_noise_but_no_shift():
    def space(shift):
        affine = np.eye(4)
        affine[0, 3] = shift
        return space_of(Seed.of_mask(Grid((2, 2, 2), affine), np.ones((2, 2, 2), bool)))

    assert same_space(space(0), space(1e-4)) and not same_space(space(0), space(0.1))
