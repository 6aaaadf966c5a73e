import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.data.profiles import Targets
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.profiles import Reading, read_profiles, write_profiles

from .formats import FORMS, Sample, save, storages


def read(profiles, options):
    seed, targets = options.pop("seed"), options.pop("targets")
    return read_profiles(profiles, seed, targets=targets, reading=Reading(**options))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=10)
@given(storage=storages)
def test_every_format_and_storage_gives_the_same_rows_in_the_same_order(tmp_path_factory, form, storage):
    sample = Sample.random()
    scan = read(*sample.stored(storage).write(form, tmp_path_factory.mktemp(form)))
    xyz = nib.affines.apply_affine(sample.affine, np.argwhere(sample.mask))
    assert_allclose(scan.seed.xyz, xyz, atol=1e-3)
    assert sorted(scan.targets.names) == sorted(sample.names)
    assert_array_equal(scan.values, sample.expected(xyz, scan.targets.names))
    assert scan.values.dtype == np.float32 and not scan.signed


@pytest.mark.parametrize("form", ["stack", "seeds_to", "dscalar"])
@settings(max_examples=5)
@given(storage=storages)
def test_the_seed_may_be_stored_in_another_axis_order_than_the_profiles(tmp_path_factory, form, storage):
    sample, folder = Sample.random(), tmp_path_factory.mktemp(form)
    profiles, _, targets = getattr(sample, form)(folder)
    turned = sample.stored(replace(storage, margins=((0, 0),) * 3))
    scan = read_profiles(profiles, turned.seed(folder / "turned"), targets=targets)
    assert scan.seed.grid.shape == turned.mask.shape
    assert_array_equal(scan.values, sample.expected(scan.seed.xyz, scan.targets.names))


def test_images_in_memory_read_like_files(sample):
    stack, mask = (nib.Nifti1Image(data.astype("f4"), sample.affine) for data in (sample.counts, sample.mask))
    assert_array_equal(read_profiles(stack, mask).values, sample.counts[sample.mask])


def test_a_stack_takes_names_only_from_a_table_of_its_length(sample, tmp_path):
    stack, seed, _ = sample.stack(tmp_path)
    targets = read_profiles(stack, seed).targets
    assert not targets.named and targets.ordered
    with pytest.raises(InputError, match=r"stack.nii.gz: it has 4 volumes, but the targets table names 2"):
        read_profiles(stack, seed, targets=Targets(("a", "b")))


def test_a_table_only_adds_zones_and_centres_to_named_profiles(sample, tmp_path):
    run, seed, _ = sample.seeds_to(tmp_path)
    table = Targets(("s1.nii.gz", "9", "unused", "M1", "10"), zones=tuple("sbuma"), xyz=np.arange(15.0).reshape(5, 3))
    scan = read_profiles(run, seed, targets=table)
    assert (scan.targets.names, scan.targets.zones) == (("10", "9", "M1", "S1"), tuple("abms"))
    assert_array_equal(scan.targets.xyz[:, 0], [12, 3, 9, 0])
    assert_array_equal(scan.values, sample.expected(scan.seed.xyz, scan.targets.names))
    with pytest.warns(InputWarning, match="no row for 10, 9, S1"):
        assert read_profiles(run, seed, targets=Targets(("M1",), zones=("m",))).targets.zones == ("", "", "m", "")
    with pytest.raises(InputError, match="none of its targets"):
        read_profiles(run, seed, targets=Targets(("a", "b", "c", "d")))


@pytest.mark.parametrize("form", ["stack", "seeds_to", "text", "matrix2"])
def test_only_cifti_can_do_without_a_seed(sample, tmp_path, form):
    with pytest.raises(InputError, match="Give the seed mask with --seed"):
        read_profiles(getattr(sample, form)(tmp_path)[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", ["stack", "seeds_to", "text", "matrix2", "dscalar", "dconn"])
def test_nan_is_reported_inside_the_seed_and_ignored_outside(sample, tmp_path, form, bad):
    counts = np.where(sample.mask[..., None], sample.counts, bad)
    assert np.isfinite(read(*replace(sample, counts=counts).write(form, tmp_path)).values).all()
    counts[(*np.argwhere(sample.mask)[5], 1)] = bad
    with pytest.raises(InputError, match="NaN or infinity inside the seed, at 1 of"):
        read(*replace(sample, counts=counts).write(form, tmp_path))


@pytest.mark.parametrize("form", ["stack", "dpconn", "dconn", "seeds_to", "text", "matrix2"])
def test_negative_values_make_a_profile_signed_unless_it_can_only_hold_counts(sample, tmp_path, form):
    arguments = replace(sample, counts=sample.counts - 50).write(form, tmp_path)
    if form in ("stack", "dpconn", "dconn"):
        assert read(*arguments).signed
    else:
        with pytest.raises(InputError, match="negative values"):
            read(*arguments)


def test_rounding_noise_does_not_make_counts_signed(sample, tmp_path):
    seed = sample.seed(tmp_path)
    noisy = save(tmp_path / "noisy.nii", sample.counts - 1e-9)
    scaled = save(tmp_path / "scaled.nii", sample.counts * 1234.567, dtype="i2")
    for path in (noisy, scaled):
        scan = read_profiles(path, seed)
        assert not scan.signed
        assert_array_equal(scan.values == 0, sample.counts[sample.mask] == 0)


@pytest.mark.parametrize("name", ["out.nii.gz", "out.nii", "out.dscalar.nii"])
def test_written_profiles_come_back_with_their_description(sample, tmp_path, name):
    stack, seed, _ = sample.stack(tmp_path)
    targets = Targets(sample.names, zones=("a", "", "b", "a"), xyz=np.arange(12.0).reshape(4, 3))
    scan = replace(read_profiles(stack, seed, targets=targets), signed=True, method="correlation")
    scan = replace(scan, flags=("The atlas is off.",), caveats=("Six directions.",))
    write_profiles(scan, tmp_path / name)
    back = read_profiles(tmp_path / name, seed)
    assert (back.targets.names, back.targets.zones) == (targets.names, targets.zones)
    assert (back.signed, back.method) == (True, "correlation")
    assert_array_equal(back.values, scan.values)
    assert_array_equal(back.targets.xyz, targets.xyz)
    assert (back.flags, back.caveats) == (scan.flags, scan.caveats)


def test_names_that_differ_in_a_dotted_word_have_their_own_sidecars(sample, tmp_path):
    stack, seed, table = sample.stack(tmp_path)
    scan = read_profiles(stack, seed, targets=table)
    write_profiles(replace(scan, method="start"), tmp_path / "thal.pre.nii.gz")
    write_profiles(replace(scan, method="endpoint"), tmp_path / "thal.post.nii.gz")
    assert read_profiles(tmp_path / "thal.pre.nii.gz", seed).method == "start"

    released = json.loads((tmp_path / "thal.pre.json").read_text())
    del released["ConnectivityProfiles"]["Flags"], released["ConnectivityProfiles"]["Caveats"]
    (tmp_path / "thal.json").write_text(json.dumps(released))
    (tmp_path / "thal.pre.json").unlink()
    with pytest.raises(InputError, match=r"could describe any of thal\.post\.nii\.gz, thal\.pre"):
        read_profiles(tmp_path / "thal.pre.nii.gz", seed)
    (tmp_path / "thal.post.nii.gz").unlink()
    assert read_profiles(tmp_path / "thal.pre.nii.gz", seed).targets.names == scan.targets.names


def test_a_stale_sidecar_is_refused_and_another_programs_is_ignored(sample, tmp_path):
    stack, seed, table = sample.stack(tmp_path)
    (tmp_path / "stack.json").write_text('{"RepetitionTime": 2}')
    write_profiles(read_profiles(stack, seed, targets=table), tmp_path / "out.nii")
    save(tmp_path / "out.nii", sample.counts[..., :3].astype("f4"))
    with pytest.raises(InputError, match=r"out.json.*4 targets for 3 volumes"):
        read_profiles(tmp_path / "out.nii", seed)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.tck", "neuroparc profiles"),
        ("fdt_matrix2_lengths.dot", "path lengths"),
        ("absent", "no such"),
        ("", "has no"),
    ],
)
def test_other_paths_are_explained(sample, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_profiles(tmp_path / name, sample.seed(tmp_path))


def test_real_probtrackx_output_equals_nibabels_reading(shared):
    subject = shared / "hcp-vim" / "100307"
    scan = read_profiles(subject / "streamlines/left", subject / "roi/left/tha_small.nii.gz")
    assert scan.values.shape == (3498, 75)
    for column in (0, 40, 74):
        image = nib.load(subject / f"streamlines/left/seeds_to_{scan.targets.names[column]}.nii.gz")
        assert_array_equal(scan.values[:, column], np.asarray(image.dataobj)[tuple(scan.seed.index.T)])
