"""How much of the dependence seen in some subjects holds in another.

Within a subject, smooth features lie on thin sheets that the next subject misses. A class fitted to them then
rejects its own members, and blocks of rows from the same subjects do not show it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from neuroparc.models.copula.density import Copula, log_likelihoods
from neuroparc.numerics.softmax import log_softmax

FOLDS = 3
_KEPT = (0, 0.25, 0.5, 0.75, 1)


def weakened(copula: Copula, kept: np.ndarray) -> Copula:
    """Keep (n_classes,) fractions of the correlations, and give the rest to independence."""
    identity, independent = np.eye(copula.correlation.shape[1]), np.eye(copula.shares.shape[1])[0]
    return replace(
        copula,
        correlation=identity + kept[:, None, None] * (copula.correlation - identity),
        shares=independent + kept[:, None] * (copula.shares - independent),
    )


def fit_across_groups(
    fit: Callable[[np.ndarray], Copula],
    X: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray,
    free: np.ndarray,
) -> Copula:
    """`fit(all rows)`, with the `free` classes' correlations weakened as best classifies left-out groups.

    One group cannot show that any dependence carries over, so none is kept.
    """
    fold = np.unique(groups, return_inverse=True)[1] % FOLDS
    choices = np.where(free, np.array(_KEPT)[:, None], 1)
    prior, fitness = np.log(np.bincount(y, weight, len(free)) + 1e-9), np.zeros(len(choices))
    for held in (fold == number for number in np.unique(fold) if fold.any()):
        copula = fit(~held)
        for i, kept in enumerate(choices):
            log_p = log_softmax(log_likelihoods(weakened(copula, kept), X[held]) + prior)
            fitness[i] += weight[held] @ log_p[np.arange(len(log_p)), y[held]]
    return weakened(fit(np.ones(len(y), bool)), choices[fitness.argmax()])
