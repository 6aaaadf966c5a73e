"""The seeds and targets of a segmentation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroparc.connectivity.diffusion.counting import STEP_MM, Rules
from neuroparc.connectivity.diffusion.images import apply
from neuroparc.connectivity.diffusion.layout import layout_of
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Targets
from neuroparc.data.sides import OTHER_SIDE, SIDES, Side
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.freesurfer import Region, Segmentation, regions
from neuroparc.io.limits import require_within

# A streamline ends when it has run this far in one of these tissues. The segmentation's margin is wider.
_REACH_MM = {"outside": 8.0, "fluid": 4.0, "cerebellum": 2.0}
_MIN_SEED_VOXELS = 8
_SULCI = (46, 69, 70)  # Destrieux's central and two precentral sulci
_GYRI = (29, 28, 12, 15, 16)  # precentral, postcentral, opercular, middle frontal and superior frontal


@dataclass(frozen=True, eq=False)
class Plan:
    """What to track on one side."""

    seed: Seed
    targets: Targets
    rules: Rules


def cortical_atlas(segmentation: Segmentation) -> str:
    """desikan, dkt or destrieux. DKT is Desikan's list less three regions a side."""
    found = [region.atlas for region in segmentation.regions]
    if found.count("destrieux") > found.count("dkt"):
        return "destrieux"
    return "desikan" if "desikan" in found else "dkt"


def counted_labels(segmentation: Segmentation) -> np.ndarray:
    """The segmentation's labels, with both banks of Destrieux's precentral gyrus added to it.

    Destrieux's gyri are only their crowns, and its central sulcus is half motor and half sensory. Each voxel of the
    central and precentral sulci joins the precentral gyrus if no other gyrus beside those sulci is nearer.
    """
    if cortical_atlas(segmentation) != "destrieux":
        return segmentation.labels
    from scipy.spatial import KDTree

    labels = segmentation.labels.copy()
    for first in (11100, 12100):
        sulci, gyri = (np.argwhere(np.isin(segmentation.codes - first, numbers)[labels]) for numbers in (_SULCI, _GYRI))
        if len(sulci) and len(gyri):
            nearest = labels[tuple(gyri[KDTree(gyri).query(sulci)[1]].T)]
            joins = segmentation.codes[nearest] == first + _GYRI[0]
            labels[tuple(sulci[joins].T)] = nearest[joins]
    return labels


def _seed(segmentation: Segmentation, inside: np.ndarray, voxel_size: float) -> Seed | None:
    """The voxels of `voxel_size` mm that these (n, 3) voxels of the segmentation fill by half or more."""
    first = np.floor((inside.min(axis=0) - segmentation.anchor) / voxel_size) - 2
    shape = (np.ceil((inside.max(axis=0) - segmentation.anchor) / voxel_size) + 3 - first).astype(int)
    require_within(segmentation.name, int(len(inside) / voxel_size**3), "seed voxels")
    origin, low = segmentation.anchor + first * voxel_size, inside.min(axis=0)
    filled = np.zeros(np.ptp(inside, axis=0) + 1)
    filled[tuple((inside - low).T)] = 1
    for axis in range(3):  # each pass takes the first axis to the seed's grid, and moves it to the end
        distance = (low[axis] + np.arange(len(filled)))[:, None] - (origin[axis] + voxel_size * np.arange(shape[axis]))
        overlap = np.minimum(distance + 0.5, voxel_size / 2) - np.maximum(distance - 0.5, -voxel_size / 2)
        filled = np.tensordot(filled, overlap.clip(0) / voxel_size, (0, 0))
    to_fine = np.diag([voxel_size] * 3 + [1.0])
    to_fine[:3, 3] = origin
    grid = Grid(tuple(shape.tolist()), segmentation.grid.affine @ to_fine, segmentation.grid.code)
    mask = filled > 0.4999
    return Seed.of_mask(grid, mask) if mask.sum() >= _MIN_SEED_VOXELS else None


def _targets(segmentation: Segmentation, side: Side, seed_codes: Sequence[int]) -> list[Region]:
    atlas = cortical_atlas(segmentation)
    atlases = {"aseg", atlas, "dkt" if atlas == "desikan" else atlas}
    return [
        region
        for region in regions().values()
        if region.atlas in atlases and region.index not in seed_codes
        if region.side != OTHER_SIDE[side] or region.group.endswith("cerebellum")
    ]


def _plan(segmentation: Segmentation, side: Side, seed: Seed, in_seed: np.ndarray) -> Plan:
    present = segmentation.regions
    targets = _targets(segmentation, side, [region.index for region, own in zip(present, in_seed, strict=True) if own])
    column = {region.index: number for number, region in enumerate(targets)}
    groups = list(dict.fromkeys(region.group for region in targets))

    def allowance(region: Region) -> float:
        # The way to the other side's cerebellum leads through its half of the midbrain, but not through its cerebrum.
        if region.side == OTHER_SIDE[side] and region.tissue != "stem":
            return 1.0
        return STEP_MM / _REACH_MM.get(region.tissue, np.inf)

    # From the cerebrum, a streamline that gets to the cerebellum without the brainstem has jumped the tentorium.
    cerebellar = np.array([region.group.endswith("cerebellum") for region in present])
    by_way_of = groups.index("brainstem") if "brainstem" in groups and not (cerebellar & in_seed).any() else -1
    rules = Rules(
        np.array([column.get(region.index, -1) for region in present]),
        np.array([groups.index(region.group) if region.index in column else 0 for region in present]),
        np.where(cerebellar, by_way_of, -1),
        np.where(in_seed, 0, [allowance(region) for region in present]),
    )

    def centre(region: Region) -> np.ndarray:
        """A region that is absent is placed at its group, or else at the seed."""
        places = (segmentation.centre(name=region.name), segmentation.centre(group=region.group))
        return next((place for place in places if place is not None), seed.xyz.mean(axis=0))

    names, zones = tuple(region.name for region in targets), tuple(region.zone for region in targets)
    return Plan(seed, Targets(names, ordered=True, zones=zones, xyz=np.array(list(map(centre, targets)))), rules)


def plans(segmentation: Segmentation, values: Sequence[int], voxel_size: float) -> dict[Side, Plan]:
    """A plan for each side on which these codes lie. A structure on the midline is divided between the two."""
    layout = layout_of(segmentation)
    wholes = np.array([region.index for region in segmentation.regions])
    if absent := [value for value in values if value <= 0 or value not in (*wholes, *segmentation.codes)]:
        named = [f"{value} ({regions()[value].name})" if value in regions() else value for value in absent]
        raise InputError(
            f"{segmentation.name}: it has no label {listing(named)}. Choose a seed that it has with --seed-value."
        )
    in_seed = np.isin(wholes, values) | np.isin(segmentation.codes, values)
    ijk = np.column_stack(np.unravel_index(np.flatnonzero(in_seed.take(segmentation.labels)), segmentation.grid.shape))
    labels = segmentation.labels[tuple(ijk.T)]
    on_right = (apply(segmentation.grid.affine, ijk) - layout.middle) @ layout.rightward > 0
    for label in np.flatnonzero(in_seed):
        region, share = segmentation.regions[label], on_right[labels == label].mean()
        if region.side and not layout.flags and (share < 0.2 if region.side == "right" else share > 0.8):
            raise InputError(
                f"{segmentation.name}: its {region.name} lies in the other hemisphere. Check how it was merged."
            )
        if region.side or not 0.2 < share < 0.8:
            on_right[labels == label] = region.side == "right" if region.side else share > 0.5
    found = {}
    for side, chosen in zip(SIDES, (~on_right, on_right), strict=True):
        if chosen.any():
            if (seed := _seed(segmentation, ijk[chosen], voxel_size)) is None:
                raise InputError(
                    f"{segmentation.name}: the {side} seed fills fewer than {_MIN_SEED_VOXELS} voxels of "
                    f"{voxel_size:g} mm. Check the segmentation, or give a smaller --voxel-size."
                )
            found[side] = _plan(segmentation, side, seed, np.isin(np.arange(len(in_seed)), labels[chosen]))
    return found
