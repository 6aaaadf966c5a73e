import nibabel as nib
import numpy as np
import pytest
from nibabel import cifti2

import neuroparc
from neuroparc import InputError, profiles
from neuroparc.errors import InputWarning
from neuroparc.io.maps import read_labels, read_seed
from neuroparc.io.profiles import read_profiles
from neuroparc.io.series import read_confounds


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return neuroparc.simulate(tmp_path_factory.mktemp("fmri"), fmri=True, subjects=4, voxel_size=3, targets=12).parent


@pytest.fixture(scope="module")
def run(study):
    """The first subject's files, and the series with a line and the confounds regressed out."""
    files = {"seed": study / "sub-01/seed.nii.gz", "confounds": study / "sub-01/confounds.tsv"}
    bold = nib.load(study / "sub-01/bold.nii.gz")
    data = bold.get_fdata()
    design = np.column_stack([np.vander(np.arange(200.0), 2), np.loadtxt(files["confounds"], skiprows=1)])
    return bold, files, data - data @ np.linalg.pinv(design).T @ design.T


def z(series):
    return (series - series.mean(axis=-1, keepdims=True)) / series.std(axis=-1, keepdims=True)


def test_correlation_equals_numpys_partial_correlation(study, run):
    _, files, clean = run
    scan, regions = (
        read_profiles(study / "sub-01/hq.nii.gz", files["seed"]),
        nib.load(study / "regions.nii.gz").get_fdata(),
    )
    courses = np.array([clean[regions == value].mean(axis=0) for value in range(1, 13)])
    assert (scan.signed, scan.method, scan.targets.names[0]) == (True, "correlation", "superiorfrontal_1")
    np.testing.assert_allclose(scan.values, z(clean[tuple(scan.seed.index.T)]) @ z(courses).T / 200, atol=2e-4)


def test_dual_regression_equals_two_least_squares_fits(study, run):
    bold, files, clean = run
    scan, maps = profiles(bold, maps=study / "maps.nii.gz", **files), nib.load(study / "maps.nii.gz").get_fdata()
    courses = np.linalg.lstsq(maps.reshape(-1, 6), clean.reshape(-1, 200))[0]
    np.testing.assert_allclose(
        scan.values, np.linalg.lstsq(z(courses).T, z(clean[tuple(scan.seed.index.T)]).T)[0].T, atol=2e-4
    )


def test_spatial_retrieval_is_sparse_and_finds_the_sources_better(study, run):
    bold, files, _ = run
    plain, sparse = (profiles(bold, maps=study / "maps.nii.gz", method=m, **files) for m in (None, "spatial-sparse"))
    truth = read_labels(study / "sub-01/labels.nii.gz", plain.seed) - 1
    assert sparse.values.min() == 0 and np.mean(sparse.values > 0) < 0.4
    assert np.mean(sparse.values.argmax(axis=1) == truth) > np.mean(plain.values.argmax(axis=1) == truth) > 0.6


def test_a_low_pass_filter_removes_fast_noise(study, run):
    bold, files, _ = run
    plain, slow = (
        profiles(bold, target_atlas=study / "regions.nii.gz", **files, **f) for f in ({}, {"low_pass": 0.08, "tr": 2})
    )
    assert slow.values.max(axis=1).mean() > 1.3 * plain.values.max(axis=1).mean()


@pytest.mark.parametrize("by", ["target_atlas", "maps"])
def test_cifti_with_targets_on_a_surface_gives_the_same_values(study, run, cli, tmp_path, by):
    bold, files, _ = run
    seed, regions = nib.load(files["seed"]).get_fdata() > 0, nib.load(study / "regions.nii.gz").get_fdata()
    n, data = int((regions > 0).sum()), bold.get_fdata()
    cortex = cifti2.BrainModelAxis.from_surface(np.arange(n), n + 5, "cortex_left")
    brain = cortex + cifti2.BrainModelAxis.from_mask(seed, "thalamus_left", bold.affine)
    series = np.vstack([data[regions > 0], data[seed]]).T.astype(np.float32)
    nib.Cifti2Image(series, (cifti2.SeriesAxis(0, 2, 200), brain)).to_filename(tmp_path / "a.dtseries.nii")
    volume = study / ("maps.nii.gz" if by == "maps" else "regions.nii.gz")
    values = nib.load(volume).get_fdata()[regions > 0].reshape(n, -1).T
    nib.Cifti2Image(values, (cifti2.ScalarAxis([""] * len(values)), cortex)).to_filename(tmp_path / "t.dscalar.nii")
    options = {by: tmp_path / "t.dscalar.nii", "structure": "thalamus_left", "confounds": files["confounds"]}
    profiles(tmp_path / "a.dtseries.nii", tmp_path / "p.dscalar.nii", **options)
    expected = profiles(bold, **{by: volume}, **files)
    np.testing.assert_allclose(read_profiles(tmp_path / "p.dscalar.nii").values, expected.values, atol=1e-5)


def test_confounds_are_read_as_fmriprep_and_fsl_write_them(tmp_path):
    (tmp_path / "a.tsv").write_text("csf\ttrans_x\tTrans_X_derivative1\n9\t1\tn/a\n8\t2\t1\n7\t5\t3\n")
    (tmp_path / "a.par").write_text("1  2e0  \n2  1  \n5  3  \n")
    expected = [[1, 2], [2, 1], [5, 3]]
    assert read_confounds(tmp_path / "a.tsv", ["trans_*"]).tolist() == expected
    assert read_confounds(tmp_path / "a.par").tolist() == expected
    assert read_confounds(tmp_path / "a.tsv").shape == (3, 3)
    with pytest.raises(InputError, match="no column rot_x"):
        read_confounds(tmp_path / "a.tsv", ["csf,rot_x"])


def test_voxels_without_signal_are_zero_and_reported(study, run):
    bold, files, _ = run
    data, seed = bold.get_fdata().copy(), read_seed(files["seed"])
    data[tuple(seed.index[:3].T)] = 800.1
    data[nib.load(study / "regions.nii.gz").get_fdata() == 1] = np.nan
    with pytest.warns(InputWarning) as caught:
        scan = profiles(nib.Nifti1Image(data, bold.affine), target_atlas=study / "regions.nii.gz", **files)
    assert "superiorfrontal_1" in str(caught[0].message) and "3 seed voxels" in str(caught[1].message)
    assert not scan.values[:3].any() and not scan.values[:, 0].any() and scan.values[3:, 1:].all()


def test_bad_input_is_refused_with_its_cause(study, run):
    bold, files, _ = run
    maps, broken = nib.load(study / "maps.nii.gz"), bold.get_fdata().copy()
    broken[tuple(read_seed(files["seed"]).index[0])] = np.nan
    for source, options, cause in [
        (bold.slicer[..., :150], {}, "200 rows, but .* 150 volumes"),
        (bold.slicer[..., :12], {"confounds": None}, "needs 16"),
        (nib.Nifti1Image(broken, bold.affine), {}, "NaN"),
        (bold, {"maps": maps.slicer[1:]}, "grid"),
        (bold, {"maps": nib.Nifti1Image(maps.get_fdata()[..., [0, 1, 0]], maps.affine)}, "mix of the others"),
        (bold, {"maps": None}, "no targets"),
        (bold, {"high_pass": 0.01}, "--tr"),
        (bold, {"low_pass": 1, "tr": 2}, "0.25 Hz"),
        (bold, {"seed": None}, "--seed"),
    ]:
        with pytest.raises(InputError, match=cause):
            profiles(source, **{"maps": maps} | files | options)


def test_functional_profiles_train_and_parcellate(study):
    table = (study / "cohort.tsv").read_text().splitlines()
    (study / "three.tsv").write_text("\n".join(table[:-1]))
    result = neuroparc.parcellate(
        neuroparc.train(study / "three.tsv"), study / "sub-04/hq.nii.gz", seed=study / "sub-04/seed.nii.gz"
    )
    found = result
    assert np.mean(found.labels == read_labels(study / "sub-04/labels.nii.gz", found.seed)) > 0.75


def test_one_confound_may_be_named_without_a_list(study, run):
    bold, files, _ = run
    alone, listed, every = (
        profiles(bold, target_atlas=study / "regions.nii.gz", confound=chosen, **files).values
        for chosen in ("motion", ["motion"], ())
    )
    assert np.array_equal(alone, listed) and not np.allclose(alone, every, atol=1e-3)
