"""The structured priors' posteriors against exact ones, on simulated problems with 8 features in a row.

Usage: python scripts/structured_exact.py

Hyperparameters are held fixed. The exact answer sums over the weights' prior variances (all 256 supports for the
spike-and-slab, draws from the prior for structured ARD), and integrates the weights by importance sampling.
"""

from unittest.mock import patch

import numpy as np
from scipy import special

from neuroparc.models.linear.fit import fit_linear
from neuroparc.models.linear.structured import SpikeSlab, Structured, StructuredARD
from neuroparc.numerics.graph import voxel_graph
from neuroparc.numerics.kernels import matern_covariance

GRAPH = voxel_graph(np.argwhere(np.ones((8, 1, 1))), np.eye(3))
RULES = {"spike-slab": SpikeSlab, "structured-ard": StructuredARD}
FIRST_FIELD = {"spike-slab": (-1.0, 3.0), "structured-ard": (-3.0, 2.0)}
RANGE, MEAN_DEVIATION, INTERCEPT_VARIANCE = 7.0, 5.0, 25.0


def prior_levels(rng: np.random.Generator, prior: str, lone: float, draws: int) -> np.ndarray:
    """(draws, 8) prior variances, in units of the weights' size."""
    rule, (mean, scale), covariance = RULES[prior], FIRST_FIELD[prior], matern_covariance(GRAPH, RANGE)
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    covariance = scale**2 * correlation + MEAN_DEVIATION**2 + rule.noise * np.eye(8)
    level = np.searchsorted(rule.cuts, rng.multivariate_normal(np.full(8, mean), covariance, draws))
    alone = rng.choice(len(rule.levels), level.shape, p=rule.lone_chances)
    return rule.levels[np.where(rng.random(level.shape) < lone, alone, level)]


def integrate(rng: np.random.Generator, X: np.ndarray, y: np.ndarray, variances: np.ndarray, draws: int) -> tuple:
    """The log evidence and posterior mean of the weights, for each row of prior variances."""
    signed = (2 * y[:, None] - 1) * X * np.sqrt(variances)[:, None]  # weights are now standard normal a priori
    z = np.zeros((*variances.shape, 1))
    for _ in range(25):
        miss = special.expit(-signed @ z)
        hessian = signed.mT @ (signed * miss * (1 - miss)) + np.eye(X.shape[1])
        z += 0.7 * np.linalg.solve(hessian, signed.mT @ miss - z)
    root, noise = 1.1 * np.linalg.cholesky(np.linalg.inv(hessian)), rng.standard_normal((*variances.shape, draws))
    z = z + root @ noise
    log_weight = special.log_expit(signed @ z).sum(axis=1) + (noise**2 - z**2).sum(axis=1) / 2
    mean = (z @ special.softmax(log_weight, axis=1)[:, :, None])[..., 0] * np.sqrt(variances)
    return special.logsumexp(log_weight, axis=1) + np.linalg.slogdet(root)[1], mean


def errors(prior: str, number: int) -> tuple[float, float]:
    """The largest error of a posterior mean, over the largest mean; and of an inclusion probability."""
    rng = np.random.default_rng(number)
    X = rng.normal(size=(100, 8))
    X -= X.mean(axis=0)
    y = (X @ [1.5, -1, 0.7, 0, 0, 0, 0, 0] + rng.logistic(size=100) > 0) * 1
    with (
        patch.object(Structured, "adapt"),
        patch.object(Structured, "first_variance", 0.8),
        patch.object(RULES[prior], "first_field", FIRST_FIELD[prior]),
    ):
        fitted = fit_linear(X, y, 2, prior=prior, graph=GRAPH)
    enumerated = prior == "spike-slab"
    levels = prior_levels(rng, prior, fitted.hyperparameters["lone"], 400_000 if enumerated else 3000)
    levels, counts = np.unique(levels, axis=0, return_counts=True)
    # The log odds are the difference of two classes' scores, which has twice the variance.
    variances = 2 * np.column_stack([fitted.hyperparameters["size"] * levels, np.full(len(levels), INTERCEPT_VARIANCE)])
    evidence, means = integrate(rng, np.column_stack([X, np.ones(100)]), y, variances, 400 if enumerated else 30)
    posterior = special.softmax(evidence + np.log(counts))
    exact = posterior @ means[:, :8]
    of_means = np.abs(fitted.mean[:, 1] - fitted.mean[:, 0] - exact).max() / np.abs(exact).max()
    return of_means, np.abs(fitted.inclusion - posterior @ levels).max() if enumerated else np.nan


if __name__ == "__main__":
    for name in RULES:
        found = np.array([errors(name, number) for number in range(10)])
        print(f"{name}: errors of means and of inclusion, mean {found.mean(0).round(3)}, worst {found.max(0).round(3)}")
