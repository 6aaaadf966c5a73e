"""A cohort's values as rows of dots, for the page to draw at any width."""

from typing import NamedTuple

import numpy as np

MOST_DOTS = 300  # per row of a chart: more only blot it and swell the page


class Spread(NamedTuple):
    """One row of a chart: a structure's sizes on one side, or a method's Dice."""

    name: str
    colour: str
    quartiles: list[float]  # of those not flagged; empty if there are none
    unflagged: np.ndarray  # (2, n) values, and heights from the middle of the row, which is 1 tall
    flagged: np.ndarray

    @classmethod
    def of(cls, name: str, colour: str, unflagged: list[float], flagged: list[float]) -> "Spread":
        share = MOST_DOTS / max(len(unflagged + flagged), 1)  # the same of both, so the flagged do not look commoner
        quartiles = np.percentile(unflagged, [25, 50, 75]).tolist() if unflagged else []
        return cls(name, colour, quartiles, _dots(np.array(unflagged), share), _dots(np.array(flagged), share))


def _dots(values: np.ndarray, share: float) -> np.ndarray:
    """A share of the values, evenly spaced in rank from extreme to extreme, and heights that scatter them."""
    count = min(len(values), max(2, round(share * len(values))))
    kept = np.sort(values)[np.linspace(0, len(values) - 1, count).round().astype(int)]
    return np.array([kept, np.random.default_rng(0).uniform(-0.26, 0.26, count)])


def ticks(largest: float) -> np.ndarray:
    """At most six round values, from zero to beyond the largest."""
    steps = 10 ** np.floor(np.log10(max(largest, 5) / 5)) * np.array([1, 2, 5, 10, 20])
    step = steps[5 * steps > largest][0]
    return step * np.arange(largest // step + 2)
