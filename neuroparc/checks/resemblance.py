"""Which quality of training scan a scan resembles, and so which classifier should label it.

The low-quality classifier is the cautious one: on a good scan it loses some detail, whereas the high-quality one is
confidently wrong on a poor scan. So a scan gets the high-quality classifier only if it has earned it.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from neuroparc.checks.reference import Reference
from neuroparc.checks.sketch import Sketch
from neuroparc.errors import InputError

# In standard deviations between high-quality scans. A scan is as good as they are unless it is a little worse by
# all signs together, or much worse by some.
_MOST_MEAN_SHORTFALL = 1.0
_MOST_SHORTFALL = 1.8  # the root mean square of the signs by which it is worse
_CLEARLY_WORSE = 3.5
_LEAST_SEPARATION = 1.0  # between the two qualities' training scans, for the signs to tell them apart
_FEWEST_DIRECTIONS, _LARGEST_VOXEL = 0.7, 1.2  # of the high-quality scans' means, where the diffusion scans are known


@dataclass(frozen=True)
class _Sign:
    """A measure that tells the qualities apart."""

    words: str
    better: int  # 1 if a good scan has more of it, -1 if less
    least_deviation: float  # between sound scans, however alike the training scans were
    assumed_deviation: float  # when those were too few to tell


_SIGNS = {
    "single_counts": _Sign("share of counts that are a single streamline", -1, 0.02, 0.04),
    "targets_per_voxel": _Sign("number of targets for each voxel", 1, 0.06, 0.2),  # compared as logarithms
    "coherence": _Sign("likeness of neighbouring voxels", 1, 0.025, 0.035),
    "target_agreement": _Sign("agreement with the training scans", 1, 0.02, 0.04),
}


@dataclass(frozen=True)
class Choice:
    quality: str  # of the classifier to use
    why: str  # one sentence
    reasons: tuple[str, ...] = ()  # to flag the result
    caveats: tuple[str, ...] = ()


def require_quality(stated: str | None) -> None:
    if stated not in (None, "low", "high"):
        raise InputError(f"The quality is {stated!r}. Give low or high.")


def choose_quality(
    references: dict[str, Reference], classifiers: Collection[str], sketch: Sketch, stated: str | None = None
) -> Choice:
    """The classifier for a scan: that of the `stated` quality, or else that of the training scans it resembles."""
    resembled, why, clearly_worse = _resembled(references, sketch)
    wanted, reasons, caveats = stated or resembled, [], []
    quality = wanted if wanted in classifiers else next(iter(classifiers))
    if stated == "high" == quality and clearly_worse:
        reasons.append(
            f"It is said to be of high quality, but {why}. The map may be overconfident. "
            "Leave out --quality, or give the scan in a cohort's lq column."
        )
    elif stated not in (None, resembled) and quality == stated and _own(references, "high"):
        caveats.append(f"The scan is said to be of {stated} quality, but {why}.")
    if quality != wanted:
        why = f"the model has no classifier for {wanted} quality"
        caveats.append(f"The {quality}-quality classifier was used, because {why}.")
    elif stated:
        why = "that quality was stated"
    if quality not in references:
        caveats.append(f"The model saw no {quality}-quality scan, so its intervals for such scans are an estimate.")
    return Choice(quality, f"The {quality}-quality classifier was used, because {why}.", tuple(reasons), tuple(caveats))


def counts_differ(reference: Reference, measures: dict[str, float]) -> bool:
    """Whether a scan's counts are unlike the reference's in ways that no order of rows or targets changes."""
    scores = _scores(reference, measures)
    return any(abs(scores.get(name, 0)) > _CLEARLY_WORSE for name in ("single_counts", "targets_per_voxel"))


def _own(references: dict[str, Reference], quality: str) -> Reference | None:
    reference = references.get(quality)
    return None if reference is None or reference.borrowed else reference


def _resembled(references: dict[str, Reference], sketch: Sketch) -> tuple[str, str, bool]:
    """The quality, why, and whether the scan is clearly worse than the high-quality training scans."""
    high, low = _own(references, "high"), _own(references, "low")
    if high is None:
        return "low", "the model saw too few high-quality scans to recognise one", False
    # Enough streamlines make a poor scan's profiles as smooth as a good one's, so the acquisition counts first.
    directions, voxel_mm = high.usual.get("directions", np.nan), high.usual.get("scan_voxel_mm", np.nan)
    known = np.isfinite(directions + sketch.directions)
    if sketch.directions < _FEWEST_DIRECTIONS * directions or sketch.scan_voxel_mm > _LARGEST_VOXEL * voxel_mm:
        why = (
            f"the scan has {sketch.directions:.0f} directions at {sketch.scan_voxel_mm:.1f} mm, and the high-quality "
            f"training scans about {directions:.0f} at {voxel_mm:.1f} mm"
        )
        return "low", why, False
    if low is not None and not known and _length(list(_scores(high, low.usual).values())) < _LEAST_SEPARATION:
        return "low", "the training scans of the two qualities are too alike to tell which this one resembles", False
    measures = high.template.measure(sketch)
    # In a Gaussian-smooth map, the log of the correlation falls with the square of the distance.
    if measures["coherence"] > 0 and sketch.spacing > 0:
        measures["coherence"] **= (high.spacing / sketch.spacing) ** 2
    scores = _scores(high, measures)
    if scores.get("single_counts", 0) < -1:  # then more targets are streamlines that scatter, and not more streamlines
        scores["targets_per_voxel"] = -abs(scores["targets_per_voxel"])
    shortfall = _length(np.minimum(list(scores.values()), 0))
    as_good = shortfall <= _MOST_SHORTFALL and -sum(scores.values()) / len(scores) <= _MOST_MEAN_SHORTFALL
    if low is not None and not known:
        from_low = _scores(low, low.template.measure(sketch), high)
        both = [name for name in scores if name in from_low]
        as_good = _distance(scores, both) < _distance(from_low, both) and shortfall < _CLEARLY_WORSE
    if as_good:
        return "high", "the scan resembles the high-quality training scans", False
    name = min(scores, key=lambda name: scores[name])
    if scores[name] > -1:
        return "low", "the scan is more like the low-quality training scans", False
    why = (
        f"the scan falls short of the high-quality training scans ({_SIGNS[name].words}: "
        f"{measures[name]:.2f} against {high.usual[name]:.2f})"
    )
    return "low", why, shortfall >= _CLEARLY_WORSE


def _scores(reference: Reference, measures: dict[str, float], scale: Reference | None = None) -> dict[str, float]:
    """By how many of `scale`'s standard deviations each sign is better than the reference's usual value."""
    scale, scores = scale or reference, {}
    for name, sign in _SIGNS.items():
        value, usual = measures.get(name, np.nan), reference.usual.get(name, np.nan)
        deviation = scale.deviation(name)
        if name == "targets_per_voxel":
            value, usual, deviation = np.log(value), np.log(usual), deviation / scale.usual[name]
        # The assumed deviation counts as two more people, since a few people's own is often too small.
        weight = 0 if np.isnan(deviation) else (scale.n_scans - 1) / (scale.n_scans + 1)
        variance = weight * np.nan_to_num(deviation) ** 2 + (1 - weight) * sign.assumed_deviation**2
        if np.isfinite(value - usual):
            scores[name] = float(sign.better * (value - usual) / max(variance**0.5, sign.least_deviation))
    return scores


def _distance(scores: dict[str, float], names: list[str]) -> float:
    """Agreeing with a reference more than its own scans do is no sign of being unlike them."""
    return _length([min(scores[name], 0) if name == "target_agreement" else scores[name] for name in names])


def _length(scores: list[float] | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(scores))))
