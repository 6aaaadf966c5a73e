"""The sizes of a seed and of its structures, against those of the training subjects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Verdict

_MOST_DISTORTION = 1.6  # beyond the differences between people, even from a single training subject
# Margins on the logarithm of a seed's size. People's thalami have a standard deviation of about 0.13.
_SMALLER, _LARGER = 0.26, 0.41
_FEW_PEOPLE = 0.55  # added over the number of people, whose mean may itself be off
_BEYOND_SEEN = 0.1  # a size this near to a training seed's always passes
_SHARE_FACTOR, _SHARE_SLACK = 2.5, 0.03  # small structures differ severalfold between people


@dataclass(frozen=True, eq=False)
class Sizes:
    """The sizes that a sound scan may have. They are rounded limits, and no training subject's own size."""

    least_seed: float
    most_seed: float
    least_shares: np.ndarray  # (n_labels,) of the seed
    most_shares: np.ndarray

    @classmethod
    def of(cls, seeds: Sequence[float], n_people: int, shares: np.ndarray) -> Sizes:
        """From the training seeds' sizes, and the (n_scans, n_labels) shares that the labels take of them."""
        low, high = usual_seed_sizes(seeds, n_people)
        low, high = min(low, min(seeds) * np.exp(-_BEYOND_SEEN)), max(high, max(seeds) * np.exp(_BEYOND_SEEN))
        return cls(
            float(f"{low:.2g}"),
            float(f"{high:.2g}"),
            np.round(shares.min(axis=0) / _SHARE_FACTOR - _SHARE_SLACK, 2),
            np.round(shares.max(axis=0) * _SHARE_FACTOR + _SHARE_SLACK, 2),
        )


def usual_seed_sizes(seeds: Sequence[float], n_people: int) -> tuple[float, float]:
    """The least and the most that another person's seed is expected to measure."""
    centre, slack = np.median(np.log(seeds)), _FEW_PEOPLE / n_people
    return float(np.exp(centre - _SMALLER - slack)), float(np.exp(centre + _LARGER + slack))


def label_shares(seed: Seed, labels: np.ndarray, values: Sequence[int] | np.ndarray) -> np.ndarray:
    """The part of the seed that has each of these label values."""
    return np.array([seed.sizes @ (labels == value) for value in values]) / seed.sizes.sum()


def check_sizes(
    sizes: Sizes | None, seed: Seed, distortion: float, table: tuple[Label, ...], labels: np.ndarray
) -> Verdict:
    """Judge a seed and the labels given to it. `distortion` is how far the seed is stretched to fit the frame."""
    size, reasons = float(seed.sizes.sum()), []
    measures = {"seed_distortion": round(distortion, 4), "seed_size": round(size, 1)}
    if distortion > _MOST_DISTORTION:
        reasons.append(
            f"The seed's extent differs from the training seeds' by a factor of {distortion:.1f} in one direction, so "
            "the atlas does not fit it. Check that it is the same structure, drawn the same way, in an upright head."
        )
    if sizes is None:
        unchecked = "Whether the seed and its structures are of the usual size: train the model again to check that."
        return Verdict(tuple(reasons), (unchecked,), measures)
    if not sizes.least_seed <= size <= sizes.most_seed:
        reasons.append(
            f"The seed measures {size:,.0f} {'mm2' if seed.on_surface else 'mm3'}, where the training seeds suggest "
            f"{sizes.least_seed:,.0f} to {sizes.most_seed:,.0f}. Unless the anatomy is unusual, it was drawn by "
            "another tool, eroded or dilated, which moves every border. Draw it as the training seeds were drawn."
        )
    shares = label_shares(seed, labels, [label.index for label in table])
    for label, share, least, most in zip(table, shares, sizes.least_shares, sizes.most_shares, strict=True):
        if not least <= share <= most:
            reasons.append(
                f"{label.name} takes {share:.0%} of the seed, where the training labels suggest {max(least, 0):.0%} "
                f"to {min(most, 1):.0%}. Check the seed, its targets, and any atlas or known labels."
            )
    return Verdict(tuple(reasons), (), measures)
