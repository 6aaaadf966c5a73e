"""How far to trust each term: the blend's prior, and its fit to people who were left out of the terms' own fits."""

from collections.abc import Collection

import numpy as np
from scipy.optimize import minimize

from neuroparc import settings
from neuroparc.method.classifier import Blend, Terms
from neuroparc.numerics.without_scipy import log_softmax

Prior = dict[str, tuple[float, float]]  # a term's name -> the mean and standard deviation of its weight


def blend_prior(quality: str, names: Collection[str], focal: bool, wide: bool = False) -> Prior:
    """The prior on the weights of these terms, for scans of this quality.

    `focal` says that most of the seed is background, and `wide` that there are thousands of targets.
    """
    prior = settings.BLEND_PRIOR[quality] | {"bias": settings.BIAS_PRIOR, "copula": settings.COPULA_PRIOR}
    if wide:
        prior["linear"] = settings.WIDE_LINEAR_PRIOR
    if focal:
        prior |= settings.FOCAL_PRIOR
    if "supplied_atlas" in names:
        for name in settings.FOCAL_PRIOR if focal else ("shape_atlas", "aligned_atlas"):
            prior[name] = settings.BESIDE_SUPPLIED * prior[name][0], settings.BESIDE_SUPPLIED * prior[name][1]
        prior["supplied_atlas"] = settings.SUPPLIED_PRIOR
    return {name: prior[name] for name in names}


def fit_blend(terms: Terms, classes: np.ndarray, weight: np.ndarray, prior: Prior, shifts: np.ndarray) -> Blend:
    """The most probable blend with no negative weight, given (m, K) terms and (m,) classes and row weights.

    `shifts` holds the (K,) prior deviations of the intercepts. A deviation of 0 holds a number at its mean.
    """
    stacked, n_terms = np.dstack([terms[name] for name in prior]), len(prior)
    mean, deviation = np.hstack([np.transpose(list(prior.values())), [np.zeros_like(shifts), shifts]])
    truth = classes[:, None] == np.arange(len(shifts))

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        """z is in prior deviations from the mean."""
        x = mean + deviation * z
        log_p = log_softmax(stacked @ x[:n_terms] + x[n_terms:])
        residual = weight[:, None] * (np.exp(log_p) - truth)
        slope = np.concatenate([np.tensordot(residual, stacked), residual.sum(axis=0)])
        return z @ z / 2 - weight @ log_p[truth], z + deviation * slope

    bounds = [(-m / d if d else 0, None) for m, d in prior.values()] + [(None, None)] * len(shifts)
    x = mean + deviation * minimize(loss, np.zeros(len(mean)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Blend(dict(zip(prior, np.maximum(x[:n_terms], 0).tolist(), strict=True)), x[n_terms:])
