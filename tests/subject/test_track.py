"""`track` on the simulated head, whose zones are known."""

from dataclasses import replace

import nibabel as nib
import nitransforms
import numpy as np
import pytest
from dipy.align.imaffine import AffineRegistration, MutualInformationMetric
from dipy.align.transforms import RigidTransform3D
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import neuroparc
from neuroparc import InputError
from neuroparc.connectivity.diffusion.axes import CORRECTIONS
from neuroparc.connectivity.diffusion.faults import check_axes, check_coverage, check_reach, check_volumes, place
from neuroparc.connectivity.diffusion.fibres import anisotropy
from neuroparc.connectivity.diffusion.images import summarise
from neuroparc.connectivity.diffusion.layout import layout_of
from neuroparc.connectivity.diffusion.regions import counted_labels, plans
from neuroparc.connectivity.diffusion.signal import read_signal
from neuroparc.connectivity.diffusion.tracking import with_scaled_bvals
from neuroparc.io.freesurfer import THALAMI, read_segmentation, regions
from neuroparc.io.gradients import read_diffusion
from neuroparc.io.profiles import read_profiles
from neuroparc.simulation.head import PROTOCOLS, ZONES, Head

MOTION = nib.affines.from_matvec(Rotation.from_rotvec([20, -8, 12], degrees=True).as_matrix(), [40, -25, 60])
MIRROR = np.diag([-1, 1, 1, 1])


@pytest.fixture(scope="module")
def head():
    return Head(3)


@pytest.fixture(scope="module")
def acquisition(head):
    """A low-quality scan, far from the segmentation."""
    return head.scan(PROTOCOLS["lq"], MOTION)


@pytest.fixture(scope="module")
def dwi(acquisition, tmp_path_factory):
    return acquisition.save(tmp_path_factory.mktemp("head") / "dwi")


@pytest.fixture(scope="module")
def tracking(head, dwi):
    return neuroparc.track(dwi, dwi.parent / "out", segmentation=head.segmentation, streamlines=100)


@pytest.fixture(scope="module")
def segmentation(head):
    return read_segmentation(head.segmentation)


@pytest.fixture(scope="module")
def summary(dwi):
    return summarise(read_diffusion(dwi))


def at_seed(image, seed):
    ijk = np.rint(nib.affines.apply_affine(np.linalg.inv(image.affine), seed.xyz)).astype(int)
    return np.asarray(image.dataobj)[tuple(ijk.T)]


def recoded(head, change):
    return read_segmentation(nib.Nifti1Image(change(np.asarray(head.segmentation.dataobj)), head.segmentation.affine))


def gap(first, second):
    """The largest distance between where two transforms take points 40 mm from the thalami."""
    points = (0, -18, 6) + 40 * np.vstack([np.eye(3), -np.eye(3)])
    return np.linalg.norm(nib.affines.apply_affine(first - second, points), axis=1).max()


@pytest.mark.parametrize(("side", "code", "other"), [("left", 10, "Right"), ("right", 49, "Left")])
def test_streamlines_find_the_true_zones_and_the_other_sides_cerebellum(head, tracking, side, code, other):
    profiles = tracking.profiles[side]
    assert profiles.flags == () and "motion or distortion" in profiles.caveats[0]
    assert (at_seed(head.segmentation, profiles.seed) == code).all()
    assert len(profiles.seed) == np.sum(head.segmentation.get_fdata() == code)
    totals = profiles.values @ (np.array(profiles.targets.zones)[:, None] == ZONES)
    truth = at_seed(head.zones, profiles.seed)
    assert np.mean(totals.argmax(axis=1) + 1 == truth) > 0.6
    cerebellar = profiles.values[:, profiles.targets.names.index(f"{other}-Cerebellum-White-Matter")]
    means = {zone: cerebellar[truth == number + 1].mean() for number, zone in enumerate(ZONES)}
    assert means["motor"] > 1.5 * max(means["prefrontal"], means["parietal"], means["occipital"])


def test_the_folder_holds_the_profiles_the_anatomy_and_the_transform(head, dwi, tracking):
    folder, expected = dwi.parent / "out", tracking.profiles["right"]
    found = read_profiles(folder / "right" / "profiles.nii.gz", folder / "right" / "seed.nii.gz")
    assert_array_equal(found.values, expected.values)
    assert (found.method, found.caveats, found.targets.zones) == (
        expected.method,
        expected.caveats,
        expected.targets.zones,
    )
    pull = nitransforms.linear.load(folder / "from-segmentation_to-scan_xfm.txt", fmt="itk").matrix
    assert gap(np.linalg.inv(pull), MOTION) < 0.7
    b0, codes = nib.load(folder / "b0.nii.gz"), head.segmentation.get_fdata()
    to_b0 = np.linalg.solve(b0.affine, head.segmentation.affine)
    ventricle, white = (np.rint(nib.affines.apply_affine(to_b0, np.argwhere(codes == c))).astype(int) for c in (4, 2))
    assert b0.get_fdata()[tuple(ventricle.T)].mean() > 1.5 * b0.get_fdata()[tuple(white.T)].mean()


def test_dipys_registration_agrees(head, summary, tracking):
    tissue = np.unique(head.segmentation.get_fdata()[::2, ::2, ::2], return_inverse=True)
    kinds = np.unique([regions()[code].tissue if code else "" for code in tissue[0]], return_inverse=True)[1]
    start = MOTION @ nib.affines.from_matvec(np.eye(3), [3, -2, 2])
    search = AffineRegistration(
        metric=MutualInformationMetric(nbins=16), level_iters=[25], sigmas=[0], factors=[1], verbosity=0
    )
    found = search.optimize(
        *(kinds[tissue[1]].astype(float), summary.b0, RigidTransform3D(), None),
        static_grid2world=head.segmentation.affine @ np.diag([2, 2, 2, 1]),
        moving_grid2world=summary.grid.affine,
        starting_affine=start,
    )
    assert gap(found.affine, tracking.transform) < 1.5


def test_another_storage_a_trace_image_and_b5_give_the_same_counts(head, acquisition, tracking, tmp_path):
    data = acquisition.image.get_fdata(dtype=np.float32) * 1e-3
    data = np.concatenate([data, data[..., 1:].mean(axis=3, keepdims=True)], axis=3)
    image = nib.Nifti1Image(data, acquisition.image.affine).as_reoriented([[1, -1], [2, 1], [0, 1]])
    image.dataobj[0, 0, 1, 3] = 1e9
    x, y, z = np.column_stack([acquisition.bvecs, np.zeros(3)]) * np.linspace(0.7, 1.3, 14)
    stored = replace(acquisition, image=image, bvals=np.r_[5, [1000] * 13], bvecs=np.array([-z, -x, y]))
    conformed = head.segmentation.as_reoriented([[0, 1], [2, 1], [1, 1]])
    conformed = nib.MGHImage(np.asarray(conformed.dataobj), conformed.affine)
    found = neuroparc.track(stored.save(tmp_path / "dwi"), segmentation=conformed, seed_value=10, streamlines=100)
    assert list(found.profiles) == ["left"]
    ours, expected = found.profiles["left"], tracking.profiles["left"]
    assert_allclose(ours.seed.xyz, expected.seed.xyz)
    assert np.corrcoef(ours.values.ravel(), expected.values.ravel())[0, 1] > 0.98


def test_an_output_that_is_not_ours_is_refused_before_the_work(head, dwi, tmp_path):
    (tmp_path / "b0.nii.gz").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        neuroparc.track(dwi, tmp_path, segmentation=head.segmentation)
    assert (tmp_path / "b0.nii.gz").read_text() == "mine"


def test_another_scan_of_the_same_person_does_not_replace_the_first(head, dwi, tracking, tmp_path):
    other = head.scan(PROTOCOLS["lq"]).save(tmp_path / "dwi")
    with pytest.raises(InputError, match="another scan"):
        neuroparc.track(other, dwi.parent / "out", segmentation=head.segmentation)


@pytest.mark.parametrize("options", [{"streamlines": 0}, {"streamlines": 10**9}, {"voxel_size": float("nan")}])
def test_impossible_settings_are_refused(head, dwi, options):
    with pytest.raises(InputError, match="Give a"):
        neuroparc.track(dwi, segmentation=head.segmentation, **options)


@pytest.mark.parametrize(
    "name", ["", "flip x", "flip y", "flip z", "exchange x and y", "flip z, then exchange y and z"]
)
def test_wrong_gradient_axes_are_refused_with_their_correction(dwi, acquisition, segmentation, tmp_path, name):
    np.savetxt(tmp_path / "bvec", CORRECTIONS[name].T @ acquisition.bvecs)
    scan = read_diffusion(dwi, bvec=tmp_path / "bvec")
    signal = read_signal(scan, segmentation, MOTION)
    tensors = anisotropy(signal.values, signal.vectors, scan.bvals[1:], scan.shells)
    if not name:
        assert check_axes(scan, signal, tensors) == ()
        return
    with pytest.raises(InputError, match=f"correction: {name}\\."):
        check_axes(scan, signal, tensors)


def test_a_corrections_name_says_what_it_does():
    assert (CORRECTIONS["flip z, then exchange y and z"] @ [1, 2, 3]).tolist() == [1, -3, 2]
    assert (CORRECTIONS["flip x, then put the axes in the order y, z, x"] @ [1, 2, 3]).tolist() == [2, 3, -1]


def test_shuffled_vectors_are_refused(dwi, segmentation):
    scan = read_diffusion(dwi)
    signal = read_signal(scan, segmentation, MOTION)
    tensors = anisotropy(signal.values, np.roll(signal.vectors, 5, axis=0)[::-1], scan.bvals[1:], scan.shells)
    with pytest.raises(InputError, match="onvert the scan again"):
        check_axes(scan, signal, tensors)


def test_short_vectors_are_a_weaker_shell_only_if_their_volumes_are_brighter(dwi, summary):
    short = np.arange(13) % 2 == 1
    scan = replace(read_diffusion(dwi), lengths=np.where(short, np.sqrt(0.5), 1))
    assert with_scaled_bvals(scan, summary) is scan
    brighter = replace(summary, brightness=summary.brightness * np.where(short, 1.4, 1))
    assert_allclose(with_scaled_bvals(scan, brighter).bvals, [0, *[500, 1000] * 6])


def test_volumes_that_contradict_their_b_values_are_refused(dwi, summary):
    scan = read_diffusion(dwi)
    for brightness, message in (
        (summary.brightness[::-1], "volume 1 .* has b = 0"),
        (summary.brightness[[*range(12), 0]], "volume 13 .* as bright"),
        (summary.brightness * (np.arange(13) != 4), "volume 5 .* empty"),
    ):
        with pytest.raises(InputError, match=message):
            check_volumes(scan, replace(summary, brightness=brightness))


def placed(summary, segmentation, change, aligned=False):
    moved = replace(summary, grid=replace(summary.grid, affine=change @ summary.grid.affine))
    return place("dwi", moved, segmentation, aligned=aligned)


def test_a_head_that_lies_on_its_side_is_found(summary, segmentation):
    turn = nib.affines.from_matvec(Rotation.from_rotvec([0, 10, 120], degrees=True).as_matrix())
    fit, flags = placed(summary, segmentation, turn)
    assert gap(fit.transform, turn @ MOTION) < 0.7 and flags == ()


def test_a_false_claim_of_alignment_is_flagged_or_refused(summary, segmentation):
    fit, flags = placed(
        summary, segmentation, nib.affines.from_matvec(np.eye(3), [0, 7, 0]) @ np.linalg.inv(MOTION), True
    )
    assert_array_equal(fit.transform, np.eye(4))
    assert "about 7 mm" in flags[0]
    with pytest.raises(InputError, match="Leave out --aligned"):
        placed(summary, segmentation, np.eye(4), True)


def test_a_mirrored_scan_is_refused(summary, segmentation):
    with pytest.raises(InputError, match="mirror image"):
        placed(summary, segmentation, MIRROR)


def test_another_persons_segmentation_is_flagged(summary):
    assert "another person's" in placed(summary, read_segmentation(Head(5).segmentation), np.eye(4))[1][0]


def test_a_scan_of_noise_cannot_be_registered(summary, segmentation):
    b0, mean, spread = np.random.default_rng(0).random((3, *summary.grid.shape), np.float32)
    with pytest.raises(InputError, match="registration failed"):
        placed(replace(summary, b0=b0, mean=mean, spread=spread), segmentation, np.eye(4))


def test_a_scan_that_misses_the_cortex_or_the_seed_is_flagged_or_refused(summary, segmentation, tracking):
    def covering(slices):
        clipped = replace(summary, mean=summary.mean * np.isin(np.arange(summary.grid.shape[2]), slices))
        return check_coverage("dwi", clipped, segmentation, MOTION, "left", tracking.profiles["left"].seed)

    assert "motor cortex" in covering(range(39)).flags[0]
    assert "cerebellum" in covering(range(13, 60)).caveats[0]
    for slices, message in ((range(32), "motor cortex"), (range(26, 60), "left seed")):
        with pytest.raises(InputError, match=message):
            covering(slices)
    assert "50% of the seed" in check_reach(np.array([[0, 0], [0, 3]]))[0]


def test_segmentations_that_cannot_serve_are_refused(head, segmentation):
    for change, message in (
        (lambda codes: codes[::-1], "mirrored"),
        (lambda codes: np.where(codes > 1000, 3, codes), "none of FreeSurfer's cortical regions"),
        (lambda codes: np.where(np.isin(codes, (2, 41)), 0, codes), "no white matter"),
        (
            lambda codes: np.where(codes % 1000 > 20, codes + 100 * (codes > 1000), codes).astype(np.int16),
            "another atlas",
        ),
        (lambda codes: np.where(codes == 49, 41, codes), r"no label 49 \(Right-Thalamus\)"),
        (lambda codes: np.where(np.isin(codes, THALAMI), 59 - codes, codes), "other hemisphere"),
    ):
        with pytest.raises(InputError, match=message):
            plans(recoded(head, change), THALAMI, 2.0)


def test_a_missing_zone_is_flagged(head):
    assert layout_of(recoded(head, lambda codes: codes * (codes != 2022))).flags == (
        "The segmentation has no right sensory cortex.",
    )


def test_each_atlas_has_its_whole_list_of_targets(head, segmentation):
    def names(found):
        return plans(found, THALAMI, 2.0)["left"].targets.names

    dkt = names(segmentation)
    assert len(dkt) == 31 + 12 and not {"Left-Thalamus", "Right-Putamen", "ctx-rh-precentral"} & set(dkt)
    assert (
        names(
            recoded(head, lambda codes: np.select([codes == 1034, codes == 10, codes == 2], [1030, 8129, 3024], codes))
        )
        == dkt
    )
    assert set(names(recoded(head, lambda codes: np.where(codes == 2034, 2001, codes)))) - set(dkt) == {
        f"ctx-lh-{name}" for name in ("bankssts", "frontalpole", "temporalpole")
    }
    by_group = {region.group: code for code, region in reversed(regions().items()) if region.atlas == "destrieux"}
    table = np.arange(3000, dtype=np.int16)
    for code in segmentation.codes[segmentation.codes > 1000]:
        table[code] = by_group[regions()[code].group]
    assert len(names(recoded(head, table.take))) == 74 + 12


def test_the_front_bank_of_destrieuxs_central_sulcus_counts_as_precentral():
    codes = np.broadcast_to(np.array([11128, 11146, 11146, 11146, 11146, 11129], np.int16)[:, None], (2, 6, 2))
    found = read_segmentation(nib.Nifti1Image(codes, np.eye(4)))
    line = found.codes[counted_labels(found)[16, :, 16]]
    assert line[line > 0].tolist() == [11128, 11146, 11146, 11129, 11129, 11129]


def test_another_seed_takes_its_side_and_a_midline_one_is_divided(segmentation):
    (putamen,) = plans(segmentation, [51], 1.0).values()
    assert "Right-Thalamus" in putamen.targets.names and "Right-Putamen" not in putamen.targets.names
    assert putamen.seed.xyz[:, 0].min() > 10 and putamen.seed.sizes[0] == pytest.approx(1)
    halves = plans(segmentation, [16], 2.0)
    assert halves["left"].seed.xyz[:, 0].mean() < -3 and halves["right"].seed.xyz[:, 0].mean() > 3
