"""How many independent voxels a subject is worth.

If voxels were independent, the score (the likelihood's gradient) would vary between subjects only as much as the
Fisher information says. It varies far more, and the ratio is the factor by which to temper the likelihood.
"""

import numpy as np

_PRIOR_WORTH = 80.0  # counts as one subject: patches of about a fifth of the seed's width


def subject_worth(subjects: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]) -> float:
    """From each subject's (m, r) features, (m,) classes, (m, K) atlas probabilities and (m,) shares of its seed."""
    n_subjects = len(subjects)
    if n_subjects < 2:
        return _PRIOR_WORTH
    scores, information = [], np.zeros(1)
    for x, classes, chance, weight in subjects:
        x = np.column_stack([np.ones(len(x)), x])
        scores.append((weight[:, None] * (np.eye(chance.shape[1])[classes] - chance)).T @ x)
        information = information + ((weight[:, None] * chance * (1 - chance)).T[:, None] * x.T) @ x / n_subjects
    spread = (np.array(scores) - np.mean(scores, axis=0)).transpose(1, 2, 0)  # (K, r + 1, subjects)
    inverse = np.linalg.pinv(information, rcond=1e-4, hermitian=True)
    variance = np.vdot(spread, inverse @ spread) / np.trace(inverse @ information, axis1=1, axis2=2).sum()
    return float(n_subjects / (variance + 1 / _PRIOR_WORTH))
