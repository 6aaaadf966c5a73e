import errno
import json
import re
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from neuroparc.data.geometry import Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Structure, Verdict
from neuroparc.errors import InputError, NeuroparcError
from neuroparc.io import result as module
from neuroparc.io.bids import write_dataset_description
from neuroparc.io.images import read_mesh
from neuroparc.io.maps import read_seed
from neuroparc.io.result import Result, load_result, load_results, results_under, write_result

from .formats import THALAMUS, Storage, at_world, sheet

ENDINGS = ("_dseg.nii.gz", "_dseg.tsv", "_probseg.nii.gz", "_dseg.json", "_structures.tsv")
TABLE = (Label(2, 'the "Vim"', "#ff0080"), Label(7, "=empty", "#000000"), Label(8103, "VPL", "#00ff00"))


def parcellation(seed):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), len(seed))
    structures = (
        Structure(2, TABLE[0].name, 15, 7.5, 30, -14, -18, 2, 1.25, 1),
        Structure(7, TABLE[1].name, 0, 0, 0, *[np.nan] * 4, 0),
        Structure(8103, TABLE[2].name, 45, 30, 60, -9, -20, 4, 2, 3),
    )
    quality = Verdict(("few streamlines",), ("side: no centres",), {"share": 0.5, "distance": np.nan})
    labels = np.array([0, 2, 8103])[np.arange(len(seed)) % 3]
    return Result(seed, TABLE, labels, probabilities[:, 1:], probabilities[:, 0], structures, quality, {"Method": "x"})


@pytest.fixture
def seeds(sample, tmp_path):
    volume = read_seed(sample.stored(Storage(21)).seed(tmp_path))
    surface = Seed.of_vertices(
        read_mesh(sheet(tmp_path / "l.surf.gii")), np.arange(3, 30), "CIFTI_STRUCTURE_CORTEX_LEFT"
    )
    return {"volume": volume, "cifti": replace(volume, structure=THALAMUS), "surface": surface}


@pytest.fixture
def written(seeds, tmp_path):
    """File ending -> path, for a result on CIFTI voxels."""
    paths = parcellation(seeds["cifti"]).save(tmp_path / "out", subject="sub-007", side="left")
    return {path.name.removeprefix("sub-007_seg-neuroparc_desc-left_"): path for path in paths}


@pytest.mark.parametrize("kind", ["volume", "cifti", "surface"])
def test_a_result_reads_back(seeds, tmp_path, kind):
    before = parcellation(seeds[kind])
    before.save(tmp_path / "out")
    after = load_result(tmp_path / "out")
    assert (after.table, after.provenance["Method"], after.seed.structure) == (TABLE, "x", before.seed.structure)
    assert_array_equal(after.seed.index, before.seed.index)
    assert_equal(
        [vars(x) for x in (after.quality, *after.structures)], [vars(x) for x in (before.quality, *before.structures)]
    )
    for name in ("labels", "probabilities", "uncertainty"):
        assert_allclose(getattr(after, name), getattr(before, name), rtol=1e-6)


def test_maps_overlay_the_seed_exactly(seeds, written, tmp_path):
    expected, mask = parcellation(seeds["cifti"]), nib.load(tmp_path / "seed.nii.gz")
    result = expected
    for ending, image, values in [
        ("dseg", result.labels_img, expected.labels),
        ("probseg", result.probabilities_img, expected.probabilities),
        ("uncertainty", result.uncertainty_img, expected.uncertainty),
    ]:
        for made in (image, nib.load(written[f"{ending}.nii.gz"])):
            assert_array_equal(made.affine, mask.affine)
            assert made.shape[:3] == mask.shape
            assert_allclose(at_world(made, expected.seed.xyz), values, rtol=1e-6)


def test_tables_and_sidecars(written):
    sidecar = json.loads(written["dseg.json"].read_text(), parse_constant=pytest.fail)
    assert sidecar["Quality"]["Flagged"] is True and sidecar["Quality"]["Reasons"] == ["few streamlines"]
    assert sidecar["LabelMap"] == json.loads(written["probseg.json"].read_text())["LabelMap"] == [x.name for x in TABLE]
    assert written["dseg.tsv"].read_text().splitlines()[::2] == ["index\tname\tcolor", "7\t'=empty\t#000000"]
    assert written["structures.tsv"].read_text().splitlines()[::2] == [
        "index\tname\tvolume_mm3\tvolume_lo\tvolume_hi\tx\ty\tz\tradius_mm\tpieces"
        "\tpeak_x\tpeak_y\tpeak_z\tatlas_shift_mm\tseed_share\tstreamline_share",
        "7\t'=empty\t0\t0\t0\tn/a\tn/a\tn/a\tn/a\t0" + 6 * "\tn/a",
    ]


def test_each_viewer_gets_its_own_conventions(written):
    assert written["freesurfer.txt"].read_text().splitlines()[1] == '2 the_"Vim" 255 0 128 0'
    assert written["itksnap.txt"].read_text().splitlines()[1] == "2 255 0 128 1 1 1 \"the 'Vim'\""
    assert written["fsleyes.lut"].read_text().splitlines()[0] == '2 1.00000 0.00000 0.50196 the "Vim"'
    assert written["workbench.txt"].read_text().splitlines()[:2] == ['the "Vim"', "2 255 0 128 255"]
    (markups,) = json.loads(written["centroids.mrk.json"].read_text())["markups"]
    assert (markups["type"], markups["coordinateSystem"]) == ("Fiducial", "LPS")
    assert [point["position"] for point in markups["controlPoints"]] == [[14, 18, 2], [9, 20, 4]]


def test_a_dlabel_has_its_intent_a_clear_background_and_every_label(written):
    image = nib.load(written["dseg.dlabel.nii"])
    entries = image.header.get_axis(0).label[0]
    assert image.nifti_header["intent_code"] == 3007
    assert nib.load(written["dseg.nii.gz"]).header["intent_code"] == 1002
    assert sorted(entries) == [0, 2, 7, 8103] and entries[0][0] == "???" and entries[0][1][3] == 0


def test_workbench_and_mrtrix_see_the_same_labels_in_the_same_places(seeds, written, tmp_path, tool):
    expected = parcellation(seeds["cifti"])
    tool("wb_command", "-cifti-separate", written["dseg.dlabel.nii"], "COLUMN", "-volume-all", tmp_path / "a.nii")
    tool("wb_command", "-volume-label-import", written["dseg.nii.gz"], written["workbench.txt"], tmp_path / "b.nii")
    assert "VPL" in tool("wb_command", "-file-information", tmp_path / "b.nii")
    tool("mrconvert", written["dseg.nii.gz"], "-strides", "1,2,3", tmp_path / "c.nii")
    for name in "abc":
        assert_array_equal(at_world(nib.load(tmp_path / f"{name}.nii"), expected.seed.xyz), expected.labels)
    for ending, path in written.items():
        if ending.endswith(".nii.gz"):
            assert "WARNING" not in tool("mrinfo", path)
        if ending.endswith(".nii"):
            assert not re.search("WARNING(?!.*not Plumb)|ERROR", tool("wb_command", "-file-information", path))


def test_workbench_opens_a_surface_result(seeds, tmp_path, tool):
    write_result(parcellation(seeds["surface"]), tmp_path)
    assert "27 out of 36 vertices" in tool("wb_command", "-file-information", *tmp_path.glob("*.dlabel.nii"))
    assert "CortexLeft" in tool("wb_command", "-file-information", *tmp_path.glob("*_seed.surf.gii"))


def test_a_rerun_leaves_one_result_and_the_users_files(seeds, written, tmp_path):
    out = tmp_path / "out"
    assert all(len(list(out.glob(f"*{ending}"))) == 1 for ending in ENDINGS)
    mine = out / "sub-007_seg-neuroparc_desc-left_notes.txt"
    mine.write_text("mine")
    paths = parcellation(seeds["volume"]).save(out, "007", "left")
    assert sorted(out.glob("[!.]*")) == sorted([*paths, mine]) and not list(out.glob("*.nii"))


def test_an_unnamed_result_leaves_a_named_one(seeds, written, tmp_path):
    before = {path: path.read_bytes() for path in written.values()}
    parcellation(seeds["cifti"]).save(tmp_path / "out")
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("cause", ["another seed", "another side", "another scan", "`neuroparc parcellate`", "changed"])
def test_a_result_is_replaced_only_by_its_own_rerun(seeds, tmp_path, cause):
    for name in ("a/lq.nii", "a/hq.nii", "b/lq.nii"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    out, seed = tmp_path / "out", seeds["volume"]
    first = replace(parcellation(seed), provenance={"Model": {"Side": "left"}}, source=str(tmp_path / "a/lq.nii"))
    first.save(out)
    replace(first, provenance={"Model": {"Side": None}}, source=str(tmp_path / "a/hq.nii")).save(out)
    first.save(out)
    second = {
        "another seed": replace(first, seed=replace(seed, index=seed.index // 2)),
        "another side": replace(first, provenance={"Model": {"Side": "right"}}),
        "another scan": replace(first, source=str(tmp_path / "b/lq.nii")),
        "`neuroparc parcellate`": parcellation(seed),
        "changed": first,
    }[cause]
    if cause == "changed":
        (out / "seg-neuroparc_dseg.nii.gz").write_text("edited")
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(InputError, match=cause):
        second.save(out)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    second.save(out, overwrite=True)
    second.save(out)


def test_two_unnamed_people_with_one_seed_and_one_folder_do_not_replace_each_other(seeds, tmp_path):
    first, second = (replace(parcellation(seeds["volume"]), source=str(tmp_path / f"p{i}_lq.nii")) for i in (1, 2))
    for name in ("p1_lq.nii", "p2_lq.nii"):
        (tmp_path / name).touch()
    first.save(tmp_path / "out")
    with pytest.raises(InputError, match="another scan"):
        second.save(tmp_path / "out")


def test_the_other_side_and_other_programs_results_are_kept(seeds, written, tmp_path):
    out = tmp_path / "out"
    (out / "aseg_dseg.json").write_text("[]")
    parcellation(seeds["volume"]).save(out, subject="007", side="right")
    assert all(path.exists() for path in (*written.values(), out / "aseg_dseg.json"))
    with pytest.raises(InputError, match="several results"):
        load_result(out)
    assert load_result(written["dseg.nii.gz"]).seed.structure == THALAMUS
    assert [result.provenance["Side"] for result in load_results(out)] == ["left", "right"]
    assert load_result(out / "right").provenance["Side"] == "right"
    parcellation(seeds["volume"]).save(out, "008", "right")
    with pytest.raises(InputError, match="several results"):
        load_results(out)


def test_a_subjects_only_side_is_found_from_its_folder(seeds, tmp_path):
    write_result(parcellation(seeds["volume"]), tmp_path / "sub-01/left")
    assert load_result(tmp_path / "sub-01").table == TABLE
    write_result(parcellation(seeds["volume"]), tmp_path / "sub-02/ses-1/anat", side="right")
    assert [len(results_under(tmp_path / at)) for at in ("", "sub-02/right", "sub-02/left", "none")] == [2, 1, 0, 0]


def test_a_failed_write_keeps_the_earlier_result(seeds, written, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr(module, "write_json", full)
    with pytest.raises(NeuroparcError, match="No space left"):
        parcellation(seeds["volume"]).save(tmp_path / "out", "007", "left")
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_subjects_name_stays_inside_the_folder(seeds, tmp_path):
    paths = write_result(parcellation(seeds["volume"]), tmp_path / "out", subject="../x")
    assert sorted(paths) == sorted((tmp_path / "out").iterdir())


def test_a_dataset_is_described_once(tmp_path):
    write_dataset_description(tmp_path)
    path = tmp_path / "dataset_description.json"
    assert json.loads(path.read_text()).keys() == {"Name", "BIDSVersion", "DatasetType", "GeneratedBy"}
    path.write_text("mine")
    write_dataset_description(tmp_path)
    assert path.read_text() == "mine"


def test_the_summary_reports_empty_and_split_structures_and_the_verdict(seeds):
    lines = [" ".join(line.split()) for line in str(parcellation(seeds["volume"])).splitlines()]
    assert lines[2:6] == [
        "7 =empty 0 0 to 0 empty",
        "8103 VPL 45 30 to 60 -9.0, -20.0, 4.0 2.0 in 3 pieces",
        "Quality: FLAGGED",
        "few streamlines",
    ]
