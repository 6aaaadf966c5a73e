import json
import shutil
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import neuroparc
from neuroparc.checks.cohort import vet
from neuroparc.checks.people import identify
from neuroparc.checks.reference import TypicalScan, left_out
from neuroparc.checks.sketch import Sketch, mirror_lines
from neuroparc.cli import main
from neuroparc.cohort.evaluate import _as_people, _plan
from neuroparc.data.mirror import mirror_subject
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.cohort import read_cohort, read_subject


def vetted(subjects):
    return vet(subjects, "cohort.tsv")


@pytest.fixture(scope="module")
def five(subjects):
    return [replace(subject, high=None) for subject in subjects[:5]]


def with_values(subject, values):
    return replace(subject, low=replace(subject.low, profiles=replace(subject.low.profiles, values=values)))


def with_labels(subject, labels):
    return replace(subject, low=replace(subject.low, labels=labels))


def test_a_sound_cohort_is_kept_whole(subjects):
    cohort = vetted(subjects)
    assert cohort.findings == cohort.caveats == ()
    assert [subject.name for subject in cohort.subjects if subject.high and subject.low] == [s.name for s in subjects]


@pytest.mark.parametrize(
    "damage",
    [
        lambda v, seed: v[mirror_lines(seed, 0)],
        lambda v, seed: np.random.default_rng(0).permutation(v),
        lambda v, seed: v * (np.arange(len(v)) < 0.7 * len(v))[:, None],
        lambda v, seed: v[:, ::-1],
    ],
)
def test_a_broken_scan_is_named_and_changes_no_limit(five, damage):
    scan = five[0].low.profiles
    cohort, without = vetted([with_values(five[0], damage(scan.values, scan.seed)), *five[1:]]), vetted(five[1:])
    (finding,) = cohort.findings
    assert "sub-01 is left out" in finding and len(cohort.subjects) == 4
    assert cohort.references["low"].usual == without.references["low"].usual
    assert cohort.references["low"].spread == without.references["low"].spread


@pytest.mark.parametrize(
    "damage",
    [
        lambda v, seed: v % 6 + 1,
        lambda v, seed: v + 10,
        lambda v, seed: v[mirror_lines(seed, 0)],
        lambda v, seed: np.random.default_rng(0).permutation(v),
        lambda v, seed: v * (np.arange(len(v)) < 0.7 * len(v)),
    ],
)
def test_broken_labels_are_named_and_left_out(five, damage):
    cohort = vetted([with_labels(five[0], damage(five[0].low.labels, five[0].low.profiles.seed)), *five[1:]])
    (finding,) = cohort.findings
    assert "labels of sub-01 are left out" in finding
    assert cohort.subjects[0].low.labels is None and cohort.values.tolist() == [1, 2, 3, 4, 5, 6]


def test_of_two_who_disagree_neither_is_dropped_and_every_result_will_say_so(five):
    cohort = vetted([with_labels(five[0], 7 - five[0].low.labels), five[1]])
    assert all(subject.low.labels is not None for subject in cohort.subjects)
    assert "disagree" in cohort.caveats[0]


@pytest.mark.parametrize("n", [1, 5])
def test_a_stray_voxel_is_no_class(five, n):
    labels = five[0].low.labels.copy()
    labels[0] = 77
    cohort = vetted([with_labels(five[0], labels), *five[1:n]])
    assert "Label 77" in cohort.findings[0] and "sub-01" in cohort.findings[0]
    assert_array_equal(cohort.subjects[0].low.labels, five[0].low.labels)
    assert any("untested" in caveat for caveat in cohort.caveats) == (n == 1)


def test_atlases_out_of_order_are_refused_before_training(five):
    reverse = [replace(s, low=replace(s.low, atlas=1.0 * (s.low.labels[:, None] == range(6, 0, -1)))) for s in five]
    with pytest.raises(InputError, match=r"atlas of sub-01.*out of order"):
        vetted(reverse)


def test_a_copy_is_known_however_it_is_scaled_and_stored(cohort):
    first, second = read_cohort(cohort / "cohort.tsv")[:2]

    def turned(path, scale=1):
        image = nib.load(path).as_reoriented([[2, -1], [0, 1], [1, -1]])
        return nib.Nifti1Image(image.get_fdata() * scale, image.affine)

    copy = {"subject": "other", "seed": turned(first.seed), "lq": turned(first.lq, 0.37)}
    named, copies = identify([read_subject(row) for row in (first, second, *read_cohort([copy]))])
    assert [subject.name for subject in named] == [first.subject, second.subject, first.subject]
    assert copies == {2: 0}


def test_a_copy_is_left_out_and_one_scan_as_both_qualities_is_refused(five):
    cohort = vetted([*five, replace(five[1], name="again")])
    assert len(cohort.subjects) == 5 and "again has the same scans as sub-02" in cohort.findings[0]
    with pytest.raises(InputError, match="only one of hq and lq"):
        vetted([replace(five[0], high=five[0].low)])


def test_no_fold_trains_on_the_person_that_it_tests(five):
    names = "001", "b", "b", "c"
    training = [replace(subject, name=name) for subject, name in zip(five, names, strict=False)]
    tested = [replace(five[4], name="1"), replace(five[1], name="copy of b"), replace(five[2], name="b")]
    with pytest.warns(InputWarning, match="one person"):
        training, tested = _as_people(training, tested)
    assert _plan(training, tested, 4, "cohort.tsv") == [([1, 2, 3], [0]), ([0, 3], [1, 2])]


def test_each_person_is_left_out_whole(scans):
    sketches, people = [Sketch.of(scan, np.arange(36)) for scan in scans[:5]], "abacb"
    for i, found in left_out(sketches, people):
        expected = TypicalScan.of([sketch for sketch, who in zip(sketches, people, strict=True) if who != people[i]])
        for name in ("maps", "correlation", "strength"):
            assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


def test_nothing_of_a_lone_low_quality_scan_is_in_the_references(subjects):
    high = [replace(subject, low=None) for subject in subjects[:4]]
    one, other = (vetted([*high, replace(subject, high=None)]).references["low"] for subject in subjects[4:6])
    assert one.usual == other.usual
    for name in ("maps", "correlation", "strength"):
        assert_array_equal(getattr(one.template, name), getattr(other.template, name))
    own_strengths = [Sketch.of(subject.high.profiles, one.groups).strength for subject in high]
    assert not np.isin(one.template.strength, own_strengths).any()


def test_the_flags_of_labels_travel_through_a_saved_model_without_names(cohort, tmp_path):
    row = read_cohort(cohort / "cohort.tsv")[0]
    shutil.copy(row.labels, tmp_path / "own_dseg.nii.gz")
    verdict = {"Reasons": ["Nothing connects to motor in /data/smith/lq.nii.gz."], "Caveats": ["Few targets."]}
    (tmp_path / "own_dseg.json").write_text(json.dumps({"Quality": verdict}))
    with pytest.warns(InputWarning, match="sub-01 is flagged.*motor"):
        model = neuroparc.train([replace(row, hq=None, labels=tmp_path / "own_dseg.nii.gz")])
    said = " ".join(neuroparc.parcellate(model.save(tmp_path / "m.npz"), row.lq, seed=row.seed).quality.caveats)
    assert all(words in said for words in ("Nothing connects to motor", "Few targets", "untested"))
    assert "smith" not in said and "sub-01" not in said


def test_inspect_says_what_train_would(cohort, tmp_path):
    rows = [
        f"{n}\t{cohort}/sub-0{i}/seed.nii.gz\t{cohort}/sub-0{i}/lq.nii.gz\t{cohort}/sub-0{i}/labels.nii.gz"
        for n, i in zip("abc", "121", strict=True)
    ]
    (tmp_path / "cohort.tsv").write_text("\n".join(["subject\tseed\tlq\tlabels", *rows]))
    assert neuroparc.inspect(tmp_path / "cohort.tsv").warnings == ["c has the same scans as a, and is left out."]


@pytest.mark.parametrize(("forward_mm", "left_out"), [(6, False), (14, True)])
def test_a_small_structure_is_judged_by_distance_and_not_by_overlap(five, forward_mm, left_out):
    def with_nucleus(subject, y):
        xyz = subject.low.profiles.seed.xyz
        return with_labels(subject, 1 * (np.linalg.norm(xyz - xyz.mean(axis=0) - [0, y, 0], axis=1) < 3))

    cohort = vetted([with_nucleus(five[0], forward_mm - 5), *(with_nucleus(subject, -5) for subject in five[1:])])
    assert (cohort.subjects[0].low.labels is None) == bool(cohort.findings) == left_out


def test_scans_of_the_other_side_are_called_that_and_an_even_mixture_is_refused(five):
    def unnamed(subject):
        scan = subject.low.profiles
        targets = replace(scan.targets, names=tuple(map(str, range(len(scan.targets)))), xyz=None)
        return replace(subject, side=None, low=replace(subject.low, profiles=replace(scan, targets=targets)))

    left = list(map(unnamed, five))
    right = list(map(mirror_subject, left))
    (finding,) = vetted([right[0], *left[1:]]).findings
    assert "sub-01 is left out" in finding and "side column" in finding
    with pytest.raises(InputError, match="side column"):
        vetted([*right[:2], *left[2:4]])


def test_train_never_writes_over_a_scan_of_its_cohort(tmp_path):
    (tmp_path / "cohort.tsv").write_text("subject\thq\n01\thq.nii\n")
    (tmp_path / "hq.nii").write_text("a scan")
    done = CliRunner().invoke(
        main, ["train", str(tmp_path / "cohort.tsv"), "-o", str(tmp_path / "hq.nii"), "--overwrite"]
    )
    assert "would replace this input" in done.output


def test_real_zones_that_only_lie_a_little_to_one_side_are_kept(shared, tmp_path):
    folder = shared / "clinical"
    neuroparc.label_cohort(folder / "cohort.tsv", tmp_path, targets=folder / "targets.tsv", side="right", jobs=1)
    assert vetted([read_subject(row) for row in read_cohort(tmp_path / "cohort.tsv")]).findings == ()
