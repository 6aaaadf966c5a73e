from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
import pytest
from nilearn.plotting.displays import OrthoSlicer
from PIL import Image
from scipy.spatial import ConvexHull

from neuroparc import InputError, measure, view
from neuroparc.data.geometry import Mesh, Seed
from neuroparc.data.results import Verdict
from neuroparc.method.structures import describe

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
    shown = view(label_seed(ball(**grid)), tmp_path / "a.png", panels="labels")
    sagittal, coronal, axial = (crop(tmp_path / "a.png", shown.labels.axes[axis].ax) for axis in "xyz")
    for pixels in (coronal, axial):
        assert where(pixels, RED)[1] < where(pixels, BLUE)[1]
        assert where(pixels, MAGENTA)[0] > where(pixels, RED)[0]
    assert where(sagittal, MAGENTA)[1] > sagittal.shape[1] / 2
    for axis, ends in zip("xyz", ("PISA", "LISR", "LPAR"), strict=True):
        panel = shown.labels.axes[axis].ax
        marks = sorted((*text.get_position(), text.get_text()) for text in panel.texts if len(text.get_text()) == 1)
        assert "".join(letter for *_, letter in marks) == ends  # left, bottom, top, right
        drawn = panel.images[-1].to_rgba(panel.images[-1].get_array(), bytes=True).reshape(-1, 4)
        assert {tuple(colour[:3]) for colour in drawn if colour[3]} <= {RED, BLUE, MAGENTA}


def test_anatomy_on_another_grid_is_drawn_where_it_lies(ball, label_seed, tmp_path):
    affine = np.array([[0, -1.2, 0, 10], [1.1, 0, 0, -20], [0, 0, 3, 0], [0, 0, 0, 1.0]])
    x = nib.affines.apply_affine(affine, np.moveaxis(np.indices((90, 90, 40)), 0, -1))[..., 0]
    anatomy = np.where(x < -40, 900, 100).astype(np.float32)
    anatomy[0, 0, 0] = np.nan
    shown = view(label_seed(ball()), tmp_path / "a.png", background=nib.Nifti1Image(anatomy, affine), panels="labels")
    axial = crop(tmp_path / "a.png", shown.labels.axes["z"].ax)
    line = axial[int(0.82 * len(axial)), 20:-20, 0]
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
    shown = replace(label_seed(ball()), provenance={"Calibrated": False}).view(panels="uncertainty")
    words = " ".join(text.get_text() for text in shown.figure.texts)
    shown.uncertainty.close()
    assert "not calibrated" in words and "Chance" not in words and "interval" not in words


def test_the_command_writes_an_svg_whose_names_and_flag_are_text(cli, ball, label_seed, tmp_path):
    label_seed(ball(), Verdict(("Too few streamlines.",))).save(tmp_path / "sub-7")
    cli("view", tmp_path / "sub-7", "-o", tmp_path / "new" / "a.svg", "--through", "-40,25,61", "--slices", "axial")
    texts = {element.text for element in ElementTree.parse(tmp_path / "new" / "a.svg").iter()}
    assert {
        "sub-7",
        "z = 61.0",
        "<b>x</b>",
        r"$\unused$",
        "Flagged: do not rely on this result",
        "Too few streamlines.",
    } <= texts


@pytest.mark.parametrize("thin", [0, 1, 2])
def test_a_surface_is_marked_with_the_sides_it_shows(thin, label_seed, tmp_path):
    xyz = np.random.default_rng(0).normal(size=(600, 3))
    xyz *= 15 / np.linalg.norm(xyz, axis=1, keepdims=True)
    faces = ConvexHull(xyz).simplices
    xyz[:, thin] *= 0.3
    shown = view(label_seed(Seed.of_vertices(Mesh(xyz, faces), np.arange(600))), tmp_path / "a.png", panels="labels")
    for axes in shown.labels:
        pixels, left_mark = crop(tmp_path / "a.png", axes), axes.texts[0].get_text()
        if thin:
            assert (where(pixels, RED)[1] < where(pixels, BLUE)[1]) == (left_mark == "L")
        else:
            assert (where(pixels, MAGENTA)[1] < pixels.shape[1] / 2) == (left_mark == "A")
        assert not (pixels == (0, 255, 0)).all(axis=2).any()


def test_both_sides_fit_one_a4_page_that_says_whose_they_are(pair, read_pdf, tmp_path):
    centroid = pair[0].structures[0]
    points = {"contact 0": (centroid.x - 3, centroid.y, centroid.z - 4)}
    measure(pair, points=points, output=tmp_path / "m.tsv")
    shown = view(pair[::-1], tmp_path / "a.pdf", points=tmp_path / "m.tsv")
    (text,), _ = read_pdf(tmp_path / "a.pdf")
    assert 25.4 * shown.figure.get_size_inches() == pytest.approx([210, 297])
    for words in (
        *(
            "Subject: P042",
            "Side: left and right",
            "Date: 2026-03-04",
            "Model: ard, abc123",
            "31% (left) and 12% (right)",
        ),
        *(
            "not flagged (left) and flagged (right)",
            "Right: Too few streamlines.",
            "Few people.",
            "Not checked • Shape.",
        ),
        f"100 to 3,000 {centroid.x:.1f}, {centroid.y:.1f}, {centroid.z:.1f} 3.5 1.7",
        "1. contact 0 left <b>x</b> {:.1f}, {:.1f}, {:.1f} 5.0".format(*points["contact 0"]),
        "not clinically validated",
    ):
        assert words in text
    (tile,) = shown.probabilities[1].axes.values()
    circles = [(*patch.center, patch.radius) for patch in tile.ax.patches[1:]]
    assert circles == [(s.x, s.y, 3.5) for s in (pair[0].structures[0], pair[1].structures[0])]


def test_each_voxel_of_both_sides_is_drawn_at_its_position(pair, tmp_path):
    bare = [
        replace(one, structures=tuple(replace(s, volume_mm3=0) for s in one.structures)) for one in pair
    ]  # no marks
    shown = view(bare, tmp_path / "a.png", through=(-12, 24, 63), slices="axial", panels="labels")
    axes, pixels = shown.labels.axes[63].ax, np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    for one in pair:
        within = one.seed.xyz[:, 2] == 63
        x, y = axes.transData.transform(one.seed.xyz[within, :2]).T * len(pixels) / shown.figure.bbox.height
        colours = {1: RED, 10: BLUE, 8103: MAGENTA}
        expected = [colours[value] for value in one.labels[within]]
        assert len(expected) > 50 and (pixels[-y.astype(int), x.astype(int)] == expected).all()


def test_a_long_report_goes_on_to_further_pages_and_loses_nothing(pair, read_pdf, tmp_path):
    points = {f"site{n}": (-13, 25, 52 + n / 5) for n in range(60)}
    view(pair[0], tmp_path / "a.pdf", points=points, panels="labels", slices="coronal,sagittal")
    pages, _ = read_pdf(tmp_path / "a.pdf")
    assert len(pages) == 2 and all(f"{n + 1}. site{n} " in " ".join(pages) for n in range(60))
    assert all(
        words in page for page in pages for words in ("Subject: P042", "To centroid", "not clinically validated")
    )


def test_an_author_chooses_the_slices_and_the_panels(pair):
    shown = view(pair, through=["front", (10, 20, 61)], slices=["coronal"], panels=["uncertainty"])
    plt.close(shown.figure)
    assert shown.labels is None and shown.probabilities == {}
    expected = [*(one.structures[3].y for one in pair), 20]
    assert [axes.coord for row in shown.uncertainty for axes in row.axes.values()] == pytest.approx(expected)


def test_a_lone_small_structure_is_shown_whole_and_close_up(pair):
    left = pair[0]
    labels = (np.linalg.norm(left.seed.xyz - [-16, 24, 59], axis=1) < 2.5).astype(int)
    structures = describe(left.seed, left.table[:1], labels, None)
    shown = replace(
        left, table=left.table[:1], labels=labels, probabilities=labels[:, None], structures=structures
    ).view(slices="axial", panels="labels,probability")
    plt.close(shown.figure)
    (whole,), (close,) = shown.labels.axes.values(), shown.probabilities[1].axes.values()
    assert np.ptp(close.ax.get_xlim()) < np.ptp(whole.ax.get_xlim()) / 2
    assert np.mean([close.ax.get_xlim(), close.ax.get_ylim()], axis=1) == pytest.approx([-16, 24])
