"""The tempered softmax likelihood of a linear classifier, and its quadratic expansion."""

from dataclasses import dataclass

import numpy as np

from neuroparc.models.linear.design import Design
from neuroparc.numerics.without_scipy import contrasts, log_softmax

_CERTAIN = -40.0  # log probabilities are cut here before exp, since denormal numbers slow every product
_FLAT = 1e-12  # the least curvature of a row or a contrast, which keeps ratios defined when all labels are certain


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log likelihood around W, with the negative Hessian (axes diag(gains) axes^T) ⊗ (R^T R + diag(rest)).

    The Kronecker product is exact for two classes. For more, it gives every row the average mix of contrasts.
    """

    W: np.ndarray  # (d + 1, K)
    gradient: np.ndarray  # (d + 1, K)
    axes: np.ndarray  # (K, K - 1) orthonormal contrasts between classes
    gains: np.ndarray  # (K - 1,), summing to 1
    root: np.ndarray  # R, (r, d + 1)
    rest: np.ndarray  # (d + 1,)
    rows: float  # the effective number of rows that have curvature

    def curve(self, step: np.ndarray) -> np.ndarray:
        """The negative Hessian times a (d + 1, K - 1) step along `axes`."""
        return (self.root.T @ (self.root @ step) + self.rest[:, None] * step) * self.gains


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ_i weight_i log softmax(κ x_i W)[y_i] / κ.

    With κ = (1 + π v / 8)^-1/2, its slope and curvature are close to the plain likelihood's (κ = 1) averaged over
    scores of variance v.
    """

    design: Design
    truth: np.ndarray  # (n, K) one-hot
    weight: np.ndarray  # (n, 1)
    kappa: float = 1.0

    def evaluate(self, W: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its gradient and the (n, K) probabilities."""
        log_p = log_softmax(self.kappa * self.design.dot(W))
        p = np.exp(np.maximum(log_p, _CERTAIN))
        gradient = self.design.transposed_dot(self.weight * (self.truth - p))
        value = np.sum(self.weight * self.truth * log_p, dtype=float)
        return float(value) / self.kappa, gradient - gradient.mean(axis=1, keepdims=True), p

    def curve(self, p: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The exact negative Hessian, where the probabilities are p, times a (d + 1, K) step."""
        change = self.design.dot(step)
        change -= (p * change).sum(axis=1, keepdims=True)
        return self.design.transposed_dot(self.kappa * self.weight * p * change)

    def expand(self, W: np.ndarray) -> Quadratic:
        _, gradient, p = self.evaluate(W)
        p = p.astype(float)
        p /= p.sum(axis=1, keepdims=True)
        weighted, basis = self.weight * p, np.sqrt(2) * contrasts(p.shape[1])
        curvature = self.kappa * self.weight[:, 0] * np.maximum((p * (1 - p)).sum(axis=1), _FLAT)
        gains, axes = np.linalg.eigh(basis.T @ (np.diag(weighted.sum(axis=0)) - weighted.T @ p) @ basis)
        gains = np.maximum(gains, _FLAT)
        rows = curvature.sum() ** 2 / (curvature @ curvature)
        return Quadratic(W, gradient, basis @ axes, gains / gains.sum(), *self.design.gram(curvature), rows)
