"""An atlas learned from the training labels, by position in the frame."""

import numpy as np

from neuroparc.atlas.template import Template, average
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.settings import ATLAS_FLOOR, ATLAS_POINTS, ATLAS_WIDTH, Settings


def learn_atlas(places: list[np.ndarray], classes: list[np.ndarray], n_classes: int, settings: Settings) -> Template:
    """Class probabilities: the kernel average of each seed's (n,) classes at its (n, 3) positions."""
    drawn = [spaced_sample(len(place), max(ATLAS_POINTS // len(places), 100)) for place in places]
    one_hot = [np.eye(n_classes, dtype=np.float32)[own[rows]] for own, rows in zip(classes, drawn, strict=True)]
    frequency = np.mean([labels.mean(axis=0) for labels in one_hot], axis=0) + 1e-3
    places = [place[rows] for place, rows in zip(places, drawn, strict=True)]
    votes = average(places, one_hot, ATLAS_WIDTH * len(places) ** -0.2, settings)
    probabilities = votes.values + ATLAS_FLOOR * frequency
    return Template(votes.origin, votes.step, probabilities / probabilities.sum(axis=-1, keepdims=True)).rounded()
