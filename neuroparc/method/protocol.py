"""How the low-quality protocol changes features, and high-quality scans changed to look that way.

Beyond blur, a protocol adds a bias that depends on position and target and is the same in everyone, and it keeps
only part of what is particular to a subject:

    low = mean + bias + kept (high - mean) + noise.

The bias needs no labels and no pairs; pairs tell what is kept.
Noise is borrowed from another subject's deviation from the mean. With a
random sign for each target it is an error of tracking, which the classifier learns to average out. Left whole it
is an error that no classifier can see through, and tells how far to trust one until real scans with labels do.
"""

from functools import reduce

import numpy as np

from neuroparc.method.examples import Example
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.softmax import softmax

_POINTS = 500  # positions in the frame at which subjects are compared
_WIDTH = 0.1  # of the kernel that carries values between sets of positions, in seed radii
_KEPT = 0.4  # a cautious guess, which counts as one pair
_FEWEST_DONORS = 3  # with two subjects, each one's deviation is just the other's, negated


def stand_ins(high: list[Example], low: list[Example]) -> list[Example]:
    """Degrade `high`, whose features are already as blurred as those of `low`."""
    everywhere = np.vstack([example.place for example in high])
    points = everywhere[spaced_sample(len(everywhere), min(_POINTS, 2 * len(high[0].features)))]

    def at_points(example: Example) -> np.ndarray:
        return _carry(example.place, example.features, points)

    own = {example.site.subject: at_points(example) for example in high}
    mean = reduce(np.add, own.values()) / len(own)

    def gap(example: Example) -> np.ndarray:
        return at_points(example) - own.get(example.site.subject, mean)

    total = reduce(np.add, map(gap, low), np.zeros_like(mean))
    bias = total / (len(low) + 1)
    kept = 1.0
    if len(high) >= _FEWEST_DONORS:
        # A pair is judged without its own gap, which would make it agree with itself.
        pairs = ((own[e.site.subject] - mean, gap(e)) for e in low if e.site.subject in own)
        agreement = [_cosine(mine, mine + change - (total - change) / len(low)) for mine, change in pairs]
        kept = float(np.clip(np.mean([_KEPT, *agreement]), 0, 1))
    rng, degraded = np.random.default_rng(0), []
    for example, donor in zip(high, high[1:] + high[:1], strict=True):
        mine, theirs = own[example.site.subject] - mean, own[donor.site.subject] - mean
        errors = [theirs * rng.choice(np.array([-1, 1], np.float32), mean.shape[1]) for _ in range(2)]
        swapped = (kept - 1) * mine + (1 - kept**2) ** 0.5 * theirs
        changes = _carry(points, np.hstack([bias + errors[0], bias + errors[1] + swapped]), example.place)
        degraded.append(Example(example.site, *(example.features + change for change in np.hsplit(changes, 2))))
    return degraded


def _carry(source: np.ndarray, values: np.ndarray, target: np.ndarray) -> np.ndarray:
    closeness = ((target @ source.T - (source**2).sum(axis=1) / 2) / _WIDTH**2).astype(np.float32)
    return softmax(np.maximum(closeness - closeness.max(axis=1, keepdims=True), -30)) @ values


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-30))
