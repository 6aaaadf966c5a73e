import gzip
import logging
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.data.profiles import Targets
from neuroparc.errors import InputError, InputWarning
from neuroparc.io import fsl_matrix
from neuroparc.io.profiles import Reading, read_profiles

from .formats import Storage, save


def test_lengths_are_skipped_in_both_spellings_only_beside_their_partner(sample, tmp_path, caplog):
    run, seed, _ = sample.seeds_to(tmp_path)
    for name in ("M1_lengths", "S1.nii.gz_lengths", "fibre_lengths"):
        sample.volume(run / f"seeds_to_{name}", sample.mask)
    with caplog.at_level(logging.INFO, "neuroparc"):
        assert read_profiles(run, seed).targets.names == ("10", "9", "M1", "S1", "fibre_lengths")
    assert "skipped 2 _lengths files" in caplog.text


def test_two_files_for_one_target_are_refused(sample, tmp_path):
    run, seed, _ = sample.seeds_to(tmp_path)
    save(run / "seeds_to_M1.nii", sample.mask)
    with pytest.raises(InputError, match="holds the same target"):
        read_profiles(run, seed)


def test_a_seed_list_needs_every_target_for_every_mask(sample, tmp_path):
    run, seed, _ = sample.seed_list(tmp_path)
    (run / "seeds_1_to_S1.nii.gz").unlink()
    with pytest.raises(InputError, match="missing targets: seeds_1_to_S1"):
        read_profiles(run, seed)
    sample.seeds_to(tmp_path)
    with pytest.raises(InputError, match="two runs"):
        read_profiles(run, seed)


def test_every_faulty_target_is_found_in_one_pass(sample, tmp_path):
    run, seed, _ = sample.seeds_to(tmp_path)
    save(run / "seeds_to_9.nii.gz", sample.mask, sample.affine + np.eye(4, k=3))
    (run / "seeds_to_M1.nii.gz").write_bytes((run / "seeds_to_M1.nii.gz").read_bytes()[:-9])
    with pytest.raises(InputError, match=r"seeds_to_9.nii.gz: its grid .*1 more found") as caught:
        read_profiles(run, seed)
    assert "seeds_to_M1.nii.gz: it is truncated" in caught.value.args[1]


def test_pd_values_are_kept_and_the_log_tells_the_method(sample, tmp_path):
    run, seed, _ = sample.seeds_to(tmp_path)
    assert read_profiles(run, seed).method == "start"
    replace(sample, counts=sample.counts * 1999.5).seeds_to(tmp_path)
    scan = read_profiles(run, seed)
    assert scan.method is None
    assert_array_equal(scan.values, 1999.5 * sample.expected(scan.seed.xyz, scan.targets.names))
    (run / "probtrackx.log").write_text("probtrackx2 -x seed -P 5000 --pd --os2t\n")
    assert read_profiles(run, seed).method == "length-weighted start"


def test_a_rerun_beside_the_folder_is_pointed_out(sample, tmp_path):
    run, seed, _ = sample.seeds_to(tmp_path)
    (tmp_path / "run+").mkdir()
    with pytest.warns(InputWarning, match="may be stale"):
        read_profiles(run, seed)


@pytest.mark.parametrize(("sign", "rows"), [(-1, [[1, 3], [2, 4]]), (1, [[2, 4], [1, 3]])])
def test_row_order_of_a_full_two_by_two_mask(tmp_path, sign, rows):
    seed = save(tmp_path / "seed.nii", np.ones((2, 2, 1), bool), np.diag([sign, 1.0, 1, 1]))
    (tmp_path / "matrix_seeds_to_all_targets").write_text("1\n2\n3\n4\n")
    scan = read_profiles(tmp_path, seed, targets=Targets(("a",)))
    assert_array_equal(scan.seed.unmask(scan.values)[..., 0, 0], rows)


@pytest.mark.parametrize("form", ["text", "matrix2"])
def test_rows_are_every_nonzero_voxel_even_when_the_seed_is_thresholded(sample, tmp_path, form):
    profiles, _, targets = getattr(sample, form)(tmp_path)
    weights = np.random.default_rng(0).choice([-1, 0.01, 0.9], sample.mask.shape) * sample.mask
    seed = save(tmp_path / "soft.nii", weights)
    reading = Reading(seed_threshold=0.5, target_atlas=tmp_path / "regions.nii.gz")
    scan = read_profiles(profiles, seed, targets=targets, reading=reading)
    assert_array_equal(scan.values, sample.counts[weights > 0.5])


def test_a_text_matrix_needs_its_own_mask_and_list(sample, tmp_path):
    folder, seed, targets = sample.text(tmp_path)
    with pytest.raises(InputError, match="Give the --targetmasks list"):
        read_profiles(folder, seed)
    with pytest.raises(InputError, match="4 columns, but --targets names 1"):
        read_profiles(folder, seed, targets=Targets(("a",)))
    with pytest.raises(InputError, match=f"{sample.mask.sum()} rows for the 120 voxels"):
        read_profiles(folder, save(tmp_path / "all.nii", np.ones_like(sample.mask)), targets=targets)


def test_dot_reads_alike_gzipped_by_row_in_exponents_in_chunks_and_without_coordinates(sample, tmp_path, monkeypatch):
    counts = sample.counts.copy()
    counts[..., -1, :] = 0  # the last rows are empty, so only the last line gives the size
    run, seed, _ = replace(sample, counts=counts).matrix2(tmp_path)
    *entries, size = (run / "fdt_matrix2.dot").read_text().splitlines()
    by_row = sorted(tuple(map(int, entry.split())) for entry in entries)
    text = "".join(f"{row} {column} {value:e}\r\n" for row, column, value in by_row) + size
    (run / "fdt_matrix2.dot.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("fdt_matrix2.dot", "coords_for_fdt_matrix2"):
        (run / name).unlink()
    monkeypatch.setattr(fsl_matrix, "_CHUNK", 100)
    scan = read_profiles(run / "fdt_matrix2.dot.gz", seed)
    assert_array_equal(scan.values.toarray(), counts[sample.mask])
    assert_allclose(scan.targets.xyz, [(-50, -40, 6 * k) for k in range(4)])


def test_the_coordinate_file_overrides_the_usual_row_order(sample, tmp_path):
    run, seed, _ = sample.matrix2(tmp_path)
    dot, n = np.loadtxt(run / "fdt_matrix2.dot"), sample.mask.sum()
    dot[:-1, 0] = n + 1 - dot[:-1, 0]
    np.savetxt(run / "fdt_matrix2.dot", dot, "%g")
    np.savetxt(run / "coords_for_fdt_matrix2", np.loadtxt(run / "coords_for_fdt_matrix2")[::-1], "%d")
    assert_array_equal(read_profiles(run, seed).values.toarray(), sample.counts[sample.mask])


def test_a_mirrored_mask_does_not_pass_for_the_one_tracked_from(sample, tmp_path):
    run, _, _ = sample.matrix2(tmp_path)
    with pytest.raises(InputError, match="Give the very mask"):
        read_profiles(run, sample.stored(Storage(orientation=4)).seed(tmp_path))


def test_a_dot_cut_at_any_byte_is_refused(sample, tmp_path):
    run, seed, _ = sample.matrix2(tmp_path)
    whole = (run / "fdt_matrix2.dot").read_bytes()
    for end in (0, *range(len(whole) - 30, len(whole) - 1)):
        (run / "fdt_matrix2.dot").write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"fdt_matrix2\.dot: .*again"):
            read_profiles(run, seed)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("fdt_matrix2.dot", lambda text: "0 1 5\n" + text, "numbered from 1"),
        ("fdt_matrix2.dot", lambda text: "1 9 5\n" + text, "does not fit"),
        ("fdt_matrix2.dot", lambda text: text + "1e9 1e9 0\n", "numbered from 1"),
        ("fdt_matrix2.dot", lambda text: text.partition("\n")[0] + "\n" + text, "cells twice"),
        ("fdt_matrix2.dot", lambda text: text * 2, "more entries"),
        ("tract_space_coords_for_fdt_matrix2", lambda text: "1 1 1\n" + text, "disagrees"),
        ("coords_for_fdt_matrix2", lambda text: text.partition("\n")[2], "does not fit"),
    ],
)
def test_inconsistent_matrix2_files_are_refused(sample, tmp_path, name, change, message):
    run, seed, _ = sample.matrix2(tmp_path)
    (run / name).write_text(change((run / name).read_text()))
    with pytest.raises(InputError, match=message):
        read_profiles(run, seed)


def test_a_target_atlas_on_another_grid_is_refused(sample, tmp_path):
    run, seed, _ = sample.matrix2(tmp_path)
    with pytest.raises(InputError, match="differs from that of the profile's targets"):
        read_profiles(run, seed, reading=Reading(target_atlas=seed))


def test_tracked_dense_rows_line_up_with_the_same_scans_stack(shared):
    subject = shared / "tracked" / "sub-01"
    assert np.linalg.det(nib.load(subject / "seed.nii.gz").affine) > 0
    dense = read_profiles(subject / "hq_matrix2", subject / "seed.nii.gz")
    stack = read_profiles(subject / "hq.nii.gz", subject / "seed.nii.gz", targets=shared / "tracked/targets.tsv")
    reach = [scan.values @ scan.targets.xyz[:, 1] / (1 + scan.values.sum(axis=1)) for scan in (dense, stack)]
    assert dense.values.shape == (1208, 3017) and np.corrcoef(*reach)[0, 1] > 0.8


def test_only_the_last_command_of_a_log_counts(sample, tmp_path):
    folder, seed, targets = sample.text(tmp_path)
    earlier, last = (f"probtrackx2 -x seed --forcedir {more} \n{'-' * 45}\n\n" for more in ("--simple --pd", "--os2t"))
    (folder / "probtrackx.log").write_text(earlier + last)
    assert read_profiles(folder, seed, targets=targets).method == "start"
    (folder / "probtrackx.log").write_text(last + earlier)
    with pytest.raises(InputError, match="a run with --simple"):
        read_profiles(folder, seed, targets=targets)


def test_the_gpu_builds_target_coordinates_may_be_off_in_i(sample, tmp_path):
    run, seed, _ = sample.matrix2(tmp_path)
    path, sound = run / "tract_space_coords_for_fdt_matrix2", read_profiles(run, seed)
    np.savetxt(path, np.loadtxt(path) + np.array([4, 0, 0]), "%d")
    assert_array_equal(read_profiles(run, seed).targets.xyz, sound.targets.xyz)
    np.savetxt(path, np.loadtxt(path) + np.array([0, 1, 0]), "%d")
    with pytest.raises(InputError, match="disagrees"):
        read_profiles(run, seed)


@pytest.mark.parametrize("text", ["part0.nii.gz part1.nii.gz", "part0 part1\n"])
def test_a_seed_list_may_have_spaces_and_any_name(sample, tmp_path, text):
    run, _, _ = sample.seed_list(tmp_path)
    (tmp_path / "seedlist").write_text(text)
    scan = read_profiles(run, tmp_path / "seedlist")
    assert_array_equal(scan.values, sample.expected(scan.seed.xyz, scan.targets.names))
    assert len(scan.seed) == sample.mask.sum() and not scan.flags


def test_a_mask_of_the_seed_list_that_was_not_tracked_is_flagged(sample, tmp_path):
    run, seeds, _ = sample.seed_list(tmp_path)
    for path in run.glob("seeds_1_*"):
        path.unlink()
    (flag,) = read_profiles(run, seeds).flags
    assert "part1.nii.gz" in flag and "newline" in flag


def test_a_listed_target_that_is_absent_is_flagged_unless_it_is_of_the_other_side(sample, tmp_path):
    names = ("lh-M1", "lh-S1", "lh-V1", "lh-A1")
    run, seed, _ = replace(sample, names=names).seeds_to(tmp_path)
    table = Targets((*names, "rh-M1"))
    assert not read_profiles(run, seed, targets=table).flags
    (run / "seeds_to_lh-S1.nii.gz").unlink()
    (flag,) = read_profiles(run, seed, targets=table).flags
    assert "have no lh-S1," in flag
