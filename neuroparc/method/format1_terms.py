"""What only models of format 1 use to predict: position features, a nonlinear classifier, and matched smoothing."""

from dataclasses import dataclass, replace

import numpy as np

from neuroparc.atlas.frame import Position
from neuroparc.atlas.template import average
from neuroparc.method.features import Features
from neuroparc.models.linear.weights import Weights, scores
from neuroparc.settings import Settings


@dataclass(frozen=True, eq=False)
class Nonlinear:
    """A Gaussian process over a voxel's patterns and position (by Nyström's method), plus the patterns around it."""

    scale: np.ndarray  # (r + 3,) turns patterns and position into kernel widths
    centres: np.ndarray  # (m, r + 3) in kernel widths
    whitening: np.ndarray  # (m, m)
    weights: Weights  # of m basis functions, then the patterns here and in six directions
    position_scale: float  # brings positions to the scale of the other features
    context_scale: float  # the same for the surrounding patterns
    context_distance: float  # radii
    context_width: float  # radii

    def position_features(self, position: Position, aligned: np.ndarray) -> np.ndarray:
        """(n, 7) columns that follow the targets in the linear classifier: position, displacement and depth."""
        columns = [position.place, 3 * (aligned - position.place), position.depth - 0.8]
        return (self.position_scale * np.column_stack(columns)).astype(np.float32)

    def scores(self, place: np.ndarray, patterns: np.ndarray, sizes: np.ndarray, settings: Settings) -> np.ndarray:
        local = average([place], [patterns], self.context_width, settings, [sizes / sizes.sum()])
        steps = self.context_distance * np.vstack([np.eye(3), -np.eye(3)])
        context = np.hstack([patterns, *(local.at(place + step) for step in steps)])
        inputs = (np.hstack([patterns, self.position_scale * place]) * self.scale).astype(np.float32)
        squares = (inputs**2).sum(axis=1)[:, None] + (self.centres**2).sum(axis=1) - 2 * inputs @ self.centres.T
        basis = np.exp(-np.minimum(squares / 2, 30)) @ self.whitening
        return scores(self.weights, np.hstack([basis, context * np.float32(self.context_scale * self.scale[0])]))


def with_roughness(features: Features, roughness: float) -> Features:
    """The features smoothed by half to twice their own width, whichever leaves them this rough.

    Roughness is the log of the factor by which variance falls on smoothing again.
    """
    sigmas, curve = features.sigma * 2.0 ** np.linspace(1, -1, 5), []
    for sigma in sigmas:
        once = replace(features, sigma=sigma).summary
        twice = features.smoothed(once, 2 * features.sigma)
        curve.append(np.log((np.mean(once**2) + 1e-30) / (np.mean(twice**2) + 1e-30)))
    return replace(features, sigma=float(np.interp(roughness, np.maximum.accumulate(curve), sigmas)))
