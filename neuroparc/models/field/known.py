"""Condition the field on voxels whose labels the user knows."""

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.results import Posterior
from neuroparc.models.field.inla import LatentField, projection
from neuroparc.models.field.knots import place_knots
from neuroparc.models.field.learn import matern
from neuroparc.models.field.sampling import RandomField, draw_labels, sharpening
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.linalg import one_blas_thread
from neuroparc.numerics.without_scipy import contrasts, softmax
from neuroparc.settings import Settings

_MOST_UNKNOWNS = 5000  # knots times fields: with many labels the lattice is coarser
_MOST_OBSERVED = 4000  # more known voxels than this tell the knots nothing new


@one_blas_thread()
def sample_given(
    field: RandomField, seed: Seed, log_p: np.ndarray, rows: np.ndarray, classes: np.ndarray, settings: Settings
) -> Posterior:
    """The posterior given that voxels `rows` have these class numbers.

    Each hyperparameter point gives a Gaussian with the simplified-Laplace mean, and counts by its evidence.
    """
    rng, n_classes = np.random.default_rng(0), log_p.shape[1]
    n_samples = settings.samples
    knots = place_knots(seed.xyz, min(settings.knots, _MOST_UNKNOWNS // (n_classes - 1)))
    some = spaced_sample(len(rows), _MOST_OBSERVED)
    seen, labels = rows[some], classes[some]
    expected, known = log_p[seen], (np.arange(len(seen)), labels)
    expected[known] = np.maximum(expected[known], np.log(settings.least_known))
    shape = (knots.graph.n, n_classes - 1, n_samples)
    evidence, beliefs, parts = [], [], []
    for reach, scale in zip(field.reach, field.scale, strict=True):
        precision, weights = matern(knots, reach)
        model = LatentField(precision, knots.nodes[seen], scale * weights[seen], sharpening(scale) * expected, labels)
        mode, white = model.fit(), rng.standard_normal(shape)
        deviations = mode.curvature.unwhiten(white.reshape(-1, n_samples)).reshape(shape)
        mean = mode.x + model.mean_shift(mode, deviations / np.sqrt(n_samples))
        # Prior draws from the same noise make the ratio of variances nearly exact far from the known voxels.
        before = model.prior.unwhiten(white.reshape(shape[0], -1))
        to_voxels = projection(knots.nodes, weights, shape[0])
        left = knots.variance(deviations.reshape(shape[0], -1)) / knots.variance(before)
        offset = sharpening(scale) * log_p
        moved = offset + scale * (to_voxels @ mean) @ contrasts(n_classes).T
        beliefs.append(softmax(moved / sharpening(scale * np.sqrt(left))))
        parts.append((scale * weights, mean[:, :, None] + deviations, offset))
        evidence.append(model.log_evidence(mode))
    weight = softmax(np.array(evidence))
    probabilities = np.tensordot(weight, beliefs, 1)
    drawn = []
    for (weights, draws, offset), count in zip(parts, np.ceil(weight * n_samples + 1e-9).astype(int), strict=True):
        drawn.append(draw_labels(rng, knots, weights, draws[:, :, :count].reshape(shape[0], -1), offset))
    samples = np.vstack(drawn)
    probabilities[rows], samples[:, rows] = np.eye(n_classes)[classes], classes
    return Posterior(probabilities, samples)
