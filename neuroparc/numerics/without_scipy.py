"""What scipy has too, in numpy: importing scipy would add a fifth to `parcellate`. Each is tested against scipy."""

import numpy as np


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Log probabilities from scores whose last axis is the class."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(scores))


def contrasts(n_classes: int) -> np.ndarray:
    """(K, K - 1) orthogonal columns that sum to 0. Unit noise in each makes two classes differ with unit variance."""
    return np.linalg.qr(np.eye(n_classes) - 1 / n_classes)[0][:, :-1] / np.sqrt(2)


def connected_components(n: int, edges: np.ndarray) -> np.ndarray:
    """For each of n nodes, the smallest node that the (m, 2) edges connect it to."""
    root, (a, b) = np.arange(n), edges.T
    while (apart := root[a] != root[b]).any():
        a, b = a[apart], b[apart]
        np.minimum.at(root, np.maximum(root[a], root[b]), np.minimum(root[a], root[b]))
        while (root != root[root]).any():
            root = root[root]
    return root


def dense_laplacian(n: int, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """D - W for n nodes and (m, 2) edges, each listed once."""
    adjacency, (a, b) = np.zeros((n, n)), edges.T
    adjacency[a, b] = adjacency[b, a] = weights
    return np.diag(adjacency.sum(axis=1)) - adjacency


def student_quantile_995(freedom: int) -> float:
    """The 99.5th percentile of Student's t, for 2 or more degrees of freedom, interpolated in their reciprocal."""
    known, quantiles = (np.inf, 20, 10, 6, 5, 4, 3, 2), (2.576, 2.845, 3.169, 3.707, 4.032, 4.604, 5.841, 9.925)
    return float(np.interp(1 / freedom, np.reciprocal(known), quantiles))
