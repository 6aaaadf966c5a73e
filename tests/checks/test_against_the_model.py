"""An atlas, known labels, sizes and flags, as `parcellate` meets them."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_erosion, gaussian_filter

import neuroparc
from neuroparc import InputError
from neuroparc.checks.evidence import check_scan_share
from neuroparc.checks.priors import BACKGROUND, check_atlas, check_known
from neuroparc.checks.sizes import Sizes, check_sizes
from neuroparc.data.geometry import Seed
from neuroparc.data.labels import label_table
from neuroparc.io.cohort import read_cohort, read_subject
from neuroparc.numerics.without_scipy import log_softmax, softmax


@pytest.fixture(scope="module")
def scan(unseen):
    return read_subject(read_cohort(unseen / "cohort.tsv")[0]).low


def image(scan, values, move=0):
    seed = scan.profiles.seed
    return nib.Nifti1Image(np.roll(seed.unmask(values.astype(np.float32)), move, axis=1), seed.grid.affine)


def reasons(model, scan, **options):
    return " ".join(neuroparc.parcellate(model, scan.profiles, **options).quality.reasons)


def test_an_atlas_must_be_in_order_and_in_place(model, scan):
    atlas = scan.labels[:, None] == np.arange(1, 7)
    assert not reasons(model, scan, atlas=image(scan, atlas))
    assert "registration" in reasons(model, scan, atlas=image(scan, atlas, move=3))
    with pytest.raises(InputError, match="out of order"):
        reasons(model, scan, atlas=image(scan, atlas[:, ::-1]))
    with pytest.raises(InputError, match="looks like a mask"):
        reasons(model, scan, atlas=image(scan, np.ones_like(atlas)))


def test_an_atlas_that_fades_at_its_edge_passes_only_in_place(model, scan):
    sharp = image(scan, scan.labels[:, None] == np.arange(1, 7))
    blurred = gaussian_filter(sharp.get_fdata(), (1, 1, 1, 0), mode="constant")
    assert not reasons(model, scan, atlas=nib.Nifti1Image(blurred, sharp.affine))
    for move in ((6, 0, 0), (0, 0, -6)):
        affine = nib.affines.from_matvec(np.eye(3), move) @ sharp.affine
        assert "registration" in reasons(model, scan, atlas=nib.Nifti1Image(blurred, affine))


def test_an_atlas_of_which_only_the_skirt_is_in_the_seed_is_flagged(scan):
    seed, names = scan.profiles.seed, [BACKGROUND, "vim"]
    vim = np.exp(-np.square(seed.xyz - seed.xyz.mean(axis=0)).sum(axis=1) / 20) / 2

    def check(given):
        return check_atlas(np.c_[1 - given, given], given, np.c_[1 - vim, vim], seed, names, "atlas.nii")

    assert not check(vim) and "only 10% of their probability" in check(vim / 10)[0]


def test_the_real_vim_atlas_passes_but_not_when_moved_nor_the_thalamus_mask(shared):
    *training, row = read_cohort(shared / "hcp-vim" / "cohort.tsv")
    model, scan = neuroparc.train(training, label_threshold=0), read_subject(row, label_threshold=0).high
    assert not reasons(model, scan, atlas=row.atlas)
    assert "mm from where" in reasons(model, scan, atlas=image(scan, scan.atlas, move=5))
    whole = nib.load(row.atlas)
    below_the_seed = nib.Nifti1Image(np.roll(whole.get_fdata(), -8, axis=2), whole.affine)
    assert "registration" in reasons(model, scan, atlas=below_the_seed)
    with pytest.raises(InputError, match="looks like a mask"):
        reasons(model, scan, atlas=row.seed)


def test_honest_corrections_pass_and_other_numbering_does_not(model, scan):
    result = neuroparc.parcellate(model, scan.profiles)

    def flagged(known):
        (rows,) = np.nonzero(known)
        return bool(check_known(rows, known[rows] - 1, result.probabilities, model.class_names, "known.nii"))

    wrong, some = result.labels != scan.labels, np.arange(len(scan.labels)) % 25 == 0
    assert not any(map(flagged, [scan.labels * wrong, scan.labels * wrong * (np.cumsum(wrong) <= 4), scan.labels]))
    assert flagged(1 * (scan.labels == 4))
    assert flagged(1 * (scan.labels == 5) * (np.cumsum(scan.labels == 5) <= 6))
    assert "label values" in reasons(model, scan, known=image(scan, (scan.labels % 6 + 1) * some))
    with pytest.raises(InputError, match="looks like a mask"):
        reasons(model, scan, known=image(scan, scan.labels > 0))


def test_an_eroded_seed_is_flagged(model, subjects):
    scan = subjects[0].low
    seed = scan.profiles.seed
    inner = binary_erosion(seed.unmask(np.ones(len(seed))))
    eroded = replace(
        scan.profiles, seed=Seed.of_mask(seed.grid, inner), values=scan.profiles.values[inner[tuple(seed.index.T)]]
    )
    assert "eroded" in reasons(model, replace(scan, profiles=eroded))


def test_seed_limits_narrow_with_more_people_and_cover_the_training_seeds():
    no_labels, seeds = np.zeros((1, 0)), list(np.geomspace(8400, 12600, 15))
    assert 7164 < Sizes.of(seeds, 15, no_labels).least_seed < 8000
    assert Sizes.of([*seeds, 7200], 16, no_labels).least_seed < 7164
    assert Sizes.of([9200, 8300], 2, no_labels).least_seed < 6200


def test_a_structure_of_unusual_size_is_named(scan):
    seed = scan.profiles.seed
    sizes = Sizes.of([seed.sizes.sum()], 1, np.array([[0.02]]))
    for share, expected in ((0.03, []), (0.5, ["structure takes 50%"])):
        found = check_sizes(sizes, seed, 1, label_table([1]), np.arange(len(seed)) < share * len(seed)).reasons
        assert [reason[:19] for reason in found] == expected


def test_a_scans_flags_and_caveats_and_the_models_reach_the_result(model, scan):
    profiles = replace(scan.profiles, flags=("Odd.",), caveats=("Rough.",))
    quality = neuroparc.parcellate(replace(model, caveats=("Untested.",)), profiles).quality
    assert (quality.reasons, quality.caveats) == (("Odd.",), ("Rough.", "Untested."))


def test_options_are_never_ignored_with_profiles_in_memory(model, scan):
    with pytest.raises(TypeError, match="qualty"):
        reasons(model, scan, qualty="low")
    with pytest.raises(InputError, match="in memory"):
        reasons(model, scan, seed_value=10)


def test_recalibrating_an_atlas_is_no_evidence_from_the_scan():
    rng = np.random.default_rng(0)
    atlas = softmax(2 * rng.normal(size=(500, 3)))
    sharper = 1.7 * np.log(atlas) + [0, 1, -0.5]
    ignored = check_scan_share(log_softmax(sharper), [atlas], supplied=False)
    assert ignored.measures["scan_share"] == 0 and "repeats the atlas" in ignored.reasons[0]
    supplied = check_scan_share(log_softmax(sharper), [atlas], supplied=True)
    assert not supplied.flagged and "repeats the atlas" in supplied.caveats[0]
    assert not check_scan_share(log_softmax(sharper + rng.normal(size=(500, 3))), [atlas], supplied=False).flagged
