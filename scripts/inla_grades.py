"""Error and cost of the three grades of latent marginal, against long MCMC on a 5 x 5 lattice. Simulated labels.

Usage: python scripts/inla_grades.py
"""

import time

import networkx as nx
import numpy as np
from scipy import sparse, special, stats

from neuroparc.models.field.inla import LatentField
from neuroparc.models.field.sampling import contrasts

GRADES = ("gaussian", "simplified", "full")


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
            density = model.marginal(mode, combination, grade, values)
            seconds.append(time.perf_counter() - start)
            cdf = (np.cumsum(density) - density / 2) / density.sum()
            errors.append(np.abs(cdf - stats.ecdf(sample).cdf.evaluate(values)).max())
        results[grade] = float(np.mean(errors)), 1000 * float(np.median(seconds))
    return results


if __name__ == "__main__":
    for classes in (2, 3):
        for name, (error, milliseconds) in compare(classes, 10_000).items():
            print(f"{classes} classes  {name:<11} error {error:.3f}  {milliseconds:.1f} ms")
