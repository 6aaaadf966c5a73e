"""How far to trust each source of evidence: a softmax over their weighted sum, fitted on left-out subjects."""

from dataclasses import dataclass

import numpy as np

from neuroparc.numerics.laplace import find_mode
from neuroparc.numerics.softmax import log_softmax


@dataclass(frozen=True, eq=False)
class Blend:
    trust: np.ndarray  # (m,) one weight for each term
    shift: np.ndarray  # (K,) one intercept for each class

    def log_probabilities(self, terms: np.ndarray) -> np.ndarray:
        """(n, K), from (n, K, m) log probabilities or scores."""
        return log_softmax(terms @ self.trust + self.shift)


@dataclass(frozen=True)
class _Dense:
    matrix: np.ndarray
    free: np.ndarray  # which unknowns may move

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = np.zeros_like(gradient)
        step[self.free] = np.linalg.solve(self.matrix[self.free][:, self.free], gradient[self.free])
        return step


def fit_blend(
    terms: np.ndarray, classes: np.ndarray, weight: np.ndarray, centre: Blend, covariance: np.ndarray
) -> Blend:
    """The most probable blend, under a Gaussian prior on trust and then shift. No trust is negative.

    A variance of 0 holds that number at its centre.
    """
    n_terms, truth = terms.shape[2], classes[:, None] == np.arange(terms.shape[1])
    mean = np.concatenate([centre.trust, centre.shift])
    precision, free = np.linalg.pinv(covariance, hermitian=True), covariance.diagonal() > 0

    def predict(x: np.ndarray) -> np.ndarray:
        return Blend(x[:n_terms], x[n_terms:]).log_probabilities(terms)

    def density(x: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = predict(x)
        residual = weight[:, None] * (truth - np.exp(log_p))
        gradient = np.concatenate([np.tensordot(residual, terms), residual.sum(axis=0)])
        return weight @ log_p[truth] - (x - mean) @ precision @ (x - mean) / 2, gradient - precision @ (x - mean)

    def curvature(x: np.ndarray) -> _Dense:
        p = np.exp(predict(x))
        centred, mass = terms - p[:, None] @ terms, weight[:, None] * p
        scaled = centred * mass[:, :, None]
        cross, own = scaled.sum(axis=0), np.tensordot(scaled, centred, ((0, 1), (0, 1)))
        return _Dense(np.block([[own, cross.T], [cross, np.diag(mass.sum(axis=0)) - mass.T @ p]]) + precision, free)

    x = mean.copy()
    while True:
        x = find_mode(density, curvature, x, tolerance=1e-4).x
        worst = int(x[:n_terms].argmin())
        if x[worst] >= 0:
            return Blend(x[:n_terms], x[n_terms:])
        x[worst], free[worst] = 0, False
