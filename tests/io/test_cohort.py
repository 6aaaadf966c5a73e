import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from neuroparc.errors import InputError
from neuroparc.io.cohort import Row, read_cohort, read_subject
from neuroparc.io.reading import Reading

from .formats import Sample, Storage, save


@pytest.fixture
def cohort(tmp_path):
    def read(text, side=None):
        (tmp_path / "cohort.csv").write_text(text)
        return read_cohort(tmp_path / "cohort.csv", side)

    return read


def test_rows_keep_their_text_and_paths_follow_the_table(cohort, tmp_path):
    first, second = cohort("Participant_ID;Side;HQ;lq;Seed LQ;age\n007;L;a\\hq;n/a;s;3\nNA;;/data/hq;;;4\n")
    assert first == Row("007", "left", hq=tmp_path / "a/hq", lq_seed=tmp_path / "s")
    assert second == Row("NA", hq=Path("/data/hq")) == pickle.loads(pickle.dumps(second))


def test_a_side_picks_its_rows(cohort):
    text = "subject,side\na,left\na,RH\nb,\nc,right\n"
    assert [row.subject for row in cohort(text, "left")] == ["a", "b"]
    assert len(cohort(text)) == 4
    with pytest.raises(InputError, match="no row for the left side"):
        cohort("subject,side\na,right\n", "left")


@pytest.mark.parametrize("rows", ["a,left\na,L", "01,\nsub-01,", "a,\nA,right", "a,left\na,"])
def test_two_rows_for_one_subject_and_side_are_refused(cohort, rows):
    with pytest.raises(InputError, match=r"line 3: subject .* already has a row for this side, on line 2"):
        cohort(f"subject,side\n{rows}\n")


def test_every_faulty_row_is_found(cohort):
    with pytest.raises(InputError, match=r"line 2: the side is 'both'.*1 more") as caught:
        cohort("subject,side\na,both\n,left\n")
    assert "line 3: the subject is empty" in pickle.loads(pickle.dumps(caught.value)).args[1]


def test_scans_on_one_seed_share_it_whatever_their_format(sample, tmp_path):
    stack, seed, table = sample.stack(tmp_path)
    labels = save(tmp_path / "labels.nii", sample.counts[..., 0] / 7)
    row = Row("a", hq=stack, hq_seed=seed, lq=sample.stored(Storage(9)).dscalar(tmp_path)[0], labels=labels)
    subject = read_subject(row, targets=table, label_threshold=10)
    assert subject.low.profiles.seed is subject.high.profiles.seed
    assert_array_equal(subject.low.profiles.values, subject.high.profiles.values)
    assert_array_equal(subject.low.labels, sample.counts[sample.mask][:, 0] > 70)


def test_each_quality_may_have_its_own_grid(sample, tmp_path):
    coarse = Sample.random(1, affine=np.diag([3.0, 3, 3, 1]))
    (hq, seed, _), (lq, lq_seed, _) = sample.stack(tmp_path / "hq"), coarse.stack(tmp_path / "lq")
    subject = read_subject(Row("a", seed=seed, labels=seed, hq=hq, lq=lq, lq_seed=lq_seed, lq_labels=lq_seed))
    assert (subject.high.labels.sum(), subject.low.labels.sum()) == (sample.mask.sum(), coarse.mask.sum())
    with pytest.raises(InputError, match=r"its grid.*lq_labels"):
        read_subject(Row("a", seed=seed, labels=seed, hq=hq, lq=lq, lq_seed=lq_seed))


def test_a_person_may_have_a_row_for_each_session(cohort, tmp_path):
    rows = cohort("subject,session_id,dwi,seed value\na,1.0,x.nii,10.0\na,ses-2,y.nii,10 49\n")
    assert rows[0] == Row("a", session="1", lq_dwi=tmp_path / "x.nii", seed_value=(10,))
    assert rows[1].reading(Reading(seed_threshold=0.5)) == Reading(seed_value=(10, 49))
    assert read_cohort(rows) == rows
    with pytest.raises(InputError, match="session ses-2 already has a row"):
        cohort("subject,session\na,2\na,ses-2\n")
    with pytest.raises(InputError, match="seed_value is 'thalamus'"):
        cohort("subject,seed_value\na,thalamus\n")


def test_dicts_give_the_rows_that_a_table_does(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = [{"subject": 7, "side": "L", "lq": Path("a.nii"), "hq": None, "atlas": np.nan, "seed_value": [10, 49]}]
    assert read_cohort(iter(given)) == cohort("subject,side,lq,seed_value\n7,left,a.nii,10 49\n")


@pytest.mark.parametrize(
    ("header", "meant"), [("lq scan", "lq"), ("lables", "labels"), ("Low", "lq"), ("lowq", "lq"), ("sesion", "session")]
)
def test_a_misspelt_column_is_refused(cohort, header, meant):
    with pytest.raises(InputError, match=f"looks like {meant}"):
        cohort(f"subject,hq,{header}\na,h.nii,x.nii.gz\n")
    with pytest.raises(InputError, match=f"looks like {meant}"):
        read_cohort([{"subject": "a", header: "x.nii.gz"}])


def test_a_studys_own_columns_are_ignored(cohort):
    assert cohort("subject,site,speed,lq_motion,hq date,t1\na,X,1.5,0.2,01/02/2024,t1.nii\n") == [Row("a")]
