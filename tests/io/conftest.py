import shutil
import subprocess

import pytest

from .formats import Sample


@pytest.fixture
def sample():
    return Sample.random()


@pytest.fixture(scope="session")
def tool():
    """Run a program of Workbench or MRtrix3 and return all that it prints; skip if it is not installed."""

    def run(program, *args):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        done = subprocess.run([program, *map(str, args)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run
