import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def bids_report():
    """What the official validator says of a folder."""

    def validate(folder):
        pytest.importorskip("bids_validator_deno")
        command = [sys.executable, "-c", "import bids_validator_deno as v; v.cli()", folder, "--format", "json"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"})
        return json.loads(done.stdout)

    return validate
