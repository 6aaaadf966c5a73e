"""What is expected of the blend before any data, and its fit to left-out subjects.

The blend's terms are alike, so few subjects cannot say how to divide trust among them, and the prior holds that
division firmly. It leaves free what the data do show: the overall confidence, and how much the scan adds.
"""

import numpy as np
from scipy.linalg import block_diag

from neuroparc.method.blend import Blend, fit_blend

# Each term predicts the labels by itself, so the blend starts a little sharper than their average.
_LEARNED_ATLASES = [0.35, 0.28, 0.0]  # aligned, by shape, supplied
_WITH_SUPPLIED = [0.1, 0.07, 0.75]
_DISCRIMINANT = [0.3, 0.3]
_COPULA = [0.3]
_EACH, _TOGETHER, _SCAN = 0.08, 0.3, 0.4  # prior deviations: of one term, and relative, of all and of the scorer's
_LEARNED_SHIFT, _SUPPLIED_SHIFT = 0.15, 0.7  # a learned atlas has the right sizes already; a supplied one may not


def calibrate_supplied(log_p: np.ndarray, classes: np.ndarray, weight: np.ndarray) -> Blend:
    """The sharpness and class sizes with which a supplied atlas, (m, K), best predicts the labels."""
    n_classes = log_p.shape[1]
    covariance = np.diag([_TOGETHER**2, *[_SUPPLIED_SHIFT**2] * n_classes])
    return fit_blend(log_p[:, :, None], classes, weight, Blend(np.ones(1), np.zeros(n_classes)), covariance)


def expected_blend(kind: str, n_classes: int, supplied: Blend | None) -> Blend:
    """The prior's centre, which is all there is when a single subject leaves none to test on."""
    scorer = _COPULA if kind == "copula" else _DISCRIMINANT
    if supplied is None:
        return Blend(np.array(_LEARNED_ATLASES + scorer), np.zeros(n_classes))
    aligned, by_shape, share = _WITH_SUPPLIED
    return Blend(np.array([aligned, by_shape, share * supplied.trust[0], *scorer]), share * supplied.shift)


def calibrate(terms: np.ndarray, classes: np.ndarray, weight: np.ndarray, expected: Blend) -> Blend:
    """Fit the blend to (m, K, terms) predictions, each made without its own subject."""
    trust = expected.trust
    scan = trust * (np.arange(len(trust)) >= len(_LEARNED_ATLASES))
    spread = np.diag(_EACH**2 * (trust > 0)) + _TOGETHER**2 * np.outer(trust, trust) + _SCAN**2 * np.outer(scan, scan)
    shift = (_SUPPLIED_SHIFT if trust[2] > 0 else _LEARNED_SHIFT) ** 2 * np.eye(len(expected.shift))
    return fit_blend(terms, classes, weight, expected, block_diag(spread, shift))
