"""Which of a scan's targets count for which zone, on the seed's side of the brain."""

import warnings
from dataclasses import replace

import numpy as np

from neuroparc.checks.side import side_of
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import side_of_name
from neuroparc.data.targets import listing, numbered
from neuroparc.data.zones import ZoneTable
from neuroparc.errors import InputError, InputWarning

_DOMINANCE = 2  # a seed sends at least this many times more streamlines to its own hemisphere than to the other


def membership(profiles: Profiles, table: ZoneTable, side: str | None) -> tuple[np.ndarray, dict[str, list[str]]]:
    """(n_targets, n_zones) booleans, and the names of the targets left out, by reason. `side` is the seed's."""
    names, source = profiles.targets.names, profiles.source
    if profiles.targets.sites is not None:
        raise InputError(f"{source}: its columns are voxels or vertices, not regions. Pool them with --target-atlas.")
    if not profiles.targets.named:
        raise InputError(f"{source}: its volumes have no names to find in {table.name}. Name them with --targets.")
    found = [table.find(name) for name in names]
    unknown = [name for name, row in zip(names, found, strict=True) if row is None]
    zones = np.array([row[0] if row else "" for row in found])
    # A few names in common with one of our tables are a coincidence; a user's own may well list only a few.
    if len(set(zones) - {""}) < 2 or (table.shipped and len(unknown) > 2 * len(names) / 3):
        raise InputError(
            f"{source}: too few of its targets ({listing(unknown or names, 3)}) are in the zones of {table.name} "
            f"({listing((row.name for row in table.rows), 3)}). Give --zones the atlas that the targets came from, "
            "or a table of their names with two zones or more."
        )
    sides = np.array(
        [row[1] or side_of_name(n) or "" if row and row[0] else "" for n, row in zip(names, found, strict=True)]
    )
    across = _across(profiles, sides, side, table)
    left_out = {"Unmatched": unknown, "OtherSide": [name for name, far in zip(names, across, strict=True) if far]}
    for reason, listed in zip((f"not in {table.name}", "in the other hemisphere"), left_out.values(), strict=True):
        if listed:
            warnings.warn(f"Targets left out, as they are {reason}: {listing(listed)}.", InputWarning, stacklevel=3)
    return np.equal.outer(np.where(across, "", zones), [label.name for label in table.labels]), left_out


def seed_side(profiles: Profiles, stated: str | None) -> str | None:
    """The side as stated, or as the seed itself shows it, whatever its targets are called. They must not differ."""
    shown = side_of(replace(profiles, targets=numbered(len(profiles.targets))))
    if stated and shown and stated != shown:
        raise InputError(
            f"{profiles.source}: the seed is said to be on the {stated}, but it lies on the {shown}. "
            "Correct --side or the cohort's side column, or check the files' orientation."
        )
    return stated or shown


def _across(profiles: Profiles, sides: np.ndarray, side: str | None, table: ZoneTable) -> np.ndarray:
    """Which targets to leave out for being in the other hemisphere."""
    named = set(sides.tolist()) - {""}
    if side and named and side not in named and (sides != "").sum() > len(sides) / 2:
        fault = f"{profiles.source}: the seed is on the {side}, but its targets are on the {next(iter(named))}."
        if table.shipped:
            raise InputError(f"{fault} Use the seed and the tractography of one side, and check --side.")
        warnings.warn(fault, InputWarning, stacklevel=4)
    if not table.shipped or len(named) < 2:  # a user's table may mean to cross: the dentate nucleus's targets do
        return np.zeros(len(sides), bool)
    if side is None:
        totals = {one: profiles.values[:, sides == one].mean() for one in named}
        side = max(totals, key=totals.__getitem__)
        if profiles.signed or totals[side] < _DOMINANCE * min(totals.values()):
            raise InputError(f"{profiles.source}: it has targets on both sides. Give the seed's side with --side.")
    return (sides != "") & (sides != side)
