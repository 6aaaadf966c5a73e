import numpy as np
import pytest

from neuroparc.checks.reference import fit_reference
from neuroparc.simulation.diffusion import simulate_cohort


@pytest.fixture(scope="package")
def subjects():
    return simulate_cohort(np.random.default_rng(0), 10)[0]


@pytest.fixture(scope="package")
def scans(subjects):
    return [subject.low.profiles for subject in subjects]


@pytest.fixture(scope="package")
def reference(scans):
    """Of all but the first two subjects."""
    return fit_reference(scans[2:], "left")
