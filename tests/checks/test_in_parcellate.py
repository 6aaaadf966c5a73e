import json

import nibabel as nib
import numpy as np
import pytest


@pytest.fixture
def run(cli, model_path, unseen, tmp_path):
    def parcellate(change, affine=(1, 1, 1, 1), ok=True):
        for name, edit in (("lq", change), ("seed", np.asarray)):
            image = nib.load(unseen / "sub-01" / f"{name}.nii.gz")
            changed = nib.Nifti1Image(edit(image.get_fdata()), np.diag(affine) @ image.affine)
            nib.save(changed, tmp_path / f"{name}.nii")
        files = ["--profiles", tmp_path / "lq.nii", "--seed", tmp_path / "seed.nii"]
        done = cli("parcellate", model_path, *files, "-o", tmp_path / "out", ok=ok)
        return done.stdout + done.stderr, list(tmp_path.glob("out/**/*_dseg.json"))

    return parcellate


def test_reasons_reach_the_sidecar_and_the_terminal(run):
    text, (sidecar,) = run(lambda values: values[..., ::-1])
    quality = json.loads(sidecar.read_text())["Quality"]
    assert quality["Flagged"]
    assert "reverse order" in quality["Reasons"][0]
    assert "reverse order" in text


def test_an_empty_scan_is_never_answered_with_the_atlas(run):
    text, written = run(np.zeros_like, ok=False)
    assert "lq.nii" in text
    assert not written


def test_a_mirrored_subject_is_refused_with_the_side_named(run):
    text, written = run(np.asarray, affine=(-1, 1, 1, 1), ok=False)
    assert "right hemisphere" in text
    assert not written
