import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroparc
from neuroparc.cohort.batch import Parcellation
from neuroparc.cohort.batch_row import Job
from neuroparc.errors import InputError, InputWarning, NeuroparcError

COMMAND = [sys.executable, "-m", "neuroparc", "batch"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three simulated subjects and a model for each side; every cohort below is made of their files."""
    folder = tmp_path_factory.mktemp("study")
    for side in ("left", "right"):
        table = neuroparc.simulate(folder / side, subjects=3, voxel_size=3, targets=12, side=side)
        neuroparc.train(table, jobs=1).save(folder / f"{side}.npz")
    return folder


def scan(study, number, side="left", **columns):
    folder = study / side / f"sub-0{number % 3 + 1}"
    return {"subject": f"s{number}", "seed": folder / "seed.nii.gz", "lq": folder / "lq.nii.gz"} | columns


def cohort(folder, rows):
    with open(folder / "cohort.csv", "w", newline="") as stream:
        writer = csv.DictWriter(stream, list({column: 0 for row in rows for column in row}))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "cohort.csv"


@pytest.fixture
def run(study, tmp_path):
    def go(rows, model="left", **options):
        return neuroparc.batch(study / f"{model}.npz", cohort(tmp_path, rows), tmp_path / "out", jobs=1, **options)

    return go


def table(path):
    with open(path, newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def contents(folder):
    """Every file that a user sees, by its path inside the folder."""
    paths = (path for path in folder.rglob("*") if path.is_file() and ".neuroparc" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def image(folder, ending):
    (path,) = folder.rglob(f"*_{ending}.nii.gz")
    return nib.load(path)


def test_results_equal_parcellates_and_the_table_states_them(cli, study, tmp_path):
    hq = study / "left" / "sub-02" / "hq.nii.gz"
    rows = [scan(study, 0, subject="sub-01", hq="never read"), scan(study, 1, subject="007", lq="", hq=hq)]
    cli("batch", study / "left.npz", cohort(tmp_path, rows), "-o", "out", "--jobs", 2, cwd=tmp_path)
    listed = table(tmp_path / "out" / "volumes.tsv")
    for row, folder, quality in zip(rows, ("sub-01", "sub-007"), ("low", "high"), strict=True):
        alone = neuroparc.parcellate(study / "left.npz", row["lq"] or hq, seed=row["seed"], quality=quality)
        labels = image(tmp_path / "out" / folder, "dseg")
        assert_array_equal(labels.get_fdata(), alone.labels_img.get_fdata())
        assert_allclose(
            image(tmp_path / "out" / folder, "probseg").get_fdata(), alone.probabilities_img.get_fdata(), atol=1e-6
        )
        lines = [line for line in listed if line["subject"] == row["subject"]]
        assert len(lines) == len(alone.table)
        for line in lines:
            ijk = np.argwhere(labels.get_fdata() == int(line["index"]))
            assert (line["folder"], line["quality"]) == (f"{folder}/anat", quality)
            assert float(line["seed_mm3"]) == pytest.approx(27 * len(alone.seed))
            assert float(line["seed_share"]) == pytest.approx(len(ijk) / len(alone.seed))
            assert float(line["volume_mm3"]) == pytest.approx(27 * len(ijk))
            assert float(line["x"]) == pytest.approx(nib.affines.apply_affine(labels.affine, ijk)[:, 0].mean())
    assert json.loads((tmp_path / "out" / "dataset_description.json").read_text())["DatasetType"] == "derivative"


def test_a_rerun_redoes_only_what_is_missing_or_changed(run, study, tmp_path):
    rows = [scan(study, 0, subject=f"s{n}", lq=tmp_path / f"{n}.nii.gz") for n in range(5)]
    for row in rows:
        shutil.copy(scan(study, 0)["lq"], row["lq"])
    assert run(rows).computed == 5
    out, first = tmp_path / "out", contents(tmp_path / "out")
    times = {name: (out / name).stat().st_mtime_ns for name in first}
    assert (run(rows).computed, {name: (out / name).stat().st_mtime_ns for name in first}) == (0, times)

    rows[0]["lq"].touch()
    shutil.rmtree(out / "sub-s1")
    next((out / "sub-s2/anat").glob("*_dseg.tsv")).unlink()
    os.truncate(next((out / "sub-s3/anat").glob("*_probseg.nii.gz")), 300)
    done = run(rows)
    assert (done.computed, done.kept, contents(out)) == (3, 2, first)

    shutil.copy(study / "left" / "sub-01" / "hq.nii.gz", rows[4]["lq"])
    assert run(rows).computed == 1
    assert contents(out)["volumes.tsv"] != first["volumes.tsv"]
    other = neuroparc.train(study / "left" / "cohort.tsv", label_names=study / "left" / "labels.tsv", jobs=1)
    assert neuroparc.batch(other, tmp_path / "cohort.csv", out, jobs=1).computed == 5
    assert contents(out).keys() >= {name for name in first if name.startswith("sub-")}


def test_a_change_inside_a_probtrackx_folder_is_seen(study, tmp_path):
    stack, names = nib.load(scan(study, 0)["lq"]), [row["name"] for row in table(study / "left" / "targets.tsv")]
    (tmp_path / "tracks").mkdir()
    for name, volume in zip(names, nib.four_to_three(stack), strict=True):
        volume.to_filename(tmp_path / "tracks" / f"seeds_to_{name}.nii.gz")
    model = neuroparc.train(study / "left" / "cohort.tsv", targets=study / "left" / "targets.tsv", jobs=1)
    arguments = model, cohort(tmp_path, [scan(study, 0, lq="tracks")]), tmp_path / "out"
    assert neuroparc.batch(*arguments).computed == 1
    (tmp_path / "tracks" / "notes.md").write_text("not an input")
    assert neuroparc.batch(*arguments).computed == 0
    nib.Nifti1Image(volume.get_fdata() * 2, volume.affine).to_filename(volume.get_filename())
    assert neuroparc.batch(*arguments).computed == 1


def test_a_failure_is_named_spares_the_rest_and_retires_its_old_result(cli, run, study, tmp_path):
    rows = [scan(study, n) for n in range(3)]
    run(rows)
    first = contents(tmp_path / "out")
    broken = [rows[0], rows[1] | {"lq": "gone.nii.gz"}, rows[2], scan(study, 3, lq=""), scan(study, 4, side="left")]
    broken[4]["side"] = "middle"
    done = cli("batch", study / "left.npz", cohort(tmp_path, broken), "-o", tmp_path / "out", "-j", 1, ok=False)
    assert "s1: " in done.stderr and "gone.nii.gz" in done.stderr and "s3: " in done.stderr and "middle" in done.stderr
    assert all(path.suffix == ".stale" for path in (tmp_path / "out" / "sub-s1/anat").iterdir())
    assert not (tmp_path / "out" / "sub-s3").exists()
    failed = [line for line in table(tmp_path / "out" / "volumes.tsv") if line["status"] == "failed"]
    assert [line["subject"] for line in failed] == ["s1", "s3", "cohort.csv, line 6"]
    assert {line["volume_mm3"] for line in failed} == {"n/a"}
    assert (run(rows).computed, contents(tmp_path / "out")) == (1, first)


def test_the_users_files_are_never_overwritten_or_removed(run, study, tmp_path):
    out, rows = tmp_path / "out", [scan(study, 0, subject=f"s{n}") for n in range(4)]
    run(rows)
    edited, group = next((out / "sub-s0/anat").glob("*_dseg.nii.gz")), next(out.glob("group/**/*_dseg.tsv"))
    nib.Nifti1Image(np.ones((3, 3, 3), np.uint8), np.eye(4)).to_filename(edited)
    for path in (group, out / "volumes.tsv", out / "dataset_description.json", out / "sub-s1" / "my_dseg.nii.gz"):
        path.write_text("mine")
    theirs = {name: data for name, data in contents(out).items() if data == b"mine" or out / name == edited}

    with pytest.warns(InputWarning, match="edited"):
        done = run(rows)
    assert (done.computed, done.failures, done.table.name) == (0, {}, "volumes-2.tsv")
    assert table(done.table)[0]["status"] == "edited"
    with pytest.warns(InputWarning, match="edited"):
        done = run([scan(study, 1, subject=row["subject"]) for row in rows])
    assert done.computed == 3 and edited.name in done.failures["s0"]
    assert contents(out).items() >= theirs.items()
    done = run([scan(study, 1, subject=row["subject"]) for row in rows], overwrite=True)
    assert (done.computed, done.table.name, {line["status"] for line in table(done.table)}) == (
        1,
        "volumes.tsv",
        {"ok"},
    )
    assert {name for name, data in contents(out).items() if data == b"mine"} == {
        "dataset_description.json",
        "sub-s1/my_dseg.nii.gz",
    }


def test_a_result_that_batch_did_not_write_is_left_alone(run, study, tmp_path):
    row = scan(study, 1)
    neuroparc.parcellate(study / "left.npz", row["lq"], seed=row["seed"]).save(
        tmp_path / "out/sub-s0/anat", "s0", "left"
    )
    before = contents(tmp_path / "out" / "sub-s0")
    assert "not from this batch" in run([scan(study, 0)]).failures["s0"]
    assert contents(tmp_path / "out" / "sub-s0") == before
    assert run([scan(study, 0)], overwrite=True).computed == 1
    assert_array_equal(image(tmp_path / "out", "dseg").affine, nib.load(scan(study, 0)["seed"]).affine)


@pytest.mark.parametrize("side_column", [True, False])
def test_left_and_right_share_a_folder_and_a_table(side_column, run, study, tmp_path):
    rows = {side: scan(study, 0, side) | ({"side": side} if side_column else {}) for side in ("left", "right")}
    for side, computed in (("left", 1), ("right", 1), ("left", 0), ("right", 0)):
        done = run(list(rows.values()) if side_column else [rows[side]], side)
        assert (done.computed, done.failures) == (computed, {})
    files = {line["side"]: tmp_path / "out" / line["file"] for line in table(done.table)}
    assert len(list((tmp_path / "out" / "sub-s0").rglob("*_dseg.nii.gz"))) == 2
    for side, row in rows.items():
        assert_array_equal(nib.load(files[side]).affine, nib.load(row["seed"]).affine)
        assert neuroparc.load_result(tmp_path / "out/sub-s0" / side).provenance["Side"] == side


def test_a_model_is_refused_for_the_other_side(run, study, tmp_path):
    with pytest.raises(InputError, match="model is for the left"):
        run([scan(study, 0)], side="right")
    with pytest.raises(InputError, match="no row for the left"):
        run([scan(study, 0, "right") | {"side": "right"}])
    assert not (tmp_path / "out").exists()


def test_awkward_names_stay_text_apart_and_inside(run, study, tmp_path):
    names = [
        "<b>x</b>",
        "=1+1",
        "../x",
        "/x",
        "..",
        "a/b",
        "a_b",
        "a-b",
        "a+b",
        "a b",
        "a%2Fb",
        "x@left",
        "sub-sub-1",
        "é",
        "group",
    ]
    done = run([scan(study, 0, subject=name) for name in [*names, "n" * 300]])
    assert list(done.failures) == ["n" * 300]
    assert sorted(os.listdir(tmp_path)) == ["cohort.csv", "out"]
    assert len(list((tmp_path / "out").glob("sub-*/anat/*_dseg.nii.gz"))) == len(names)
    assert {line["subject"] for line in table(done.table)} == {*names, "'=1+1", "n" * 300} - {"=1+1"}
    assert all(re.fullmatch("sub-[A-Za-z0-9+]+", path.name) for path in (tmp_path / "out").glob("sub-*"))
    assert "<b>x" not in done.report.read_text()


def test_group_maps_are_the_mean_on_the_shared_grid_and_serve_as_an_atlas(run, study, tmp_path, monkeypatch):
    monkeypatch.setattr("neuroparc.cohort.group.CHUNK", 2)
    seed, stack = (nib.load(scan(study, 0)[column]) for column in ("seed", "lq"))
    rows = [scan(study, 0), scan(study, 0, subject="high", lq="", hq=study / "left" / "sub-01" / "hq.nii.gz")]
    shifted = seed.affine + np.outer([0, 1, 0, 0], [0, 0, 0, 1])
    for name, affine, turn in (
        ("turned", seed.affine, [[1, -1], [2, 1], [0, 1]]),
        ("apart", shifted, np.c_[0:3, [1] * 3]),
    ):
        paths = {"seed": tmp_path / f"{name}-seed.nii", "lq": tmp_path / f"{name}.nii"}
        mask = seed.get_fdata()
        mask[tuple(np.argwhere(mask)[:9].T)] = 0
        for path, data in zip(paths.values(), (mask, stack.get_fdata()), strict=True):
            nib.Nifti1Image(data, affine).as_reoriented(np.array(turn)).to_filename(path)
        rows.append({"subject": name, **paths})
    done = run(rows)
    assert "3 subjects" in done.group and "1 on other grids" in done.group

    def upright(folder, ending):
        return nib.as_closest_canonical(image(tmp_path / "out" / folder, ending)).get_fdata()

    mean = np.mean([upright(f"sub-{name}", "probseg") for name in ("s0", "high", "turned")], axis=0)
    assert_allclose(upright("group/left", "probseg"), mean, atol=1e-6)
    assert_array_equal(upright("group/left", "dseg"), (mean.argmax(axis=3) + 1) * (mean.sum(axis=3) > 0.5))
    atlas = image(tmp_path / "out" / "group" / "left", "probseg")
    guided = neuroparc.parcellate(study / "left.npz", stack, seed=seed, atlas=atlas)
    assert np.mean(guided.labels == neuroparc.load_result(tmp_path / "out/group/left").labels) > 0.8
    with pytest.raises(InputError, match="its own atlas"):
        run([rows[0] | {"atlas": atlas.get_filename()}])

    assert "none" in run([rows[0], rows[3]]).group
    assert not list((tmp_path / "out" / "group").rglob("*.nii.gz"))


def test_a_flagged_scan_is_listed_and_left_out_of_the_group(run, study, tmp_path):
    stack = nib.load(scan(study, 0)["lq"])
    noise = np.random.default_rng(0).poisson(1.0, stack.shape).astype(np.float32)
    nib.Nifti1Image(noise, stack.affine).to_filename(tmp_path / "noise.nii")
    done = run([scan(study, 0), scan(study, 3), scan(study, 6, lq="noise.nii")])
    assert done.flagged == ("s6",) and "2 subjects" in done.group
    assert {line["subject"] for line in table(done.table) if line["flagged"] == "true" and line["reasons"]} == {"s6"}


@pytest.fixture(scope="module")
def long_run(study):
    """The arguments of a run that lasts long enough to interrupt, and what it gives undisturbed."""
    arguments = study / "left.npz", cohort(study, [scan(study, n) for n in range(24)])
    neuroparc.batch(*arguments, study / "expected", jobs=1)
    return arguments, contents(study / "expected")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_killed_run_leaves_only_whole_results_and_the_rerun_completes_it(long_run, tmp_path):
    arguments, expected = long_run
    with subprocess.Popen([*COMMAND, *arguments, "-o", tmp_path, "-j", "2"], stderr=subprocess.PIPE) as process:
        wait_for(lambda: len(list(tmp_path.glob("sub-*"))) >= 3)
        process.kill()
        process.communicate(timeout=60)
    finished = list(tmp_path.glob("sub-*/anat"))
    assert contents(tmp_path).items() <= expected.items() and not (tmp_path / "volumes.tsv").exists()
    assert all(
        len(os.listdir(folder)) == len(os.listdir(arguments[0].parent / "expected/sub-s0/anat")) for folder in finished
    )
    assert neuroparc.batch(*arguments, tmp_path, jobs=1).computed == 24 - len(finished) > 0
    assert contents(tmp_path) == expected
    assert not list(tmp_path.rglob(".neuroparc-*"))


@pytest.mark.parametrize("moves", [0, 7, 20])
def test_a_run_stopped_while_replacing_a_result_leaves_a_whole_one_and_heals(moves, run, study, tmp_path, monkeypatch):
    out = tmp_path / "out"
    run([scan(study, 1, subject="s0")])
    expected, new = contents(out), contents(out / "sub-s0")
    run([scan(study, 0)])
    old, move, left = contents(out / "sub-s0"), os.replace, iter(range(moves))

    def stopping(source, target):
        if Path(target).parent.name == "anat" and next(left, None) is None:
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", stopping)
        run([scan(study, 1, subject="s0")])
    assert contents(out / "sub-s0") in (old, new) and not (out / "volumes.tsv").exists()
    run([scan(study, 1, subject="s0")])
    assert contents(out) == expected and not any(path.is_symlink() for path in out.rglob("*"))


def test_a_second_batch_on_one_side_of_a_folder_is_refused(run, study, tmp_path, monkeypatch):
    make = Parcellation.make

    def meanwhile(step, row, profiles):
        monkeypatch.setattr(Parcellation, "make", make)
        with pytest.raises(NeuroparcError, match="another batch is running"):
            run([scan(study, 1, subject="s0")])
        run([scan(study, 1, "right")], "right")
        return make(step, row, profiles)

    monkeypatch.setattr(Parcellation, "make", meanwhile)
    done = run([scan(study, 0)])
    assert {(line["subject"], line["status"]) for line in table(done.table)} == {("s0", "ok"), ("s1", "ok")}


def test_only_what_is_on_disk_is_counted(run, study, tmp_path, monkeypatch):
    run([scan(study, 0)])
    before, work = contents(tmp_path / "out/sub-s0"), Job.run
    monkeypatch.setattr(Job, "run", lambda job, task: work(replace(job, work_folders={"left": tmp_path}), task))
    with pytest.raises(NeuroparcError, match="does not see this folder"):
        run([scan(study, 1, subject="s0")])
    assert contents(tmp_path / "out/sub-s0") == before
    monkeypatch.setattr(Job, "run", lambda job, task: True)
    done = run([scan(study, 1, subject="s0"), scan(study, 1)])
    assert (done.computed, done.kept, list(done.failures)) == (0, 0, ["s0", "s1"])


def test_the_table_and_the_report_name_no_folder(run, study, tmp_path):
    patient = tmp_path / "Doe, Jane"
    (patient / "Doe tracks").mkdir(parents=True)
    rows = [scan(study, 0, lq=patient / "gone.nii.gz"), scan(study, 1, lq=patient / "Doe tracks"), {"side": "left"}]
    done = run(rows)
    assert "Doe, Jane" in done.failures["s0"] and len(done.failures) == 3
    assert table(done.table)[0]["reasons"].startswith("gone.nii.gz: there is no such file")
    for text in (done.table.read_text(), done.report.read_text()):
        assert "Doe" not in text and tmp_path.name not in text


def test_seeds_that_share_a_grid_but_not_a_place_are_not_averaged(run, study, tmp_path):
    def moved(number, voxels):
        row = scan(study, 0, subject=f"s{number}")
        for column in ("seed", "lq"):
            stack = nib.load(row[column])
            data = np.pad(stack.get_fdata(), [(0, 0), (voxels, 6 - voxels), (0, 0), (0, 0)][: stack.ndim])
            row[column] = tmp_path / f"{number}-{column}.nii"
            nib.Nifti1Image(data, stack.affine).to_filename(row[column])
        return row

    rows = [moved(number, voxels) for number, voxels in enumerate((0, 3, 6, 0))]
    assert "lie in different places" in run(rows[:3]).group and not (tmp_path / "out/group").exists()
    assert "2 subjects, in group/left/, leaving out 1 whose seed lies elsewhere" in run([rows[0], *rows[2:]]).group


def test_a_registered_cohort_is_averaged_with_its_less_typical_seeds(study, tmp_path):
    simulated = neuroparc.simulate(tmp_path / "cohort", subjects=6, targets=12)
    done = neuroparc.batch(study / "left.npz", simulated, tmp_path / "out", jobs=1)
    assert f"{6 - len(done.flagged)} subjects, in group" in done.group and "elsewhere" not in done.group


def test_one_subject_is_not_told_to_find_a_transform(run, study):
    assert run([scan(study, 0)]).group.endswith("fewer than two subjects have an unflagged result.")


def test_the_cohort_report_shows_the_caveats_of_every_result_in_its_text(study, tmp_path):
    model = replace(neuroparc.load_model(study / "left.npz"), caveats=("For research <only>.",))
    done = neuroparc.batch(model, [scan(study, 0), scan(study, 1, lq="gone.nii")], tmp_path, jobs=1)
    assert "<small>For research &lt;only&gt;.</small>" in done.report.read_text()


def test_progress_counts_the_sides_of_a_scan_together(study, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("neuroparc.cohort.batch_engine.PROGRESS_SECONDS", 0)
    model = replace(neuroparc.load_model(study / "left.npz"), side="both")
    with caplog.at_level("INFO", "neuroparc"):
        neuroparc.batch(
            model, [scan(study, n) | {"side": s} for n in (0, 1) for s in ("left", "right")], tmp_path, jobs=1
        )
    assert re.findall(r"(\d) of 4", caplog.text) == ["2", "4"]


def test_both_sides_and_two_sessions_make_a_valid_bids_derivative(bids_report, study, tmp_path, monkeypatch):
    models = {side: neuroparc.load_model(study / f"{side}.npz") for side in ("left", "right")}
    make = Parcellation.make
    monkeypatch.setattr(
        Parcellation, "make", lambda step, row, scan: make(replace(step, model=models[row.side]), row, scan)
    )
    rows = [
        scan(study, 0, side, subject=subject, session=session) | {"side": side}
        for subject in ("01", "site-b_2")
        for session in ("1", "ses-post")
        for side in models
    ]
    arguments = replace(models["left"], side="both"), [*rows, rows[0] | {"session": "3", "lq": "gone"}], tmp_path
    done = neuroparc.batch(*arguments, jobs=1)
    assert (done.computed, list(done.failures)) == (8, ["01, session 3, left"])
    assert done.group.count("2 subjects") == done.group.count("2 of later sessions") == 2
    assert len({(line["subject"], line["session"], line["side"]) for line in table(done.table)}) == 9
    assert neuroparc.batch(*arguments, jobs=1).kept == 8
    assert (tmp_path / "sub-site+b++2/ses-post/anat").is_dir()
    made = neuroparc.load_result(tmp_path / "sub-site-b_2/ses-post/right").provenance
    assert (made["Subject"], made["Session"], made["Side"]) == ("site-b_2", "ses-post", "right")

    report = bids_report(tmp_path)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert sorted(report["summary"]["sessions"]) == ["1", "post"]
    assert report["summary"]["totalFiles"] >= 8 * 5  # each result's labels, probabilities and their three sidecars


def test_a_disk_that_takes_no_more_stops_the_run_with_one_clear_error(cli, long_run, tmp_path):
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = cli("batch", *long_run[0], "-o", tmp_path, "-j", 2, ok=False, preexec_fn=limit, env=environment)
    assert done.stderr.count("the disk is full") == 1 and "Failed" not in done.stderr
    assert sorted(contents(tmp_path)) == [".bidsignore", "dataset_description.json"]


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback: its address, and the workers' processes."""
    distributed = pytest.importorskip("distributed")
    processes, record = [], tmp_path / "scheduler.json"

    def start(*options):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *options, *loopback]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", record)
        wait_for(lambda: record.exists() and record.read_text().endswith("}"))
        address = json.loads(record.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_results_after_losing_a_worker_and_reports_a_lost_scheduler(cluster, long_run, tmp_path):
    (address, (scheduler, *workers)), ((model, rows), expected), out = cluster, long_run, tmp_path / "results" / "out"
    out.parent.mkdir()
    command = [*COMMAND, model, os.path.relpath(rows, out.parent), "-o", "out", "--scheduler", address]
    with subprocess.Popen(command, cwd=out.parent, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: len(list(out.glob("sub-*"))) >= 3 or process.poll() is not None)
        workers[0].send_signal(signal.SIGKILL)
        assert len(list(out.glob("sub-*"))) < 24
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    assert contents(out) == expected
    training = model.parent / "left" / "cohort.tsv"
    assert neuroparc.train(training, scheduler=address).digest == neuroparc.load_model(model).digest

    shutil.rmtree(out)
    with subprocess.Popen(command, cwd=out.parent, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: any(out.glob("sub-*")) or process.poll() is not None)
        scheduler.kill()
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "the cluster stopped" in errors and "Traceback" not in errors, errors
