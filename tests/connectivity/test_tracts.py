import os
import shutil
import subprocess
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.streamlines import Tractogram, TrkFile
from scipy.spatial.transform import Rotation
from trx import trx_file_memmap as trx

from neuroparc import InputError, profiles
from neuroparc.connectivity import tractogram as counting
from neuroparc.io import tractogram
from neuroparc.io.profiles import read_profiles
from neuroparc.io.zones import atlas_path
from neuroparc.numerics.threads import single_thread

needs_mrtrix = pytest.mark.skipif(not shutil.which("tckmap"), reason="MRtrix3 is not installed")
AFFINE = nib.affines.from_matvec(Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() * [-2, 1.5, 2.5], [20, -30, -9])
SEED, ATLAS = np.zeros((2, 16, 18, 12), np.int16)
SEED[6:9, 7:11, 5:7] = 1
ATLAS[:3], ATLAS[13:, :9], ATLAS[13:, 9:] = 7, 1024, 1022
VALUES = (7, 1022, 1024)


def save(path, lines, **extras):
    header = {"voxel_to_rasmm": AFFINE, "voxel_sizes": (2, 1.5, 2.5), "dimensions": SEED.shape, "voxel_order": "LAS"}
    content = Tractogram(lines, affine_to_rasmm=np.eye(4), **extras)
    (TrkFile(content, header) if path.suffix == ".trk" else nib.streamlines.TckFile(content)).save(str(path))
    return path


def walks(rng, count):
    """Wavy lines in steps of under a voxel: some start in the seed, some cross it, some leave the image."""
    lines = []
    for _ in range(count):
        steps = rng.normal(size=3) * [2, 0.5, 0.5] + 0.4 * rng.normal(size=(rng.integers(2, 30), 3))
        ijk = rng.normal([7, 8.5, 5.5], [2, 1.5, 1]) + np.cumsum(
            0.5 * steps / np.linalg.norm(steps, axis=1)[:, None], 0
        )
        lines.append(nib.affines.apply_affine(AFFINE, ijk[:: rng.choice([1, -1])]).astype(np.float32))
    return lines


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tracts"), np.random.default_rng(0)
    for name, data in {"seed": SEED, "atlas": ATLAS}.items():
        nib.Nifti1Image(data, AFFINE).to_filename(folder / f"{name}.nii.gz")
    lines, weights = walks(rng, 1500), rng.uniform(0.1, 3, 1500)
    save(folder / "a.tck", lines)
    (folder / "w.txt").write_text("# command_history: tcksift2\n" + " ".join(map(str, weights)) + "\n")
    return folder, lines, weights


def count(scene, path=None, **options):
    folder = scene[0]
    inputs = {"seed": folder / "seed.nii.gz", "target_atlas": folder / "atlas.nii.gz"}
    scan = profiles(path or folder / "a.tck", **inputs | options)
    return scan.seed.unmask(scan.values)


def by_hand(lines, weights, endpoint):
    counts = np.zeros((*SEED.shape, len(VALUES)))
    for line, weight in zip(lines, weights, strict=True):
        voxels = [tuple(v) for v in np.rint(nib.affines.apply_affine(np.linalg.inv(AFFINE), line)).astype(int)]
        pairs = [([voxels[0]], [voxels[-1]]), ([voxels[-1]], [voxels[0]])] if endpoint else [(voxels, voxels)]
        for pair in pairs:
            near, far = ({v for v in part if min(v) >= 0 and (np.array(v) < SEED.shape).all()} for part in pair)
            for voxel in filter(SEED.__getitem__, near):
                counts[voxel] += weight * np.isin(VALUES, [ATLAS[v] for v in far])
    return counts


@pytest.mark.parametrize("options", [{}, {"method": "endpoint", "radius": 0}])
@pytest.mark.parametrize("kind", ["tck", "trk"])
def test_weighted_counts_equal_a_plain_loop_across_many_blocks(scene, tmp_path, monkeypatch, options, kind):
    folder, lines, weights = scene
    extras = {
        "data_per_point": {"fa": [line[:, :2] for line in lines]},
        "data_per_streamline": {"id": weights[:, None]},
    }
    path = save(tmp_path / f"a.{kind}", lines, **extras if kind == "trk" else {})
    monkeypatch.setattr(tractogram, "BLOCK", 501)
    expected = by_hand(lines, weights, bool(options))
    assert expected.sum() > 50
    np.testing.assert_allclose(count(scene, path, weights=folder / "w.txt", **options), expected, rtol=1e-5)


@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from(["tck", "trk"]))
def test_the_points_are_nibabels_for_any_block_size(scene, seed, block, kind):
    path = save(scene[0] / f"blocks.{kind}", walks(np.random.default_rng(seed), 6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tractogram, "BLOCK", block)
        found = [part for b in tractogram.read_blocks(path) for part in np.split(b.points, b.ends + 1)[:-1]]
    for ours, theirs in zip(found, nib.streamlines.load(path).streamlines, strict=True):
        np.testing.assert_allclose(ours[:-1], theirs, atol=1e-4)


def test_a_compressed_streamline_counts_for_the_voxels_between_its_points(scene, tmp_path):
    line = nib.affines.apply_affine(AFFINE, [[-5, 8, 5], [25, 8, 5]])
    expected = np.zeros((*SEED.shape, 3))
    expected[6:9, 8, 5] = [1, 0, 1]
    np.testing.assert_array_equal(count(scene, save(tmp_path / "a.tck", [line])), expected)


def test_compression_loses_no_counts(scene, tmp_path):
    tips = nib.affines.apply_affine(AFFINE, np.random.default_rng(0).normal([[1, 8, 5], [14, 8, 5]], 3, (400, 2, 3)))
    fine = [np.linspace(a, b, int(np.linalg.norm(b - a) / 0.5) + 2) for a, b in tips]
    whole, compressed = (count(scene, save(tmp_path / "a.tck", lines)) for lines in (fine, list(tips)))
    assert whole.sum() > 100 and compressed.sum() == pytest.approx(whole.sum(), rel=0.01)


def test_counting_by_start_credits_only_the_first_voxel(scene, tmp_path):
    lines = [line for line in scene[1] if inside(line[0]) or not inside(line[-1])]
    expected = np.zeros((*SEED.shape, len(VALUES)))
    for line in filter(lambda line: inside(line[0]), lines):
        voxel = tuple(np.rint(nib.affines.apply_affine(np.linalg.inv(AFFINE), line[0])).astype(int))
        expected[voxel] += by_hand([line], [1], endpoint=False)[voxel]
    assert expected.sum() > 20
    np.testing.assert_array_equal(count(scene, save(tmp_path / "a.tck", lines), method="start"), expected)
    with pytest.raises(InputError, match="run into the seed as well as out of it"):
        count(scene, method="start")


def test_streamlines_tracked_both_ways_count_by_their_start_points(scene, tmp_path):
    lines, path = scene[1], tmp_path / "seeds.csv"
    origins = [next(filter(inside, line), line[0]) for line in lines]
    rows = [f"{number},{2 * number},{x},{y},{z},\n" for number, (x, y, z) in enumerate(origins)]
    path.write_text("# tckgen\n#Track_index,Seed_index,Pos_x,Pos_y,Pos_z,\n" + "".join(rows))
    expected = np.zeros((*SEED.shape, len(VALUES)))
    for line, origin in zip(lines, origins, strict=True):
        if inside(origin):
            voxel = tuple(np.rint(nib.affines.apply_affine(np.linalg.inv(AFFINE), origin)).astype(int))
            expected[voxel] += by_hand([line], [1], endpoint=False)[voxel]
    assert expected.sum() > 10
    np.testing.assert_array_equal(count(scene, method="start", start_points=path), expected)
    with pytest.raises(InputError, match="not the seed points of"):
        count(scene, save(tmp_path / "a.tck", lines[1:]), method="start", start_points=path)


def test_trx_trk_version_3_and_64_bit_tck_count_alike(scene, tmp_path):
    folder, lines, _ = scene
    reference = nib.load(folder / "seed.nii.gz")
    content = trx.TrxFile.from_tractogram(Tractogram(lines, affine_to_rasmm=np.eye(4)), reference)
    trx.save(content, str(tmp_path / "a.trx"))
    content.close()
    trk = save(tmp_path / "a.trk", lines).read_bytes()
    (tmp_path / "a.trk").write_bytes(trk[:992] + (3).to_bytes(4, "little") + trk[996:])
    rows = np.vstack([*(row for line in lines for row in (line, [[np.nan] * 3])), [[np.inf] * 3]])
    header = b"mrtrix tracks\ndatatype: Float64BE\nfile: . 64\nEND\n".ljust(64, b"\0")
    (tmp_path / "a.tck").write_bytes(header + rows.astype(">f8").tobytes())
    for name in ("a.trx", "a.trk", "a.tck"):
        np.testing.assert_array_equal(count(scene, tmp_path / name), count(scene))


def test_a_zone_table_names_and_selects_freesurfers_regions(scene):
    inputs = {"seed": scene[0] / "seed.nii.gz", "target_atlas": scene[0] / "atlas.nii.gz"}
    for table in ("desikan", atlas_path("desikan")):
        scan = profiles(scene[0] / "a.tck", **inputs, target_names=table)
        assert scan.targets.names == ("ctx-lh-postcentral", "ctx-lh-precentral")
        np.testing.assert_array_equal(scan.seed.unmask(scan.values), count(scene)[..., 1:])


def test_only_its_own_unedited_output_is_replaced(scene, tmp_path):
    output, other = tmp_path / "p.nii.gz", save(tmp_path / "other.tck", scene[1][:900])
    count(scene, output=output)
    by_endpoint = count(scene, output=output, method="endpoint")
    for path, name, cause in [(other, output, "another scan"), (None, tmp_path / "p.dscalar.nii", r"p\.json")]:
        with pytest.raises(InputError, match=cause):
            count(scene, path, output=name)
    np.testing.assert_array_equal(nib.load(output).dataobj, by_endpoint)
    np.testing.assert_array_equal(count(scene, other, output=output, overwrite=True), nib.load(output).dataobj)


def test_the_seed_and_the_atlas_may_be_on_different_grids(scene):
    fine = ATLAS.repeat(2, axis=2)
    halved = nib.Nifti1Image(fine, AFFINE @ nib.affines.from_matvec(np.diag([1, 1, 0.5]), [0, 0, -0.25]))
    np.testing.assert_array_equal(
        count(scene, target_atlas=halved.as_reoriented([[1, -1], [0, 1], [2, 1]])), count(scene)
    )


@needs_mrtrix
@pytest.mark.parametrize("search", [("-assignment_end_voxels",), ("-assignment_radial_search", "4")])
def test_end_points_agree_with_tck2connectome(scene, tmp_path, search):
    radial = len(search) > 1
    nodes = np.searchsorted((0, *VALUES), ATLAS)
    nodes[SEED > 0] = 4 + np.arange(SEED.sum())
    lines = scene[1]
    if radial:  # MRtrix3 would search for the seed's end too, so give it only streamlines that end inside
        keep = [inside(line[0]) != inside(line[-1]) for line in lines]
        lines = [line for line, kept in zip(lines, keep, strict=True) if kept and np.ptp(line, axis=0).max() > 9]
    nib.Nifti1Image(nodes.astype(np.uint32), AFFINE).to_filename(tmp_path / "nodes.nii")
    tracks = save(tmp_path / "a.tck", lines)
    subprocess.run(
        ["tck2connectome", "-quiet", tracks, tmp_path / "nodes.nii", tmp_path / "c.csv", *search], check=True
    )
    theirs = np.loadtxt(tmp_path / "c.csv", delimiter=",")[:3, 3:].T
    ours = count(scene, tracks, method="endpoint", radius=4 * radial)[SEED > 0]
    assert theirs.sum() > 50
    np.testing.assert_array_equal(ours, theirs)


def inside(point):
    ijk = np.rint(nib.affines.apply_affine(np.linalg.inv(AFFINE), point)).astype(int)
    return SEED[tuple(ijk.clip(0, np.array(SEED.shape) - 1))] > 0


@needs_mrtrix
def test_weighted_passage_agrees_with_tckedit_and_tckmap(scene, tmp_path):
    folder = scene[0]
    nib.Nifti1Image((ATLAS == 7).astype(np.uint8), AFFINE).to_filename(tmp_path / "roi.nii")
    for command in (
        [
            "tckedit",
            folder / "a.tck",
            "b.tck",
            "-include",
            "roi.nii",
            "-tck_weights_in",
            folder / "w.txt",
            "-tck_weights_out",
            "w.csv",
        ],
        ["tckmap", "b.tck", "map.nii", "-template", "roi.nii", "-upsample", "1", "-tck_weights_in", "w.csv"],
    ):
        subprocess.run([*command, "-quiet"], check=True, cwd=tmp_path)
    theirs = nib.load(tmp_path / "map.nii")
    theirs = theirs.as_reoriented(nib.orientations.ornt_transform(*map(nib.io_orientation, (theirs.affine, AFFINE))))
    np.testing.assert_allclose(count(scene, weights=folder / "w.txt")[..., 0], theirs.get_fdata() * SEED, rtol=1e-4)


def test_the_command_reports_and_saves_names_and_method(scene, cli, tmp_path):
    folder, lines, _ = scene
    (tmp_path / "lut.txt").write_text("1022 ctx-lh-postcentral 220 20 20 0\n1024 ctx-lh-precentral 60 20 220 0\n")
    inputs = ("--seed", folder / "seed.nii.gz", "--target-atlas", folder / "atlas.nii.gz")
    done = cli(
        "profiles", folder / "a.tck", *inputs, "--target-names", tmp_path / "lut.txt", "-o", tmp_path / "p.nii.gz"
    )
    assert f"{sum(any(map(inside, line)) for line in lines)} of 1,500 streamlines met the seed" in done.stderr
    scan = read_profiles(tmp_path / "p.nii.gz", folder / "seed.nii.gz")
    assert (scan.targets.names, scan.method, scan.signed) == (
        ("ctx-lh-postcentral", "ctx-lh-precentral"),
        "passage",
        False,
    )
    np.testing.assert_allclose(scan.targets.xyz[1], nib.affines.apply_affine(AFFINE, [14, 4, 5.5]), atol=1e-4)
    np.testing.assert_array_equal(scan.seed.unmask(scan.values), count(scene)[..., 1:])


def test_memory_does_not_grow_with_the_tractogram(scene, tmp_path, monkeypatch):
    data, header = (scene[0] / "a.tck").read_bytes(), nib.streamlines.load(scene[0] / "a.tck", lazy_load=True).header
    start, once = int(header["file"].split()[1]), count(scene)
    (tmp_path / "big.tck").write_bytes(
        data[:start].replace(b"00001500", b"00150000") + data[start:-12] * 100 + data[-12:]
    )
    monkeypatch.setattr(tractogram, "BLOCK", 2**13)
    tracemalloc.start()
    found = count(scene, tmp_path / "big.tck")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, 100 * once)
    assert peak < (tmp_path / "big.tck").stat().st_size / 4


def test_bad_input_is_refused_with_its_cause(scene, tmp_path):
    folder, lines, weights = scene
    (tmp_path / "cut.tck").write_bytes((folder / "a.tck").read_bytes()[:-500])
    trk = save(tmp_path / "a.trk", lines).read_bytes()
    (tmp_path / "cut.trk").write_bytes(trk[: -4 - lines[-1].nbytes])
    (tmp_path / "nowhere.trk").write_bytes(trk[:440] + bytes(64) + trk[504:])
    np.savetxt(tmp_path / "few.txt", weights[1:])
    np.savetxt(tmp_path / "many.txt", [*weights, 1])
    for path, options, cause in [
        (save(tmp_path / "far.tck", [line + 500 for line in lines]), {}, "none of its 1,500 streamlines"),
        (save(tmp_path / "empty.tck", []), {}, "none of its 0 streamlines"),
        (tmp_path / "cut.tck", {}, "no end marker"),
        (tmp_path / "cut.trk", {}, "1,499 streamlines"),
        (tmp_path / "nowhere.trk", {}, "header is incomplete"),
        (None, {"weights": tmp_path / "few.txt"}, "fewer weights"),
        (None, {"weights": tmp_path / "many.txt"}, "more weights"),
        (None, {"method": "correlation"}, "does not apply"),
        (None, {"radius": 2}, "--radius cannot be used"),
        (None, {"output": folder / "seed.nii.gz"}, "would replace"),
    ]:
        with pytest.raises(InputError, match=cause):
            count(scene, path, **{"output": tmp_path / "out" / "p.nii.gz"} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["tck", "trk"])
def test_damaged_bytes_raise_only_our_own_errors(scene, tmp_path, kind):
    rng, path, refused = np.random.default_rng(0), save(tmp_path / f"a.{kind}", scene[1][:40]), 0
    sound = np.frombuffer(path.read_bytes(), np.uint8)
    for trial in range(80):
        data = sound.copy()
        data[rng.integers(len(data) if trial % 2 else 1100, size=6)] = rng.integers(256, size=6)
        path.write_bytes(data.tobytes())
        try:
            with warnings.catch_warnings(action="error"):
                assert np.isfinite(count(scene, path, method=("passage", "endpoint")[trial % 4 // 2])).all()
        except InputError:
            refused += 1
    assert refused


def test_a_job_of_a_batch_counts_on_one_thread(scene, monkeypatch):
    sizes = []
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(counting, "ThreadPoolExecutor", lambda size: sizes.append(size) or ThreadPoolExecutor(size))
    with single_thread():
        in_batch = count(scene)
    assert np.array_equal(in_batch, count(scene)) and sizes == [1, 4]
