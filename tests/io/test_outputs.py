import errno
import itertools
import logging
import os
import signal
import threading

import pytest

import neuroparc
from neuroparc.errors import InputError, NeuroparcError
from neuroparc.io.outputs import guard_file, guard_folder


def contents(folder):
    """What someone finds who lists a folder and opens its files."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and "/.neuroparc-" not in str(path))
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def write(folder, files, command="simulate", **options):
    with guard_folder(folder, command, files, **options).writing() as staged:
        for name, text in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_text(text)


OLD = {"a": "old", "gone/b": "old", "x_dseg.json": "old"}
NEW = {"a": "new", "more/c": "new", "x_dseg.json": "new"}


def test_a_rerun_replaces_its_own_files_says_so_and_leaves_the_users(tmp_path, caplog):
    write(tmp_path, OLD)
    (tmp_path / "mine").write_text("mine")
    with caplog.at_level(logging.INFO, "neuroparc"):
        write(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"mine": "mine"} and not (tmp_path / "gone").exists()
    assert f"Replaced {tmp_path / 'a'} and 2 more" in caplog.text
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(
    ("edit", "options", "cause"),
    [
        ("a", {}, "was changed"),
        ("more/c", {}, "no record"),
        (None, {"command": "demo"}, "no record"),
        (None, {"command": "demo", "name": "simulate"}, "written by `neuroparc simulate`"),
        (None, {"identity": {"side": "right"}}, "another side"),
    ],
)
def test_anything_else_is_refused_unless_overwrite_is_set(tmp_path, edit, options, cause):
    write(tmp_path, OLD, identity={"side": "left"})
    if edit:
        (tmp_path / edit).parent.mkdir(exist_ok=True)
        (tmp_path / edit).write_text("own")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{cause}.*--overwrite"):
        write(tmp_path, NEW, **options)
    assert contents(tmp_path) == before
    write(tmp_path, NEW, overwrite=True, **options)
    assert contents(tmp_path).items() >= NEW.items()


def test_a_file_that_was_not_announced_is_checked_once_it_is_written(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="no record"), guard_folder(tmp_path, "demo").writing() as staged:
        (staged / "a").write_text("new")
    assert os.listdir(tmp_path) == ["a"] and contents(tmp_path) == {"a": "mine"}


def test_inputs_folders_and_impossible_places_are_refused_even_with_overwrite(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").write_text("mine")
    for guard, name, cause in (
        (guard_file, "file", "replace this input"),
        (guard_file, "folder", "a folder or device"),
        (guard_file, "file/below", "is a file"),
        (guard_folder, "file", "is a file"),
    ):
        with pytest.raises(InputError, match=cause):
            guard(tmp_path / name, "train", inputs=[None, tmp_path / "folder/../file"], overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["file", "folder"]


@pytest.mark.parametrize("guard", [guard_file, guard_folder])
def test_a_full_disk_leaves_nothing_not_even_parent_folders(tmp_path, guard):
    with pytest.raises(NeuroparcError, match="a/b/c: the disk is full"), guard(tmp_path / "a/b/c", "x").writing():
        raise OSError(errno.ENOSPC, "No space left on device")
    assert os.listdir(tmp_path) == []


def test_an_output_folder_has_ordinary_permissions_and_may_be_a_link(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write(tmp_path / "link", OLD)
    write(tmp_path / "link", NEW)
    assert contents(tmp_path / "real") == NEW
    assert (tmp_path / "real").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_output_has_one_writer_while_others_share_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("neuroparc.io.staging.WAIT_SECONDS", 0)
    with guard_folder(tmp_path / "out", "parcellate", name="left").writing() as staged:
        (staged / "left").write_text("first")
        write(tmp_path / "out", {"right": "other"}, "parcellate", name="right")
        with pytest.raises(NeuroparcError, match="another run is writing"):
            write(tmp_path / "out", {"left": "second"}, "parcellate", name="left")
    assert contents(tmp_path) == {"out/left": "first", "out/right": "other"}


def test_writers_that_race_leave_one_whole_output(tmp_path):
    def repeat(text):
        for _ in range(5):
            write(tmp_path / "out", dict.fromkeys("abc", text))
        finished.append(text)

    finished, threads = [], [threading.Thread(target=repeat, args=[text]) for text in "123"]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len(finished) == 3 and len(set(contents(tmp_path).values())) == 1
    assert not list(tmp_path.rglob(".neuroparc-*"))


def killed_at(step, job):
    """Run a job in a child that is killed before its step-th change to the disk; False if it got to the end."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert status in (0, signal.SIGKILL)
        return status != 0
    steps = itertools.count()

    def fatal(call):
        return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else call(*a, **k)

    for name in ("mkdir", "rename", "replace", "link", "symlink", "unlink", "rmdir"):
        setattr(os, name, fatal(getattr(os, name)))
    try:
        job()
        os._exit(0)
    finally:
        os._exit(1)


def unsupported(*_):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.mark.parametrize(("old", "links"), [({}, True), (OLD, True), (OLD, False)])
def test_a_kill_at_any_step_leaves_the_old_files_or_the_new_and_the_next_run_tidies(tmp_path, monkeypatch, old, links):
    if not links:
        monkeypatch.setattr(os, "symlink", unsupported)
    seen = []
    for step in itertools.count():
        (tmp_path / str(step)).mkdir()
        out = tmp_path / str(step) / "out"
        if old:
            write(out, old)
        if not killed_at(step, lambda out=out: write(out, NEW)):
            break
        found = contents(out)
        if links or "x_dseg.json" in found:
            assert found in (old, NEW)
        assert len(set(found.values())) <= 1
        guard_folder(out, "simulate", NEW)
        seen.append(contents(out))
        assert not [path for path in out.parent.rglob("*") if path.is_symlink() or ".neuroparc-" in path.name]
    assert seen == [old] * seen.count(old) + [NEW] * seen.count(NEW) and old in seen and NEW in seen


@pytest.mark.parametrize("failing", range(8))
def test_a_rename_that_fails_leaves_a_whole_output(tmp_path, monkeypatch, failing):
    write(tmp_path, OLD)
    calls, replace = itertools.count(), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: unsupported() if next(calls) >= failing else replace(*paths))
    with pytest.raises(NeuroparcError, match="could not be written"):
        write(tmp_path, NEW)
    assert contents(tmp_path) in (OLD, NEW)


def test_simulate_spares_a_studys_files_and_its_rerun_leaves_no_stray_subject(tmp_path):
    small = {"voxel_size": 5, "targets": 6}
    (tmp_path / "sub-02").mkdir()
    (tmp_path / "sub-02/hq.nii.gz").write_text("a real scan")
    with pytest.raises(InputError, match=r"hq\.nii\.gz: it exists"):
        neuroparc.simulate(tmp_path, subjects=2, **small)
    assert contents(tmp_path) == {"sub-02/hq.nii.gz": "a real scan"}
    neuroparc.simulate(tmp_path, subjects=2, overwrite=True, **small)
    neuroparc.simulate(tmp_path, subjects=1, **small)
    assert [path.name for path in tmp_path.glob("sub-*")] == ["sub-01"]
