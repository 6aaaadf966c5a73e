import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Profiles
from neuroparc.data.targets import numbered
from neuroparc.method.features import Features
from neuroparc.method.format1_terms import with_roughness
from neuroparc.numerics.smoothing import smooth
from neuroparc.settings import SETTINGS

SEED = Seed.of_mask(Grid((9, 11, 8), np.diag([2.0, 2, 2, 1])), np.ones((9, 11, 8), bool))


def features(values, sigma=2.0, signed=False):
    return Features.of(Profiles(values, SEED, numbered(values.shape[1]), signed), sigma, SETTINGS)


@given(st.floats(-12, 12))
def test_the_number_of_streamlines_changes_nothing(power):
    counts = np.random.default_rng(0).poisson(2.0, (len(SEED), 5)).astype(np.float32)
    assert_allclose(features(counts * np.float32(10**power)).matrix, features(counts).matrix, atol=1e-4)


def test_a_wide_sparse_design_equals_its_dense_twin():
    rng = np.random.default_rng(0)
    counts = sparse.random_array(
        (len(SEED), SETTINGS.wide_targets + 50), density=0.05, rng=rng, dtype=np.float32
    ).tocsr()
    weights, dense = rng.normal(size=(SETTINGS.wide_targets + 50, 3)), features(counts.toarray()).matrix
    assert_allclose(features(counts).times(weights), dense @ weights, atol=2e-3)
    assert_allclose(features(counts).rows(np.array([3, 70])), dense[[3, 70]], atol=1e-4)


def test_signed_values_keep_their_sign():
    values = np.random.default_rng(0).normal(size=(len(SEED), 4)).astype(np.float32)
    assert_allclose(features(-values, signed=True).matrix, -features(values, signed=True).matrix, atol=1e-5)


def test_a_known_blur_is_recovered():
    values = np.random.default_rng(0).normal(size=(len(SEED), 100)).astype(np.float32)
    blurred = features(smooth(SEED, values, 2.0), signed=True)
    roughness = np.log(np.mean(blurred.summary**2) / np.mean(blurred.smoothed(blurred.summary, 4.0) ** 2))
    found = with_roughness(features(values, signed=True), roughness).sigma
    assert found == pytest.approx(np.hypot(2, 2), rel=0.1)
