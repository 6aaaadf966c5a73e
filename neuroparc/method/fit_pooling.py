"""Learn which targets belong to which label."""

import numpy as np
from scipy.optimize import minimize

from neuroparc.method.examples import Example
from neuroparc.method.pooling import size_corrected_shares
from neuroparc.numerics.without_scipy import log_softmax
from neuroparc.settings import POOLING_PRECISION, POOLING_TARGETS, Settings

_STEPS = 30  # the start is close, and later steps change no label
_SHARPNESS = 2.0, 2.0  # mean and deviation of the prior on log b


def learn_pooling(examples: list[Example], n_classes: int, settings: Settings) -> np.ndarray:
    """The most probable (n_targets, K) weights M >= 0 in p(class) = softmax(b log(shares of g counts M)).

    M's Gaussian prior is centred on `first_weights`. The sharpness b and the classes' gains g are fitted and
    dropped: the blend has its own sharpness, and the atlases know the classes' sizes.
    """
    counts = np.vstack([example.counts.rows for example in examples])
    means = np.vstack([example.counts.mean for example in examples])
    scan = np.repeat(np.arange(len(examples)), [len(example.rows) for example in examples])
    truth = np.eye(n_classes)[np.concatenate([example.row_classes for example in examples])]
    weight = np.concatenate([example.weight for example in examples])
    centre = first_weights(counts, truth * weight[:, None], examples[0].profiles.targets.zones)
    # A strong target's weights have more curvature. The search is quicker in units that even this out.
    unit = 1 / np.sqrt(means.mean(axis=0) / means.mean() + 0.05)[:, None]
    floor, (log_mean, log_deviation) = settings.share_floor / n_classes, _SHARPNESS
    precision = POOLING_PRECISION * min(1, POOLING_TARGETS / len(centre))

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        log_sharpness, log_gains, weights = x[0], x[1 : n_classes + 1], x[n_classes + 1 :].reshape(centre.shape) * unit
        pooled, mean = counts @ weights.astype(np.float32) + 1e-6, (means @ weights)[scan] + 1e-6
        shares = size_corrected_shares(np.exp(log_gains) * pooled, mean, settings)
        scores = np.exp(log_sharpness) * np.log(shares + floor)
        log_p = log_softmax(scores)
        residual = weight[:, None] * (np.exp(log_p) - truth)
        by_log = np.exp(log_sharpness) * residual * shares / (shares + floor)
        by_log -= shares * by_log.sum(axis=1, keepdims=True)  # now the slope in the log of the corrected counts
        by_mean = np.add.reduceat(by_log / mean, np.flatnonzero(np.diff(scan, prepend=-1)))
        slope = counts.T @ (by_log / pooled).astype(np.float32) - settings.size_exponent * means.T @ by_mean
        gap, z = weights - centre, (log_sharpness - log_mean) / log_deviation
        value = (precision * np.vdot(gap, gap) + z**2 + log_gains @ log_gains) / 2
        return value - weight @ (truth * log_p).sum(axis=1), np.r_[
            np.vdot(residual, scores) + z / log_deviation,
            by_log.sum(axis=0) + log_gains,
            ((slope + precision * gap) * unit).ravel(),
        ]

    start = np.r_[log_mean, np.zeros(n_classes), (centre / unit).ravel()]
    bounds = [(None, None)] * (n_classes + 1) + [(0, None)] * centre.size
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": _STEPS}).x
    return (found[n_classes + 1 :].reshape(centre.shape) * unit).astype(np.float32)


def first_weights(counts: np.ndarray, membership: np.ndarray, zones: tuple[str, ...] | None) -> np.ndarray:
    """(n_targets, K) rows that give each target to the class whose voxels reach it most.

    `counts` is (m, n_targets), and `membership` (m, K) holds each row's weight under its class. Targets that the
    user's table puts in one zone are judged together, and those that it puts in none start with no class.
    """
    reach = counts.T @ (membership / (counts.sum(axis=1, keepdims=True) + 1e-9)) / (membership.sum(axis=0) + 1e-9)
    for zone in set(zones or ()):
        members = np.equal(zones or (), zone)
        reach[members] = reach[members].sum(axis=0) if zone else 0
    return np.eye(reach.shape[1])[reach.argmax(axis=1)] * reach.any(axis=1, keepdims=True)
