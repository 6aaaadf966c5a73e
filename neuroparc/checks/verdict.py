"""Measures to reasons, in plain words."""

from __future__ import annotations

import numpy as np

from neuroparc.checks.limits import HIGHER_IS_BETTER, limits, repair_limit
from neuroparc.checks.reference import Reference
from neuroparc.checks.repairs import FLIPPED, repairs
from neuroparc.checks.sketch import Sketch
from neuroparc.data.profiles import Profiles
from neuroparc.data.results import Quality
from neuroparc.data.targets import listing

LEAST_SCAN_SHARE = 0.01


def assess(
    reference: Reference, profiles: Profiles, *, same_protocol: bool = True, scan_share: float | None = None
) -> Quality:
    """Judge a scan whose targets are the reference's. Refuses one without evidence, or of the other hemisphere.

    `same_protocol` is False when the reference is of high-quality scans and this one is not.
    `scan_share`, from 0 to 1, is how much of the result comes from the scan rather than the atlas.
    """
    sketch, template = Sketch.of(profiles, reference.groups), reference.template
    measures = template.measure(sketch)
    best, mix_up = max((template.typicality(maps), reason) for reason, maps in repairs(sketch, profiles.seed))
    gain = best - template.typicality(sketch.maps)
    reasons = [mix_up] if gain > repair_limit(reference, best) else []
    reference.hemisphere.require(profiles, mirrored_profiles=reasons == [FLIPPED[0]])
    worst, unchecked = limits(reference, sketch, measures, same_protocol)
    for name, limit in worst.items():
        if measures[name] < limit if name in HIGHER_IS_BETTER else measures[name] > limit:
            reasons.append(_reason(name, measures[name], limit, reference, sketch, profiles))
    measures |= {"repair_gain": gain} | {f"{name}_limit": limit for name, limit in worst.items()}
    if scan_share is not None:
        measures["scan_share"] = scan_share
        if scan_share < LEAST_SCAN_SHARE:
            reasons.append("The scan has practically no effect on the result, which repeats the atlas.")
    finite = {name: round(float(value), 4) for name, value in measures.items() if np.isfinite(value)}
    return Quality(tuple(reasons), tuple(unchecked), finite)


def _reason(name: str, value: float, limit: float, reference: Reference, sketch: Sketch, profiles: Profiles) -> str:
    what, names = "signal" if profiles.signed else "streamlines", profiles.targets.names
    if name == "typicality":
        return (
            f"Its connections are unlike those of the training scans (typicality {value:.2f}, where at least "
            f"{limit:.2f} is expected). Check the registration, the seed and the order of rows and targets."
        )
    if name == "coherence":
        return (
            f"Neighbouring voxels have unlike profiles (coherence {value:.2f}, where at least {limit:.2f} is "
            "expected). The rows may be in the wrong order."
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
