import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import neuroparc
from neuroparc.checks.reference import fit_reference
from neuroparc.checks.resemblance import choose_quality
from neuroparc.checks.sketch import Sketch
from neuroparc.io.cohort import read_cohort, read_subject

ROOT = Path(__file__).parents[2]
BOTH = ("high", "low")


@pytest.fixture(scope="module")
def references(subjects, reference):
    return {"high": fit_reference([subject.high.profiles for subject in subjects[2:]]), "low": reference}


@pytest.fixture(scope="module")
def sketches(subjects):
    return {quality: Sketch.of(getattr(subjects[0], quality).profiles, np.arange(36)) for quality in BOTH}


@pytest.mark.parametrize("seen", [BOTH, ("high",)])
@pytest.mark.parametrize("quality", BOTH)
def test_a_scan_chooses_its_own_quality(references, sketches, seen, quality):
    choice = choose_quality({name: references[name] for name in seen}, BOTH, sketches[quality])
    assert choice.quality == quality and not choice.reasons
    assert f"The {quality}-quality classifier" in choice.why
    assert bool(choice.caveats) == (quality not in seen)


def test_weights_do_not_make_a_poor_scan_look_good(references, sketches, subjects):
    scan = subjects[0].low.profiles
    scaled, weighted = (
        Sketch.of(replace(scan, values=scan.values * factor), np.arange(36))
        for factor in (0.37, np.random.default_rng(0).lognormal(0, 0.4, scan.values.shape))
    )
    assert scaled.single_counts == sketches["low"].single_counts == np.mean(scan.values[scan.values > 0] == 1)
    assert np.isnan(weighted.single_counts) and choose_quality(references, BOTH, weighted).quality == "low"


def test_with_nothing_to_recognise_a_good_scan_by_the_cautious_classifier_is_used(references, sketches):
    borrowed = references | {"high": replace(references["low"], borrowed=True)}
    assert choose_quality(borrowed, BOTH, sketches["high"]).quality == "low"


def test_a_stated_quality_is_obeyed_and_a_contradiction_is_said(references, sketches):
    bold = choose_quality(references, BOTH, sketches["low"], "high")
    assert bold.quality == "high" and "overconfident" in bold.reasons[0]
    timid = choose_quality(references, BOTH, sketches["high"], "low")
    assert timid.quality == "low" and not timid.reasons and "resembles the high" in timid.caveats[0]
    lacking = choose_quality({"low": references["low"]}, ["low"], sketches["high"], "high")
    assert lacking.quality == "low" and "no classifier for high" in lacking.caveats[0]


@pytest.mark.parametrize("name", ["paired", "high-only"])
@pytest.mark.parametrize("quality", BOTH)
def test_a_released_model_chooses_too(name, quality):
    folder = ROOT / "tests" / "released"
    scan = folder / "cohort" / "sub-04"
    result = neuroparc.parcellate(folder / f"{name}.npz", scan / f"{quality[0]}q.nii.gz", seed=scan / "seed.nii.gz")
    assert result.provenance["ScanQuality"] == quality
    assert f"{quality}-quality classifier" in result.provenance["ScanQualityReason"]


@pytest.mark.parametrize("trained", [BOTH, ("high",)])
@pytest.mark.parametrize(("name", "side"), [("tracked", None), ("clinical", "left"), ("clinical", "right")])
def test_left_out_people_choose_rightly_and_are_not_flagged(shared, name, side, trained):
    subjects = [read_subject(row) for row in read_cohort(shared / name / "cohort.tsv", side)]
    counts = runpy.run_path(str(ROOT / "scripts" / "quality_choice.py"))["choices"](subjects, 15, trained)
    assert [counts[quality, "right"] for quality in BOTH] == [counts[quality] for quality in BOTH]
    assert counts["flagged"] == 0


def test_scattered_streamlines_do_not_pass_for_many(references, sketches):
    high, sketch = {"high": references["high"]}, sketches["high"]
    assert (
        choose_quality(high, BOTH, replace(sketch, targets_per_voxel=1.4 * sketch.targets_per_voxel)).quality == "high"
    )
    scattered = replace(
        sketch, targets_per_voxel=1.4 * sketch.targets_per_voxel, single_counts=sketch.single_counts + 0.05
    )
    assert choose_quality(high, BOTH, scattered).quality == "low"


@pytest.mark.parametrize(("directions", "voxel_mm", "quality"), [(12, 2.0, "low"), (60, 3.0, "low"), (50, 2.0, "high")])
def test_a_known_acquisition_counts_although_the_profiles_look_good(
    references, sketches, directions, voxel_mm, quality
):
    high = replace(references["high"], usual=references["high"].usual | {"directions": 60, "scan_voxel_mm": 2.0})
    sketch = replace(sketches["high"], directions=directions, scan_voxel_mm=voxel_mm)
    assert choose_quality({"high": high}, BOTH, sketch).quality == quality


def test_qualities_that_look_alike_in_training_leave_the_cautious_classifier(references, sketches):
    assert choose_quality(dict.fromkeys(BOTH, references["high"]), BOTH, sketches["high"]).quality == "low"
