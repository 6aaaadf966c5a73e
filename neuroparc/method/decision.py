"""From probabilities to the one labelling with the best expected Dice."""

import numpy as np

_STEPS = 60


def decide(probabilities: np.ndarray, sizes: np.ndarray, background: bool) -> np.ndarray:
    """Class numbers, (n,), that maximise the expected Dice summed over structures.

    A structure of expected size N given the voxels S scores about D = 2 sum_S p / (|S| + N), so one more voxel
    gains (2p - D) / (|S| + N). Each voxel goes to the class that it gains most, and D and |S| follow with damping.
    With `background`, class 0 is no structure and gains nothing. A structure expected to fill under half a voxel
    is probably not there, and is left empty.
    """
    n_classes = probabilities.shape[1]
    expected = sizes @ probabilities
    absent = expected < min(sizes.mean() / 2, expected.max())
    counted = (np.arange(n_classes) >= background) & ~absent
    dice, chosen = sizes @ probabilities**2 / np.maximum(expected, 1e-12), expected.copy()
    best, best_score = probabilities.argmax(axis=1), -1.0
    rows = np.arange(len(sizes))
    for step in range(_STEPS):
        gains = (2 * probabilities - dice) * (counted / np.maximum(chosen + expected, sizes.mean()))
        gains[:, absent] = -np.inf
        classes = gains.argmax(axis=1)
        size = np.bincount(classes, sizes, n_classes)
        overlap = np.bincount(classes, sizes * probabilities[rows, classes], n_classes)
        reached = 2 * overlap / np.maximum(size + expected, 1e-12)
        if (score := reached @ counted) > best_score:
            best, best_score = classes, score
        if np.abs(reached - dice)[counted].max(initial=0) < 1e-3:
            break
        rate = 1 / (1.5 + step / 8)
        dice += rate * (reached - dice)
        chosen += rate * (size - chosen)
    return best
