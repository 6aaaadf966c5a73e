import numpy as np
import pytest
from scipy import stats

from neuroparc import InputError
from neuroparc.cohort.evaluation import Evaluation, Trial

DICE = {"neuroparc": [0.8, 0.7, 0.6, 0.75, 0.5], "atlas": [0.7, 0.7, 0.5, 0.6, 0.52]}
TRUE, FOUND = [0.1, 0.2, 0.3, 0.25, 0.15], [0.18, 0.2, 0.24, 0.2, 0.19]
WHO = [("a", "left"), ("a", "right"), ("b", "left"), ("c", "left"), ("d", "right")]


@pytest.fixture
def evaluation():
    trials = [
        Trial(
            method,
            name,
            [{"index": 1, "name": "motor", "dice": dice, "centroid_mm": 1, "share": found, "reference_share": true}],
            np.ones((1, 3, 10)),
            side,
        )
        for method, scores in DICE.items()
        for (name, side), dice, true, found in zip(WHO, scores, TRUE, FOUND, strict=True)
    ]
    return Evaluation.of(trials, "low")


def test_the_gain_is_paired_by_person_and_the_worst_is_named(evaluation):
    ours, atlas = ([np.mean(dice[:2]), *dice[2:]] for dice in DICE.values())
    row, interval = evaluation.summary[0], stats.ttest_rel(ours, atlas).confidence_interval(0.9)
    assert (row["gain_lo"], row["gain_hi"]) == pytest.approx(tuple(interval))
    assert (row["worst_subject"], row["worst_dice"], row["people"]) == ("d right", 0.5, 4)


def test_slope_and_correlation_are_those_of_a_regression(evaluation):
    fit, row = stats.linregress(TRUE, FOUND), evaluation.structures[0]
    assert (row["slope"], row["correlation"]) == pytest.approx((fit.slope, fit.rvalue))
    assert f"{fit.slope:.2f}" in str(evaluation)


def test_saving_again_keeps_an_edited_table(evaluation, tmp_path):
    evaluation.save(evaluation.save(tmp_path))
    (tmp_path / "structures.tsv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        evaluation.save(tmp_path)
    assert "slope" in (evaluation.save(tmp_path, overwrite=True) / "structures.tsv").read_text()
