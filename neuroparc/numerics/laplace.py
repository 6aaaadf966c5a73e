"""The one Newton loop, behind every Laplace approximation in neuroparc."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np


class Curvature(Protocol):
    """The negative Hessian of a log density, factored in whatever way suits its structure."""

    def solve(self, gradient: np.ndarray) -> np.ndarray: ...


C = TypeVar("C", bound=Curvature)


@dataclass(frozen=True, eq=False)
class Mode(Generic[C]):
    x: np.ndarray
    value: float  # the log density at x
    curvature: C  # at x, or at the point before it where the last step was within the tolerance
    converged: bool


def find_mode(
    density: Callable[[np.ndarray], tuple[float, np.ndarray]],
    curvature: Callable[[np.ndarray], C],
    start: np.ndarray,
    *,
    tolerance: float = 1e-6,
    max_steps: int = 50,
) -> Mode[C]:
    """Maximise a log density by Newton's method, halving steps that do not ascend.

    `density(x)` gives the value and gradient, for x of any shape. The search ends with the first step whose
    predicted gain, g^T H^-1 g / 2, is under `tolerance`.
    """
    x, (value, gradient) = start, density(start)
    for _ in range(max_steps):
        factor = curvature(x)
        step = factor.solve(gradient)
        gain = float(np.vdot(gradient, step)) / 2
        for length in 0.5 ** np.arange(30):
            new_value, new_gradient = density(x + length * step)
            if new_value >= value or gain < tolerance:
                break
        else:
            break
        x, value, gradient = x + length * step, new_value, new_gradient
        if gain < tolerance:
            return Mode(x, value, factor, True)
    return Mode(x, value, factor, False)
