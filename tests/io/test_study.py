import pytest

from neuroparc.errors import InputError
from neuroparc.io.bids import bids_gradients
from neuroparc.io.study import read_study

SEGMENTATION = "mri/aparc+aseg.mgz"


def make(root, *names, text=""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_each_session_has_its_longest_scan_and_its_nearest_segmentation(tmp_path, caplog):
    scans = ["sub-1/ses-a/dwi/sub-1_ses-a_dir-AP", "sub-1/ses-a/dwi/sub-1_ses-a_dir-PA", "sub-1/ses-b/dwi/sub-1_ses-b"]
    scans += ["sub-1/ses-c/dwi/sub-1_ses-c", "sub-10/dwi/sub-10_part-phase", "sub-10/dwi/sub-10_part-mag"]
    make(tmp_path, *(f"{name}_dwi.nii.gz" for name in (*scans, "sub-2/ses-a/dwi/sub-2_ses-a")), "sub-3/anat/x")
    make(tmp_path, f"{scans[0]}_dwi.bval", text="0 0")
    make(tmp_path, "dwi.bval", text="0 1000 1000")
    folders = ["sub-1_ses-a.long.sub-1_base", "sub-1_ses-b", "sub-1", "10", "sub-1_ses-a", "sub-2_ses-b"]
    make(tmp_path / "derivatives/freesurfer", *(f"{name}/{SEGMENTATION}" for name in folders))
    rows = read_study(tmp_path)
    assert [row.lq_dwi for row in rows[:4]] == [tmp_path / f"{scans[n]}_dwi.nii.gz" for n in (1, 2, 3, 5)]
    assert [row.segmentation and row.segmentation.parts[-3] for row in rows] == [*folders[:4], None]
    assert all(text in caplog.text for text in ("(2, session a)", "no diffusion scan: 3", "sub-1_ses-a_dir-AP_dwi"))


def test_gradients_are_inherited_from_the_nearest_table_that_applies(tmp_path):
    tables = ["dwi.bval", "dwi.bvec", "acq-x_dwi.bval", "acq-y_dwi.bval", "sub-1/sub-1_dwi.bvec"]
    make(tmp_path, *tables, "sub-1/ses-a/dwi/sub-1_ses-a_run-2_dwi.bvec")
    found = bids_gradients(tmp_path / "sub-1/ses-a/dwi/sub-1_ses-a_acq-x_run-1_dwi.nii.gz")
    assert found == {"bval": tmp_path / tables[2], "bvec": tmp_path / tables[4]}


@pytest.mark.parametrize("space", ["ACPC", "T1w"])
@pytest.mark.parametrize("top", ["qsirecon", "qsirecon/derivatives/qsirecon-MRtrix3"])
def test_qsirecons_streamlines_come_with_qsipreps_scan_and_warp(space, top, tmp_path):
    stem, subjects = f"sub-1/ses-a/dwi/sub-1_ses-a_space-{space}", tmp_path / "subjects"
    whole = f"qsirecon/derivatives/qsirecon-MRtrix3/{stem}_model-ifod2_streamlines.tck.gz"
    make(tmp_path, whole, whole.replace("model-ifod2", "bundle-Fornix"), f"subjects/sub-1/{SEGMENTATION}")
    with pytest.raises(InputError, match="QSIPrep's scans"):
        read_study(tmp_path / top, subjects)
    assert read_study(tmp_path / top, subjects, aligned=True)[0].tractogram == tmp_path / whole
    warps = [f"sub-1/anat/sub-1_from-{a}_to-{b}_mode-image_xfm.h5" for a, b in ((space, "MNI152"), ("MNI152", space))]
    make(tmp_path / "qsiprep", *warps, *(f"{stem}_desc-preproc_dwi.{end}" for end in ("nii.gz", "b", "bval", "bvec")))
    (row,) = read_study(tmp_path / top, subjects)
    assert (row.tractogram, row.scan_transform) == (tmp_path / whole, tmp_path / "qsiprep" / warps[0])
    assert bids_gradients(row.lq_dwi) == {"grad": tmp_path / f"qsiprep/{stem}_desc-preproc_dwi.b"}
