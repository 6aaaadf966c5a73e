"""A model's file keeps its meaning, whatever becomes of the code."""

import json
import zipfile
from dataclasses import fields, replace
from io import BytesIO

import numpy as np
import pytest

import neuroparc
from neuroparc.io.profiles import read_profiles
from neuroparc.settings import Settings
from neuroparc.subject.parcellate import Known, label_scan


def rewritten(path, new, name, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(new, "w") as archive:
        for member in old.namelist():
            archive.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return new


def test_a_model_of_six_subjects_is_small_and_its_arrays_have_names(model_path):
    assert model_path.stat().st_size < 1.5e6
    with np.load(model_path) as archive:
        assert archive["classifiers/high/evidence/pooling/weights"].shape == (36, 6)


def test_an_array_of_the_wrong_shape_is_named(model_path, tmp_path):
    def shortened(content):
        np.save(buffer := BytesIO(), np.load(BytesIO(content))[:-1])
        return buffer.getvalue()

    broken = rewritten(model_path, tmp_path / "m.npz", "classifiers/high/evidence/pooling/weights.npy", shortened)
    with pytest.raises(neuroparc.InputError, match=r"high/evidence/pooling/weights has the shape \(35, 6\)"):
        neuroparc.load_model(broken)


def test_every_setting_is_stored(model_path):
    with zipfile.ZipFile(model_path) as archive:
        stored = json.loads(archive.read("neuroparc.json"))["tree"]["frame"]["settings"]
    assert set(stored) == {field.name for field in fields(Settings)}


@pytest.mark.parametrize("name", sorted({f.name for f in fields(Settings)} - {"supplied_floor", "copula_nats"}))
def test_prediction_reads_each_setting_from_the_model(name, model, unseen):
    scan = read_profiles(unseen / "sub-01/lq.nii.gz", unseen / "sub-01/seed.nii.gz")
    settings, known = model.frame.settings, Known(np.array([0]), np.array([0])) if name == "least_known" else None
    value = {"least_known": 0.9, "lattice_extent": 0.3, "summary_columns": 5, "wide_targets": 5, "warp_points": 100}
    other = replace(settings, **{name: value.get(name, type(getattr(settings, name))(getattr(settings, name) / 2))})
    usual, changed = (
        label_scan(replace(model, frame=replace(model.frame, settings=own)), scan, None, "low", known)
        for own in (settings, other)
    )
    assert not (
        np.array_equal(usual.probabilities, changed.probabilities) and np.array_equal(usual.samples, changed.samples)
    )
