"""What a model knows about scans of one quality, and the voxel probabilities that follow from it."""

from dataclasses import dataclass

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template, fit_warp, warped
from neuroparc.data.profiles import Profiles
from neuroparc.method.blend import Blend
from neuroparc.method.features import Features, matching_sigma
from neuroparc.method.scorers import Discriminant, positions, scan_scores, surroundings
from neuroparc.models.copula.density import Copula
from neuroparc.models.field.sampling import Field
from neuroparc.numerics.lattice import spaced_sample

ALIGNMENT_STIFFNESS = 0.3
_ALIGNMENT_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Classifier:
    sigma: float  # smoothing of the features, in millimetres
    roughness: float | None  # if set, no such scan was seen in training, and each is smoothed to this roughness
    components: np.ndarray  # (n_targets, r) the main patterns of the features
    patterns: Template  # their mean over the frame, to which a scan is aligned
    atlas: Template  # class probabilities at aligned positions
    scorer: Discriminant | Copula
    blend: Blend  # of the aligned atlas, the shape atlas, the supplied atlas and the scorer's scores, in this order
    field: Field


def predict(
    classifier: Classifier, frame: Frame, atlas: Template, profiles: Profiles, supplied: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, K) log probabilities of each class, and the (n, K) probabilities of the atlas alone.

    If the model was trained without a supplied atlas, one given here takes the shape atlas's place.
    """
    features = Features.of(profiles, classifier.sigma)
    if classifier.roughness is not None:
        features = Features(features.seed, features.scaled, matching_sigma([features], classifier.roughness))
    place, depth = frame.locate(profiles.seed)
    patterns = features.times(classifier.components)
    some = spaced_sample(len(place), _ALIGNMENT_POINTS)
    warp = fit_warp(classifier.patterns, place[some], patterns[some], profiles.seed.sizes[some], ALIGNMENT_STIFFNESS)
    aligned = warped(place, warp)
    by_shape = atlas.at(place)
    if supplied is not None and classifier.blend.trust[2] == 0:
        by_shape = supplied
    terms = atlas_terms(classifier.atlas.at(aligned), by_shape, supplied)
    score = scan_scores(
        classifier.scorer,
        features,
        surroundings(place, patterns, profiles.seed.sizes),
        positions(aligned, place, depth),
    )
    return classifier.blend.log_probabilities(np.dstack([terms, score])), by_shape if supplied is None else supplied


def atlas_terms(aligned: np.ndarray, by_shape: np.ndarray, supplied: np.ndarray | None) -> np.ndarray:
    """(n, K, 3) log probabilities under each atlas; an absent one says nothing."""
    return np.log(np.stack(np.broadcast_arrays(aligned, by_shape, 1 if supplied is None else supplied), axis=-1))
