"""Which of a scan's targets count for which zone, on the seed's side of the brain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from neuroparc.checks.scan import DOMINANCE, majority_side
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.sides import OTHER_SIDE, side_of_name
from neuroparc.data.targets import listing
from neuroparc.data.zones import ZoneRow, ZoneTable
from neuroparc.errors import InputError, warn

_NEARLY_ALL = 2 / 3  # of a table's rows: a scan with this many was meant to have them all, and one with fewer was not


@dataclass(frozen=True, eq=False)
class Membership:
    zones: np.ndarray  # (n_targets,) each target's zone; "" for one that does not count
    member: np.ndarray  # (n_targets, n_zones) the same as booleans, in the order of the table's labels
    side: str | None  # the seed's, as given or as its targets show it
    left_out: dict[str, list[str]]  # reason -> names of targets
    reasons: tuple[str, ...]  # to flag the result
    caveats: tuple[str, ...]


def membership(profiles: Profiles, table: ZoneTable, side: str | None) -> Membership:
    """Find each target in the table, and each of the table's rows among the targets. `side` is the seed's."""
    names = profiles.targets.names
    rows, sides = _find_rows(profiles, table)
    side, across = _other_hemisphere(profiles, table, rows, sides, side)
    zones = np.array([row.zone if row and not far else "" for row, far in zip(rows, across, strict=True)])
    member = np.equal.outer(zones, [label.name for label in table.labels])
    left_out = {"Unmatched": list(compress(names, [not row for row in rows])), "OtherSide": [*compress(names, across)]}
    if not table.meeting:  # which is meant to use only a few
        _warn_of(left_out, profiles.targets, table)
    reasons, caveats = [], []
    if empty := [label.name for label in compress(table.labels, ~member.any(axis=0))]:
        reasons.append(f"No target is in {listing(empty, 10)}; other zones take their place. Check the targets' names.")
    expected = _expected_rows(table, side or majority_side(sides))
    present = {row.name for row in compress(rows, ~across) if row}
    absent = [row.name for row in expected if row.name not in present]
    if absent and len(absent) <= (1 - _NEARLY_ALL) * len(expected):
        reasons.append(
            f"Targets that {table.name} expects are absent, which shrinks their zones: {listing(absent)}. "
            "Add them to the profiles, or give a zone table without them."
        )
    elif absent:
        caveats.append(f"The zones rest on only some of the targets of {table.name}: not on {listing(absent)}.")
    return Membership(zones, member, side, left_out, tuple(reasons), tuple(caveats))


def require_regions(profiles: Profiles) -> None:
    if profiles.targets.sites is not None:
        raise InputError(
            f"{profiles.source}: its columns are voxels or vertices, not regions. Pool them with --target-atlas."
        )


def _warn_of(left_out: dict[str, list[str]], targets: Targets, table: ZoneTable) -> None:
    """Targets that the profiles themselves put in no zone, as `track` does the deep nuclei, are no surprise."""
    expected = {name for name, zone in zip(targets.names, targets.zones or (), strict=False) if not zone}
    for reason, names in zip((f"not in {table.name}", "in the other hemisphere"), left_out.values(), strict=True):
        if listed := [name for name in names if name not in expected]:
            warn(f"Targets left out, as they are {reason}: {listing(listed)}.")


def _find_rows(profiles: Profiles, table: ZoneTable) -> tuple[list[ZoneRow | None], np.ndarray]:
    """Each target's row, if it has one, and the side in its name or code, or ""."""
    names, source = profiles.targets.names, profiles.source
    require_regions(profiles)
    if not profiles.targets.named:
        raise InputError(f"{source}: its volumes have no names to find in {table.name}. Name them with --targets.")
    rows, sides = zip(*map(table.find, names), strict=True)
    unknown = [name for name, row in zip(names, rows, strict=True) if row is None]
    found = {row.zone for row in rows if row} - {""}
    if table.meeting and (lacking := [label.name for label in table.labels if label.name not in found]):
        raise InputError(
            f"{source}: {table.meeting} needs targets in {' and '.join(lacking)}, and none of its own "
            f"({listing(names, 3)}) is. Track to them too, and name them as {table.name} does: "
            f"{listing(row.name for row in table.rows if row.zone in lacking)}."
        )
    # A few names in common with a whole atlas are a coincidence; a user's own table may well list only a few.
    if len(found) < 2 or (table.shipped and not table.meeting and len(unknown) > 2 * len(names) / 3):
        raise InputError(
            f"{source}: too few of its targets ({listing(unknown or names, 3)}) are in the zones of {table.name} "
            f"({listing((row.name for row in table.rows), 3)}). Give --zones the atlas that the targets came from, "
            "or a table of their names with two zones or more."
        )
    return list(rows), np.array([side or side_of_name(name) or "" for name, side in zip(names, sides, strict=True)])


def _other_hemisphere(
    profiles: Profiles, table: ZoneTable, rows: Sequence[ZoneRow | None], sides: np.ndarray, side: str | None
) -> tuple[str | None, np.ndarray]:
    """The seed's side, and which targets to leave out for being in another hemisphere than their row asks for."""
    served = np.array([_seed_side_for(row, own) for row, own in zip(rows, sides, strict=True)])
    named = sorted(set(served.tolist()) - {""})
    if side and named == [OTHER_SIDE[side]]:
        raise InputError(
            f"{profiles.source}: the seed is on the {side}, but its targets in {table.name} are those of a seed on the "
            f"{named[0]}. Use the seed and the tractography of one side, and check --side."
        )
    if side is None and named:
        means = {one: profiles.values[:, served == one].mean() for one in named}
        side = max(means, key=means.__getitem__)
        if len(named) > 1 and (profiles.signed or means[side] < DOMINANCE * min(means.values())):
            raise InputError(f"{profiles.source}: it has targets on both sides. Give the seed's side with --side.")
    return side, (served != "") & (served != side)


def _seed_side_for(row: ZoneRow | None, target_side: str) -> str:
    """The side of the seeds that a target counts for; "" for both."""
    if not row or not row.zone or not target_side or row.laterality == "both":
        return ""
    return target_side if row.laterality == "ipsilateral" else OTHER_SIDE[target_side]


def _expected_rows(table: ZoneTable, side: str | None) -> list[ZoneRow]:
    """The rows that should each have a target. A table that names both hemispheres' need not find the other's."""
    rows = [row for row in table.rows if row.zone and not row.optional and "*" not in row.name]
    return [row for row in rows if not side or side_of_name(row.name) != OTHER_SIDE[side]]
