"""What a model knows about scans of one quality, and the terms that it draws from a scan.

p(class) = softmax(sum of weight x term + shift). Fitting the weights and predicting both go through `terms`.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.atlas.frame import Position
from neuroparc.atlas.template import Template, fit_warp, warped
from neuroparc.data.profiles import Profiles
from neuroparc.method.features import Features
from neuroparc.method.format1_terms import Nonlinear, with_roughness
from neuroparc.method.pooling import Pooling
from neuroparc.models.copula.density import Copula, log_likelihoods
from neuroparc.models.field.sampling import RandomField
from neuroparc.models.linear.weights import Weights, scores
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.without_scipy import log_softmax
from neuroparc.settings import Settings

Terms = dict[str, np.ndarray]  # each (n_voxels, K)


@dataclass(frozen=True, eq=False)
class Blend:
    weights: dict[str, float]  # by the name of the term
    shift: np.ndarray  # (K,) one intercept for each class

    def log_probabilities(self, terms: Terms) -> np.ndarray:
        """(n, K). A term that is not given says nothing."""
        return log_softmax(sum(self.weights.get(name, 0) * term for name, term in terms.items()) + self.shift)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The sources of a classifier's terms. One that is None gives no term."""

    sigma: float  # smoothing of the features, in millimetres
    components: np.ndarray  # (n_targets, r) the main patterns of the features
    patterns: Template  # their mean over the frame, to which a scan is aligned
    aligned_atlas: Template  # class probabilities at aligned positions
    pooling: Pooling | None = None
    bias: Template | None = None  # what the low-quality protocol takes from the pooled scores, by position
    linear: Weights | None = None
    copula: Copula | None = None
    nonlinear: Nonlinear | None = None  # format 1 only
    roughness: float | None = None  # format 1 only: each scan is smoothed until it is this rough


@dataclass(frozen=True, eq=False)
class Classifier:
    evidence: Evidence
    blend: Blend
    field: RandomField


def terms(
    evidence: Evidence,
    profiles: Profiles,
    position: Position,
    by_shape: np.ndarray,
    supplied: np.ndarray | None,
    settings: Settings,
) -> Terms:
    """Each source's log probabilities or scores. `by_shape` and `supplied` are those atlases' (n, K) probabilities."""
    features, place, sizes = Features.of(profiles, evidence.sigma, settings), position.place, profiles.seed.sizes
    if evidence.roughness is not None:
        features = with_roughness(features, evidence.roughness)
    patterns, some = features.times(evidence.components), spaced_sample(len(place), settings.warp_points)
    warp = fit_warp(evidence.patterns, place[some], patterns[some], sizes[some], settings.alignment_stiffness, settings)
    aligned = warped(place, warp)
    found = {"shape_atlas": np.log(by_shape), "aligned_atlas": np.log(evidence.aligned_atlas.at(aligned))}
    if supplied is not None:
        found["supplied_atlas"] = np.log(supplied)
    if evidence.pooling is not None:
        found["pooled"] = evidence.pooling.scores(profiles, by_shape if supplied is None else supplied, settings)
    if evidence.bias is not None:
        found["bias"] = evidence.bias.at(place)
    if evidence.copula is not None:
        ratios = log_likelihoods(evidence.copula, patterns)
        ratios -= ratios.max(axis=1, keepdims=True)
        found["copula"] = settings.copula_nats * np.tanh(ratios / settings.copula_nats)
    further = place[:, :0]
    if evidence.nonlinear is not None:
        found["nonlinear"] = evidence.nonlinear.scores(place, patterns, sizes, settings)
        further = evidence.nonlinear.position_features(position, aligned)
    if evidence.linear is not None:
        found["linear"] = _linear_scores(evidence.linear, features, further.astype(np.float32))
    return found


def _linear_scores(weights: Weights, features: Features, further: np.ndarray) -> np.ndarray:
    """`further` columns follow the targets'. A wide design is never formed, so it takes the posterior mean."""
    if not features.wide:
        return scores(weights, np.hstack([features.matrix, further]))
    of_targets, of_further = np.vsplit(weights.mean, [features.scaled.shape[1]])
    return features.times(of_targets) + further @ of_further + weights.intercept
