import inspect
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.eulerangles import euler2mat
from numpy.testing import assert_allclose, assert_array_equal

import neuroparc
from neuroparc.cli import options, run, track
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.scans import ScanReader
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.cohort import Row, read_cohort
from neuroparc.io.result import load_results
from neuroparc.io.tables import read_table
from neuroparc.simulation.head import write_head

QUICK = {"aligned": True, "streamlines": 30}
SEGMENTATION, DWI = "aparc+aseg.nii.gz", "lq_dwi.nii.gz"
MOVE = from_matvec(euler2mat(0.1, 0, 0.08), [7, -6, 5])


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("head") for _ in range(2)]
    for number, folder in enumerate(folders):
        write_head(folder, seed=number, qualities=("lq",))
    return folders


def rows_of(heads, **columns):
    return [{"subject": n, "dwi": at / DWI, "segmentation": at / SEGMENTATION, **columns} for n, at in enumerate(heads)]


@pytest.fixture(scope="module")
def labelled(heads, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    rows = rows_of(heads)
    rows[0]["hq_dwi"], rows[1]["hq_dwi"] = rows[0]["dwi"], rows[1].pop("dwi")
    neuroparc.label_cohort(rows, folder, zones="desikan", jobs=1, **QUICK)
    return folder


@pytest.fixture(scope="module")
def trained(labelled):
    rows = [row.cells() | {"hq": None, "lq": row.hq} for row in read_cohort(labelled / "cohort.tsv")]
    return neuroparc.train(rows, label_names=labelled / "labels.tsv")


@pytest.fixture
def tracked(monkeypatch):
    """The scans that get tracked."""
    scans, real = [], neuroparc.track
    monkeypatch.setattr("neuroparc.subject.track.track", lambda dwi, **how: scans.append(dwi) or real(dwi, **how))
    return scans


def moved(image, path):
    image = nib.load(image)
    nib.save(
        (nib.MGHImage if path.suffix == ".mgz" else nib.Nifti1Image)(np.int32(image.dataobj), MOVE @ image.affine), path
    )
    return path


def test_every_command_tracks_alike_by_default():
    default = inspect.signature(neuroparc.track).parameters["streamlines"].default
    commands = run.command, track.command, options.scan_options(lambda: None)
    held = [getattr(command, "params", None) or command.__click_params__ for command in commands]
    found = {option.default for own in held for option in own if option.name == "streamlines"}
    assert found == {default} == {ScanReader().streamlines}


def test_one_scan_gives_results_that_its_kept_profiles_give_again(heads, trained, tmp_path):
    out, scan = tmp_path / "out", [heads[0] / DWI, "--segmentation", heads[0] / SEGMENTATION]
    command = ["-m", "neuroparc", "run", *scan, "-o", out, "--model", trained.save(tmp_path / "m.npz"), "--aligned"]
    done = subprocess.run([sys.executable, "-X", "importtime", *command, "--streamlines", "30"], capture_output=True)
    assert done.returncode == 0 and b"matplotlib" not in done.stderr and b"nilearn" not in done.stderr
    for side, sign in (("left", -1), ("right", 1)):
        result = neuroparc.load_result(out / side)
        again = neuroparc.parcellate(
            trained, out / side / "profiles.nii.gz", seed=out / side / "seed.nii.gz", side=side
        )
        assert np.mean(result.labels == again.labels) > 0.99 and sign * result.seed.xyz[:, 0].mean() > 0
    neuroparc.view(out, tmp_path / "again.html")
    neuroparc.view(load_results(out), tmp_path / "bare.html")
    bare, again, own = (
        path.stat().st_size for path in (tmp_path / "bare.html", tmp_path / "again.html", out / "report.html")
    )
    assert again == pytest.approx(own, rel=0.01) and own > 1.2 * bare  # both hold the anatomy
    with pytest.raises(InputError, match="another scan"):
        neuroparc.run(heads[1] / DWI, out, segmentation=heads[0] / SEGMENTATION, model=trained, **QUICK)


def test_a_scan_with_a_bids_name_gives_its_report_the_subject(heads, tmp_path):
    for ending in ("nii.gz", "bval", "bvec"):
        shutil.copy(heads[0] / f"lq_dwi.{ending}", tmp_path / f"sub-P7_ses-pre_dwi.{ending}")
    scan, out = tmp_path / "sub-P7_ses-pre_dwi.nii.gz", tmp_path / "out"
    for _ in range(2):  # a second run may replace the first
        neuroparc.run(scan, out, segmentation=heads[0] / SEGMENTATION, side="left", **QUICK)
    facts = neuroparc.load_result(out / "left").provenance
    assert (facts["Subject"], facts["Session"]) == ("P7", "pre")
    assert "Parcellation of P7" in (out / "report.html").read_text()


def test_what_cannot_work_is_refused_before_tracking(heads, model, trained, tracked, tmp_path):
    one = {"source": heads[0] / DWI, "segmentation": heads[0] / SEGMENTATION}
    for given, cause in (
        (one | {"model": model}, "trained on profiles made by"),
        ({"source": rows_of(heads), "model": model}, "trained on profiles made by"),
        (one | {"seed_value": 12}, "other targets"),
        (one | {"segmentation": None}, "needs its segmentation"),
        ({"source": one["segmentation"], "segmentation": one["source"]}, "it has 1 volume"),
        (one | {"jobs": 2}, "--jobs cannot be used with one scan"),
        ({"source": rows_of(heads), "subject": "a"}, "--subject cannot be used with a study"),
        ({"source": rows_of(heads), "streamlines": 0}, "--streamlines is 0"),
        ({"source": heads[0]}, "Give the top of a raw BIDS"),
    ):
        with pytest.raises(InputError, match=cause):
            neuroparc.run(output=tmp_path / "out", **{"model": trained} | given)
    assert not tracked and not os.listdir(tmp_path)


def test_a_labelled_cohort_has_a_batchs_summary_and_trains_without_tracking(labelled, tracked):
    subjects = read_subjects(labelled / "cohort.tsv", ScanReader(), jobs=1)
    assert [(s.name, s.side, bool(s.low)) for s in subjects] == [
        (name, side, name == "0") for name in "01" for side in ("left", "right")
    ]
    assert not tracked and subjects[0].low.profiles.seed is subjects[0].high.profiles.seed
    line = read_table(labelled / "volumes.tsv")[0]
    assert line.number("volume_mm3") == 8 * np.sum(subjects[0].low.labels == line.whole("index"))
    assert (labelled / "report.html").is_file()


def test_a_row_of_images_is_both_sides_tracked_once_with_labels_from_any_grid(heads, tracked, tmp_path):
    zones = nib.load(heads[0] / "zones.nii.gz")
    fine = np.asarray(zones.dataobj).repeat(3, 0).repeat(3, 2)
    to_coarse = from_matvec(np.diag([1 / 3, 1, 1 / 3]), [-1 / 3, 0, -1 / 3])
    labels = nib.Nifti1Image(fine, zones.affine @ to_coarse).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
    subjects = read_subjects(rows_of(heads[:1], labels=labels), ScanReader(**QUICK), jobs=1)
    assert len(tracked) == 1 and [subject.side for subject in subjects] == ["left", "right"]
    for scan in (subject.low for subject in subjects):
        ijk = np.rint(apply_affine(np.linalg.inv(zones.affine), scan.profiles.seed.xyz)).astype(int)
        assert_array_equal(scan.labels, zones.get_fdata()[tuple(ijk.T)])
        assert scan.labels.all()


def test_a_tractogram_is_counted_where_its_scan_places_the_segmentation(heads, tmp_path):
    image = nib.load(heads[0] / SEGMENTATION)
    thalamus, precentral = (apply_affine(image.affine, np.argwhere(image.get_fdata() == code)) for code in (10, 1024))
    start, end = thalamus.mean(axis=0) + 0.3, precentral[len(precentral) // 2]
    far_side = list(apply_affine(image.affine, np.argwhere(image.get_fdata() == 2024))[:400].reshape(-1, 2, 3))
    nib.streamlines.save(
        nib.streamlines.Tractogram([[start, end]] * 5 + far_side, affine_to_rasmm=np.eye(4)), tmp_path / "a.tck"
    )
    plain = Row("a", "left", tractogram=tmp_path / "a.tck", segmentation=heads[0] / SEGMENTATION)
    apart = Row(
        **vars(plain) | {"lq_dwi": heads[0] / DWI, "segmentation": moved(plain.segmentation, tmp_path / "s.mgz")}
    )
    for row, place in ((plain, start), (apart, apply_affine(MOVE, start))):
        scan = ScanReader().scan(row, "low", {}).profiles
        counts = scan.values[:, scan.targets.names.index("ctx-lh-precentral")]
        assert not [flag for flag in scan.flags if "outside the brain" in flag]
        assert counts.max() == 5 and np.linalg.norm(scan.seed.xyz[counts > 0] - place, axis=1).min() < 2


def test_a_qsiprep_study_resumes_and_reaches_the_template_from_a_moved_segmentation(
    heads, trained, tracked, bids_report, tmp_path
):
    study, out, shift = tmp_path / "qsiprep", tmp_path / "out", np.array([2.0, -4, 6])
    for name, head in zip("abc", [*heads, heads[0]], strict=True):
        for folder in (dwi := study / f"sub-{name}/ses-1/dwi", anat := study / f"sub-{name}/anat"):
            folder.mkdir(parents=True)
        for ending in ("nii.gz", "bval", "bvec"):
            shutil.copy(head / f"lq_dwi.{ending}", dwi / f"sub-{name}_ses-1_space-ACPC_desc-preproc_dwi.{ending}")
        (anat / f"sub-{name}_from-ACPC_to-MNI152NLin2009cAsym_mode-image_xfm.txt").write_text(
            "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
            "Parameters: 1 0 0 0 1 0 0 0 1 2 -4 -6\nFixedParameters: 0 0 0\n"  # the way back, in LPS
        )
        if name != "c":
            (mri := tmp_path / f"freesurfer/sub-{name}/mri").mkdir(parents=True)
            moved(head / SEGMENTATION, mri / "aparc+aseg.mgz")

    def go(model=trained):
        return neuroparc.run(study, out, model=model, streamlines=30, jobs=1)

    done = go()
    assert (done.computed, list(done.failures)) == (4, ["c, session 1, left", "c, session 1, right"])
    assert "no segmentation" in done.failures["c, session 1, left"] and len(tracked) == 2
    for name, head in zip("ab", heads, strict=True):
        image = nib.load(head / SEGMENTATION)
        for side, code in (("left", 10), ("right", 49)):
            centre = apply_affine(image.affine, np.argwhere(image.get_fdata() == code)).mean(axis=0)
            own = neuroparc.load_result(out / f"sub-{name}/ses-1/{side}")
            warped = neuroparc.load_result(out / f"sub-{name}/ses-1/anat/template/{side}")
            assert_allclose(own.seed.xyz.mean(axis=0), apply_affine(MOVE, centre), atol=0.3)
            assert_allclose(warped.seed.xyz.mean(axis=0), centre + shift, atol=1)
    assert neuroparc.load_result(out / "group/right").provenance["Space"] == "MNI152NLin2009cAsym", done.group
    assert any("distortion" in text for text in neuroparc.load_result(out / "group/right").quality.caveats)
    assert "sub-a/ses-1/report.html" in done.report.read_text()
    assert [issue for issue in bids_report(out)["issues"]["issues"] if issue["severity"] == "error"] == []

    page = (out / "sub-a/ses-1/report.html").read_text()
    (out / "sub-a/ses-1/report.html").unlink()
    assert go().kept == 4 and (out / "sub-a/ses-1/report.html").read_text() == page
    next(study.glob("sub-b/anat/*")).write_text("not a transform")
    with pytest.warns(InputWarning, match="left out of the group maps"):
        assert go(replace(trained, caveats=("Another model.",))).computed == 4
    assert "Another model." in (out / "sub-a/ses-1/report.html").read_text() and len(tracked) == 2
    assert not list(out.glob("group/*/*.nii.gz")) and not list(out.glob("sub-b/ses-1/anat/template/*"))
