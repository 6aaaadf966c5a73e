import re
import shlex
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nibabel.cifti2 import BrainModelAxis, LabelAxis, ScalarAxis
from numpy.testing import assert_allclose, assert_array_equal

from neuroparc.errors import InputError
from neuroparc.io import cifti
from neuroparc.io.maps import read_labels, read_seed, read_values, write_site_maps
from neuroparc.io.profiles import Reading, read_profiles

from .formats import OBLIQUE, THALAMUS, Sample, edit_header, save, save_cifti, sheet

LEFT = Reading(structure="thalamus_left")


@pytest.fixture
def brain(sample):
    """Cortex, the sample's seed as the left thalamus, and all other voxels as the right one."""
    cortex = BrainModelAxis.from_surface(np.arange(30, 5, -1), 36, "cortex_left")
    return cortex + sample.rows()[0] + BrainModelAxis.from_mask(~sample.mask, "thalamus_right", OBLIQUE)


def position_code(axis):
    return np.where(axis.surface_mask, 1000 + axis.vertex, axis.voxel @ (100, 10, 1))


@pytest.fixture
def dscalar(brain, tmp_path):
    return save_cifti(tmp_path / "b.dscalar.nii", position_code(brain)[None], (ScalarAxis(["code"]), brain))


@pytest.mark.parametrize("intent", [0, 3000, 3002])
def test_axis_types_decide_not_the_name_or_intent(sample, tmp_path, intent):
    path = edit_header(sample.dscalar(tmp_path)[0].rename(tmp_path / "plain.nii"), intent_code=intent)
    for scan in (read_profiles(path), read_profiles(nib.load(path))):
        assert (scan.targets.names, scan.seed.structure) == (sample.names, THALAMUS)
        assert_array_equal(scan.values, sample.counts[sample.mask])


@pytest.mark.parametrize("name", ["thalamus_left", "ThalamusLeft", "left-thalamus", "THALAMUS_LEFT", THALAMUS])
def test_a_structure_is_chosen_by_name(sample, dscalar, name):
    scan = read_profiles(dscalar, reading=Reading(structure=name))
    assert_array_equal(scan.values[:, 0], np.argwhere(sample.mask) @ (100, 10, 1))


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (None, "--structure with one of: cortex_left, thalamus_left, thalamus_right"),
        ("vim", "not a CIFTI brain structure"),
        ("putamen_left", "it has no putamen_left"),
        ("cortex_left", "--surface"),
    ],
)
def test_an_unclear_seed_is_refused(dscalar, structure, message):
    with pytest.raises(InputError, match=message):
        read_profiles(dscalar, reading=Reading(structure=structure))


def test_a_mask_must_lie_in_the_file_or_be_cut_to_a_structure(sample, tmp_path):
    path, everything = sample.dscalar(tmp_path)[0], save(tmp_path / "all.nii", np.ones_like(sample.mask))
    with pytest.raises(InputError, match=f"no row for {(~sample.mask).sum()} of the seed's 120"):
        read_profiles(path, everything)
    assert_array_equal(read_profiles(path, everything, reading=LEFT).values, sample.counts[sample.mask])
    with pytest.raises(InputError, match="its grid"):
        read_profiles(path, save(tmp_path / "moved.nii", sample.mask, OBLIQUE + np.eye(4, k=3)))


def test_a_surface_seed_takes_its_positions_from_the_mesh(brain, dscalar, tmp_path):
    reading = Reading(structure="cortex_left", surface=sheet(tmp_path / "l.surf.gii"))
    scan = read_profiles(dscalar, reading=reading)
    assert_array_equal(scan.values[:, 0], 1000 + np.arange(6, 31))
    assert_allclose(scan.seed.xyz[0], (-40, 2, 0))
    assert_array_equal(read_labels(dscalar, scan.seed), 1000 + np.arange(6, 31))
    roi = save_cifti(tmp_path / "roi.dscalar.nii", brain.vertex[None] > 27, (ScalarAxis(["roi"]), brain))
    assert read_profiles(dscalar, roi, reading=reading).values[:, 0].tolist() == [1028, 1029, 1030]
    for mesh, message in [({"side": 7}, "it has 49 vertices"), ({"structure": "CortexRight"}, "a mesh of CortexRight")]:
        with pytest.raises(InputError, match=message):
            read_profiles(dscalar, reading=Reading(structure="cortex_left", surface=sheet(tmp_path / "x.gii", **mesh)))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_square_dconn_has_its_seed_on_axis_1_unless_told(sample, brain, tmp_path, monkeypatch, axis):
    monkeypatch.setattr(cifti, "_BLOCK", 1000)
    code = position_code(brain)
    path = save_cifti(tmp_path / "a.dconn.nii", code[:, None] + 2000 * code, (brain, brain))
    scan = read_profiles(path, reading=Reading(structure="thalamus_left", seed_axis=axis))
    sites = scan.targets.sites
    rows = (scan.seed.index @ (100, 10, 1))[:, None]
    columns = np.where(sites.vertex >= 0, 1000 + sites.vertex, sites.ijk @ (100, 10, 1))
    assert_array_equal(scan.values.toarray(), rows + 2000 * columns if axis == 0 else columns + 2000 * rows)
    assert {"voxel-3-4-5", "cortex_left-30"} < set(scan.targets.names) and sites.surface_sizes == brain.nvertices


def test_a_rectangular_dconn_has_its_seed_on_the_shorter_axis_that_holds_it(sample, brain, tmp_path):
    small = sample.rows()[0]
    for axes in ((small, brain), (brain, small)):
        path = save_cifti(tmp_path / "a.dconn.nii", np.ones([len(axis) for axis in axes]), axes)
        for reading in (Reading(), LEFT):
            assert read_profiles(path, reading=reading).values.shape == (len(small), len(brain))


def test_dense_columns_pool_by_a_dlabel(sample, brain, tmp_path):
    small, regions = sample.rows()[0], np.select([brain.vertex > 20, brain.name == THALAMUS], [3, 7])
    path = save_cifti(tmp_path / "a.dconn.nii", np.ones((len(brain), len(small))), (brain, small))
    names = {key: (name, (1, 1, 1, 1)) for key, name in [(0, "???"), (3, "front"), (7, "deep")]}
    atlas = save_cifti(tmp_path / "a.dlabel.nii", regions[None, ::-1], (LabelAxis(["a"], [names]), brain[::-1]))
    scan = read_profiles(path, reading=Reading(target_atlas=atlas))
    assert scan.targets.names == ("front", "deep") and (scan.values == (10, len(small))).all()
    with pytest.raises(InputError, match="holds labels"):
        read_profiles(atlas, reading=LEFT)


def test_workbench_opens_maps_on_sites_of_several_structures(brain, tmp_path, tool):
    path = save_cifti(tmp_path / "a.dconn.nii", np.ones((len(brain),) * 2), (brain, brain))
    sites = read_profiles(path, reading=LEFT).targets.sites  # ordered by position, so the two thalami interleave
    write_site_maps(tmp_path / "w", sites, sites.ijk.astype(float), list("ijk"))
    assert "ThalamusRight" in tool("wb_command", "-file-information", tmp_path / "w.dscalar.nii")


def test_maps_without_names_are_a_stack_and_repeated_names_are_refused(sample, tmp_path):
    axis, values = sample.rows()
    for names in ([""] * 4, ["#1", "#2", "#3", "#4"]):
        path = save_cifti(tmp_path / "a.dscalar.nii", values.T, (ScalarAxis(names), axis))
        assert read_profiles(path, targets=sample.table(tmp_path)).targets.names == sample.names
    with pytest.raises(InputError, match="repeated"):
        read_profiles(save_cifti(path, values.T, (ScalarAxis(list("abca")), axis)))


def test_a_voxel_listed_twice_is_refused(sample, tmp_path):
    axis = sample.rows()[0][[0, 1, 0]]
    with pytest.raises(InputError, match="lists a voxel twice"):
        read_profiles(save_cifti(tmp_path / "a.dscalar.nii", np.ones((1, 3)), (ScalarAxis(["a"]), axis)))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_large_dconn_is_sliced(tmp_path, axis):
    n, mask = 20000, np.ones((2, 2, 5), bool)
    brain = BrainModelAxis.from_surface(np.arange(n - 20), n, "cortex_left")
    brain += BrainModelAxis.from_mask(mask, THALAMUS, OBLIQUE)
    header = nib.Nifti2Header()
    header.set_data_shape((1, 1, 1, 1, n, n))
    xml = nib.cifti2.Cifti2Header.from_axes((brain, brain)).to_xml()
    header.extensions.append(nib.nifti1.Nifti1Extension("cifti", xml))
    with (tmp_path / "a.dconn.nii").open("wb") as stream:  # 1.6 GB, nearly all of it a hole
        header.write_to(stream)
        stream.seek(int(header["vox_offset"]) + 4 * (n * n - 1))
        stream.write(np.float32(7).tobytes())
    tracemalloc.start()
    scan = read_profiles(tmp_path / "a.dconn.nii", reading=Reading(structure=THALAMUS, seed_axis=axis))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scan.values.nnz == 1 and scan.values[19, 19] == 7 and peak < 100e6


def test_cifti_1_gets_a_conversion_command_that_works(sample, tmp_path, tool):
    old = tmp_path / "old one.dscalar.nii"
    tool("wb_command", "-file-convert", "-cifti-version-convert", sample.dscalar(tmp_path)[0], 1, old)
    with pytest.raises(InputError, match="CIFTI-1") as caught:
        read_profiles(old)
    command = shlex.split(re.search("wb_command.*", str(caught.value))[0])
    tool(*command)
    assert_array_equal(read_profiles(command[-1]).values, sample.counts[sample.mask])


@pytest.mark.parametrize("transpose", [[], ["-transpose"]])
def test_workbenchs_conversion_of_a_dot_reads_like_the_dot(tmp_path, tool, transpose):
    rng, grid = np.random.default_rng(0), Sample.random().sites(tmp_path)  # Workbench wants one grid for both axes
    sample = Sample(
        rng.random(grid.mask.shape) < 0.3, rng.poisson(3, (*grid.mask.shape, 4)), tuple("abcd"), grid.affine
    )
    run, seed, _ = sample.matrix2(tmp_path)
    np.savetxt(tmp_path / "rows.txt", np.loadtxt(run / "coords_for_fdt_matrix2")[:, :3], "%d")
    for name, mask in (("seed", seed), ("regions", tmp_path / "regions.nii.gz")):
        image = nib.load(mask)
        save(tmp_path / f"{name}_mask.nii", image.get_fdata() > 0, image.affine)
        (tmp_path / "list.txt").write_text(f"{'THALAMUS_LEFT' if name == 'seed' else 'OTHER'}\n1 9 9 9 255\n")
        tool(
            "wb_command",
            "-volume-label-import",
            *(tmp_path / f for f in (f"{name}_mask.nii", "list.txt", f"{name}_l.nii")),
        )
    rows = ("-row-voxels", tmp_path / "rows.txt", tmp_path / "seed_l.nii")
    columns = ("-col-voxels", run / "tract_space_coords_for_fdt_matrix2", tmp_path / "regions_l.nii")
    if transpose:
        rows, columns = ("-col-voxels", *rows[1:]), ("-row-voxels", *columns[1:])
    tool(
        "wb_command",
        "-probtrackx-dot-convert",
        run / "fdt_matrix2.dot",
        tmp_path / "a.dconn.nii",
        *rows,
        *columns,
        *transpose,
    )
    ours, theirs = read_profiles(run, seed), read_profiles(tmp_path / "a.dconn.nii")
    assert ours.targets.names == theirs.targets.names
    assert_array_equal(ours.values.toarray(), theirs.values.toarray())


def test_reference_dscalar_has_both_thalami_on_their_sides(shared):
    for side, size, sign in (("left", 1288, -1), ("right", 1248, 1)):
        scan = read_profiles(shared / "cifti/ones.dscalar.nii", reading=Reading(structure=f"thalamus_{side}"))
        assert scan.values.shape == (size, 1) and (scan.values == 1).all() and sign * scan.seed.xyz[:, 0].mean() > 9


def test_reference_dtseries_averaged_over_the_dlabel_is_the_ptseries(shared, tmp_path):
    xyz = nib.gifti.GiftiDataArray(np.full((32492, 3), -1, np.float32), "pointset")
    mesh = nib.GiftiImage(darrays=[xyz, nib.gifti.GiftiDataArray(np.int32([[0, 1, 2]]), "triangle")])
    series, parcellated = (shared / f"cifti/Conte69.MyelinAndCorrThickness.32k_fs_LR.{k}tseries.nii" for k in "dp")
    dlabel = shared / "cifti/Conte69.parcellations_VGD11b.32k_fs_LR.dlabel.nii"
    scan = read_profiles(series, reading=Reading(structure="cortex_left", surface=mesh))
    labels = read_values(dlabel, scan.seed)[:, 0]
    keys = {name: key for key, (name, _) in nib.load(dlabel).header.get_axis(0).label[0].items()}
    axis, known = nib.load(parcellated).header.get_axis(1), nib.load(parcellated).get_fdata()
    right = read_profiles(series, reading=Reading(structure="cortex_right", surface=mesh))
    values, labels = np.vstack([scan.values, right.values]), np.append(labels, read_values(dlabel, right.seed)[:, 0])
    assert_allclose(np.transpose([values[labels == keys[name]].mean(axis=0) for name in axis.name]), known, rtol=1e-4)
    with pytest.raises(InputError, match="neither of its axes"):
        read_seed(parcellated)
