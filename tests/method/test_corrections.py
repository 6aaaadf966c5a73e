import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroparc.method.dependence import subject_worth
from neuroparc.method.examples import Example, Site, draw_rows
from neuroparc.method.protocol import stand_ins


@pytest.mark.parametrize("copies", [1, 10])
def test_repeating_voxels_does_not_add_to_a_subjects_worth(copies):
    rng, subjects = np.random.default_rng(0), []
    for _ in range(60):
        x, classes = rng.normal(size=(50, 6)).repeat(copies, axis=0), rng.integers(3, size=50).repeat(copies)
        subjects.append((x, classes, np.full((len(x), 3), 1 / 3), np.full(len(x), 1 / len(x))))
    assert subject_worth(subjects) == pytest.approx(50, rel=0.15)


@given(st.integers(0, 999), st.integers(50, 3000))
def test_drawn_rows_keep_every_class_at_its_true_share(number, most):
    rng = np.random.default_rng(number)
    classes, sizes = rng.choice(4, 2000, p=[0.9, 0.09, 0, 0.01]), rng.uniform(0.5, 2, 2000)
    rows, share = draw_rows(sizes, classes, most)
    assert len(rows) <= most + 4
    assert np.bincount(classes[rows], share) == pytest.approx(np.bincount(classes, sizes) / sizes.sum())


@pytest.mark.parametrize("paired", [True, False])
def test_stand_ins_acquire_the_protocols_bias(paired):
    rng = np.random.default_rng(0)

    def example(subject, biased):
        place = rng.uniform(-1, 1, (600, 3))
        site = Site(subject, None, place, None, None, None, np.arange(600), None)
        return Example(site, np.float32(place + biased * np.outer(place[:, 1], [1, 0, 0])))

    high = [example(i, False) for i in range(4)]
    low = [example(i if paired else 9 + i, True) for i in range(4)]
    for before, after in zip(high, stand_ins(high, low), strict=True):
        slopes = np.linalg.lstsq(before.place, after.features - before.features)[0]
        assert slopes == pytest.approx(np.outer([0, 1, 0], [4 / 5, 0, 0]), abs=0.1)
