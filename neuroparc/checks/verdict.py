"""The verdict on a scan: which of its measures are beyond their limits, and what each of those means."""

import numpy as np

from neuroparc.checks.limits import CHANCE, failed, limits, repair_limit
from neuroparc.checks.reference import Reference
from neuroparc.checks.repairs import FLIPPED, repairs
from neuroparc.checks.resemblance import counts_differ
from neuroparc.checks.sketch import Sketch
from neuroparc.data.profiles import Profiles
from neuroparc.data.results import Verdict
from neuroparc.data.targets import listing

_FEWEST_TO_JUDGE_BY = 3  # people with a scan of one quality; with fewer, the other quality is the better reference
_LEAST_SMOOTH = 0.45  # the coherence under which rows are out of order, whatever the protocol
_MOST_LOST_AGREEMENT = 0.1  # undoing true swaps brings target_agreement back to within this of its usual value
_OF_A_PROTOCOL = ("typicality", "coherence", "swapped_targets", "dead_targets")  # what another protocol changes


def reference_for(references: dict[str, Reference], quality: str) -> tuple[Reference, bool]:
    """The reference by which to judge a scan of this quality, and whether it is of the same quality."""
    own = references.get(quality)
    if own is not None and own.n_scans >= _FEWEST_TO_JUDGE_BY:
        return own, not own.borrowed
    best = max(references.values(), key=lambda other: (not other.borrowed, other.n_scans, other is own))
    return best, best is own and not best.borrowed


def assess(
    reference: Reference, profiles: Profiles, *, same_protocol: bool = True, sketch: Sketch | None = None
) -> Verdict:
    """Judge a scan whose targets are the reference's. Refuses one without evidence, or of the other hemisphere.

    `same_protocol` is False when the reference is of another quality than the scan. `sketch` saves making it again.
    """
    sketch = sketch or Sketch.of(profiles, reference.groups)
    measures = reference.template.measure(sketch)
    mix_up, gain = find_mix_up(reference, sketch)
    reference.hemisphere.require(profiles, mirrored_profiles=mix_up == FLIPPED[0])
    worst, unchecked = limits(reference, sketch, measures, same_protocol)
    reasons, faults = [mix_up] if mix_up else [], failed(measures, worst)
    if not mix_up and set(faults) & set(_OF_A_PROTOCOL) and _another_protocol(reference, measures, faults):
        shown = "; ".join(
            f"{name} {measures[name]:.2f}, limit {worst[name]:.2f}" for name in faults if name in _OF_A_PROTOCOL
        )
        reasons.append(
            f"Its connections are in order, but unlike those of the training scans ({shown}). It is probably from "
            "another tracker, protocol or quality. Make it as the training scans were made, or train on scans like it."
        )
        faults = [name for name in faults if name not in _OF_A_PROTOCOL or name == "dead_targets"]
    reasons += [describe_fault(name, measures[name], worst[name], reference, sketch, profiles) for name in faults]
    measures |= {"repair_gain": gain} | {f"{name}_limit": limit for name, limit in worst.items()}
    finite = {name: round(float(value), 4) for name, value in measures.items() if np.isfinite(value)}
    return Verdict(tuple(reasons), tuple(unchecked), finite)


def combined(*parts: Verdict) -> Verdict:
    """One verdict from several checks, with nothing said twice."""
    return Verdict(
        reasons=tuple(dict.fromkeys(reason for part in parts for reason in part.reasons)),
        unchecked=tuple(item for part in parts for item in part.unchecked),
        measures={name: value for part in parts for name, value in part.measures.items()},
        caveats=tuple(dict.fromkeys(caveat for part in parts for caveat in part.caveats)),
    )


def find_mix_up(reference: Reference, sketch: Sketch) -> tuple[str | None, float]:
    """The mix-up that the scan has suffered, if any, and the most typicality that undoing one gains."""
    typical = reference.template
    best, reason = max((typical.typicality(maps), reason) for reason, maps in repairs(sketch))
    gain = best - typical.typicality(sketch.maps)
    return reason if gain > repair_limit(reference, best) else None, gain


def _another_protocol(reference: Reference, measures: dict[str, float], faults: list[str]) -> bool:
    """Whether a scan is smooth and roughly right, and differs in a way that no order of rows or targets explains."""
    if measures["typicality"] < CHANCE or measures["coherence"] < _LEAST_SMOOTH or faults == ["dead_targets"]:
        return False
    lost_agreement = reference.usual.get("target_agreement", 1) - measures["target_agreement"]
    if "swapped_targets" in faults:
        return lost_agreement > _MOST_LOST_AGREEMENT
    return counts_differ(reference, measures)


def describe_fault(
    name: str, value: float, limit: float, reference: Reference, sketch: Sketch, profiles: Profiles
) -> str:
    """What a measure beyond its limit means, and what to check."""
    what, names = "signal" if profiles.signed else "streamlines", profiles.targets.names
    if name == "typicality":
        return (
            f"Its connections are unlike those of the training scans (typicality {value:.2f}, where at least "
            f"{limit:.2f} is expected). Check that it is from the same tracker and protocol, and then the "
            "registration, the seed and the order of rows and targets."
        )
    if name == "coherence":
        cause = "The rows may be in the wrong order."
        if value > _LEAST_SMOOTH:
            cause = "It may be from a noisier protocol or another tracker, or some rows may be out of order."
        return (
            f"Neighbouring voxels have unlike profiles (coherence {value:.2f}, where at least {limit:.2f} is "
            f"expected). {cause}"
        )
    if name == "empty_voxels":
        return (
            f"{value:.0%} of the seed has no {what}, where at most {limit:.0%} is expected. "
            "Check that the profiles were made from this seed, and cover all of it."
        )
    if name == "dead_targets":
        lost = reference.template.expected(sketch) * (sketch.strength == 0)
        worst = np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]
        return (
            f"Targets that the training scans reach have no {what}: {listing(names[j] for j in worst)}. "
            "Check their masks and their registration."
        )
    gain = reference.template.compare_targets(sketch)[1][reference.groups]
    worst = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > limit)]
    return (
        f"Some targets seem to have changed places: {listing(names[j] for j in worst)}. "
        "Check that each name belongs to its volume or column."
    )
