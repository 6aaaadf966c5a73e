import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import neuroparc

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The development data beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a fresh process; it must succeed unless `ok=False`, and never show a traceback."""

    def run(*args, ok=True, **options):
        done = subprocess.run(
            [sys.executable, "-m", "neuroparc", *map(str, args)], capture_output=True, text=True, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A simulated paired cohort's folder: cohort.tsv, targets.tsv, labels.tsv, sub-01 to sub-06. Do not change it."""
    return neuroparc.simulate(tmp_path_factory.mktemp("cohort"), subjects=6).parent


@pytest.fixture(scope="session")
def unseen(tmp_path_factory):
    """Six further subjects, laid out alike."""
    return neuroparc.simulate(tmp_path_factory.mktemp("unseen"), subjects=6, random_seed=1).parent


@pytest.fixture(scope="session")
def model(cohort):
    return neuroparc.train(cohort / "cohort.tsv", targets=cohort / "targets.tsv", label_names=cohort / "labels.tsv")


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    return model.save(tmp_path_factory.mktemp("model") / "model.npz")
