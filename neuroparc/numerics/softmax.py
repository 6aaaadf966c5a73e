"""The multi-class link. scipy.special has it too, but importing that would add a fifth to `parcellate`."""

import numpy as np


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Log probabilities from scores whose last axis is the class."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(scores))
