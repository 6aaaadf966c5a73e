"""A user's own atlas, as class probabilities."""

import numpy as np

from neuroparc.errors import InputError
from neuroparc.settings import Settings


def class_probabilities(maps: np.ndarray, values: np.ndarray, source: str, settings: Settings) -> np.ndarray:
    """(n, K) probabilities of the classes with these label `values`, from (n, m) maps of the non-zero ones."""
    n_labels = np.count_nonzero(values)
    if maps.shape[1] != n_labels:
        raise InputError(
            f"{source}: the atlas has {maps.shape[1]} volume(s), but there are {n_labels} label(s). "
            "Give one probability volume for each label, in ascending order, and none for the background."
        )
    if n_labels < len(values):
        maps = np.column_stack([np.maximum(1 - maps.sum(axis=1), 0), maps])
    maps = maps + settings.supplied_floor
    return maps / maps.sum(axis=1, keepdims=True)
