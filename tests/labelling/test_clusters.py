from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles
from neuroparc.data.targets import numbered
from neuroparc.labelling.clusters import METHODS, ward
from neuroparc.labelling.group import cluster
from neuroparc.numerics.graph import seed_graph
from neuroparc.simulation.diffusion import simulate_cohort


def slabs(k, signed=False):
    """A bar cut into k slabs, each with its own profile; and the slab numbers, from the front."""
    rng, mask = np.random.default_rng(k), np.ones((4, 4 * k, 3), bool)
    seed = Seed.of_mask(Grid(mask.shape, np.diag([-3.0, 3, 3, 1])), mask)
    truth = k - 1 - seed.index[:, 1] // 4
    values = rng.poisson(rng.gamma(0.5, 20, (k, 40))[truth]) - 10 * signed
    return Profiles(values.astype(np.float32), seed, numbered(40), signed), truth


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("k", "signed"), [(3, True), (5, False)])
def test_planted_clusters_and_their_number_are_found_and_numbered_from_the_front(method, k, signed):
    scan, truth = slabs(k, signed)
    found = cluster([scan], range(2, 7), method)
    assert found.k == k and found.measures[k - 2]["stability"] > 0.95
    np.testing.assert_array_equal(found.clusters[0], truth)
    np.testing.assert_array_equal(found.shares[0].argmax(axis=1), truth)


def test_sparse_storage_and_the_number_of_streamlines_change_nothing():
    scan, _ = slabs(4)
    other = replace(scan, values=sparse.csr_array(64 * scan.values))
    a, b = (cluster([one], [4], "kmeans").shares[0] for one in (scan, other))
    np.testing.assert_allclose(a, b, atol=1e-3)


def test_ward_is_scikit_learns_and_takes_a_seed_with_islands():
    seed = slabs(3)[0].seed
    points = np.random.default_rng(0).normal(size=(len(seed), 3))
    for k, found in zip((2, 7), ward(seed, points, (2, 7)), strict=True):
        expected = AgglomerativeClustering(k, connectivity=seed_graph(seed).adjacency()).fit_predict(points)
        assert adjusted_rand_score(expected, found) == 1
    broken = Seed.of_voxels(seed.grid, seed.index[seed.index[:, 1] % 4 > 0])
    assert len(set(ward(broken, points[: len(broken)], [2])[0])) == 2


@pytest.mark.parametrize("method", METHODS)
def test_a_number_means_the_same_zone_in_every_subject_wherever_they_lie(method):
    scans = [subject.high for subject in simulate_cohort(np.random.default_rng(1), 5, pairs=0)[0]]
    moved = []
    for i, scan in enumerate(scans):
        grid = scan.profiles.seed.grid
        affine = grid.affine + np.outer([30 * i, -20 * i, 5 * i, 0], [0, 0, 0, 1])
        moved.append(replace(scan.profiles, seed=Seed(Grid(grid.shape, affine), scan.profiles.seed.index)))
    found = cluster(moved, [6], method).clusters
    meanings = {
        tuple(np.bincount(s.labels[own == c]).argmax() for c in range(6)) for s, own in zip(scans, found, strict=True)
    }
    assert len(meanings) == 1 and len(set(*meanings)) >= 5
    if method == "ward":
        assert {
            ndimage.label(s.seed.unmask(own == c))[1] for s, own in zip(moved, found, strict=True) for c in range(6)
        } == {1}
