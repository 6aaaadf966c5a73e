"""Which column is which: targets correspond by name, and dense columns by position."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.errors import InputError, warn

# Subjects' brain masks differ at the rim. Where more sites than this are absent, the mask or the space is another.
MAX_ABSENT_SITES = 0.1
_POOL = "Track to one target mask in a common space, or pool the columns into regions with --target-atlas."
_EXTENSION = re.compile(r"(\.(nii|gii|img|hdr|asc|mgh|mgz|mif))(\.gz)?$", re.IGNORECASE)


def plain_name(name: str) -> str:
    """A target's name without what its file adds: an image extension, or probtrackx2's prefix."""
    return _EXTENSION.sub("", name).removeprefix("seeds_to_")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if uses > 1]


def find(wanted: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each wanted name is, or -1. Extensions never count, and letter case only if it tells names apart."""
    keys = [[plain_name(name) for name in names] for names in (wanted, among)]
    folded = [[name.casefold() for name in names] for names in keys]
    asked, held = keys if any(map(repeated, folded)) else folded
    place = {name: number for number, name in enumerate(held)}
    return np.array([place.get(name, -1) for name in asked], np.int64)


def numbered(count: int) -> Targets:
    """The targets of a stack that came without names."""
    return Targets(tuple(f"volume-{number + 1}" for number in range(count)), named=False, ordered=True)


def site_targets(sites: Sites) -> tuple[Targets, np.ndarray]:
    """Targets for dense columns, in an order that depends on position alone, and the column that each one was."""
    sites = sites.canonical()
    surface = np.where(sites.vertex < 0, "", sites.structures)
    order = np.lexsort((*sites.ijk.T[::-1], sites.vertex, surface))
    names = tuple(
        f"voxel-{i}-{j}-{k}" if vertex < 0 else f"{part.removeprefix('CIFTI_STRUCTURE_').lower()}-{vertex}"
        for (i, j, k), vertex, part in zip(sites.ijk.tolist(), sites.vertex.tolist(), surface.tolist(), strict=True)
    )
    xyz = sites.grid.world(sites.ijk) if sites.grid is not None and (sites.vertex < 0).all() else None
    return _take(Targets(names, xyz=xyz, sites=sites), order), order


def _take(targets: Targets, columns: np.ndarray) -> Targets:
    sites = targets.sites
    if sites is not None:
        structure = None if sites.structure is None else sites.structure[columns]
        sites = replace(sites, ijk=sites.ijk[columns], vertex=sites.vertex[columns], structure=structure)
    return replace(
        targets,
        names=tuple(targets.names[c] for c in columns),
        zones=targets.zones and tuple(targets.zones[c] for c in columns),
        xyz=None if targets.xyz is None else targets.xyz[columns],
        sites=sites,
    )


def annotate(targets: Targets, table: Targets, source: str) -> Targets:
    """Give named targets the zones and centres that a table has for them."""
    rows = find(targets.names, table.names)
    if (rows < 0).all():
        raise InputError(
            f"{source}: none of its targets ({listing(targets.names, 3)}) is in the targets table "
            f"({listing(table.names, 3)}). Use the same names in both, or leave out --targets."
        )
    if unlisted := [name for name, row in zip(targets.names, rows, strict=True) if row < 0]:
        warn(f"The targets table has no row for {listing(unlisted)}.")
    zones = table.zones and tuple(table.zones[row] if row >= 0 else "" for row in rows)
    xyz = targets.xyz if table.xyz is None or unlisted else table.xyz[rows]
    return replace(targets, zones=zones or targets.zones, xyz=xyz)


def common_targets(scans: Sequence[Profiles]) -> Targets:
    """The targets of a model trained on these scans, each of which then goes through `match_targets`."""
    first = min(scans, key=lambda scan: (not scan.targets.named, not scan.targets.ordered)).targets
    if first.sites is None:
        orders = {scan.targets.names for scan in scans if scan.targets.ordered and scan.targets.named}
        common = replace(first, ordered=first.ordered and len(orders) <= 1)
    else:
        shared = np.ones(len(first), bool)
        for scan in scans:
            shared &= _site_columns(scan, first) >= 0
        if not shared.any():
            raise InputError(f"{scans[0].source}: none of its target sites is in every other scan. {_POOL}")
        return _take(first, np.flatnonzero(shared))
    for scan in scans:
        target_columns(scan, common)
    return common


def match_targets(profiles: Profiles, expected: Targets) -> Profiles:
    """The same scan with exactly the expected columns, in their order."""
    columns = target_columns(profiles, expected)
    if np.array_equal(columns, np.arange(len(profiles.targets))):
        return replace(profiles, targets=expected)
    values = profiles.values[:, np.maximum(columns, 0)]
    if absent := int((columns < 0).sum()):
        warn(f"{profiles.source}: {absent} of {len(columns)} target sites are outside its target mask, and count as 0.")
        values = values * (columns >= 0)
        values = values if isinstance(values, np.ndarray) else values.tocsr()
    return replace(profiles, values=values, targets=expected)


def target_columns(profiles: Profiles, expected: Targets) -> np.ndarray:
    """The scan's column for each expected target; -1 for a dense site that it lacks."""
    have, source = profiles.targets, profiles.source
    if expected.sites is not None:
        return _site_columns(profiles, expected)
    if have.sites is not None:
        raise InputError(
            f"{source}: it has a column per voxel or vertex, but {len(expected)} target regions are expected. "
            "Pool the columns into those regions with --target-atlas."
        )
    if not have.named and not expected.ordered:
        raise InputError(
            f"{source}: its volumes have no names, and the targets expected are known by name only, not by order. "
            "Name the volumes with --targets."
        )
    if not expected.named and not have.ordered:
        raise InputError(
            f"{source}: its targets are named, but the model was trained on stacks without names. "
            "Give a stack in the order used for training, or train again with --targets."
        )
    if not (have.named and expected.named):
        if len(have) != len(expected):
            raise InputError(
                f"{source}: it has {len(have)} volumes, but {len(expected)} targets are expected. "
                "Give one volume for each target, in the order used for training."
            )
        return np.arange(len(have))
    columns = find(expected.names, have.names)
    missing = [expected.names[c] for c in np.flatnonzero(columns < 0)]
    extra = [have.names[c] for c in np.setdiff1d(np.arange(len(have)), columns, assume_unique=True)]
    if missing or extra:
        faults = [
            f"{kind} targets: {listing(names)}" for kind, names in (("missing", missing), ("extra", extra)) if names
        ]
        raise InputError(
            f"{source}: {'; '.join(faults)}. Every scan needs the same {len(expected)} targets as those used for "
            "training: add the missing ones, and move extra ones away."
        )
    return columns


def _site_columns(profiles: Profiles, expected: Targets) -> np.ndarray:
    have, want, source = profiles.targets.sites, expected.sites, profiles.source
    if have is None or want is None:
        raise InputError(
            f"{source}: its targets are regions, but a column per voxel or vertex is expected. "
            "Give an --omatrix2 folder or a dconn, or train on regions."
        )
    if have.grid and want.grid and not have.grid.matches(want.grid):
        raise InputError(
            f"{source}: its target grid ({have.grid}) is not the one expected ({want.grid}), "
            f"so its columns do not correspond. {_POOL}"
        )
    for structure, size in want.surface_sizes.items():
        if have.surface_sizes.get(structure, size) != size:
            raise InputError(
                f"{source}: its {structure} has {have.surface_sizes[structure]} vertices, not {size}, "
                f"so its columns do not correspond. {_POOL}"
            )
    place = {name: number for number, name in enumerate(profiles.targets.names)}
    columns = np.array([place.get(name, -1) for name in expected.names])
    if (absent := np.mean(columns < 0)) > MAX_ABSENT_SITES:
        raise InputError(f"{source}: {absent:.0%} of the expected target sites are missing from it. {_POOL}")
    return columns


def grouped(profiles: Profiles, groups: dict[str, str]) -> Profiles:
    """Add up the columns of each group. `groups` gives each target's name its group; other targets are dropped."""
    own = [groups.get(name, "") for name in profiles.targets.names]
    names = tuple(sorted(set(own) - {""}))
    zones = profiles.targets.zones and tuple(profiles.targets.zones[own.index(name)] for name in names)
    member = np.equal.outer(own, np.array(names, str)).astype(np.float32)
    xyz = None if profiles.targets.xyz is None else (member / member.sum(axis=0)).T @ profiles.targets.xyz
    return replace(profiles, values=profiles.values @ member, targets=Targets(names, zones=zones, xyz=xyz))


def pool(profiles: Profiles, regions: np.ndarray, names: dict[int, str]) -> Profiles:
    """Merge dense columns by their (n_targets,) region values, 0 for none: counts add up, signed values average."""
    from scipy import sparse

    (inside,) = np.nonzero(regions)
    present, group, sizes = np.unique(regions[inside], return_inverse=True, return_counts=True)
    member = sparse.csr_array((np.ones(len(inside)), (inside, group)), shape=(len(regions), len(present)))
    values = sparse.csr_array(profiles.values @ member).toarray() / (sizes if profiles.signed else 1)
    xyz = None if profiles.targets.xyz is None else member.T @ profiles.targets.xyz / sizes[:, None]
    targets = Targets(tuple(names.get(value, str(value)) for value in present.tolist()), xyz=xyz)
    return replace(profiles, values=values.astype(np.float32), targets=targets)
