"""From a scan's profiles to each voxel's class probabilities."""

from typing import NamedTuple

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template
from neuroparc.data.profiles import Profiles
from neuroparc.method.classifier import Classifier, terms


class Prediction(NamedTuple):
    log_probabilities: np.ndarray  # (n, K)
    by_shape: np.ndarray  # (n, K) probabilities under the atlas by shape alone


def predict(
    classifier: Classifier, frame: Frame, atlas: Template, profiles: Profiles, supplied: np.ndarray | None
) -> Prediction:
    """If the model was trained without a supplied atlas, one given here takes the shape atlas's place."""
    position = frame.locate(profiles.seed)
    by_shape = atlas.at(position.place)
    used = by_shape if supplied is None or "supplied_atlas" in classifier.blend.weights else supplied
    found = terms(classifier.evidence, profiles, position, used, supplied, frame.settings)
    return Prediction(classifier.blend.log_probabilities(found), by_shape)
