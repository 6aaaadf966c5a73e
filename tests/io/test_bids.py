import re

from hypothesis import given
from hypothesis import strategies as st

from neuroparc.io.bids import bids_label, safe_name

TEXTS = st.lists(st.text("./\\%2F_+a é\n-", min_size=1), unique=True, max_size=20)


@given(TEXTS)
def test_safe_names_stay_distinct_and_inside_their_folder(texts):
    names = [safe_name(text) for text in texts]
    assert len(set(names)) == len(texts)
    assert not any(set(name) & set("/\\\n ") or name[0] in ".-" for name in names)


@given(TEXTS)
def test_bids_labels_stay_distinct_and_valid(texts):
    labels = {bids_label(text, "sub-") for text in texts}
    assert len(labels) == len(texts) and all(re.fullmatch("[A-Za-z0-9+]+", label) for label in labels)
