"""Fit the copula classifier: marginals, their dependence, and a forest over the categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroparc.models.copula.density import Copula, log_likelihoods
from neuroparc.models.copula.dependence import fit_dependence
from neuroparc.models.copula.forest import fit_forest
from neuroparc.models.copula.marginals import fit_marginals
from neuroparc.numerics.without_scipy import log_softmax

DEPENDENCE = ("auto", "independent", "full")
_GROUP_FOLDS = 3
_KEPT = (0, 0.25, 0.5, 0.75, 1)  # the fractions of the correlations that are tried on left-out groups


def fit_copula(
    X: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    *,
    categorical: Sequence[int] = (),
    weight: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    dependence: str | Sequence[str] = "auto",
    ties: bool = True,
) -> Copula:
    """Fit p(x | class) to (n, d) rows with class numbers y.

    `weight` is how many independent observations each row is. `dependence` is one of DEPENDENCE, or one per class.
    "auto" validates on consecutive blocks of rows, and then on left-out `groups`, each row's subject, if given.
    `ties=False` is for features that repeat a value only by accident, and keeps scipy out of scoring.
    """
    modes = [dependence] * n_classes if isinstance(dependence, str) else list(dependence)
    if len(modes) != n_classes or not set(modes) <= set(DEPENDENCE):
        raise ValueError(f"dependence must be one of {DEPENDENCE}, or one for each of the {n_classes} classes")
    weights = np.ones(len(y)) if weight is None else np.asarray(weight, float)
    unordered = np.unique(np.array(categorical, np.intp))
    numeric = np.setdiff1d(np.arange(X.shape[1]), unordered)

    def fit(rows: np.ndarray) -> Copula:
        data = X[rows], y[rows], weights[rows]
        marginals = fit_marginals(*data, n_classes, numeric, ties)
        return Copula(marginals, *fit_dependence(marginals, *data, modes), fit_forest(*data, modes, unordered))

    (used,) = np.nonzero(weights)
    if groups is None or "auto" not in modes:
        return fit(used)
    # Within a subject, smooth features lie on thin sheets that the next subject misses. So the correlations are
    # weakened as best classifies left-out subjects. One subject cannot show that any carry over, so none are kept.
    fold = np.unique(groups[used], return_inverse=True)[1] % _GROUP_FOLDS
    choices = np.where(np.array(modes) == "auto", np.array(_KEPT)[:, None], 1)
    prior, fitness = np.log(np.bincount(y, weights, n_classes) + 1e-9), np.zeros(len(choices))
    for number in np.unique(fold) if fold.any() else ():
        copula, held = fit(used[fold != number]), used[fold == number]
        for i, kept in enumerate(choices):
            log_p = log_softmax(log_likelihoods(_weakened(copula, kept), X[held]) + prior)
            fitness[i] += weights[held] @ log_p[np.arange(len(held)), y[held]]
    return _weakened(fit(used), choices[fitness.argmax()])


def _weakened(copula: Copula, kept: np.ndarray) -> Copula:
    """Keep (n_classes,) fractions of the correlations, and give the rest to independence."""
    identity, independent = np.eye(copula.correlation.shape[1]), np.eye(copula.shares.shape[1])[0]
    return replace(
        copula,
        correlation=identity + kept[:, None, None] * (copula.correlation - identity),
        shares=independent + kept[:, None] * (copula.shares - independent),
    )
