"""Train, parcellate, evaluate and explain, as users run them."""

import csv
import json
import subprocess
import sys
import zipfile

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score

import neuroparc
from neuroparc import InputError


def data(path):
    return np.asanyarray(nib.load(path).dataobj)


def table(path):
    with open(path) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def rows(folder, columns="seed hq lq labels", subjects=range(1, 7)):
    return [
        {"subject": f"{folder.name}-{i}", **{c: folder / f"sub-{i:02d}" / f"{c}.nii.gz" for c in columns.split()}}
        for i in subjects
    ]


def label(model, row, column="lq", **options):
    return neuroparc.parcellate(model, row[column], seed=row["seed"], **options)


def mean_dice(model, folder, column="lq", **options):
    scores = []
    for row in rows(folder):
        inside, found = data(row["seed"]) > 0, label(model, row, column, **options).labels_img.get_fdata()
        scores.append(f1_score(data(row["labels"])[inside], found[inside], average="macro"))
    return np.mean(scores)


def changed(path, function):
    image = nib.load(path)
    return nib.Nifti1Image(function(image.get_fdata()).astype(np.float32), image.affine)


def arguments(row):
    return "--profiles", row["lq"], "--seed", row["seed"]


def test_the_commands_write_a_whole_and_repeatable_result(cli, cohort, unseen, model, tmp_path):
    row, names = rows(unseen)[0], ("--targets", cohort / "targets.tsv", "--label-names", cohort / "labels.tsv")
    assert "Fitting" in cli("train", cohort / "cohort.tsv", *names, "-o", tmp_path / "model").stderr
    for name in "ab":
        cli("parcellate", tmp_path / "model", *arguments(row), "-o", tmp_path / name)
    assert all(path.read_bytes() == (tmp_path / "b" / path.name).read_bytes() for path in tmp_path.glob("a/[!.]*"))
    endings = "dseg.nii.gz", "probseg.nii.gz", "dseg.tsv", "dseg.json", "structures.tsv"
    (labels,), (chances,), (legend,), (sidecar,), (structures,) = (list(tmp_path.glob(f"a/*_{e}")) for e in endings)
    inside = data(row["seed"]) > 0
    assert_array_equal(data(labels) > 0, inside)
    assert np.mean(data(labels)[inside] == label(model, row).labels_img.get_fdata()[inside]) > 0.99
    assert_allclose(data(chances).sum(axis=3), inside, atol=1e-5)
    assert [r["name"] for r in table(legend)] == [r["name"] for r in table(cohort / "labels.tsv")]
    assert json.loads(sidecar.read_text())["Quality"]["Flagged"] is False
    for r in table(structures):
        xyz = nib.affines.apply_affine(nib.load(labels).affine, np.argwhere(data(labels) == int(r["index"])))
        assert float(r["volume_lo"]) <= float(r["volume_mm3"]) == 8 * len(xyz) <= float(r["volume_hi"])
        assert [float(r[axis]) for axis in "xyz"] == pytest.approx(xyz.mean(axis=0), abs=0.01)


def test_parcellate_loads_no_heavy_package(model_path, unseen, tmp_path):
    command = ["parcellate", model_path, *arguments(rows(unseen)[0]), "-o", tmp_path]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "neuroparc", *command], capture_output=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and "nibabel" in loaded
    assert not loaded & {"sklearn", "nilearn", "networkx", "matplotlib", "scipy.sparse", "scipy.linalg", "pandas"}


def test_a_saved_model_is_whole_and_anonymous(model, model_path, cohort, unseen):
    loaded, row = neuroparc.load_model(model_path), rows(unseen)[0]
    assert loaded.digest == model.digest
    assert_array_equal(label(loaded, row).probabilities, label(model, row).probabilities)
    with zipfile.ZipFile(model_path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"sub-0" not in content and cohort.name.encode() not in content


@pytest.fixture(scope="module")
def comparison(cohort, unseen):
    return neuroparc.evaluate(
        rows(cohort, subjects=[1]) + rows(cohort, "seed hq labels", range(2, 7)), test=rows(unseen)
    )


@pytest.fixture(scope="module")
def by_atlas(comparison):
    return next(row["dice"] for row in comparison.summary if row["method"] == "atlas")


def test_one_pair_beats_every_baseline(comparison):
    ours, *others = comparison.summary
    assert [row["method"] for row in others] == ["atlas", "low-only", "high-unchanged", "lasso", "extra-trees"]
    assert ours["dice"] > max(row["dice"] for row in others)
    assert ours["ece"] < 0.02 and min(ours["volume_covered"], ours["centroid_covered"]) >= 0.8


@pytest.mark.parametrize("kind", ["ard", "structured-ard", "spike-slab", "copula"])
def test_every_model_beats_the_atlas_and_survives_saving(kind, cohort, unseen, by_atlas, tmp_path):
    path = neuroparc.train(cohort / "cohort.tsv", model=kind, targets=cohort / "targets.tsv").save(tmp_path / "m.npz")
    assert mean_dice(path, unseen) > by_atlas + 0.04


def test_without_pairs_the_protocol_is_learned_from_unlabelled_scans(cohort, unseen, by_atlas):
    model = neuroparc.train(rows(cohort, "seed hq labels", range(1, 5)) + rows(cohort, "seed lq", [5, 6]))
    assert label(model, rows(unseen)[0]).provenance["ScanQuality"] == "low"
    assert mean_dice(model, unseen) > by_atlas + 0.02


@pytest.mark.parametrize(("column", "quality"), [("hq", "high"), ("lq", "low")])
def test_one_quality_trains_and_serves_both(column, quality, cohort, unseen, by_atlas):
    model = neuroparc.train(rows(cohort, f"seed {column} labels"))
    assert label(model, rows(unseen)[0], column).provenance["ScanQuality"] == quality
    assert mean_dice(model, unseen, quality="low") > by_atlas + 0.02
    assert mean_dice(model, unseen, "hq", quality="high") > by_atlas + 0.04


def test_scans_of_different_resolutions_share_a_model(cohort, unseen, by_atlas, tmp_path):
    fine, mixed = neuroparc.simulate(tmp_path, subjects=4, voxel_size=1.3).parent, []
    for high, low in zip(rows(fine, subjects=range(1, 5)), rows(cohort), strict=False):
        mixed.append({**low, "hq": high["hq"], "hq_seed": high["seed"], "hq_labels": high["labels"]})
    assert mean_dice(neuroparc.train(mixed), unseen) > by_atlas + 0.02


def test_one_structure_from_images_keeps_its_value_and_needs_its_atlas(cohort, unseen):
    def as_one(row):
        truth = changed(row["labels"], lambda v: 8103 * (v == 3))
        vague = changed(row["labels"], lambda v: 0.1 + 0.5 * np.roll(v == 3, 1, axis=1))
        return {**row, "seed": nib.load(row["seed"]), "labels": truth, "atlas": vague}

    model, row = neuroparc.train(map(as_one, rows(cohort, "seed lq labels"))), as_one(rows(unseen)[0])
    result = label(model, row, atlas=row["atlas"])
    assert result.probabilities_img.shape[3] == 1
    assert f1_score(row["labels"].get_fdata().ravel(), result.labels_img.get_fdata().ravel(), pos_label=8103) > 0.75
    with pytest.raises(InputError, match="--atlas"):
        label(model, row)


def test_a_supplied_atlas_guides_a_model_that_learned_its_own(model, unseen):
    row = rows(unseen)[0]
    truth = changed(row["labels"], lambda v: v[..., None] == np.arange(1, 7))
    right = [np.mean(label(model, row, atlas=a).labels_img.get_fdata() == data(row["labels"])) for a in (None, truth)]
    assert right[1] > right[0]


def test_known_voxels_are_kept_and_help_the_others(model, unseen):
    gains, rng = [], np.random.default_rng(0)
    for row in rows(unseen):
        truth = data(row["labels"])
        told = rng.random(truth.shape) < 0.03
        after = label(model, row, known=changed(row["labels"], lambda v, told=told: v * told)).labels_img.get_fdata()
        assert_array_equal(after[told], truth[told])
        gains.append(
            np.sum((after == truth)[~told]) - np.sum((label(model, row).labels_img.get_fdata() == truth)[~told])
        )
    assert np.mean(gains) > 10


@pytest.mark.parametrize(
    ("value", "message"), [(0, "no voxel"), (77, "holds 77"), (-1, "holds -1"), (1.5, "fractions")]
)
def test_unusable_known_voxels_are_refused(value, message, model, unseen):
    row = rows(unseen)[0]
    with pytest.raises(InputError, match=message):
        label(model, row, known=changed(row["seed"], lambda v: v * value))


def test_users_files_are_not_overwritten(cli, cohort, model, model_path, unseen, tmp_path):
    row, notes = rows(unseen)[0], tmp_path / "cohort.tsv"
    notes.write_text("mine")
    assert "--overwrite" in cli("train", cohort / "cohort.tsv", "-o", notes, ok=False).stderr
    assert notes.read_text() == "mine"
    edited = next(p for p in label(model, row).save(tmp_path / "r") if p.name.endswith("_dseg.nii.gz"))
    done = cli("parcellate", model_path, *arguments(row), "--known", edited, "-o", tmp_path / "r", ok=False)
    assert "would replace this input" in done.stderr


@pytest.mark.parametrize(
    ("column", "function", "message"),
    [
        ("lq", lambda v: 0 * v, "no evidence"),
        ("lq", lambda v: v - 1, "signed values"),
        ("lq", lambda v: v[..., 1:], "volumes"),
        ("seed", lambda v: v * (np.cumsum(v).reshape(v.shape) < 5), "at least 20"),
    ],
)
def test_an_unusable_scan_is_refused(column, function, message, model, unseen):
    row = rows(unseen)[0]
    with pytest.raises(InputError, match=message):
        label(model, {**row, column: changed(row[column], function)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: [{**r[0], "labels": None}], "no scan has labels"),
        (lambda r: [{**r[0], "labels": r[0]["seed"]}], "divide the seed"),
        (lambda r: [{**r[0], "labels": changed(r[0]["seed"], lambda v: 0 * v)}, r[1]], "0 all over"),
        (lambda r: [{**r[0], "labels": changed(r[0]["seed"], lambda v: np.cumsum(v).reshape(v.shape))}], "limit is"),
        (lambda r: [{**r[0], "atlas": r[0]["seed"]}, r[1]], "no atlas is given"),
        (lambda r: [{**r[0], "side": "left"}, {**r[1], "side": "right"}, r[2]], "Fill the side column"),
        (lambda r: [{**r[0], "hq": None, "lq": None}], "no scan is given"),
        (lambda r: [], "no rows"),
    ],
)
def test_an_unusable_cohort_is_refused(change, message, cohort):
    with pytest.raises(InputError, match=message):
        neuroparc.train(change(rows(cohort)))


def test_evaluate_never_trains_on_the_subject_it_scores(cohort):
    """One subject's labels are renumbered. A model that had seen them could partly recall them."""
    first, *others = rows(cohort, "seed lq labels", range(1, 4))
    odd = {**first, "labels": changed(first["labels"], lambda v: 7 * (v > 0) + (v > 3))}
    scores = neuroparc.evaluate([odd, *others], test=[odd], jobs=1).scores
    assert {row["index"] for row in scores} == set(range(1, 7))
    assert max(row["dice"] for row in scores if np.isfinite(row["dice"])) == 0
    with pytest.raises(InputError, match="no labelled one is left"):
        neuroparc.evaluate([first])


def test_evaluate_scores_what_parcellate_writes(model, cohort, unseen, tmp_path):
    evaluation = neuroparc.evaluate(cohort / "cohort.tsv", test=rows(unseen), targets=cohort / "targets.tsv")
    evaluation.save(tmp_path)
    assert float(table(tmp_path / "summary.tsv")[0]["dice"]) == pytest.approx(mean_dice(model, unseen), abs=0.003)
    assert len(table(tmp_path / "scores.tsv")) == 6 * 6 * 6


def test_explain_finds_each_zone_in_its_own_targets(model, cohort, tmp_path):
    neuroparc.explain(model, tmp_path)
    zone = {row["name"]: row["zone"] for row in table(cohort / "targets.tsv")}
    found = [row for row in table(tmp_path / "relevance.tsv") if row["quality"] == "high"]
    best = {k.name: zone[max(found, key=lambda row: float(row[f"weight_{k.name}"]))["target"]] for k in model.table}
    assert sum(name == own for name, own in best.items()) >= 5


def test_demo(cli, tmp_path):
    assert "Simulated" in cli("demo", "-o", tmp_path).stdout
    assert (tmp_path / "result.png").read_bytes().startswith(b"\x89PNG")
    for side in ("left", "right"):
        result = neuroparc.load_result(tmp_path / "result" / side)
        y = {structure.name: structure.y for structure in result.structures}
        assert y["prefrontal"] > y["motor"] > y["parietal"] and not result.quality.flagged


def test_real_vim_is_no_worse_than_its_atlas_cut_at_one_half(shared):
    evaluation = neuroparc.evaluate(shared / "hcp-vim" / "cohort.tsv", label_threshold=0, jobs=1)
    assert evaluation.summary[0]["dice"] >= 0.388


def test_a_seed_of_another_shape_is_flagged(model, unseen):
    row = rows(unseen)[0]
    middle = data(row["seed"]).sum(axis=(0, 1)).argmax()
    slab = changed(row["seed"], lambda v: v * (np.abs(np.arange(v.shape[2]) - middle) < 2))
    assert any("extent" in reason for reason in label(model, {**row, "seed": slab}).quality.reasons)
