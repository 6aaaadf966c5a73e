"""What the first release stored still opens, and means the same.

The files here were written by commit 920c45d from `simulate --subjects 4 --voxel-size 3.5 --targets 12`. The models
were trained on the first three subjects, and probabilities.npz holds what they gave for the fourth. Never rewrite them.
"""

import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neuroparc
from neuroparc.cohort.batch_summary import COLUMNS
from neuroparc.data.results import Structure
from neuroparc.errors import InputError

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


def test_a_released_result_is_replaced_only_with_overwrite(tmp_path):
    folder = shutil.copytree(HERE / "result", tmp_path / "result")
    result = neuroparc.parcellate(HERE / "paired.npz", SCAN / "hq.nii.gz", seed=SCAN / "seed.nii.gz", quality="high")
    with pytest.raises(InputError, match=r"no record.*--overwrite"):
        result.save(folder, "04", "left")
    result.save(folder, "04", "left", overwrite=True)
    assert_allclose(neuroparc.load_result(folder).probabilities, stored("paired-high"), atol=0.01)


def test_a_released_batch_resumes_in_place(tmp_path):
    folder = shutil.copytree(HERE / "batch", tmp_path / "batch")
    next(folder.glob("sub-03/left/*_probseg.nii.gz")).unlink()
    arguments = HERE / "paired.npz", HERE / "cohort" / "cohort.tsv", folder
    done = neuroparc.batch(*arguments, jobs=1)
    assert (done.failures, done.table.name, done.report.name) == ({}, "volumes.tsv", "report.html")
    header = (HERE / "batch" / "volumes.tsv").read_text().splitlines()[0]
    assert done.table.read_text().startswith(header)
    assert done.computed >= 1 and neuroparc.batch(*arguments, jobs=1).kept == 2
    assert [path.parent.name for path in folder.glob("sub-*/*/*_probseg.nii.gz")] == ["left", "left"]
    assert_allclose(neuroparc.load_result(folder / "sub-04/left").probabilities, stored("paired-low"), atol=0.01)


def test_the_cohort_table_has_every_column_of_a_structure():
    assert {field.name for field in fields(Structure)} <= set(COLUMNS)
