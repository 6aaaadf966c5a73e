"""What can be wrong with a scan, its gradient table and its segmentation. A clear fault is refused, a doubt flagged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroparc.connectivity.diffusion.axes import continuity
from neuroparc.connectivity.diffusion.images import Summary, apply, measured
from neuroparc.connectivity.diffusion.layout import layout_of
from neuroparc.connectivity.diffusion.registration import Fit, Registration
from neuroparc.connectivity.diffusion.signal import Signal
from neuroparc.data.geometry import Seed
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.freesurfer import Segmentation
from neuroparc.io.gradients import DiffusionScan

Flags = tuple[str, ...]

# Nine real scans had fits of 0.46 to 0.71 and likenesses of 0.09 to 0.18; with another's segmentation, about 0.02.
# Their true gradient axes led the next best by a factor of 1.6 or more, and no correction of shuffled vectors by 1.3.
_FIT_REFUSED, _FIT_FLAGGED = 0.2, 0.35
_LIKENESS_MIRRORED, _LIKENESS_FLAGGED = -0.07, 0.06
_SHIFT_REFUSED_MM, _SHIFT_FLAGGED_MM = 12.0, 5.0
_GAIN_REFUSED, _GAIN_FLAGGED = 1.25, 1.05
_MIN_CONTINUITY = 1.15
_CLEAR_LEAD = 1.3
_SEED_REFUSED, _SEED_FLAGGED = 0.8, 0.97
_CORTEX_REFUSED, _CORTEX_FLAGGED = 0.25, 0.7
_MOST_UNREACHED = 0.3


def check_volumes(scan: DiffusionScan, summary: Summary) -> None:
    """Refuse volumes whose brightness contradicts their b-value."""
    brightness, numbers = summary.brightness, np.arange(1, len(scan.bvals) + 1)
    b0, weighted = brightness[scan.unweighted], brightness[scan.weighted]
    typical = np.array([np.median(weighted[scan.shells == shell]) for shell in scan.shells])
    dark_b0 = numbers[scan.unweighted][b0 < 1.05 * typical.max()]
    if len(wrong := dark_b0 if len(dark_b0) else numbers[scan.weighted][weighted > (typical + 3 * b0.min()) / 4]):
        cause = "has b = 0, but is no brighter than the rest" if len(dark_b0) else "is as bright as a b = 0 image"
        raise InputError(
            f"{scan.name}: volume {listing(wrong)} (counted from 1) {cause}. Check that the b-values are this scan's "
            "and in its order, and that the series has a b = 0 image and no computed map."
        )
    if len(empty := numbers[scan.weighted][weighted < 0.3 * typical]):
        raise InputError(
            f"{scan.name}: volume {listing(empty)} (counted from 1) is empty or nearly so. "
            "Remove it from the series and from the gradient table."
        )


def place(name: str, summary: Summary, segmentation: Segmentation, *, aligned: bool) -> tuple[Fit, Flags]:
    """Register the segmentation to the scan called `name`, or check that it is `aligned` already."""
    registration, layout = Registration(summary, segmentation), layout_of(segmentation)

    def judged(fit: Fit) -> tuple[Fit, float]:
        """A fit and its likeness, which is infinite where it cannot be measured."""
        measurable = fit.explained >= _FIT_REFUSED and not layout.flags
        likeness = registration.likeness(fit, layout.middle, layout.rightward) if measurable else None
        return fit, np.inf if likeness is None else likeness

    best, likeness = judged(registration.refine(np.eye(4)) if aligned else registration.search())
    if best.explained < _FIT_FLAGGED or likeness < _LIKENESS_FLAGGED:
        further = registration.search(widely=True)
        best, likeness = judged(further) if further.merit > best.merit + 0.01 else (best, likeness)
    if best.explained < _FIT_REFUSED and not aligned:
        raise InputError(
            f"{name}: the registration failed; at best, {segmentation.name} explains {best.explained:.0%} of the "
            "scan's contrast. Check that both show the same whole head, and the voxel sizes in their headers."
        )
    if likeness < _LIKENESS_MIRRORED:
        raise InputError(
            f"{segmentation.name}: it fits the mirror image of {name} better than the scan itself, so one of them has "
            "left and right exchanged. Convert both again from DICOM, and check the sides in a viewer."
        )
    flags = layout.flags
    if best.explained < _FIT_FLAGGED:
        flags += (f"The segmentation fits poorly: it explains only {best.explained:.0%} of the scan's contrast.",)
    if likeness < _LIKENESS_FLAGGED:
        flags += (
            "The segmentation does not match the scan's finer anatomy. It may be another person's, or mirrored, or the "
            "scan may be badly distorted. Look at the one over the other.",
        )
    if not aligned:
        return best, flags
    given = registration.score(np.eye(4))
    if best.merit < max(given.merit + 0.02, _FIT_FLAGGED):
        return given, flags
    around = registration.centre + 40 * np.vstack([np.eye(3), -np.eye(3)])
    shift = np.linalg.norm(apply(best.transform, around) - around, axis=1).mean()
    advice = f"fits the scan best about {shift:.0f} mm from where its header puts it. Leave out --aligned."
    if shift > _SHIFT_REFUSED_MM:
        raise InputError(f"{segmentation.name}: it {advice}")
    return given, flags + (f"The segmentation {advice}",) * bool(shift > _SHIFT_FLAGGED_MM)


@dataclass(frozen=True)
class Coverage:
    """What follows from the parts of one side that a scan misses."""

    flags: Flags
    caveats: Flags


def check_coverage(
    name: str, summary: Summary, segmentation: Segmentation, transform: np.ndarray, side: str, seed: Seed
) -> Coverage:
    """Whether the scan called `name` covers this side's seed and each zone of its cortex, and the cerebellum."""
    coarse = segmentation.labels[::4, ::4, ::4]
    seen = measured(summary, apply(transform @ segmentation.grid.affine, 4 * np.argwhere(coarse)))
    labels, regions = coarse[coarse > 0], segmentation.regions

    def share(chosen: list[bool]) -> float:
        inside = np.array(chosen)[labels]
        return float(seen[inside].mean()) if inside.any() else 1.0

    of_seed = float(measured(summary, apply(transform, seed.xyz)).mean())
    parts = [(f"{side} seed", of_seed, _SEED_REFUSED, _SEED_FLAGGED)]
    for zone in sorted({region.zone for region in regions} - {""}):
        of_zone = share([(region.side, region.zone) == (side, zone) for region in regions])
        parts.append((f"{side} {zone} cortex", of_zone, _CORTEX_REFUSED, _CORTEX_FLAGGED))
    if missed := [f"{covered:.0%} of the {part}" for part, covered, least, _ in parts if covered < least]:
        raise InputError(f"{name}: it covers only {listing(missed)}. Tracking needs a scan of the whole cerebrum.")
    clipped = [f"{covered:.0%} of the {part}" for part, covered, _, least in parts if covered < least]
    cerebellum = share([region.name.endswith("Cerebellum-White-Matter") for region in regions])
    return Coverage(
        (f"The scan covers only {listing(clipped)}.",) * bool(clipped),
        ("The scan misses much of the cerebellum, so few streamlines can reach it.",) * (cerebellum < _CORTEX_FLAGGED),
    )


def check_axes(scan: DiffusionScan, signal: Signal, tensors: np.ndarray) -> Flags:
    """Whether fibres continue each other better with the table's axes flipped or exchanged."""
    scores = continuity(signal, tensors, scan.table_axes)
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    gain = scores[best] / scores[""]
    if scores[best] < _MIN_CONTINUITY * np.median(list(scores.values())):
        return (
            "Neighbouring voxels' fibre directions do not continue each other. The gradient table may be another "
            "scan's or out of order, or the scan very noisy.",
        )
    if gain > _GAIN_REFUSED and scores[best] < _CLEAR_LEAD * scores[second]:
        raise InputError(
            f"{scan.table_name}: its vectors do not fit {scan.name}. They may be another scan's or out of order, since "
            f"no correction stands out (the best is: {best}). Convert the scan again."
        )
    if gain > _GAIN_REFUSED:
        raise InputError(
            f"{scan.table_name}: its gradient axes are flipped or exchanged, since fibres run on {gain:.1f} times as "
            f"well after this correction: {best}. Apply that to the vectors, or convert the scan again."
        )
    return (f"The gradient axes may be wrong. Fibres run on better after this correction: {best}.",) * bool(
        gain > _GAIN_FLAGGED
    )


def check_reach(counts: np.ndarray) -> Flags:
    """Whether streamlines got anywhere, given a seed's (n_voxels, n_targets) counts."""
    unreached = float(np.mean(~counts.any(axis=1)))
    text = f"No streamline reaches a target from {unreached:.0%} of the seed. Check its signal, and --streamlines."
    return (text,) * (unreached > _MOST_UNREACHED)
