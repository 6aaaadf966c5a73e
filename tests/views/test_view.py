"""What `view` reads, refuses and writes."""

import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from neuroparc import InputError, measure, view
from neuroparc.subject.view import report_html


def save(pair, folder, apart=True):
    for one in pair:
        side = one.provenance["Side"]
        one.save(folder / side if apart else folder, "P042", side)
    return folder


def anatomy():
    affine = nib.affines.from_matvec(3 * np.eye(3), [-60, -30, 0])
    return nib.Nifti1Image(np.random.default_rng(0).random((40, 40, 40), np.float32), affine)


@pytest.mark.parametrize("apart", [True, False])
def test_a_folder_with_both_sides_gives_the_page_of_the_results_in_memory(apart, pair, tmp_path):
    view(save(pair, tmp_path / "p", apart), tmp_path / "a.html")
    stored, direct = (tmp_path / "a.html").read_text("utf-8"), report_html(pair[::-1])
    assert stored[stored.index('"arrays"') :][:5000] == direct[direct.index('"arrays"') :][:5000]
    assert "left and right" in stored and "Right: Too few streamlines." in stored


def test_anatomy_beside_the_sides_is_the_default_background(pair, tmp_path):
    folder = save(pair, tmp_path / "p")
    view(folder, tmp_path / "bare.html")
    view(folder, tmp_path / "given.html", background=anatomy())
    anatomy().to_filename(folder / "anatomy.nii.gz")
    view(folder, tmp_path / "found.html")
    bare, given, found = ((tmp_path / f"{name}.html").read_bytes() for name in ("bare", "given", "found"))
    assert found == given != bare


def test_the_page_needs_no_plotting_library(pair, tmp_path):
    anatomy().to_filename(save(pair, tmp_path) / "anatomy.nii.gz")
    script = "import sys, neuroparc; neuroparc.view('.', 'a.html'); print({'matplotlib', 'nilearn'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).stdout.strip() == b"set()"


def test_only_an_unedited_report_of_the_same_result_is_replaced(pair, tmp_path):
    path = tmp_path / "a.html"
    view(pair[0], path)
    view(pair[0], path, title="Again")
    with pytest.raises(InputError, match="--overwrite"):
        view(pair[1], path)
    assert "Again" in path.read_text("utf-8")
    path.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        view(pair[0], path)
    view(pair[1], path, overwrite=True)
    assert "Too few streamlines." in path.read_text("utf-8")


def test_results_that_are_not_one_heads_two_sides_are_refused(pair):
    left, right = pair
    for other, cause in (
        (replace(right, provenance=right.provenance | {"Subject": "P043"}), "differ in subject"),
        (replace(right, provenance=left.provenance), "Both results are of the left"),
        (replace(left, provenance=right.provenance), "same place"),
    ):
        with pytest.raises(InputError, match=cause):
            report_html([left, other])
    swapped = replace(left, provenance=right.provenance), replace(right, provenance=left.provenance)
    assert "The left result lies to the right" in report_html(swapped)


def test_points_measured_on_another_result_are_refused(pair, tmp_path):
    measure(pair[0], points={"tip": (-13, 25, 60)}, output=tmp_path / "m.tsv")
    with pytest.raises(InputError, match=r"m\.tsv.*another result or side"):
        view(pair[1], tmp_path / "a.html", points=tmp_path / "m.tsv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"through": "Vim"}, "no structure or point named 'Vim'.*front"),
        ({"through": "13,25,160"}, "outside the picture"),
        ({"through": "13,25,nan"}, "x, y and z"),
        ({"through": (13, 25)}, "x, y and z"),
        ({"slices": "transverse"}, "sagittal, coronal, axial"),
        ({"panels": ()}, "labels, uncertainty, probability"),
    ],
)
def test_a_bad_choice_is_named_and_writes_nothing(options, cause, pair, tmp_path):
    with pytest.raises(InputError, match=cause):
        view(pair, tmp_path / "a.html", **options)
    assert not list(tmp_path.iterdir())
