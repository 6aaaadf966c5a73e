"""How a seed's streamlines divide among zones, with no scaling or smoothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.results import Structure
from neuroparc.data.targets import listing

# Of an even split between the zones. The weakest zones of real thalami have about 0.2 of one, and would have 0.002
# with 99% of their streamlines gone; the strongest would have 0.03.
_LEAST_OF_EVEN_SPLIT = 0.04


def members_by_name(targets: Targets, names: Sequence[str]) -> np.ndarray:
    """(n_targets, n_names) booleans: true where a target's zone has that name, in any letter case."""
    zones = [zone.casefold() for zone in targets.zones or [""] * len(targets)]
    return np.equal.outer(zones, [name.casefold() for name in names])


def streamline_shares(profiles: Profiles, member: np.ndarray) -> np.ndarray:
    """(n_zones,) the part of all the seed's counts that goes to each zone's targets.

    `member` is (n_targets, n_zones), true where a target is in a zone. A share is NaN for a zone without targets,
    and for signed values. Targets in no zone count towards the whole, so the shares may add up to less than 1.
    """
    totals = profiles.values.sum(axis=0, dtype=np.float64)
    if profiles.signed or not totals.any():
        return np.full(member.shape[1], np.nan)
    return np.where(member.any(axis=0), totals @ member / totals.sum(), np.nan)


def with_streamline_shares(
    structures: Sequence[Structure], profiles: Profiles, member: np.ndarray | None = None
) -> tuple[Structure, ...]:
    """The structures with `streamline_share` filled in. By default a structure's targets are its namesake zone's."""
    if member is None:
        member = members_by_name(profiles.targets, [item.name for item in structures])
    shares = streamline_shares(profiles, member).tolist()
    return tuple(replace(item, streamline_share=share) for item, share in zip(structures, shares, strict=True))


def starved_zones(structures: Sequence[Structure]) -> tuple[str, ...]:
    """The reason to flag a result in which a zone has almost no streamlines, if it has one."""
    known = [item for item in structures if not np.isnan(item.streamline_share)]
    least = _LEAST_OF_EVEN_SPLIT * sum(item.streamline_share for item in known) / max(len(known), 1)
    starved = [f"{item.name} ({item.streamline_share:.2%})" for item in known if item.streamline_share < least]
    if not starved:
        return ()
    return (
        f"Almost none of the seed's streamlines reach the targets of {listing(starved)}, so the map says little of "
        "such a zone's place and size. Check those targets' masks, and whether a lesion cuts the tract.",
    )
