"""The classifiers that read a scan, and their scores for each class, without any class prior."""

from dataclasses import dataclass

import numpy as np

from neuroparc.atlas.template import average
from neuroparc.method.features import WIDE, Features
from neuroparc.models.copula.density import Copula, log_likelihoods
from neuroparc.models.linear.basis import Basis
from neuroparc.models.linear.weights import Weights, scores

_REACH, _LOCAL_WIDTH = 0.43, 0.1  # in seed radii: 5 mm and 1.2 mm in a thalamus
_CONTEXT_SCALE = 6.0  # the surroundings then vary about as much as the basis
_COPULA_NATS = 10.0  # a density's far tail is its least reliable part, so log-likelihood ratios level off here
_POSITION_SCALE = 3.0  # brings positions and depth to the scale of the other features


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A sparse linear classifier of the targets, and a smooth nonlinear one of their main patterns and position."""

    linear: Weights
    basis: Basis
    nonlinear: Weights


def positions(aligned: np.ndarray, place: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(n, 7) features that follow the targets: where a voxel is, how far alignment moved it, and its depth."""
    return (_POSITION_SCALE * np.column_stack([place, 3 * (aligned - place), depth - 0.8])).astype(np.float32)


def surroundings(place: np.ndarray, patterns: np.ndarray, share: np.ndarray) -> np.ndarray:
    """(n, 7 r) each voxel's patterns, then those a few millimetres away in the six directions of the frame."""
    local = average([place], [patterns], [share / share.sum()], _LOCAL_WIDTH)
    return np.hstack([patterns, *(local.at(place + step) for step in _REACH * np.vstack([np.eye(3), -np.eye(3)]))])


def own_patterns(context: np.ndarray) -> np.ndarray:
    return context[:, : context.shape[1] // 7]


def basis_inputs(context: np.ndarray, where: np.ndarray) -> list[np.ndarray]:
    return [own_patterns(context), where[:, :3]]


def nonlinear_design(basis: Basis, context: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.hstack(
        [basis.expand(basis_inputs(context, where)), context * np.float32(_CONTEXT_SCALE * basis.scale[0])]
    )


def scan_scores(
    scorer: Discriminant | Copula, features: Features | np.ndarray, context: np.ndarray, where: np.ndarray
) -> np.ndarray:
    """(n, K, 2) scores of a discriminant, or (n, K, 1) of a copula."""
    if isinstance(scorer, Copula):
        likelihoods = log_likelihoods(scorer, own_patterns(context))[:, :, None]
        return np.tanh((likelihoods - likelihoods.max(axis=1, keepdims=True)) / _COPULA_NATS) * _COPULA_NATS
    nonlinear = scores(scorer.nonlinear, nonlinear_design(scorer.basis, context, where))
    return np.dstack([_linear_scores(scorer.linear, features, where), nonlinear])


def _linear_scores(weights: Weights, features: Features | np.ndarray, where: np.ndarray) -> np.ndarray:
    """A wide design is never formed, so it takes the posterior mean and leaves all moderation to the blend."""
    n_targets = len(weights.mean) - where.shape[1]
    if n_targets <= WIDE:
        return scores(weights, np.hstack([features.matrix if isinstance(features, Features) else features, where]))
    mean = weights.mean[:n_targets].astype(np.float32)
    from_targets = features.times(mean) if isinstance(features, Features) else features @ mean
    return from_targets + where @ weights.mean[n_targets:] + weights.intercept
