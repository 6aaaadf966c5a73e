import io
import json
import time
import zipfile

import numpy as np
import pytest

from neuroparc.errors import InputError
from neuroparc.io.store import FORMAT_VERSION, read_store, write_store

TREE = {
    "weights": [np.asfortranarray(np.arange(6.0).reshape(2, 3)), np.array(2), np.zeros((0, 3), bool)],
    "more": {"names": np.array(["é", "bb"]), "scale": np.float32(0.5), "limit": np.inf, "none": None, "pair": [1, "a"]},
}


@pytest.fixture
def model(tmp_path):
    write_store(tmp_path / "model", TREE)
    return tmp_path / "model"


def repack(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def test_a_tree_comes_back_and_always_gives_the_same_bytes(model, tmp_path, monkeypatch):
    np.testing.assert_equal(read_store(model), (FORMAT_VERSION, TREE))
    monkeypatch.setattr(time, "time", lambda: 2e9)
    write_store(tmp_path / "again", read_store(model)[1])
    assert (tmp_path / "again").read_bytes() == model.read_bytes()
    np.testing.assert_equal(np.load(model)["weights/0"], TREE["weights"][0])


def test_a_newer_format_is_refused(model):
    repack(model, "neuroparc.json", lambda text: json.dumps(json.loads(text) | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=r"model: .*newer release.*Upgrade"):
        read_store(model)


def test_one_changed_weight_is_noticed(model):
    model.write_bytes(model.read_bytes().replace(np.float64(5).tobytes(), np.float64(6).tobytes()))
    with pytest.raises(InputError, match="CRC"):
        read_store(model)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: npy(np.zeros(2 * 10**6)), "would expand"),
        (lambda content: content.replace(b"(2, 3), }" + b" " * 10, b"(2, 30000000000), }"), "reshape"),
        (lambda _: npy(np.array([print], object)), "OBJECT"),
    ],
)
def test_bombs_and_pickles_are_refused(model, change, message):
    repack(model, "weights/0.npy", change)
    with pytest.raises(InputError, match=message):
        read_store(model)
