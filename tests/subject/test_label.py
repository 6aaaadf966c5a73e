import json
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import neuroparc
from neuroparc import InputError, label, label_cohort, load_result
from neuroparc.cli.label import command
from neuroparc.data.profiles import Targets
from neuroparc.errors import InputWarning
from neuroparc.io.cohort import read_cohort
from neuroparc.io.maps import read_labels, read_seed
from neuroparc.io.tables import read_table, write_table
from neuroparc.simulation.diffusion import simulate_cohort

SCAN = simulate_cohort(np.random.default_rng(0), 1, voxel_size=3, n_targets=18)[0][0].high.profiles


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return neuroparc.simulate(tmp_path_factory.mktemp("study"), subjects=4, voxel_size=3, targets=18).parent


def labels(scan, **options):
    return label(scan, **{"zones": "desikan"} | options).labels


def renamed(*parts):
    """The scan's columns once for each (prefix, values)."""
    names = tuple(prefix + name for prefix, _ in parts for name in SCAN.targets.names)
    return replace(SCAN, values=np.hstack([values for _, values in parts]), targets=Targets(names))


def test_the_command_finds_the_zones_without_heavy_imports_and_says_it_is_uncalibrated(study, tmp_path):
    args = ["--profiles", study / "sub-01/hq.nii.gz", "--seed", study / "sub-01/seed.nii.gz", "-o", tmp_path]
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "neuroparc",
        "label",
        *args,
        "--targets",
        study / "targets.tsv",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not [heavy for heavy in ("sklearn", "scipy.sparse", "nilearn", "matplotlib") if heavy in done.stderr]
    result = load_result(tmp_path)
    found = result
    assert np.mean(found.labels == read_labels(study / "sub-01/labels.nii.gz", found.seed)) > 0.85
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1, atol=1e-5)
    assert json.loads(next(tmp_path.glob("*_dseg.json")).read_text())["Calibrated"] is False
    assert "Calibration" in done.stdout and np.isnan(result.structures[0].volume_lo) and not result.quality.flagged


@given(st.integers(0, 1000))
def test_neither_a_zones_strength_nor_the_order_of_targets_matters(seed):
    rng = np.random.default_rng(seed)
    gains = np.where(np.array(SCAN.targets.zones) == "motor", 10.0 ** rng.uniform(-4, 4), 1)
    order = rng.permutation(len(gains))
    other = replace(
        SCAN, values=(SCAN.values * gains)[:, order], targets=Targets(tuple(np.array(SCAN.targets.names)[order]))
    )
    np.testing.assert_array_equal(labels(other), labels(SCAN))


def test_targets_of_the_other_side_or_of_no_atlas_are_left_out_and_named():
    scan = renamed(("ctx-lh-", SCAN.values), ("ctx-rh-", SCAN.values[::-1] / 5), ("wm-lh-", SCAN.values[::-1]))
    with pytest.warns(InputWarning) as caught:
        np.testing.assert_array_equal(labels(scan), labels(SCAN))
    assert "not in desikan: wm-lh-" in str(caught[0].message) and "hemisphere: ctx-rh-" in str(caught[1].message)


def test_a_zone_that_nothing_reaches_and_a_mostly_silent_seed_are_flagged():
    values = SCAN.values * (np.array(SCAN.targets.zones) != "sensory") * (np.arange(len(SCAN.seed)) % 3 == 0)[:, None]
    sparse, silent = label(replace(SCAN, values=values), zones="desikan").quality.reasons
    assert "targets of sensory" in silent and "connects to no target" in sparse


@pytest.mark.parametrize(
    ("scan", "options", "cause"),
    [
        (renamed(("rh.", SCAN.values)), {"zones": "desikan", "side": "left"}, "those of a seed on the right"),
        (
            replace(SCAN, seed=replace(SCAN.seed, structure="THALAMUS_LEFT")),
            {"clusters": 2, "side": "right"},
            "lies on",
        ),
        (SCAN, {"zones": "hcp-mmp"}, "too few of its targets"),
        (replace(SCAN, targets=replace(SCAN.targets, named=False)), {"zones": "desikan"}, "--targets"),
        (replace(SCAN, values=0 * SCAN.values), {"zones": "desikan"}, "zero all over"),
        (replace(SCAN, values=0 * SCAN.values), {"clusters": 3}, "zero all over"),
        (replace(SCAN, values=0 * SCAN.values + 1), {"clusters": 3}, "too few for 3"),
        (SCAN, {}, "Say how"),
        (SCAN, {"zones": "desikan", "clusters": 3}, "only one"),
        *((SCAN, {"clusters": k}, "from 2 to 100") for k in (1, 2.5, "8-3", "six", 101)),
    ],
)
def test_bad_input_is_refused_with_its_cause(scan, options, cause):
    with pytest.raises(InputError, match=cause):
        label(scan, **options)


def test_a_range_of_clusters_is_reported_and_saved(study, cli, tmp_path):
    done = cli("label", "--cohort", study / "cohort.tsv", "--clusters", "5-6", "--method", "ward", "-o", tmp_path)
    rows = read_table(tmp_path / "cluster_validity.tsv")
    best = max(rows, key=lambda row: row.number("silhouette") * row.number("stability"))
    assert [row["k"] for row in rows] == ["5", "6"] and "chosen" in done.stdout
    assert len(read_table(tmp_path / "labels.tsv")) == len(load_result(tmp_path / "sub-02").table) == int(best["k"])


def test_a_cohort_keeps_its_scans_and_never_loses_its_table(study, tmp_path):
    rows = [dict(row) for row in read_table(study / "cohort.tsv")]
    rows[0] |= {"subject": "007", "lq_seed": "sub-02/seed.nii.gz"}
    rows[3] |= {"hq": ""}
    write_table(study / "mixed.tsv", rows)
    assert list(label_cohort(study / "mixed.tsv", tmp_path, targets=study / "targets.tsv")) == [
        "007",
        "sub-02",
        "sub-03",
    ]
    apart, paired, _, low_only = read_cohort(tmp_path / "cohort.tsv")
    assert apart.inputs("high").labels.is_file() and apart.inputs("low").labels is None
    assert paired.labels.is_relative_to(tmp_path) and paired.lq.samefile(study / "sub-02/lq.nii.gz")
    assert low_only.labels is None
    with pytest.raises(InputError, match="would replace this input"):
        label_cohort(study / "cohort.tsv", study, clusters=3)


def test_a_clustered_cohort_trains_a_model_that_finds_the_clusters_in_a_poor_scan(study, tmp_path):
    results = label_cohort(study / "cohort.tsv", tmp_path, clusters=5)
    write_table(tmp_path / "three.tsv", read_table(tmp_path / "cohort.tsv")[:3])
    model = neuroparc.train(tmp_path / "three.tsv", label_names=tmp_path / "labels.tsv")
    found = neuroparc.parcellate(model, study / "sub-04/lq.nii.gz", seed=study / "sub-04/seed.nii.gz")
    assert found.table == results["sub-04"].table
    assert np.mean(found.labels == results["sub-04"].labels) > 0.7


def test_tractogram_profiles_train_and_parcellate(study, tmp_path):
    """Each voxel sends straight streamlines to the block of its own zone, or one time in three to any block."""
    rng, atlas, rows = np.random.default_rng(0), np.zeros((1, 6, 1), np.uint8), []
    atlas[0, :, 0] = np.arange(1, 7)
    blocks = nib.Nifti1Image(atlas, nib.affines.from_matvec(np.eye(3) * 10, [-60, -45, 7]))
    for row in read_cohort(study / "cohort.tsv"):
        seed = read_seed(row.seed)
        truth = read_labels(row.labels, seed)
        zones = np.where(rng.random((6, len(seed))) < 1 / 3, rng.integers(6, size=(6, len(seed))), truth - 1).ravel()
        lines = np.stack([np.tile(seed.xyz, (6, 1)), np.outer(zones, [0, 10, 0]) + np.array([-60, -45, 7])], axis=1)
        nib.streamlines.save(nib.streamlines.Tractogram(lines, affine_to_rasmm=np.eye(4)), tmp_path / "a.tck")
        path = tmp_path / f"{row.subject}.nii.gz"
        scan = neuroparc.profiles(tmp_path / "a.tck", path, seed=row.seed, target_atlas=blocks, method="endpoint")
        rows.append({"subject": row.subject, "seed": row.seed, "hq": path, "labels": row.labels})
    write_table(tmp_path / "cohort.tsv", rows[:3])
    assert np.mean(neuroparc.parcellate(neuroparc.train(tmp_path / "cohort.tsv"), scan).labels == truth) > 0.85


@pytest.mark.parametrize("subject", ["100307", "100408"])
def test_real_zones_run_from_front_to_back_and_agree_with_the_reference(shared, subject):
    folder = shared / "hcp-vim" / subject
    result = label(folder / "streamlines/left", seed=folder / "roi/left/tha.nii.gz", zones="destrieux")
    y, found = {item.name: item.y for item in result.structures}, result
    assert y["prefrontal"] > y["premotor"] > y["motor"] > y["sensory"] > y["occipital"] and y["motor"] > y["parietal"]
    cropped = nib.load(shared / f"hcp-zones/sub-{subject}/labels.nii.gz")
    ijk = np.rint(nib.affines.apply_affine(np.linalg.inv(cropped.affine), found.seed.xyz)).astype(int)
    assert adjusted_rand_score(cropped.get_fdata()[tuple(ijk.T)], found.labels) > 0.4


@pytest.fixture(scope="module")
def two_sided(study):
    """The first two subjects, each with its mirror image as a right side."""
    rows = []
    for row in read_cohort(study / "cohort.tsv")[:2]:
        rows.append({"subject": row.subject, "side": "left", "seed": row.seed, "hq": row.hq})
        rows.append({"subject": row.subject, "side": "right"})
        for column, path in (("seed", row.seed), ("hq", row.hq)):
            image, rows[-1][column] = nib.load(path), path.with_name(f"right_{path.name}")
            nib.Nifti1Image(image.get_fdata(), np.diag([-1, 1, 1, 1]) @ image.affine).to_filename(rows[-1][column])
    write_table(study / "two_sided.tsv", rows)
    return study / "two_sided.tsv"


def test_zones_take_both_sides_in_one_run_and_clusters_do_not(study, two_sided, tmp_path):
    results = label_cohort(two_sided, tmp_path, targets=study / "targets.tsv")
    assert not any(result.quality.flagged for result in results.values())
    for row in read_cohort(tmp_path / "cohort.tsv"):
        expected = results[f"{row.subject}, {row.side}"].labels
        np.testing.assert_array_equal(read_labels(row.labels, read_seed(row.seed)), expected)
    with pytest.raises(InputError, match="one at a time"):
        label_cohort(two_sided, tmp_path / "clusters", clusters=3)


def test_a_cohort_run_replaces_only_its_own_unedited_files(study, two_sided, tmp_path):
    def run(side, table=two_sided, **options):
        label_cohort(table, tmp_path, targets=study / "targets.tsv", side=side, **options)
        return {path: path.read_bytes() for path in tmp_path.rglob("*.tsv")}

    before = run("left")
    assert run("left") == before
    with pytest.raises(InputError, match="another side"):
        run("right")
    with pytest.raises(InputError, match="another cohort"):
        run("left", study / "cohort.tsv")
    edited = next(tmp_path.glob("sub-02/**/*_fsleyes.lut"))
    edited.write_text("mine")
    assert b"edited" in run("left")[tmp_path / "volumes.tsv"]
    after = run("right", overwrite=True)
    assert edited.read_text() == "mine" and b"\tleft\t" in after[tmp_path / "volumes.tsv"] and after != before


def test_named_subjects_share_a_folder(study, tmp_path):
    def run(folder, *options):
        scan = ["--profiles", study / folder / "hq.nii.gz", "--seed", study / folder / "seed.nii.gz"]
        return CliRunner().invoke(command, list(map(str, [*scan, "--clusters", 2, "-o", tmp_path, *options])))

    assert run("sub-01", "--subject", "a").exit_code == run("sub-02", "--subject", "b").exit_code == 0
    assert len(list(tmp_path.glob("sub-[ab]_cluster_validity.tsv"))) == 2
    assert "another seed" in str(run("sub-02", "--subject", "a").exception)
    assert run("sub-02", "--subject", "a", "--overwrite").exit_code == 0


def test_each_session_of_rows_given_as_dicts_has_its_own_labels(study, tmp_path):
    rows = [
        {"subject": "a", "session": n, "seed": study / f"sub-0{n}/seed.nii.gz", "hq": study / f"sub-0{n}/hq.nii.gz"}
        for n in (1, 2)
    ]
    results = label_cohort(rows, tmp_path, targets=study / "targets.tsv")
    assert list(results) == ["a, session 1", "a, session 2"]
    for row in read_cohort(tmp_path / "cohort.tsv"):
        np.testing.assert_array_equal(read_labels(row.labels, read_seed(row.seed)), results[row.name].labels)
