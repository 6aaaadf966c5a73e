"""The worst value of each measure that a sound scan may have.

Limits come from training scans left out in turn. Where those are too few, or of another protocol, wider ones apply.
"""

import numpy as np

from neuroparc.checks.reference import Reference
from neuroparc.checks.sketch import Sketch

HIGHER_IS_BETTER = ("typicality", "coherence")
CHANCE = 0.1  # a typicality that unrelated maps can reach
# The least and most by which a scan may be worse than usual. The least stops very similar training scans from making
# a hair trigger. The most stops a few scans, or a broken one among them, from switching a check off.
_MARGINS = {
    "typicality": (0.14, 0.25),
    "coherence": (0.1, 0.2),
    "empty_voxels": (0.04, 0.2),
    "dead_targets": (0.03, 0.2),
    "swapped_targets": (0.04, 0.15),
}
_OTHER_PROTOCOL_COHERENCE = 0.55  # the most asked of a scan that may have far fewer streamlines
_OTHER_PROTOCOL_DEAD = 0.08  # stray streamlines make a target look dependable that another protocol misses
_CHANCE_SWAPS = {True: 0.8, False: 1.2}  # for each unit of squared disagreement, within a protocol and across two
_FRAGILITY = 0.15  # with one training scan, the dead share to allow for each share of targets that it barely reached
_SHUFFLED = 0.33  # swapped_targets of a random order is about 0.4


def failed(measures: dict[str, float], worst: dict[str, float]) -> list[str]:
    """The measures that are beyond their limits."""
    return [
        name
        for name, limit in worst.items()
        if (measures[name] < limit if name in HIGHER_IS_BETTER else measures[name] > limit)
    ]


def repair_limit(reference: Reference, repaired: float) -> float:
    """The gain in typicality that undoing a mix-up can bring by chance: more with a loose fit or few training scans."""
    return 0.02 + 0.05 * (1 - repaired) ** 2 / reference.n_scans**0.5 if repaired > 1.5 * CHANCE else np.inf


def limits(
    reference: Reference, sketch: Sketch, measures: dict[str, float], same_protocol: bool
) -> tuple[dict[str, float], list[str]]:
    """The limit of each measure that can be judged, and in words what cannot be."""
    usual, n = reference.usual, reference.n_scans
    spread = reference.spread if same_protocol else {}
    # A scan with fewer streamlines is noisier, which is no fault.
    noise = np.clip(usual["targets_per_voxel"] / sketch.targets_per_voxel, 1, 4) ** 0.5 if same_protocol else 1

    def margin(name: str, unknown: float = np.inf) -> float:
        return float(np.clip(spread.get(name, unknown), *_MARGINS[name]))

    found = {name: (base := usual.get(name, 0)) + margin(name, base) for name in ("empty_voxels", "dead_targets")}
    found["empty_voxels"] += 2 * sketch.empty_by_chance
    found["dead_targets"] += _FRAGILITY * (1 - reference.template.dependable.mean()) / n
    if not same_protocol:
        found["dead_targets"] = max(found["dead_targets"], _OTHER_PROTOCOL_DEAD)
    found["typicality"] = CHANCE
    if same_protocol and "typicality" in usual:
        found["typicality"] = max(CHANCE, usual["typicality"] - noise * margin("typicality"))
    if "swapped_targets" in spread:
        found["swapped_targets"] = usual["swapped_targets"] + margin("swapped_targets")
    else:  # the less a scan's targets agree with the template's, the more swaps seem to help by chance
        by_chance = _CHANCE_SWAPS[same_protocol] * (1 - measures["target_agreement"]) ** 2
        found["swapped_targets"] = min(_MARGINS["swapped_targets"][0] + by_chance, _SHUFFLED)

    unchecked = []
    if not same_protocol or n < 3:
        cause = "that needs at least 3 people" if same_protocol else "too few training scans were of this quality"
        unchecked.append(f"Whether the scan is as typical as left-out training scans: {cause}. Only gross faults show.")
    if "coherence" in usual and np.isfinite(sketch.coherence):
        ceiling = 1 if same_protocol else _OTHER_PROTOCOL_COHERENCE
        least = np.clip(usual["coherence"] - noise * margin("coherence"), 0, ceiling)
        # In a Gaussian-smooth map, the log of the correlation falls with the square of the distance.
        found["coherence"] = float(least ** max(1, sketch.spacing / reference.spacing) ** 2)
    else:
        unchecked.append("Whether neighbouring voxels are alike: the targets have too little in common to tell.")
    return found, unchecked
