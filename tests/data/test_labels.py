from hypothesis import given
from hypothesis import strategies as st

from neuroparc.data.labels import Label, label_table


@given(st.sets(st.integers(0, 2**24) | st.integers(0, 20), max_size=200))
def test_rows_ascend_without_background_in_distinct_colours(values):
    table = label_table(values)
    assert [label.index for label in table] == sorted(values - {0})
    assert len({label.color for label in table}) == len({label.name for label in table}) == len(table)


def test_a_labels_colour_does_not_depend_on_the_others_unless_taken():
    (alone,) = label_table([5])
    assert label_table([1, 5, 900])[1].color == alone.color and alone.name == "structure"
    assert label_table([1, 5], (Label(1, "a", alone.color),))[1].color != alone.color


def test_given_names_are_kept_and_shared_ones_told_apart():
    names = (Label(1, "Vim", ""), Label(2, "VPL", "#010203"), Label(3, "Vim", ""), Label(9, "unused", ""))
    table = label_table([4, 3, 2, 1], names)
    assert [label.name for label in table] == ["Vim-1", "VPL", "Vim-3", "label-4"] and table[1] == names[1]
