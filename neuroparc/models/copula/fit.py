"""Fit the copula classifier: marginals, their dependence, and a forest over the categories."""

from collections.abc import Sequence

import numpy as np

from neuroparc.models.copula.density import Copula
from neuroparc.models.copula.dependence import fit_dependence
from neuroparc.models.copula.forest import fit_forest
from neuroparc.models.copula.groups import fit_across_groups
from neuroparc.models.copula.marginals import fit_marginals

DEPENDENCE = ("auto", "independent", "full")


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

    `weight` is each row's worth in independent observations. `dependence` is one of DEPENDENCE, or one per class.
    "auto" validates on consecutive blocks of rows, and then on left-out `groups`, each row's subject, if given.
    `ties=False` is for features that repeat a value only by accident, and keeps scipy out of scoring.
    """

    modes = [dependence] * n_classes if isinstance(dependence, str) else list(dependence)
    if len(modes) != n_classes or not set(modes) <= set(DEPENDENCE):
        raise ValueError(f"dependence must be one of {DEPENDENCE}, or one for each of the {n_classes} classes")
    worth = np.ones(len(y)) if weight is None else np.asarray(weight, float)
    unordered = np.unique(np.array(categorical, np.intp))
    numeric = np.setdiff1d(np.arange(X.shape[1]), unordered)

    def fit(keep: np.ndarray) -> Copula:
        rows = X[keep], y[keep], worth[keep]
        marginals = fit_marginals(*rows, n_classes, numeric, ties)
        return Copula(marginals, *fit_dependence(marginals, *rows, modes), fit_forest(*rows, modes, unordered))

    if not worth.all():
        X, y, groups, worth = (
            X[worth > 0],
            y[worth > 0],
            None if groups is None else groups[worth > 0],
            worth[worth > 0],
        )
    if groups is None or "auto" not in modes:
        return fit(np.ones(len(y), bool))
    return fit_across_groups(fit, X, y, worth, groups, np.array(modes) == "auto")
