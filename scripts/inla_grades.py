"""Error and cost of the three grades of latent marginal, against long MCMC on a 5 x 5 lattice. Simulated labels.

Usage: python scripts/inla_grades.py
"""

import time
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy import interpolate, sparse, special, stats

from neuroparc.models.field.inla import Banded, LatentField, projection
from neuroparc.numerics.laplace import Mode, find_mode
from neuroparc.numerics.without_scipy import contrasts

GRADES = ("gaussian", "simplified", "full")
MAX_SKEWNESS = 0.95  # a skew-normal cannot reach 1
LAPLACE_POINTS = np.linspace(-4, 6, 11)  # in standard deviations, on the side that the skew favours


def marginal(
    model: LatentField, mode: Mode[Banded], combination: np.ndarray, grade: str, values: np.ndarray
) -> np.ndarray:
    """The posterior density at evenly spaced `values` of sum(combination * x), at one of three grades."""
    column = mode.curvature.solve(combination)
    centre, deviation = np.vdot(combination, mode.x), np.sqrt(np.vdot(combination, column))
    z, direction = (values - centre) / deviation, column / deviation
    p = special.softmax(model.scores(mode.x), axis=1)
    along = projection(model.nodes, model.weights, len(direction)) @ direction @ contrasts(p.shape[1]).T
    along -= (p * along).sum(axis=1, keepdims=True)
    skewness = float(np.clip(-(p * along**3).sum(), -MAX_SKEWNESS, MAX_SKEWNESS))
    if grade == "gaussian":
        log_density = -(z**2) / 2
    elif grade == "simplified":
        root = mode.curvature.unwhiten(np.eye(mode.x.size)).reshape(*mode.x.shape, -1)
        mean = np.vdot(combination, model.mean_shift(mode, root)) / deviation
        log_density = stats.skewnorm.logpdf(z, *skew_normal(mean, skewness))
    else:
        points = np.sort(np.copysign(1, skewness) * LAPLACE_POINTS)
        excess = [held_at(model, mode.x + t * direction, combination) + t**2 / 2 for t in points]
        log_density = interpolate.CubicSpline(points, excess)(np.clip(z, points[0], points[-1])) - z**2 / 2
    density = np.exp(log_density - log_density.max())
    return density / np.trapezoid(density, values)


def held_at(model: LatentField, start: np.ndarray, combination: np.ndarray) -> float:
    """Log of the density integrated, by Laplace, over all x that keep the combination as it is at `start`."""
    mode = find_mode(model.density, lambda x: Held(model.curvature(x), combination), start)
    free = mode.curvature.free
    return mode.value - (free.log_determinant + np.log(np.vdot(combination, free.solve(combination)))) / 2


@dataclass(frozen=True, eq=False)
class Held:
    """Newton steps that leave one linear combination unchanged."""

    free: Banded
    combination: np.ndarray

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step, column = self.free.solve(gradient), self.free.solve(self.combination)
        return step - column * np.vdot(self.combination, step) / np.vdot(self.combination, column)


def skew_normal(mean: float, skewness: float) -> tuple[float, float, float]:
    """Shape, location and scale of the skew-normal with this mean and skewness, and unit variance."""
    ratio = np.cbrt(2 * skewness / (4 - np.pi))  # (mean - location) / standard deviation
    scale = np.hypot(1, ratio)
    delta = ratio / scale * np.sqrt(np.pi / 2)
    return delta / np.sqrt(1 - delta**2), mean - ratio, scale


def lattice(n_classes: int, scale: float = 2.5) -> LatentField:
    """Each node is observed once, and the last class is the likeliest, which skews the marginals."""
    operator = 0.5 * np.eye(25) + nx.laplacian_matrix(nx.grid_2d_graph(5, 5)).toarray()
    weights = scale / np.linalg.norm(np.linalg.inv(operator), axis=1, keepdims=True)
    classes = np.minimum(np.arange(25) // 4, n_classes - 1)
    offset = np.zeros((25, n_classes))
    return LatentField(sparse.csr_array(operator @ operator), np.arange(25)[:, None], weights, offset, classes)


def mcmc(model: LatentField, steps: int, chains: int = 400) -> np.ndarray:
    """(draws, nodes, K - 1) by preconditioned Crank-Nicolson Metropolis, which shares no code with the model."""
    rng, n_classes = np.random.default_rng(0), model.offset.shape[1]
    root = np.linalg.cholesky(np.linalg.inv(model.precision.toarray()))

    def likelihood(x: np.ndarray) -> np.ndarray:
        scores = (model.weights * x) @ contrasts(n_classes).T
        return special.log_softmax(scores, axis=2)[:, np.arange(25), model.classes].sum(axis=1)

    x = np.zeros((chains, 25, n_classes - 1))
    value, draws = likelihood(x), []
    for step in range(steps):
        proposal = 0.96 * x + 0.28 * root @ rng.standard_normal(x.shape)
        new = likelihood(proposal)
        accept = np.log(rng.random(chains)) < new - value
        x[accept], value[accept] = proposal[accept], new[accept]
        if step >= 300 and step % 10 == 0:
            draws.append(x.copy())
    return np.concatenate(draws)


def compare(n_classes: int, steps: int, nodes: range = range(0, 25, 3)) -> dict[str, tuple[float, float]]:
    """For each grade, the mean Kolmogorov distance from MCMC's marginal, and the milliseconds for one marginal."""
    model = lattice(n_classes)
    mode, draws, results = model.fit(), mcmc(model, steps), {}
    for grade in GRADES:
        errors, seconds = [], []
        for node in nodes:
            sample, combination = draws[:, node, 0], np.zeros(mode.x.shape)
            combination[node, 0] = 1
            values = sample.mean() + sample.std() * np.linspace(-7, 7, 1001)
            start = time.perf_counter()
            density = marginal(model, mode, combination, grade, values)
            seconds.append(time.perf_counter() - start)
            cdf = (np.cumsum(density) - density / 2) / density.sum()
            errors.append(np.abs(cdf - stats.ecdf(sample).cdf.evaluate(values)).max())
        results[grade] = float(np.mean(errors)), 1000 * float(np.median(seconds))
    return results


if __name__ == "__main__":
    for classes in (2, 3):
        for name, (error, milliseconds) in compare(classes, 10_000).items():
            print(f"{classes} classes  {name:<11} error {error:.3f}  {milliseconds:.1f} ms")
