"""What the first release stored still opens, and means the same.

The files here were written by commit 920c45d from `simulate --subjects 4 --voxel-size 3.5 --targets 12`. The models
were trained on the first three subjects, and probabilities.npz holds what they gave for the fourth. Never rewrite them.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neuroparc

HERE = Path(__file__).parent
SCAN = HERE / "cohort" / "sub-04"


def stored(name):
    with np.load(HERE / "probabilities.npz") as archive:
        return archive[name]


@pytest.mark.parametrize("quality", ["low", "high"])
@pytest.mark.parametrize("name", ["paired", "high-only", "copula"])
def test_a_released_model_gives_the_same_probabilities(name, quality, tmp_path):
    model = neuroparc.load_model(HERE / f"{name}.npz")
    for version in (model, model.save(tmp_path / "saved-again.npz")):
        result = neuroparc.parcellate(
            version, SCAN / f"{quality[0]}q.nii.gz", seed=SCAN / "seed.nii.gz", quality=quality
        )
        assert_allclose(result.probabilities, stored(f"{name}-{quality}"), atol=0.01)
        assert not result.quality.flagged


@pytest.mark.parametrize("folder", ["result", "batch/sub-04/left"])
def test_a_released_result_opens_whole(folder):
    result = neuroparc.load_result(HERE / folder)
    assert_allclose(result.probabilities, stored("paired-low"), atol=1e-6)
    motor = result.structures[2]
    assert (motor.name, round(motor.volume_mm3), round(motor.volume_hi)) == ("motor", 1158, 1758)
    assert result.provenance["ScanQuality"] == "low"


def test_released_group_maps_open():
    assert neuroparc.load_result(HERE / "batch" / "group" / "left").provenance["NumberOfSubjects"] == 2
