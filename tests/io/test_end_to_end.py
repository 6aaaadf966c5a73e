"""From files to files, through a trained model: the same labels from every format, and every error in one line."""

import gzip
import json
import re
import shutil
import zipfile
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import neuroparc
from neuroparc.cli import main

from .formats import FORMS, OBLIQUE, Sample, Storage, at_world, edit_header, save, save_cifti, sheet, storages
from .test_result import ENDINGS
from .test_store import repack

NAMES = ("M1", "S1", "10", "9", "V1", "A1")


def subject(number):
    """An oblique, anisotropic seed with three zones in no symmetric arrangement, and its labels."""
    rng = np.random.default_rng(number)
    place = np.moveaxis(np.indices((9, 8, 7)), 0, -1) - (4, 3.5, 3)
    mask = np.linalg.norm(place / (4.6, 4.1, 3.6), axis=-1) < 1
    zone = np.argmax(place @ [[1, -1, 0.1], [0.5, 0.3, -1], [0.6, -0.4, 0.3]] + rng.normal(0, 0.8, 3), axis=-1)
    counts = rng.poisson(2 + 12 * (zone[..., None] == np.arange(6) % 3)) * mask[..., None]
    return Sample(mask, counts, NAMES, OBLIQUE), np.array([2, 7, 300], np.int16)[zone] * mask


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("cohort"), ["subject,seed,hq,labels"]
    for number in range(4):
        sample, labels = subject(number)
        sample.stack(folder / f"{number}")
        save(folder / f"{number}/labels.nii", labels)
        lines.append(f"00{number},{number}/seed.nii.gz,{number}/stack.nii.gz,{number}/labels.nii")
    (folder / "cohort.csv").write_text("\n".join(lines) + "\n")
    neuroparc.train(folder / "cohort.csv", targets=folder / "0/targets.tsv").save(folder / "model.npz")
    return folder


@pytest.fixture(scope="module")
def reference(cohort, tmp_path_factory):
    sample, truth = subject(9)
    profiles, options = sample.write("stack", tmp_path_factory.mktemp("reference"))
    found = neuroparc.parcellate(cohort / "model.npz", profiles, **options)
    assert np.mean(found.labels == truth[sample.mask]) > 0.8
    return found


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=5)
@given(storage=storages)
def test_one_subject_gets_the_same_labels_in_world_space(cohort, reference, tmp_path_factory, form, storage):
    folder, sample = tmp_path_factory.mktemp(form), subject(9)[0].stored(storage)
    profiles, options = sample.write(form, folder)
    neuroparc.parcellate(cohort / "model.npz", profiles, **options).save(folder / "out")
    labels, _, probabilities, *_ = (next((folder / "out").glob(f"*{ending}")) for ending in ENDINGS)
    labels = nib.load(labels)
    assert labels.shape == sample.mask.shape and not np.asarray(labels.dataobj)[~sample.mask].any()
    assert_allclose(labels.affine, sample.affine, atol=1e-4)
    assert_array_equal(at_world(labels, reference.seed.xyz), reference.labels)
    assert_allclose(at_world(nib.load(probabilities), reference.seed.xyz), reference.probabilities, atol=1e-3)
    assert any((folder / "out").glob("*.dlabel.nii")) == form.startswith(("d", "p"))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """A model with a column for each target voxel, and what it gives for one subject."""
    folder = tmp_path_factory.mktemp("dense")
    rows = []
    for number in range(4):
        sample, labels = subject(number)
        place = save(folder / f"{number}/labels.nii", labels).parent
        run, seed, _ = sample.stored(Storage(11 * number)).matrix2(place)
        rows.append({"hq": run, "seed": seed, "labels": place / "labels.nii"})
    model = neuroparc.train(rows[:-1])
    return model, neuroparc.parcellate(model, run, seed=seed)


@pytest.mark.parametrize("form", ["matrix2", "dconn", "dconn_transposed"])
@settings(max_examples=5)
@given(storage=storages)
def test_dense_columns_give_the_same_labels_in_any_format(dense, tmp_path_factory, form, storage):
    profiles, seed, _ = getattr(subject(3)[0].stored(storage), form)(tmp_path_factory.mktemp(form))
    image = neuroparc.parcellate(dense[0], profiles, seed=seed).labels_img
    assert_array_equal(at_world(image, dense[1].seed.xyz), dense[1].labels)


def refused(tmp_path, *args):
    """Run a command that must fail with one line and write nothing; return the line."""
    before = set(tmp_path.rglob("*"))
    done = CliRunner().invoke(
        main, ["--quiet", *map(str, args), "-o", str(tmp_path / "new/out")], catch_exceptions=False
    )
    assert done.exit_code == 1 and set(tmp_path.rglob("*")) == before
    (line,) = done.stderr.splitlines()
    return line


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def without_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def as_cifti_1(path):
    path.write_bytes(path.read_bytes().replace(b'Version="2.0"', b'Version="1.0"'))


FAULTS = {  # form, the file to damage, how, and the words that give the cause and the fix
    "opposite hands": (
        "stack",
        "seed.nii",
        lambda p: edit_header(p, pixdim=[-1, 1.5, 2, 2.5, 1, 1, 1, 1]),
        "opposite handedness.*fslorient",
    ),
    "no form": ("stack", "stack.nii", lambda p: edit_header(p, sform_code=0, qform_code=0), "neither.*fslcpgeom"),
    "shifted": (
        "seeds_to",
        "run/seeds_to_S1.nii",
        lambda p: save(p, nib.load(p).get_fdata().copy(), OBLIQUE + np.eye(4, k=3)),
        "its grid.*same space",
    ),
    "missing": ("seeds_to", "run", lambda p: (p / "seeds_to_S1.nii").unlink(), "missing targets: S1.*add the missing"),
    "extra": ("seeds_to", "run", lambda p: save(p / "seeds_to_X.nii", subject(9)[1]), "extra targets: X.*move extra"),
    "unfinished": ("matrix2", "run/fdt_matrix2.dot", without_last_line, "last line.*run probtrackx2 again"),
    "nan": ("seeds_to", "run/seeds_to_9.nii", lambda p: save(p, np.full((9, 8, 7), np.nan)), "NaN.*Make the profiles"),
    "soft seed": ("stack", "seed.nii", lambda p: save(p, subject(9)[1] / 400), "probability map.*--seed-threshold"),
    "empty seed": ("stack", "seed.nii", lambda p: save(p, np.zeros((9, 8, 7))), "the seed is empty.*Check"),
    "truncated": ("stack", "stack.nii", lambda p: cut(p, 2000), "truncated.*again"),
    "cifti-1": ("dscalar", "a.dscalar.nii", as_cifti_1, "CIFTI-1.*wb_command -file-convert -cifti-version-convert"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_scan_gets_one_line_and_no_output(cohort, tmp_path, fault):
    form, name, damage, words = FAULTS[fault]
    profiles, options = subject(9)[0].stored(Storage(ending=".nii")).write(form, tmp_path)
    damage(tmp_path / name)
    flags = [f"--{option.replace('_', '-')}={value}" for option, value in options.items() if value]
    line = refused(tmp_path, "parcellate", cohort / "model.npz", "--profiles", profiles, *flags)
    assert re.match(f"Error: {re.escape(str(tmp_path / name))}: .*{words}", line), line


def test_a_faulty_cohort_or_model_gets_one_line_and_no_output(cohort, tmp_path):
    table = (cohort / "cohort.csv").read_text().replace(",0/", f",{cohort}/0/").splitlines()[:2]
    (tmp_path / "twice.csv").write_text("\n".join([*table, table[1]]))
    assert "twice.csv, line 3: subject 000 already has a row" in refused(tmp_path, "train", tmp_path / "twice.csv")
    (tmp_path / "stacked.csv").write_text("\n".join(table).replace("labels.nii", "stack.nii.gz"))
    assert "stack.nii.gz: it has 6 volumes, but a label image" in refused(tmp_path, "train", tmp_path / "stacked.csv")
    shutil.copy(cohort / "model.npz", newer := tmp_path / "newer.npz")
    repack(newer, "neuroparc.json", lambda text: json.dumps(json.loads(text) | {"format_version": 99}))
    scan = ("--profiles", cohort / "0/stack.nii.gz", "--seed", cohort / "0/seed.nii.gz")
    assert "newer.npz: this model is from a newer release" in refused(tmp_path, "parcellate", newer, *scan)


def test_a_write_that_the_system_stops_keeps_the_earlier_result(cohort, tmp_path, cli):
    resource = pytest.importorskip("resource")
    args = (
        "parcellate",
        cohort / "model.npz",
        "--profiles",
        cohort / "0/stack.nii.gz",
        "--seed",
        cohort / "0/seed.nii.gz",
    )
    cli(*args, "-o", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(
        *args, "-o", tmp_path, ok=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))
    )
    assert "File too large" in done.stderr and {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_scans_of_two_resolutions_train_together(tmp_path):
    lines = ["subject,hq,hq_seed,hq_labels,lq,lq_seed,lq_labels"]
    for number in range(4):
        sample, labels = subject(number)
        half = np.s_[::2, ::2, ::2]
        coarse = replace(
            sample, mask=sample.mask[half], counts=sample.counts[half], affine=OBLIQUE @ np.diag([2, 2, 2, 1])
        )
        cells = [number]
        for name, scan, values in (("hq", sample, labels), ("lq", coarse, labels[half])):
            folder = tmp_path / f"{name}{number}"
            cells += [*scan.stack(folder)[:2], save(folder / "labels.nii", values, scan.affine)]
        lines.append(",".join(map(str, cells)))
    (tmp_path / "cohort.csv").write_text("\n".join(lines[:-1]))
    found = neuroparc.parcellate(neuroparc.train(tmp_path / "cohort.csv"), cells[4], seed=cells[5])
    assert np.mean(found.labels == labels[half][coarse.mask]) > 0.75


def test_a_surface_seed_trains_and_is_labelled(tmp_path):
    axis, lines = (
        nib.cifti2.BrainModelAxis.from_surface(np.arange(144), 144, "cortex_left"),
        ["subject,hq,labels,surface"],
    )
    mesh = sheet(tmp_path / "l.surf.gii", 12)
    for number in range(5):
        labels = 1 + (np.arange(144) // 12 > 3 + number % 3)
        counts = np.random.default_rng(number).poisson(2 + 12 * (labels == np.arange(6)[:, None] % 2 + 1))
        scan = save_cifti(tmp_path / f"{number}.dscalar.nii", counts, (nib.cifti2.ScalarAxis(NAMES), axis))
        truth = save_cifti(tmp_path / f"t{number}.dscalar.nii", labels[None], (nib.cifti2.ScalarAxis(["t"]), axis))
        lines.append(f"{number},{scan},{truth},{mesh}")
    (tmp_path / "cohort.csv").write_text("\n".join(lines[:-1]))
    neuroparc.parcellate(neuroparc.train(tmp_path / "cohort.csv"), scan, surface=mesh).save(tmp_path / "out")
    assert np.mean(nib.load(next(tmp_path.glob("out/*.dlabel.nii"))).get_fdata() == labels) > 0.9


def inspected(*args):
    done = CliRunner().invoke(main, ["--quiet", "inspect", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == ("Problem: " in done.stdout)
    return done.stdout


def test_inspect_describes_a_cohort_a_model_and_a_result(cohort, reference, tmp_path):
    text = inspected(cohort / "cohort.csv", "--model", cohort / "model.npz")
    assert "Labels: 2, 7, 300, in 4 subjects" in text and "4 with high only" in text and "No problems" in text
    assert "model.npz: model" in inspected(cohort / "model.npz")
    assert "targets table\n  Targets: 6: M1" in inspected(cohort / "0/targets.tsv")
    labels_as_scan = (cohort / "0/labels.nii", "--seed", cohort / "0/seed.nii.gz", "--model", cohort / "model.npz")
    assert "1 volumes, but 6 targets" in inspected(*labels_as_scan)
    reference.save(tmp_path)
    assert "label-300" in inspected(tmp_path)
    cut(next(tmp_path.glob("*_probseg.nii.gz")), 500)
    assert "_probseg.nii.gz: it is truncated" in inspected(tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_inspect_describes_every_format_with_or_without_its_seed(tmp_path, form):
    sample = subject(9)[0]
    profiles, options = sample.write(form, tmp_path)
    report = neuroparc.inspect(profiles, **options)
    assert report.facts["Seed"].startswith(f"{sample.mask.sum()} voxels") and report.facts["Targets"].startswith("6: ")
    assert "No problems" in inspected(profiles) and not report.problems


def test_inspect_lists_every_problem_of_a_cohort_once(tmp_path):
    lines = ["subject,side,seed,hq,labels"]
    for number in range(6):
        sample, labels = subject(number)
        sample.seeds_to(tmp_path / f"{number}")
        save(tmp_path / f"{number}/labels.nii", labels / (3 if number == 2 else 1))
        lines.append(f"{number},left,{number}/seed.nii.gz,{number}/run,{number}/labels.nii")
    (tmp_path / "cohort.csv").write_text("\n".join([*lines, lines[1], "8,up,,,", "9,left,gone.nii,gone,"]))
    (tmp_path / "0/run/seeds_to_M1.nii.gz").unlink()
    for name in ("9", "V1"):
        cut(tmp_path / f"1/run/seeds_to_{name}.nii.gz", -5)
    causes = ["already has a row", "'up'", "_9.nii.gz: it is trunc", "_V1.nii.gz: it is trunc", "--label-threshold"]
    causes += ["gone.nii: there is no", "gone: there is no", "0/run: missing targets: M1"]
    problems = neuroparc.inspect(tmp_path / "cohort.csv").problems
    assert [cause in problem for cause, problem in zip(causes, problems, strict=True)] == [True] * 8


def test_inspect_finds_the_odd_target_of_a_folder_without_a_seed(tmp_path):
    run, _, _ = subject(9)[0].seeds_to(tmp_path)
    save(run / "seeds_to_10.nii.gz", np.ones((9, 8, 7)), np.eye(4))
    (run / "seeds_to_V1.nii.gz").write_bytes(gzip.compress(b"not an image"))
    text = inspected(run)
    assert "seeds_to_10.nii.gz: its grid" in text and "seeds_to_V1.nii.gz: it is trunc" in text and "2 problems" in text


def test_inspect_takes_a_trx_for_a_tractogram_though_it_is_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.trx", "w") as archive:
        archive.writestr("header.json", "{}")
    report = neuroparc.inspect(tmp_path / "a.trx")
    assert report.kind == "profiles"
    assert report.problems == [
        f"{tmp_path / 'a.trx'}: this is a tractogram. Make profiles from it with `neuroparc profiles`."
    ]
