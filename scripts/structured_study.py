"""The structured priors on simulated weights: the table and the figure of docs/priors.md.

Usage: python scripts/structured_study.py clusters | transfer FIGURE.png
"""

import sys
import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegressionCV

from neuroparc.models.linear.fit import fit_linear
from neuroparc.models.linear.weights import scores
from neuroparc.numerics.graph import Graph, voxel_graph

STRUCTURED = ("structured-ard", "spike-slab")
# The grid's shape, the number of clusters and the size of each.
LAYOUTS = {
    "1 cluster of 60, 2D": ((32, 32), 1, 60),
    "2 of 25, 2D": ((32, 32), 2, 25),
    "4 of 9, 2D": ((32, 32), 4, 9),
    "3 of 15, 1D": ((1000,), 3, 15),
    "2 of 27, 3D": ((10, 10, 10), 2, 27),
    "10 scattered": ((32, 32), 10, 1),
    "40 scattered": ((32, 32), 40, 1),
}
DAMAGE = {"noise": "Noise before the exponential", "columns": "5% of columns zeroed", "rows": "Noise in 1% of rows"}
SIDES, REPEATS, N_HIGH, N_LOW = (4, 8, 16, 32, 48), 6, 400, 100


def true_weights(rng: np.random.Generator, shape: tuple, clusters: int, size: int) -> tuple[np.ndarray, Graph]:
    """Weights of random sign and unit length, in round clusters on a grid."""
    ijk = np.argwhere(np.ones((*shape, 1, 1)[:3]))
    support = np.zeros(len(ijk), bool)
    for centre in rng.choice(ijk, clusters, replace=False):
        support[np.argsort(np.linalg.norm(ijk - centre, axis=1), kind="stable")[:size]] = True
    weights = support * rng.choice([-1, 1], len(ijk)) * rng.uniform(0.5, 1.5, len(ijk))
    return weights / np.linalg.norm(weights), voxel_graph(ijk, np.eye(3))


def logistic(X: np.ndarray, y: np.ndarray, l1: float = 1.0) -> LogisticRegressionCV:
    model = LogisticRegressionCV(Cs=np.logspace(-2, 2, 9), l1_ratios=[l1], solver="liblinear", cv=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def cluster_trial(layout: str, number: int) -> list[float]:
    """Accuracy of Lasso, of a fit to the true support, of ARD and of each structured prior, from 250 rows."""
    rng = np.random.default_rng([1, number])
    weights, graph = true_weights(rng, *LAYOUTS[layout])
    X = rng.normal(size=(3250, len(weights)))
    y = (6 * X @ weights + rng.logistic(size=len(X)) > 0) * 1
    (X, new), (y, truth), known = np.split(X, [250]), np.split(y, [250]), weights != 0
    fits = [fit_linear(X, y, 2, prior=prior, graph=graph) for prior in ("ard", *STRUCTURED)]
    rivals = [logistic(X, y).score(new, truth), logistic(X[:, known], y, 0.0).score(new[:, known], truth)]
    return rivals + [np.mean(scores(fit, new).argmax(axis=1) == truth) for fit in fits]


def clusters() -> None:
    print("weights | Lasso | true support | ard | structured-ard | spike-slab")
    for layout in LAYOUTS:
        lasso, best, *ours = np.mean(Parallel(-1)(delayed(cluster_trial)(layout, n) for n in range(10)), axis=0)
        print(
            layout,
            f"{lasso:.3f}",
            f"{best:.3f}",
            *(f"{a:.3f} ({(a - lasso) / (best - lasso):.0%})" for a in ours),
            sep=" | ",
        )


def transfer_trial(side: int, clustered: bool, number: int) -> dict[tuple[str, str], float]:
    """Accuracy on new low-quality rows, by kind of damage and method."""
    rng, used = np.random.default_rng([side, number]), min(side * side // 4, 32)
    weights, graph = true_weights(rng, (side, side), *((2, used // 2) if clustered else (used, 1)))
    normal = rng.normal(size=(N_HIGH + N_LOW + 2000, len(weights)))
    high = np.exp(normal)
    y = (4 * (high - np.exp(0.5)) @ weights + rng.logistic(size=len(high)) > 0) * 1
    noise, lost = rng.normal(size=normal.shape), rng.permutation(len(weights)) < np.ceil(0.05 * len(weights))
    copies = {
        "noise": np.exp(normal + 0.5 * noise),
        "columns": high * ~lost,
        "rows": np.exp(normal + noise * (rng.permutation(len(normal)) < len(normal) // 100)[:, None]),
    }
    train, test, accuracy = slice(N_HIGH, N_HIGH + N_LOW), slice(N_HIGH + N_LOW, None), {}
    sources = {p: fit_linear(high[:N_HIGH], y[:N_HIGH], 2, prior=p, graph=graph) for p in ("ard", *STRUCTURED)}
    on_high = logistic(high[:N_HIGH], y[:N_HIGH])
    for damage, low in copies.items():
        fits = {
            f"transfer, {p}": fit_linear(low[train], y[train], 2, prior=p, graph=graph, source=s)
            for p, s in sources.items()
        }
        fits["low quality only, ard"] = fit_linear(low[train], y[train], 2)
        for name, fit in fits.items():
            accuracy[damage, name] = np.mean(scores(fit, low[test]).argmax(axis=1) == y[test])
        accuracy[damage, "Lasso, low quality"] = logistic(low[train], y[train]).score(low[test], y[test])
        accuracy[damage, "Lasso, high quality unchanged"] = on_high.score(low[test], y[test])
    return accuracy


def transfer(path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6.6), layout="constrained")
    for row, clustered in zip(figure.subplots(2, 3, sharex=True, sharey=True), (True, False), strict=True):
        trials = Parallel(-1)(delayed(transfer_trial)(side, clustered, n) for side in SIDES for n in range(REPEATS))
        for axis, (damage, title) in zip(row, DAMAGE.items(), strict=True):
            for name in [name for kind, name in trials[0] if kind == damage]:
                values = np.reshape([trial[damage, name] for trial in trials], (len(SIDES), REPEATS))
                error, style = values.std(axis=1, ddof=1) / REPEATS**0.5, "-o" if "transfer" in name else "--s"
                axis.errorbar(np.square(SIDES), values.mean(axis=1), error, fmt=style, ms=3, capsize=2, label=name)
                print("clustered" if clustered else "scattered", damage, name, values.mean(axis=1).round(2))
            axis.set(xscale="log", title=title if clustered else None, xlabel=None if clustered else "Features")
            axis.grid(alpha=0.3)
        row[0].set_ylabel(f"Accuracy, {'clustered' if clustered else 'scattered'} weights")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    {"clusters": clusters, "transfer": transfer}[sys.argv[1]](*sys.argv[2:])
