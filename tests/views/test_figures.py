from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
import pytest
from nilearn.plotting.displays import OrthoSlicer
from PIL import Image
from scipy.spatial import ConvexHull

from neuroparc import InputError, view
from neuroparc.data.geometry import Mesh, Seed
from neuroparc.data.results import Quality

RED, BLUE, MAGENTA = (255, 0, 0), (0, 0, 255), (255, 0, 255)


def crop(path, axes):
    """The saved pixels of one panel."""
    pixels = np.asarray(Image.open(path).convert("RGB")).astype(int)
    left, bottom, right, top = axes.get_position().extents * np.tile(pixels.shape[1::-1], 2)
    return pixels[len(pixels) - int(top) : len(pixels) - int(bottom), int(left) : int(right)]


def where(pixels, colour):
    """Mean height and rightward position of a colour."""
    rows, columns = np.nonzero((pixels == colour).all(axis=2))
    assert len(rows) > 200
    return -rows.mean(), columns.mean()


@pytest.mark.parametrize("grid", [{}, {"spacing": (-1, 2, 1.5), "order": (2, 0, 1), "turn": (0.3, -0.2, 0.4)}])
def test_slices_are_upright_in_table_colours_and_invent_none(grid, ball, label_seed, tmp_path):
    shown = view(label_seed(ball(**grid)), tmp_path / "a.png")
    sagittal, coronal, axial = (crop(tmp_path / "a.png", shown.labels.axes[axis].ax) for axis in "xyz")
    for pixels in (coronal, axial):
        assert where(pixels, RED)[1] < where(pixels, BLUE)[1]
        assert where(pixels, MAGENTA)[0] > where(pixels, RED)[0]
    assert where(sagittal, MAGENTA)[1] > sagittal.shape[1] / 2
    for axis, ends in zip("xyz", ("PA", "LR", "LR"), strict=True):
        panel = shown.labels.axes[axis].ax
        marks = sorted((text.get_position()[0], text.get_text()) for text in panel.texts if len(text.get_text()) == 1)
        assert "".join(letter for _, letter in marks) == ends
        drawn = panel.images[-1].to_rgba(panel.images[-1].get_array(), bytes=True).reshape(-1, 4)
        assert {tuple(colour[:3]) for colour in drawn if colour[3]} <= {RED, BLUE, MAGENTA}


def test_anatomy_on_another_grid_is_drawn_where_it_lies(ball, label_seed, tmp_path):
    affine = np.array([[0, -1.2, 0, 10], [1.1, 0, 0, -20], [0, 0, 3, 0], [0, 0, 0, 1.0]])
    x = nib.affines.apply_affine(affine, np.moveaxis(np.indices((90, 90, 40)), 0, -1))[..., 0]
    anatomy = np.where(x < -40, 900, 100).astype(np.float32)
    anatomy[0, 0, 0] = np.nan
    shown = view(label_seed(ball()), tmp_path / "a.png", background=nib.Nifti1Image(anatomy, affine))
    axial = crop(tmp_path / "a.png", shown.labels.axes["z"].ax)
    line = axial[int(0.82 * len(axial)), 15:-15, 0]
    assert line[0] > 150 and line[-1] < 20
    assert np.mean(line > 100) == pytest.approx(0.5, abs=0.04)


def test_a_background_in_another_space_or_an_unknown_ending_is_refused(ball, label_seed, tmp_path):
    result = label_seed(ball())
    with pytest.raises(InputError, match="outside this image"):
        view(result, tmp_path / "a.png", background=nib.Nifti1Image(np.ones((9, 9, 9)), np.eye(4)))
    with pytest.raises(InputError, match=r"\.png, \.svg"):
        view(result, tmp_path / "a.doc")
    assert not list(tmp_path.iterdir())


def test_python_gets_live_nilearn_displays_even_of_an_empty_structure(ball, label_seed):
    found = label_seed(ball())
    empty = replace(found, table=found.table[:1], labels=0 * found.labels, probabilities=0 * found.probabilities[:, :1])
    shown = replace(empty, structures=found.structures[1:2]).view()
    assert all(isinstance(d, OrthoSlicer) for d in (shown.labels, shown.uncertainty, shown.probabilities[1]))
    assert plt.fignum_exists(shown.figure.number)
    shown.labels.close()


def test_shares_are_not_called_chances(ball, label_seed):
    shown = replace(label_seed(ball()), provenance={"Calibrated": False}).view()
    words = " ".join(text.get_text() for text in shown.figure.texts)
    shown.labels.close()
    assert "not calibrated" in words and "Chance" not in words and "interval" not in words


def test_the_command_writes_an_svg_whose_names_and_flag_are_text(cli, ball, label_seed, tmp_path):
    label_seed(ball(), Quality(("Too few streamlines.",))).save(tmp_path / "sub-7")
    cli("view", tmp_path / "sub-7", "-o", tmp_path / "new" / "a.svg")
    texts = {element.text for element in ElementTree.parse(tmp_path / "new" / "a.svg").iter()}
    assert {"sub-7", "<b>x</b>", r"$\unused$", "Flagged: Too few streamlines."} <= texts


@pytest.mark.parametrize("thin", [0, 1, 2])
def test_a_surface_is_marked_with_the_sides_it_shows(thin, label_seed, tmp_path):
    xyz = np.random.default_rng(0).normal(size=(600, 3))
    xyz *= 15 / np.linalg.norm(xyz, axis=1, keepdims=True)
    faces = ConvexHull(xyz).simplices
    xyz[:, thin] *= 0.3
    shown = view(label_seed(Seed.of_vertices(Mesh(xyz, faces), np.arange(600))), tmp_path / "a.png")
    for axes in shown.labels:
        pixels, left_mark = crop(tmp_path / "a.png", axes), axes.texts[0].get_text()
        if thin:
            assert (where(pixels, RED)[1] < where(pixels, BLUE)[1]) == (left_mark == "L")
        else:
            assert (where(pixels, MAGENTA)[1] < pixels.shape[1] / 2) == (left_mark == "A")
        assert not (pixels == (0, 255, 0)).all(axis=2).any()
