"""Measures to reasons, in plain words."""

from __future__ import annotations

import numpy as np

from neuroparc.data import Profiles, Quality
from neuroparc.quality.reference import Reference
from neuroparc.quality.repairs import FLIPPED, repairs
from neuroparc.quality.sketch import Sketch
from neuroparc.targets import listing

CHANCE = 0.1  # a typicality that unrelated maps can reach
SCRAMBLED = 0.3  # a coherence below that of any sound scan; rows in random order have 0
LEAST_REPAIR = 0.02  # a gain in likeness that a symmetric seed can show by chance
LEAST_SCAN_SHARE = 0.01
# For each measure: the worse direction, and the least and the most by which a scan may be worse than usual.
# The least stops very similar training scans from making a hair trigger; the most serves when they are few.
_ALLOWED = {
    "typicality": (-1, 0.1, 0.25),
    "coherence": (-1, 0.1, 0.2),
    "empty_voxels": (1, 0.04, 1),
    "dead_targets": (1, 0.03, 1),
    "misplaced_targets": (1, 0.03, 0.15),
}


def assess(
    reference: Reference, profiles: Profiles, *, same_protocol: bool = True, scan_share: float | None = None
) -> Quality:
    """Judge a scan whose targets are the reference's. Refuses one without evidence, or of the other hemisphere.

    `same_protocol` is False when the reference is of high-quality scans and this one is not.
    `scan_share`, from 0 to 1, is how much of the result comes from the scan rather than the atlas.
    """
    sketch, template = Sketch.of(profiles, reference.groups), reference.template
    measures = template.measure(sketch)
    repaired = [(template.likeness(maps), reason) for reason, maps in repairs(sketch, profiles.seed)]
    best, mix_up = max(repaired)
    gain = best - template.likeness(sketch.maps)
    reference.hemisphere.require(profiles, mirrored_profiles=gain > LEAST_REPAIR and mix_up == FLIPPED[0])
    limits, unchecked = _limits(reference, sketch, same_protocol)
    failed = [name for name, limit in limits.items() if _ALLOWED[name][0] * (measures[name] - limit) > 0]
    reasons = [_reason(name, measures[name], limits[name], reference, sketch, profiles) for name in failed]
    if gain > LEAST_REPAIR and best > 2 * CHANCE:
        reasons.insert(0, mix_up)
    measures |= {"repair_gain": gain} | {f"{name}_limit": limit for name, limit in limits.items()}
    if scan_share is not None:
        measures["scan_share"] = scan_share
        if scan_share < LEAST_SCAN_SHARE:
            reasons.append("The scan has practically no effect on the result, which repeats the atlas.")
    finite = {name: round(float(value), 4) for name, value in measures.items() if np.isfinite(value)}
    return Quality(tuple(reasons), tuple(unchecked), finite)


def _limits(reference: Reference, sketch: Sketch, same_protocol: bool) -> tuple[dict[str, float], list[str]]:
    """The worst value allowed of each measure that can be judged, and what cannot be."""
    learned = {
        name: usual + sign * np.clip(reference.spread.get(name, most), least, most)
        for name, (sign, least, most) in _ALLOWED.items()
        if (usual := reference.usual.get(name)) is not None
    }
    limits, unchecked = {"typicality": CHANCE, "coherence": SCRAMBLED}, []
    for name in ("empty_voxels", "dead_targets"):
        usual = reference.usual.get(name, 0)
        limits[name] = usual + max(reference.spread.get(name, usual), _ALLOWED[name][1])
    limits["empty_voxels"] += 2 * sketch.empty_by_chance
    if same_protocol and reference.n_scans > 1:
        limits["typicality"] = max(CHANCE, learned["typicality"])
        limits["misplaced_targets"] = learned["misplaced_targets"]
        if "coherence" in learned and sketch.spacing <= 1.1 * reference.spacing:
            limits["coherence"] = learned["coherence"]
    else:
        unchecked.append("How typical the scan is was checked only against chance.")
    return limits, unchecked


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
    return "Some targets connect as other targets do in the training scans. Check the targets' names and order."
