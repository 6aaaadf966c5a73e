"""`measure` and `warp`, on a ball of voxels whose every figure can be worked out by hand."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from nibabel.affines import apply_affine, from_matvec
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import neuroparc
from neuroparc import InputError
from neuroparc.cli import main
from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.data.labels import label_table
from neuroparc.data.results import Verdict
from neuroparc.errors import InputWarning
from neuroparc.io.points import read_points
from neuroparc.io.result import Result, load_results
from neuroparc.method.planning import border_distances
from neuroparc.method.structures import describe
from neuroparc.subject.warp import MNI_2MM, template_grid, warp_result

CENTRE = np.array([-12.0, -8, 8])
LANDMARKS = {"AC": [0, 11, 0], "PC": [0, -13, 0], "midline": [0, 5, 50]}
SCAN = Grid((30, 20, 20), from_matvec(2 * np.eye(3), [-30, -26, -10]))
FINE = Grid((70, 60, 60), from_matvec(np.diag([-1.0, 1, 1]), [30, -40, -20]), code=2)
HEAD = Grid((50, 60, 50), from_matvec(4 * np.eye(3), [-100, -130, -90]))


def ball(side="left", grid=SCAN, centre=CENTRE):
    """Label 3 lies in front of a plane and label 7 behind it. The plane is at y = -7, give or take 2 mm."""
    centre = centre * [1 if side == "left" else -1, 1, 1]
    xyz = apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))
    seed = Seed.of_mask(grid, np.linalg.norm(xyz - centre, axis=-1) < 9)
    samples = np.where(seed.xyz[:, 1] > np.repeat([-9, -7, -5], [4, 12, 4])[:, None], 3, 7).astype(np.uint8)
    labels, table = samples[10].astype(int), label_table([3, 7])
    probabilities = np.column_stack([(samples == value).mean(axis=0) for value in (3, 7)])
    structures = describe(seed, table, labels, samples, probabilities)
    quality = Verdict(("It moved.",), caveats=("Few people.",))
    provenance = {"Side": side, "Subject": "01", "Model": {}}
    return Result(
        seed, table, labels, probabilities, 1 - probabilities.max(1), structures, quality, provenance, samples
    )


def centroids(result):
    return np.array([[item.x, item.y, item.z] for item in result.structures])


def cells(rows, prefix):
    return np.array([[row[prefix + axis] for axis in "xyz"] for row in rows])


def rigid(degrees, shift):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift)


def blank(grid):
    return nib.Nifti1Image(np.zeros(grid.shape, np.uint8), grid.affine)


def zero_field(path, grid):
    nib.Nifti1Image(np.zeros((*grid.shape, 1, 3), np.float32), grid.affine).to_filename(path)
    return path


def run(*arguments, ok=True):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (done.exit_code == 0) == ok, done.output
    return done.output


def test_distances_and_their_intervals():
    result, point = ball(), np.array([-12, -5.5, 8])
    front, back = neuroparc.measure(result, points={"a": point}).rows
    assert [front[f"border_{part}"] for part in ("mm", "lo", "hi")] == pytest.approx([-1.5, -3.5, 0.5])
    assert [back[f"border_{part}"] for part in ("mm", "lo", "hi")] == pytest.approx([1.5, -0.5, 3.5])
    assert (front["p_inside"], back["p_inside"]) == pytest.approx((0.8, 0.2))
    xyz = result.seed.xyz
    expected = [np.linalg.norm(xyz[xyz[:, 1] > plane].mean(axis=0) - point) for plane in (-7, -9, -5)]
    assert [front[f"centroid_{part}"] for part in ("mm", "lo", "hi")] == pytest.approx(expected)


def test_border_distances_equal_those_to_a_fine_cloud_on_an_oblique_grid():
    rng, grid = np.random.default_rng(0), Grid((4, 4, 3), rigid([20, 30, 40], [1, 2, 3]) @ np.diag([-1, 2, 3, 1]))
    seed = Seed.of_mask(grid, rng.random(grid.shape) < 0.9)
    labels, points = 1 + (rng.random(len(seed)) < 0.3), grid.world(rng.uniform(-1, 4, (25, 3)))
    cloud = (np.argwhere(np.ones((60, 60, 50))) + 0.5) / 10 - 1.5
    inside = np.pad(seed.unmask(labels), 1)[tuple(np.round(cloud + 1).astype(int).T)] == 1
    for point, found in zip(points, border_distances(seed, labels[None], [1], points)[0, 0], strict=True):
        gaps = np.linalg.norm(grid.world(cloud) - point, axis=1)
        assert found == pytest.approx(-gaps[~inside].min() if inside[gaps.argmin()] else gaps[inside].min(), abs=0.2)


@pytest.mark.parametrize("degrees", [(0, 0, 0), (25, -15, 30), (0, 0, 90)])
def test_acpc_coordinates_do_not_change_when_head_and_landmarks_turn_together(degrees):
    upright, turn = ball(), rigid(degrees, [30, -50, 20])
    seed = Seed(replace(SCAN, affine=turn @ SCAN.affine), upright.seed.index)
    structures = describe(seed, upright.table, upright.labels, upright.samples, upright.probabilities)
    rows = neuroparc.measure(
        replace(upright, seed=seed, structures=structures),
        points={"a": apply_affine(turn, [-12, -5.5, 8])},
        acpc={name: apply_affine(turn, xyz) for name, xyz in LANDMARKS.items()},
    ).rows
    middle = np.array([0, -1, 0])
    assert_allclose(cells(rows, "acpc_"), centroids(upright) - middle, atol=1e-9)
    assert_allclose(cells(rows, "point_acpc_")[0], [-12, -4.5, 8], atol=1e-9)
    assert_allclose(apply_affine(turn, cells(rows, "peak_acpc_") + middle), cells(rows, "peak_"), atol=1e-9)
    assert rows[0]["border_mm"] == pytest.approx(-1.5)


@pytest.mark.parametrize(
    ("landmarks", "message"),
    [
        (LANDMARKS | {"AC": [0, 0, 0]}, "13.0 mm apart"),
        (LANDMARKS | {"midline": [0, 40, 2]}, "2.0 mm from the AC-PC line"),
        (LANDMARKS | {"midline": [0, 0, -40]}, "below"),
        (LANDMARKS | {"AC": LANDMARKS["PC"], "PC": LANDMARKS["AC"]}, "exchanged"),
        ({name: np.multiply(xyz, [-1, -1, 1]) for name, xyz in LANDMARKS.items()}, "LPS and RAS"),
        ({name: np.add(xyz, [-20, 0, 0]) for name, xyz in LANDMARKS.items()}, "other side"),
        ({name: np.add(xyz, 128) for name, xyz in LANDMARKS.items()}, "another space"),
        ({"AC": [0, 11, 0], "PC": [0, -13, 0]}, "one point called midline"),
    ],
)
def test_wrong_landmarks_are_refused(landmarks, message):
    with pytest.raises(InputError, match=message):
        neuroparc.measure(ball(), acpc=landmarks)


def test_points_and_landmarks_far_from_the_seed():
    with pytest.raises(InputError, match="LPS and RAS"):
        neuroparc.measure(ball(), points={"a": [12, 8, 8]})
    with pytest.raises(InputError, match="another space"):
        neuroparc.measure(ball(), points={"a": [116, 120, 136]})
    with pytest.warns(InputWarning, match="from the seed: entry"):
        assert neuroparc.measure(ball(), points={"a": CENTRE, "entry": [-40, 20, 60]}).rows[-1]["p_inside"] == 0
    with pytest.warns(InputWarning, match="misplaced"):
        neuroparc.measure(ball(), acpc={name: np.add(xyz, [0, 20, 0]) for name, xyz in LANDMARKS.items()})


def test_a_released_result_has_distances_but_no_intervals():
    folder = Path(__file__).parents[1] / "released" / "result"
    target = centroids(neuroparc.load_result(folder))[0]
    found = neuroparc.measure(folder, points={"a": np.add(target, [0, 3, 4])})
    assert found.rows[0]["centroid_mm"] == pytest.approx(5, abs=1e-3) and 0 <= found.rows[0]["p_inside"] <= 1
    assert np.isnan([found.rows[0]["centroid_lo"], found.rows[0]["border_hi"]]).all() and "no samples" in str(found)


def test_a_surface_has_centroids_but_no_border_and_is_not_warped():
    volume = ball()
    vertices = np.arange(len(volume.seed))
    mesh = Mesh(volume.seed.xyz, np.random.default_rng(0).permuted(np.tile(vertices, (3, 1)), axis=1).T)
    surface = replace(volume, seed=Seed.of_vertices(mesh, vertices))
    row = neuroparc.measure(surface, points={"a": CENTRE}, acpc=LANDMARKS).rows[0]
    centroid = np.average(mesh.xyz, axis=0, weights=mesh.areas * (volume.labels == 3))
    assert row["centroid_mm"] == pytest.approx(np.linalg.norm(centroid - CENTRE)) and np.isnan(row["border_mm"])
    with pytest.raises(InputError, match="on a surface"):
        warp_result(surface, FINE)


def test_both_commands_on_both_sides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for side in ("left", "right"):
        ball(side).save(f"run/{side}", "01", side)
    Path("points.csv").write_text("name,x,y,z\n=L0,-12,-5.5,8\nR0,12,-5.5,8\n")
    blank(FINE).to_filename("sub-01_space-plan_T1w.nii.gz")
    warping = ("warp", "run", "--reference", "sub-01_space-plan_T1w.nii.gz", "-o")
    for _ in range(2):
        assert "It moved." in run(*warping, "plan")
        printed = run("measure", "plan", "--points", "points.csv", "-o", "table.tsv")
    assert "FLAGGED" in printed and "Few people." in printed
    with open("table.tsv") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    inside = [(row["side"], row["point"]) for row in rows if float(row["p_inside"]) > 0.5]
    assert len(rows) == 8 and inside == [("left", "'=L0"), ("right", "R0")] and rows[0]["acpc_x"] == "n/a"
    assert read_points("table.tsv").names == ("=L0", "R0")
    assert all(result.seed.grid.matches(FINE) for result in load_results("plan"))
    sidecar = json.loads(next(Path("plan/right").glob("*_dseg.json")).read_text())
    assert (sidecar["Space"], sidecar["Side"], sidecar["Quality"]["Reasons"]) == ("plan", "right", ["It moved."])

    Path("mine.tsv").write_text("mine")
    assert "--overwrite" in run("measure", "plan", "-o", "mine.tsv", ok=False)
    assert "--overwrite" in run("measure", "run", "--points", "points.csv", "-o", "table.tsv", ok=False)
    assert "this input" in run("measure", "run", "--points", "table.tsv", "-o", "table.tsv", "--overwrite", ok=False)
    assert "space being left" in run(*warping, "run", "--overwrite", ok=False)
    assert "--overwrite" in run(*warping, "plan", "--space", "other", ok=False)
    assert Path("mine.tsv").read_text() == "mine"


def test_warping_onto_the_same_lattice_changes_nothing():
    result = ball()
    restored = replace(SCAN, shape=(20, 30, 20), affine=SCAN.affine @ [[0, -1, 0, 29], [1, 0, 0, 0], *np.eye(4)[2:]])
    warped = warp_result(result, restored)
    assert_allclose(warped.seed.xyz, result.seed.xyz)
    assert_allclose(warped.probabilities, result.probabilities, atol=1e-6)
    assert_array_equal(warped.labels, result.labels)
    assert_array_equal(warped.samples, result.samples)


@pytest.mark.parametrize("matrix", [np.eye(4), rigid([10, -20, 15], [3, 1, -2]) @ np.diag([1.2, 1.1, 1, 1])])
def test_volumes_centroids_and_intervals_follow_the_transform(matrix):
    """With the identity, every other new voxel lies exactly between two old ones."""
    result, growth = ball(), np.linalg.det(matrix)
    warped = warp_result(result, FINE, [matrix])
    assert warped.seed.sizes.sum() == pytest.approx(growth * result.seed.sizes.sum(), rel=0.003)
    assert_allclose(warped.seed.xyz.mean(axis=0), apply_affine(matrix, CENTRE), atol=0.05)
    assert_allclose(warped.probabilities.sum(axis=1), 1, atol=1e-6)
    assert_allclose(centroids(warped), apply_affine(matrix, centroids(result)), atol=0.4)
    for old, new in zip(result.structures, warped.structures, strict=True):
        assert (new.volume_lo, new.volume_hi) == pytest.approx(
            (growth * old.volume_lo, growth * old.volume_hi), rel=0.03
        )
    assert ("1.32 times" in str(warped)) == (growth > 1) and "Few people." in warped.quality.caveats


def test_coarser_voxels_average_the_probabilities():
    fine = ball(grid=FINE)
    stripes = np.eye(2)[fine.seed.index[:, 0] % 2]
    warped = warp_result(replace(fine, probabilities=stripes), SCAN)
    assert_allclose(warped.probabilities[np.linalg.norm(warped.seed.xyz - CENTRE, axis=1) < 6], 0.5)
    assert warped.seed.sizes.sum() == pytest.approx(len(fine.seed), abs=4)


def test_uncalibrated_labels_keep_their_rule():
    zones = replace(ball(), samples=None, provenance={"Calibrated": False})
    warped = warp_result(zones, FINE, [rigid([10, 0, 5], [0, 0, 0])])
    assert_array_equal(warped.labels, np.array([3, 7])[warped.probabilities.argmax(axis=1)])
    assert np.isnan(neuroparc.measure(warped, points={"a": CENTRE}).rows[0]["p_inside"])
    piece = 3 * (np.linalg.norm(zones.seed.xyz - CENTRE, axis=1) < 3)
    small = replace(zones, labels=piece, probabilities=zones.probabilities / 5)
    volume = warp_result(small, FINE, [rigid([10, 0, 5], [0, 0, 0])]).structures[0].volume_mm3
    assert volume == pytest.approx(8 * np.count_nonzero(piece), abs=2)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.diag([-1.0, 1, 1, 1]), "mirrors"),
        (np.diag([-1.0, -1, 1, 1]), "right round"),
        (np.diag([0.5, 0.5, 0.5, 1]), "volume"),
        (rigid([0, 0, 0], [200, 0, 0]), "100% of the seed falls off"),
        (rigid([0, 0, 0], [-26, 0, 0]), r" \d\d% of the seed falls off"),
    ],
)
def test_impossible_transforms_are_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        warp_result(ball(), FINE, [matrix])


def test_a_backwards_matrix_shows_against_the_head():
    xyz = apply_affine(HEAD.affine, np.moveaxis(np.indices(HEAD.shape), 0, -1))
    values = 100 * (np.linalg.norm(xyz - [0, -10, 10], axis=-1) < 75) + np.random.default_rng(0).random(HEAD.shape)
    head = nib.Nifti1Image(values, HEAD.affine)
    for shift, message in ((25, "its inverse"), (45, "outside the head")):
        away = rigid([0, 0, 0], [0, shift, 0])
        result = warp_result(ball(), HEAD, [away])
        assert_allclose(neuroparc.warp(result, head, transform=np.linalg.inv(away)).seed.xyz.mean(0), CENTRE, atol=1)
        with pytest.raises(InputError, match=message):
            neuroparc.warp(result, head, transform=away)


def test_backwards_files_show_in_their_grids_and_names(tmp_path):
    for field, message in ((SCAN, "runs backwards"), (MNI_2MM, "leads to another image")):
        with pytest.raises(InputError, match=message):
            warp_result(ball(), HEAD, [zero_field(tmp_path / "field.nii", field)])
    identity = "#Insight Transform File V1.0\nTransform: TranslationTransform_double_3_3\nParameters: 0 0 0\n"
    affine, named = tmp_path / "to_0GenericAffine.mat", tmp_path / "from-T1w_to-dwi_xfm.txt"
    for path in (affine, named):
        path.write_text(identity + "FixedParameters:\n")
    field, inverse = (zero_field(tmp_path / f"to_1{kind}.nii.gz", HEAD) for kind in ("Warp", "InverseWarp"))
    for transforms in ([field], [affine, field], [inverse, affine], [field, f"[{affine},1]"]):
        with pytest.raises(InputError, match="half of an ANTs registration"):
            warp_result(ball(), HEAD, transforms)
    blank(HEAD).to_filename(reference := tmp_path / "sub-01_T1w.nii")
    with pytest.raises(InputError, match="by its name"):
        neuroparc.warp(ball(), reference, transform=named)
    for transforms in ([field, affine], [f"[{affine},1]", inverse], f"[{named},1]"):
        assert_allclose(neuroparc.warp(ball(), reference, transform=transforms).seed.xyz.mean(axis=0), CENTRE, atol=0.5)
    assert template_grid([field, affine]).matches(HEAD) and template_grid([affine]) is template_grid() is MNI_2MM


def test_each_real_thalamus_lands_on_the_templates(shared):
    fields = sorted((shared / "clinical").glob("sub-*/to-MNI_xfm.nii.gz"))
    assert len(fields) == 7
    for field in fields:
        folder = field.parent / "left"
        scan = min(folder.glob("?q*.nii.gz"))
        result = neuroparc.label(scan, seed=folder / "seed.nii.gz", targets=shared / "clinical" / "targets.tsv")
        warped = neuroparc.warp(result, field, transform=field)
        assert np.linalg.norm(warped.seed.xyz.mean(axis=0) - [-11.7, -18.1, 6.8]) < 2
        with pytest.raises(InputError, match="backwards"):
            neuroparc.warp(warped, field.parent / "aparc+aseg.nii.gz", transform=field)
