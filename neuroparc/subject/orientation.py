"""Bring a scan into the form that a model was trained on: its groups of targets, its side and its order of columns."""

import re
from dataclasses import dataclass, replace

import numpy as np

from neuroparc.checks.side import WrongSide, side_of
from neuroparc.checks.usable import require_usable
from neuroparc.data.mirror import mirror
from neuroparc.data.pose import turned
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import OTHER_SIDE, mirrored_name, require_side
from neuroparc.data.targets import grouped, match_targets
from neuroparc.errors import InputError
from neuroparc.io.model import Model


@dataclass(frozen=True, eq=False)
class AsTrained:
    profiles: Profiles
    rows: np.ndarray | None = None  # if it is mirrored, the original's row for each of its own

    def mirrored(self, values: np.ndarray) -> np.ndarray:
        """(n, ...) values on the original's seed, in this one's order."""
        return values if self.rows is None else values[self.rows]

    def restored(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `mirrored`."""
        return values if self.rows is None else values[np.argsort(self.rows)]

    def with_own_names(self, message: str) -> str:
        """A message about this scan, with the names that the targets have in the original."""
        names = () if self.rows is None else sorted(self.profiles.targets.names, key=len, reverse=True)
        named = [re.escape(name) for name in names if name in message]
        return re.sub("|".join(named), lambda found: mirrored_name(found[0]), message) if named else message


def side_for(model: Model, profiles: Profiles, stated: str | None) -> str | None:
    """The scan's hemisphere, if it is known. A model of both sides needs to know."""
    require_side(stated)
    if model.side != "both":
        if stated is not None and model.side not in (None, stated):
            raise InputError(f"The side is {stated}, but the model is for the {model.side}. Use a {stated}-side model.")
        return stated or model.side
    crossed = next(iter(model.references.values())).hemisphere.crossed
    if side := stated or side_of(profiles, crossed):
        return side
    raise InputError(
        f"{profiles.source}: the model serves both sides, and these files do not say which they are of. "
        "Give --side left or --side right, or fill the cohort table's side column."
    )


def as_trained(model: Model, profiles: Profiles, side: str | None) -> AsTrained:
    """Refuses a scan of the other hemisphere, of another kind, or with other targets."""
    if model.target_groups and profiles.method != model.method:
        raise InputError(
            f"{profiles.source}: this model takes only profiles from `neuroparc track` or `neuroparc run`, and these "
            f"were made by {profiles.method or 'another program'}. Track again, or train on profiles like these."
        )
    require_usable(profiles, model.signed, model.method)
    scan = AsTrained(grouped(profiles, model.target_groups) if model.target_groups else profiles)
    if model.side == "both" and side == "right":
        scan = AsTrained(*mirror(scan.profiles))
    scan = replace(scan, profiles=turned(scan.profiles, model.targets))
    next(iter(model.references.values())).hemisphere.require(scan.profiles)
    return replace(scan, profiles=match_targets(scan.profiles, model.targets))


def not_of_side(error: WrongSide, profiles: Profiles, side: str) -> InputError:
    """What a model of both sides says when a scan fits it only as the other side than was stated."""
    return InputError(
        f"{profiles.source}: it is said to be of the {side} hemisphere, but by {error.evidence} it is of the "
        f"{OTHER_SIDE[side]}. Correct --side, or check the files' orientation."
    )
