import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroparc.errors import NeuroparcError
from neuroparc.io.atomic import safe_name, staged_file, staged_folder


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize("stage", [staged_file, staged_folder])
def test_a_full_disk_leaves_nothing_not_even_parent_folders(tmp_path, stage):
    with pytest.raises(NeuroparcError, match="No space left"), stage(tmp_path / "a/b/c") as staged:
        (staged / "x" if staged.is_dir() else staged).write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert contents(tmp_path) == {}


def test_a_failure_inside_a_staged_folder_names_the_real_folder(tmp_path):
    with (
        pytest.raises(NeuroparcError, match=r"/out: .*\(full\)"),
        staged_folder(tmp_path / "out") as staged,
        staged_file(staged / "a"),
    ):
        raise OSError(errno.ENOSPC, "full")


def rewrite(folder):
    with staged_folder(folder, obsolete=[folder / "stale"]) as staged:
        for name in ("kept/new", "more/new", "same"):
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text("new")


@pytest.mark.parametrize("failing", [None, *range(5)])
def test_a_folder_changes_wholly_or_not_at_all_whichever_rename_fails(tmp_path, monkeypatch, failing):
    (tmp_path / "kept").mkdir()
    for name in ("kept/mine", "stale", "same"):
        (tmp_path / name).write_text("old")
    before, calls, rename = contents(tmp_path), iter(range(99)), os.replace

    def unreliable(*paths):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        rename(*paths)

    monkeypatch.setattr(os, "replace", unreliable)
    if failing is None:
        rewrite(tmp_path)
        files = {name: text for name, text in contents(tmp_path).items() if text}
        assert files == {"kept/mine": "old", "kept/new": "new", "more/new": "new", "same": "new"}
    else:
        with pytest.raises(NeuroparcError, match="nothing was changed"):
            rewrite(tmp_path)
        assert contents(tmp_path) == before


def test_a_file_never_replaces_a_folder_nor_the_reverse(tmp_path):
    (tmp_path / "same").mkdir()
    (tmp_path / "file").write_text("mine")
    for stage, name in ((staged_file, "same"), (staged_folder, "file"), (staged_file, "file/below")):
        with pytest.raises(NeuroparcError, match=name), stage(tmp_path / name):
            pass
    with pytest.raises(NeuroparcError, match="same"):
        rewrite(tmp_path)
    assert contents(tmp_path) == {"same": False, "file": "mine"}


def test_outputs_have_ordinary_permissions_and_follow_links(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with staged_folder(tmp_path / "link"):
        pass
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").stat().st_mode == (
        tmp_path / "plain"
    ).stat().st_mode


@given(st.lists(st.text("./\\%2F_ é\n-", min_size=1), unique=True, max_size=20))
def test_safe_names_stay_distinct_and_inside_their_folder(texts):
    names = [safe_name(text) for text in texts]
    assert len(set(names)) == len(texts)
    assert not any(set(name) & set("/\\\n ") or name[0] in ".-" for name in names)
