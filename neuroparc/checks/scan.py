"""What can be checked of one scan with no model: that its seed, its side, its names and its positions agree."""

import re

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.sides import OTHER_SIDE, Side, require_side, side_of_name
from neuroparc.errors import InputError

CLEAR_MAJORITY = 0.9  # of a seed's voxels; a thalamus touches the midline
NAME_MAJORITY = 0.75  # of the targets; a few may belong to the other side
DOMINANCE = 2  # a seed sends at least this many times more streamlines to its own hemisphere than to the other

_CEREBELLAR = re.compile("cerebell|dentate", re.IGNORECASE)
_LEAST_GAP_MM = 15  # between the centres of a pair; the thalami's are about 24 mm apart, and one's halves 9 mm
_MOST_TURN_DEGREES = 35  # of the line through a pair, from the x axis
_MOST_WAIST = 0.8  # the cross-section between a pair, over that at their centres; a midline structure has 1 or more
_LEAST_MIRRORED = 0.6  # the part of the smaller of a pair that the other's mirror image covers


def check_scan(
    profiles: Profiles, side: str | None = None, *, bilateral: bool = False, crossed: bool = False
) -> tuple[str, ...]:
    """Refuse a scan that cannot be right, and give the reasons to flag one that is unlikely.

    `side` is the hemisphere that the user or the model states, if any. `bilateral` allows a seed of both hemispheres,
    unless a side is stated. `crossed` says that the targets are meant to be in the other hemisphere.
    """
    if holds_both_sides(profiles.seed):
        if bilateral and side is None:
            return ()
        raise InputError(
            f"{profiles.source}: the seed holds a structure of both hemispheres, such as both thalami, and --side does "
            "not cut it at the midline. Give one side's mask with --seed, or pick it out with --seed-value."
        )
    side, named = seed_side(profiles, side), target_sides(profiles.targets)
    expected = OTHER_SIDE[side] if side and crossed else side
    reasons = (
        _names_against_side(named, expected),
        _counts_against_side(profiles, named, expected),
        _centres_against_names(profiles.targets, named),
        None if crossed else _centres_against_side(profiles, named, side or majority_side(named)),
    )
    return tuple(filter(None, reasons))


def seed_side(profiles: Profiles, stated: str | None) -> str | None:
    """The side as stated, or as the seed itself shows it, whatever its targets are called. They must not differ."""
    require_side(stated)
    seed = profiles.seed
    shown = side_of_name(seed.structure or "") or side_in_template(seed)
    if stated and shown and stated != shown:
        raise InputError(
            f"{profiles.source}: the seed is said to be on the {stated}, but it lies on the {shown}. "
            "Correct --side or the cohort's side column, or check the files' orientation."
        )
    return stated or shown


def side_in_template(seed: Seed) -> Side | None:
    """The side of the midline on which a seed lies; None outside a template space, where x = 0 means nothing."""
    return side_of_midline(seed) if not seed.on_surface and seed.grid.in_template else None


def side_of_midline(seed: Seed) -> Side | None:
    """The side of x = 0 on which nearly all of a seed lies, whatever its space."""
    x = seed.xyz[:, 0]
    return "left" if np.mean(x <= 0) >= CLEAR_MAJORITY else "right" if np.mean(x >= 0) >= CLEAR_MAJORITY else None


def target_sides(targets: Targets) -> np.ndarray:
    """(n_targets,) "left", "right" or "": the side in each target's name, or in a dense column's CIFTI structure.

    The cerebellum has none here: each half connects to the other hemisphere, and tractography finds both.
    """
    names = targets.names if targets.sites is None else targets.sites.structure
    if names is None:
        return np.full(len(targets), "")
    distinct, which = np.unique(names, return_inverse=True)
    sides = ["" if _CEREBELLAR.search(name) else side_of_name(name) or "" for name in distinct]
    return np.array(sides)[which]


def majority_side(sides: np.ndarray) -> Side | None:
    """The side that most targets are named for, if one clearly is."""
    needed = max(NAME_MAJORITY * np.sum(sides != ""), len(sides) / 2)
    return next((side for side in OTHER_SIDE.values() if np.sum(sides == side) >= needed), None)


def holds_both_sides(seed: Seed) -> bool:
    """Whether the seed is a left and a right structure: two lobes side by side that mirror each other.

    Only the shape counts, so this holds in any space and for a turned head. A midline structure has no waist between
    its halves, and the pieces of a one-sided seed are not each other's mirror image.
    """
    if seed.on_surface or side_in_template(seed):
        return False
    xyz = seed.xyz
    axis, middle = np.array([1.0, 0, 0]), xyz.mean(axis=0)
    for _ in range(4):  # two-means, started from a sagittal cut
        on_right = (xyz - middle) @ axis > 0
        if not 0.15 < on_right.mean() < 0.85:
            return False
        left, right = xyz[~on_right].mean(axis=0), xyz[on_right].mean(axis=0)
        gap = float(np.linalg.norm(right - left))
        axis, middle = (right - left) / gap, (left + right) / 2
    if gap < _LEAST_GAP_MM or axis[0] < np.cos(np.radians(_MOST_TURN_DEGREES)):
        return False
    across, step = (xyz - middle) @ axis, seed.grid.canonical.spacing[0]
    # Triangular weights one voxel wide measure a cross-section equally well on and between the planes of voxels.
    sections = [np.maximum(1 - np.abs(across - at) / step, 0).sum() for at in (-gap / 2, 0, gap / 2)]
    if sections[1] > _MOST_WAIST * (sections[0] + sections[2]) / 2:
        return False
    smaller = on_right if on_right.mean() < 0.5 else ~on_right
    mirrored = seed.grid.voxel(xyz[smaller] - 2 * np.outer(across[smaller], axis))
    voxels = set(map(tuple, seed.index.tolist()))
    return bool(np.mean([tuple(voxel) in voxels for voxel in mirrored.tolist()]) >= _LEAST_MIRRORED)


def _names_against_side(named: np.ndarray, side: str | None) -> str | None:
    if side is None or majority_side(named) != OTHER_SIDE[side]:
        return None
    return (
        f"Its targets should be on the {side}, but their names are of the {OTHER_SIDE[side]} hemisphere. "
        "Check --side, and that the seed and the targets are of one side."
    )


def _counts_against_side(profiles: Profiles, named: np.ndarray, side: str | None) -> str | None:
    if side is None or profiles.signed or not _names_both_sides(named):
        return None
    totals = profiles.values.sum(axis=0)
    if totals[named == OTHER_SIDE[side]].sum() <= DOMINANCE * totals[named == side].sum():
        return None
    return (
        f"Most of its streamlines should stay on the {side}, but they reach targets named for the {OTHER_SIDE[side]}. "
        "Check --side, the targets' names, and whether the seed, the atlas or the tractogram is mirrored."
    )


def _centres_against_names(targets: Targets, named: np.ndarray) -> str | None:
    if targets.xyz is None or not _names_both_sides(named):
        return None
    if np.median(targets.xyz[named == "left", 0]) <= np.median(targets.xyz[named == "right", 0]):
        return None
    return (
        "The targets named left lie to the right of those named right. "
        "Check the table of names, and whether the atlas is mirrored or the centres are not in RAS millimetres."
    )


def _centres_against_side(profiles: Profiles, named: np.ndarray, side: str | None) -> str | None:
    """A table's centres may be a template's, so they must be beyond both the seed and x = 0 to count as crossed."""
    targets = profiles.targets
    # One table of names without a side serves both hemispheres, with the centres of either.
    for_either_side = targets.sites is None and (named == "").all() and not all(map(str.isdigit, targets.names))
    if side is None or targets.xyz is None or for_either_side or majority_side(named) == OTHER_SIDE[side]:
        return None
    outwards = 1 if side == "right" else -1
    border = min(0, outwards * profiles.seed.xyz[:, 0].mean())
    if np.mean(outwards * targets.xyz[:, 0] < border) < CLEAR_MAJORITY:
        return None
    return (
        f"Its targets should be on the {side}, but their centres lie in the {OTHER_SIDE[side]} hemisphere. "
        "Check --side, and whether the atlas is mirrored or the centres are not in RAS millimetres."
    )


def _names_both_sides(named: np.ndarray) -> bool:
    """Whether each hemisphere has a fair part of the targets, and not only a nucleus or two."""
    return all(np.mean(named == side) >= 1 - NAME_MAJORITY for side in OTHER_SIDE)
