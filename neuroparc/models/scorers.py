"""The classifiers that read a scan, and their scores for each class, without any class prior."""

from dataclasses import dataclass

import numpy as np

from neuroparc.features import WIDE, Features
from neuroparc.models.basis import Basis
from neuroparc.models.copula import Copula, log_likelihoods
from neuroparc.models.weights import Weights, scores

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


def basis_inputs(patterns: np.ndarray, where: np.ndarray) -> list[np.ndarray]:
    return [patterns, where[:, :3]]


def scan_scores(
    scorer: Discriminant | Copula, features: Features | np.ndarray, patterns: np.ndarray, where: np.ndarray
) -> np.ndarray:
    """(n, K, 2) scores of a discriminant, or (n, K, 1) of a copula."""
    if isinstance(scorer, Copula):
        likelihoods = log_likelihoods(scorer, patterns)[:, :, None]
        return np.tanh((likelihoods - likelihoods.max(axis=1, keepdims=True)) / _COPULA_NATS) * _COPULA_NATS
    nonlinear = scores(scorer.nonlinear, scorer.basis.expand(basis_inputs(patterns, where)))
    return np.dstack([_linear_scores(scorer.linear, features, where), nonlinear])


def _linear_scores(weights: Weights, features: Features | np.ndarray, where: np.ndarray) -> np.ndarray:
    """A wide design is never formed, so it takes the posterior mean and leaves all moderation to the blend."""
    n_targets = len(weights.mean) - where.shape[1]
    if n_targets <= WIDE:
        return scores(weights, np.hstack([features.matrix if isinstance(features, Features) else features, where]))
    mean = weights.mean[:n_targets].astype(np.float32)
    from_targets = features.times(mean) if isinstance(features, Features) else features @ mean
    return from_targets + where @ weights.mean[n_targets:] + weights.intercept
