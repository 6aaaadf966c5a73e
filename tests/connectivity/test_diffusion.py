"""Fibre orientations against DIPY, and streamline counts against a phantom and MRtrix3."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.core.sphere import Sphere
from dipy.reconst.csdeconv import csdeconv
from dipy.reconst.dti import TensorModel
from dipy.reconst.shm import sf_to_sh
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.connectivity.diffusion import compiled, counting, fibres
from neuroparc.connectivity.diffusion.counting import Field, Rules, Tracker
from neuroparc.numerics.threads import single_thread

VECTORS = fibres.half_sphere(30)
ONE_SHELL = np.zeros(30, int)


def directions(count, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def signal_of(axes, vectors=VECTORS, b=1.0):
    return np.exp(-b * (0.3 + 1.4 * (axes @ vectors.T) ** 2)).astype(np.float32)


def kernel(vectors=VECTORS, shells=ONE_SHELL, b=1.0):
    return fibres.convolution(signal_of(directions(200), vectors, b), directions(200), vectors, shells, 4)


def test_tensors_are_dipys_less_their_trace():
    noisy = signal_of(directions(20)) * np.random.default_rng(1).uniform(0.9, 1.1, (20, 30))
    table = gradient_table(np.r_[0, [1000] * 30], bvecs=np.vstack([np.zeros(3), VECTORS]))
    fit = TensorModel(table, fit_method="OLS").fit(np.column_stack([np.ones(20), noisy]))
    expected = fit.quadratic_form - fit.md[:, None, None] * np.eye(3)
    assert_allclose(fibres.anisotropy(noisy, VECTORS, np.full(30, 1000), ONE_SHELL), expected, atol=1e-8)


@pytest.mark.parametrize("count", [10, 30])
def test_deconvolution_equals_dipys(count):
    vectors = fibres.half_sphere(count)
    crossing = 0.6 * signal_of(directions(60, 1), vectors) + 0.4 * signal_of(directions(60, 2), vectors)
    crossing += np.random.default_rng(3).normal(0, 0.03, crossing.shape).astype(np.float32)
    matrix = kernel(vectors, ONE_SHELL[:count])
    normal, penalty = fibres.regularisation(matrix, 4)
    expected = [csdeconv(voxel, matrix, penalty, tau=0.1, P=normal)[0] for voxel in crossing]
    assert_allclose(fibres.deconvolve(crossing, matrix, 4), expected, atol=2e-3)


def test_two_shells_give_a_fibres_direction_and_unit_density():
    shells, truth = np.arange(30) % 2, directions(40, 5)
    found = fibres.deconvolve(signal_of(truth, b=1.0 + 1.5 * shells), kernel(shells=shells, b=1.0 + 1.5 * shells), 4)
    dense = fibres.half_sphere(3000)
    peaks = dense[(found @ fibres.harmonics(dense, 4).T).argmax(axis=1)]
    assert np.abs((peaks * truth).sum(axis=1)).min() > np.cos(np.radians(4))
    assert_allclose(found[:, 0] * np.sqrt(4 * np.pi), 1, atol=0.1)


@pytest.fixture(scope="module")
def phantom():
    """Two bundles cross at right angles in a disc. Labels 2 to 5 are its rim, towards +x, +y, -x and -y."""
    x, y, z = np.indices((91, 91, 41)) - np.array([45, 45, 20])[:, None, None, None]
    quadrant = np.rint(np.arctan2(y, x) / (np.pi / 2)).astype(int) % 4
    labels = np.select([(np.hypot(x, y) > 34) | (abs(z) > 10), np.hypot(x, y) > 28], [0, 2 + quadrant], 1)
    inside = labels[::2, ::2, ::2] > 0
    shares = np.column_stack([abs(across[::2, ::2, ::2][inside]) < 9 for across in (y, x)]).astype(np.float32)
    signal = shares @ signal_of(np.eye(3)[:2]) / np.maximum(shares.sum(axis=1, keepdims=True), 1)
    rows = np.zeros(inside.shape, np.int32)
    rows[inside] = np.arange(1, inside.sum() + 1)
    field = Field(rows, 2, fibres.deconvolve(signal, kernel(), 4), 4, labels.astype(np.uint8))
    target = np.array([-1, -1, 0, 1, 2, 3])
    return field, Rules(target, target.clip(0), np.full(6, -1), np.array([1.0, 0, 0, 0, 0, 0]))


STARTS = np.array([[25.0, 45, 20], [45, 65, 20], [45, 45, 20], [62, 62, 20]])


def test_streamlines_follow_their_own_bundle_through_a_crossing(phantom):
    field, rules = phantom
    along_x, along_y, in_both, in_neither = Tracker(field).count(STARTS, 2, 2000, rules, 4)
    assert along_x[2] > 800 and along_x[0] > 100 and along_x[0] > 2 * along_x[[1, 3]].max()
    assert along_y[1] > 800 and along_y[3] > 100 and along_y[3] > 2 * along_y[[0, 2]].max()
    assert_allclose(in_both, in_both.mean(), rtol=0.25)
    assert not in_neither.any()


def test_a_groups_count_does_not_depend_on_how_it_is_divided(phantom):
    field, rules = phantom
    outer = (np.hypot(*np.indices((91, 91)) - 45) > 31)[..., None] & (field.labels == 2)
    divided = Rules(np.r_[rules.target, 4], np.r_[rules.group, 0], np.full(7, -1), np.r_[rules.allowance, 0])
    whole = Tracker(field).count(STARTS, 2, 300, rules, 4)
    parts = Tracker(replace(field, labels=np.where(outer, 6, field.labels))).count(STARTS, 2, 300, divided, 5)
    assert_array_equal(parts[:, 0] + parts[:, 4], whole[:, 0])


def test_a_target_can_require_another_on_the_way(phantom):
    field, rules = phantom
    plain = Tracker(field).count(STARTS[:1], 2, 300, rules, 4)
    strict = Tracker(field).count(STARTS[:1], 2, 300, replace(rules, after=np.array([-1, -1, -1, -1, 0, -1])), 4)
    assert plain[0, 2] > 100
    assert_array_equal(strict, plain * [1, 1, 0, 1])


def test_counts_are_the_same_on_any_number_of_threads(phantom, monkeypatch):
    field, rules = phantom
    starts = np.random.default_rng(0).uniform((30, 40, 16), (60, 50, 24), (70, 3))
    with single_thread():
        alone = Tracker(field).count(starts, 2, 50, rules, 4)
    monkeypatch.setattr(compiled, "threads", lambda most: 5)
    assert alone.sum() > 1000
    assert_array_equal(Tracker(field).count(starts, 2, 50, rules, 4), alone)


@pytest.mark.skipif(not shutil.which("tckgen"), reason="MRtrix3 is not installed")
def test_counts_agree_with_tckgen(phantom, tmp_path):
    field, rules = phantom
    dense = fibres.half_sphere(200)
    amplitudes = field.coefficients @ fibres.harmonics(dense, 4).T
    volume = np.zeros((*field.rows.shape, 15), np.float32)
    volume[field.rows > 0] = sf_to_sh(
        amplitudes, Sphere(xyz=dense), sh_order_max=4, basis_type="tournier07", legacy=False
    )
    nib.Nifti1Image(volume, np.diag([2, 2, 2, 1])).to_filename(tmp_path / "fod.nii")
    nib.Nifti1Image((field.labels > 0).astype(np.uint8), np.eye(4)).to_filename(tmp_path / "mask.nii")
    ours = Tracker(field).count(STARTS[:3], 2, 3000, rules, 4) / 3000
    for start, shares in zip(STARTS, ours, strict=False):
        command = (
            f"tckgen fod.nii t.tck -algorithm iFOD1 -step {counting.STEP_MM} -angle {counting.MAX_ANGLE} -force -quiet "
            f"-cutoff {counting.CUTOFF} -seed_sphere {start[0]},{start[1]},{start[2]},1.2 -seed_unidirectional "
            "-select 3000 -minlength 0 -maxlength 130 -mask mask.nii -nthreads 0"
        )
        subprocess.run(command.split(), cwd=tmp_path, check=True, env={**os.environ, "MRTRIX_RNG_SEED": "1"})
        lines = nib.streamlines.load(tmp_path / "t.tck").streamlines
        passed = [field.labels[tuple(np.rint(line).astype(int).T)] for line in lines]
        assert_allclose(shares, [np.mean([label in one for one in passed]) for label in (2, 3, 4, 5)], atol=0.05)


def test_compiled_code_is_cached_where_neither_the_install_nor_home_can_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("A file stands for a folder that cannot be written, even by root.")
    (tmp_path / "temporary").mkdir()
    (tmp_path / "loop.py").write_text(
        "from neuroparc.connectivity.diffusion.compiled import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\n"
        "print(double(4), len(double.stats.cache_hits))\n"
    )
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "__pycache__"))
    environment["TMPDIR"] = str(tmp_path / "temporary")
    runs = [subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=environment).split() for _ in range(2)]
    assert runs == [[b"8", b"0"], [b"8", b"1"]]
