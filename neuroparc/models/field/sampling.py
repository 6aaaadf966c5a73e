"""Joint samples of a parcellation: label = argmax(a log p + field + Gumbel noise).

p is the classifier's calibrated probability. Two classes' fields differ with standard deviation `scale`, and
a = sqrt(1 + 3 scale^2 / pi^2) undoes the flattening that averaging over them causes, so the samples' frequencies
stay near p while their errors come in patches.
"""

from dataclasses import dataclass

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.results import Posterior
from neuroparc.models.field.knots import Knots, place_knots
from neuroparc.numerics.without_scipy import contrasts, softmax
from neuroparc.settings import Settings

_BLOCK = 1 << 20  # sampled scores at a time


@dataclass(frozen=True, eq=False)
class RandomField:
    """Equally probable values of the field's hyperparameters, over which predictions are averaged."""

    reach: np.ndarray  # (points,) range in millimetres
    scale: np.ndarray  # (points,) in logits
    marginals: dict[str, list[float]]  # their posteriors' 5th, 50th and 95th percentiles


def sharpening(scale: float | np.ndarray) -> float | np.ndarray:
    return np.sqrt(1 + 3 * scale**2 / np.pi**2)


def sample_prior(field: RandomField, seed: Seed, log_p: np.ndarray, settings: Settings) -> Posterior:
    """The posterior when no voxel's label is known. The same input gives the same samples."""
    rng, probabilities = np.random.default_rng(0), softmax(log_p)
    (rows,) = np.nonzero(probabilities.max(axis=1) < settings.certain)
    knots, each = place_knots(seed.xyz, settings.knots).of(rows), settings.samples // len(field.reach)
    samples = np.tile(log_p.argmax(axis=1).astype(np.uint8), (each * len(field.reach), 1))
    for point, (reach, scale) in enumerate(zip(field.reach, field.scale, strict=True)):
        root = knots.covariance_root(reach).astype(np.float32)
        draws = root @ rng.standard_normal((len(root), (log_p.shape[1] - 1) * each), np.float32)
        samples[point * each : (point + 1) * each, rows] = draw_labels(
            rng, knots, scale * knots.unit_weights(root), draws, sharpening(scale) * log_p[rows]
        )
    return Posterior(probabilities, samples)


def draw_labels(
    rng: np.random.Generator, knots: Knots, weights: np.ndarray, draws: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """(s, n) class numbers, from (n_knots, (K - 1) s) draws of the fields and (n, K) fixed scores."""
    n, n_classes = offset.shape
    by_class = (contrasts(n_classes) @ draws.reshape(len(draws), n_classes - 1, -1)).astype(np.float32)
    labels = np.empty((n, by_class.shape[2]), np.uint8)
    step = max(1, _BLOCK // by_class[0].size)
    for rows in (slice(first, first + step) for first in range(0, n, step)):
        projection = np.zeros((len(offset[rows]), len(draws)), np.float32)
        np.put_along_axis(projection, knots.nodes[rows], weights[rows], axis=1)
        scores = (projection @ by_class.reshape(len(draws), -1)).reshape(-1, *by_class.shape[1:])
        scores += offset[rows, :, None].astype(np.float32)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        for k in range(1, n_classes):
            odds[:, k] += odds[:, k - 1]
        chance = rng.random((len(odds), 1, odds.shape[2]), np.float32) * odds[:, -1:]
        labels[rows] = (odds[:, :-1] < chance).sum(axis=1, dtype=np.uint8)
    return labels.T
