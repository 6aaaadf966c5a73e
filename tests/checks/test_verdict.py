import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial import Delaunay

from neuroparc.checks.reference import fit_reference
from neuroparc.checks.sketch import mirror_lines
from neuroparc.checks.verdict import assess
from neuroparc.data.geometry import Grid, Mesh, Seed
from neuroparc.data.profiles import Profiles
from neuroparc.data.targets import numbered
from neuroparc.errors import InputError
from neuroparc.io.cohort import read_cohort, read_subject
from neuroparc.simulation.diffusion import simulate_cohort

SCRIPT = Path(__file__).parents[2] / "scripts" / "quality_detection.py"


def reasons(reference, scan, values):
    return " ".join(assess(reference, replace(scan, values=values)).reasons)


def test_clean_scans_pass_with_every_check_made(reference, scans):
    for scan in scans[:2]:
        quality = assess(reference, scan)
        assert quality.reasons == quality.unchecked == ()


@pytest.mark.parametrize("n", [1, 2, 8])
@pytest.mark.parametrize("quality", ["low", "high"])
def test_few_scans_or_another_protocol_still_show_a_mirror_and_say_what_is_unchecked(subjects, scans, n, quality):
    reference = fit_reference([getattr(subject, quality).profiles for subject in subjects[2 : 2 + n]])
    clean = assess(reference, scans[0], same_protocol=quality == "low")
    mirrored = replace(scans[0], values=scans[0].values[mirror_lines(scans[0].seed, 1)])
    assert not clean.flagged
    assert bool(clean.unchecked) == (n < 3 or quality == "high")
    assert assess(reference, mirrored, same_protocol=quality == "low").flagged


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda v, seed: np.random.default_rng(0).permutation(v), "Neighbouring voxels"),
        (lambda v, seed: v[mirror_lines(seed, 0)], "left to right"),
        (lambda v, seed: v[mirror_lines(seed, 2)], "bottom to top"),
        (lambda v, seed: v[:, ::-1], "reverse order"),
        (lambda v, seed: np.roll(v, 1, axis=1), "moved by one"),
        (lambda v, seed: v[:, [20, *range(1, 20), 0, *range(21, 36)]], "changed places"),
        (lambda v, seed: v * (np.arange(len(v)) >= 0.2 * len(v))[:, None], "20% of the seed has no streamlines"),
        (lambda v, seed: np.random.default_rng(0).poisson(3, v.shape), "unlike those of the training scans"),
    ],
)
def test_the_reason_names_the_fault(reference, scans, damage, words):
    assert words in reasons(reference, scans[0], damage(scans[0].values, scans[0].seed))


def test_lost_targets_are_named(reference, scans):
    text = reasons(reference, scans[0], scans[0].values * (np.arange(36) >= 4))
    assert all(name in text for name in scans[0].targets.names[:4])


@pytest.mark.parametrize("kind", ["zero", "nearly zero", "constant"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_scan_without_evidence_is_refused_in_use_and_in_training(reference, scans, kind, store):
    values = np.zeros_like(scans[0].values)
    values[: {"zero": 0, "nearly zero": 5, "constant": None}[kind]] = np.arange(36)
    scan = replace(scans[0], values=store(values), source="failed.nii.gz")
    for call in (lambda: assess(reference, scan), lambda: fit_reference([scan])):
        with pytest.raises(InputError, match=r"failed\.nii\.gz.*no evidence"):
            call()


@given(scale=st.floats(1e-9, 1e9), shift=st.tuples(*[st.floats(-200, 200)] * 3), dense=st.booleans())
def test_streamlines_position_and_storage_change_nothing(reference, scans, scale, shift, dense):
    scan, affine = scans[0], scans[0].seed.grid.affine.copy()
    affine[:3, 3] += shift
    values = scan.values * np.float32(scale)
    seed = Seed(Grid(scan.seed.grid.shape, affine), scan.seed.index)
    moved = replace(scan, values=values if dense else sparse.csr_array(values), seed=seed)
    assert assess(reference, moved).measures == pytest.approx(assess(reference, scan).measures, abs=2e-4)


@pytest.mark.parametrize("size", [1.25, 3.0])
def test_another_voxel_size_is_no_fault(reference, size):
    (subject,), _ = simulate_cohort(np.random.default_rng(1), 1, voxel_size=size)
    assert assess(reference, subject.low.profiles).reasons == ()


@given(st.integers(0, 1000), st.integers(0, 2))
def test_mirror_lines_equals_a_loop_over_lines(number, axis):
    mask = np.random.default_rng(number).random((4, 5, 6)) < 0.6
    seed = Seed.of_mask(Grid(mask.shape, np.eye(4)), mask)
    rows = seed.unmask(np.arange(1, len(seed) + 1))
    lines = np.moveaxis(rows, axis, -1)
    for index in np.ndindex(lines.shape[:2]):
        line = lines[index]
        line[line > 0] = line[line > 0][::-1]
    assert (mirror_lines(seed, axis) == rows[mask] - 1).all()


@pytest.mark.parametrize("noise", [0, 1])
def test_coherence_is_the_neighbour_correlation_of_the_signal_whatever_the_noise(noise):
    rng = np.random.default_rng(0)
    fields = gaussian_filter(rng.normal(size=(20, 20, 20, 3)), (1, 1, 1, 0), mode="wrap").reshape(-1, 3)
    values = fields / fields.std() @ rng.normal(size=(3, 40)) + noise * rng.normal(size=(8000, 40))
    seed = Seed.of_mask(Grid((20, 20, 20), np.eye(4)), np.ones((20, 20, 20)))
    reference = fit_reference([Profiles(values, seed, numbered(40), signed=True)])
    assert reference.usual["coherence"] == pytest.approx(np.exp(-1 / 4), abs=0.04)


@pytest.mark.parametrize(("d", "signed"), [(2, False), (6, True), (700, True), (700, False)])
def test_surface_seeds_with_few_or_dense_targets(d, signed):
    rng = np.random.default_rng(0)
    flat = rng.random((600, 2)) * 30
    seed = Seed.of_vertices(Mesh(np.pad(flat, ((0, 0), (0, 1))), Delaunay(flat).simplices), np.arange(600))
    centres = 15 + 10 * np.column_stack([f(np.arange(d) * 6.3 / d + 0.5) for f in (np.cos, np.sin)])
    rate = 10 * np.exp(-((flat[:, None] - centres) ** 2).sum(axis=2) / 200)
    draws = [rng.normal(rate - 5) if signed else rng.poisson(rate).astype(float) for _ in range(4)]
    scan, *others = (Profiles(values, seed, numbered(d), signed=signed) for values in draws)
    reference = fit_reference(others)
    assert not reasons(reference, scan, scan.values)
    assert reasons(reference, scan, rng.permutation(scan.values))
    assert reasons(reference, scan, scan.values[:, ::-1])


@pytest.mark.parametrize(("shape", "d"), [((1, 1, 2), 3), ((1, 8, 8), 1)])
def test_tiny_scans_are_judged_without_error(shape, d):
    seed = Seed.of_mask(Grid(shape, np.eye(4)), np.ones(shape))
    scan = Profiles(np.arange(1.0, len(seed) * d + 1).reshape(-1, d), seed, numbered(d))
    quality = assess(fit_reference([scan] * 3), scan)
    assert not quality.flagged
    assert np.isfinite(list(quality.measures.values())).all()


def test_detection_on_left_out_tracked_subjects(shared):
    scans = [read_subject(row).low.profiles for row in read_cohort(shared / "tracked" / "cohort.tsv")]
    counts = runpy.run_path(str(SCRIPT))["detection"](scans, scans[:8], [15], True)
    assert counts["clean"] <= 1
    assert np.mean([count for name, count in counts.items() if not name.startswith("clean")]) >= 0.9 * 8


def test_another_protocol_is_not_blamed_on_the_order_of_rows_or_targets(shared):
    subjects = [read_subject(row) for row in read_cohort(shared / "hcp-zones" / "cohort.tsv")]
    reference = fit_reference([subject.high.profiles for subject in subjects])
    (reason, *_) = assess(reference, subjects[0].low.profiles).reasons
    assert "another tracker, protocol or quality" in reason
