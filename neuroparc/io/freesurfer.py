"""FreeSurfer's label codes, from atlases/freesurfer.tsv, and segmentations that use them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from neuroparc.data.geometry import Grid
from neuroparc.errors import InputError
from neuroparc.io.files import Source
from neuroparc.io.maps import whole_labels
from neuroparc.io.nifti import open_volume
from neuroparc.io.tables import read_table
from neuroparc.io.zones import atlas_path

THALAMI = (10, 49)
MARGIN_MM = 16  # kept around the labels, since registration needs to see what is outside the brain
_MAX_EXTENT_MM = 400
_COLUMNS = ("name", "side", "tissue", "atlas", "group", "zone")
# Finer labels, and the code of the structure that they are part of.
_PARTS = {
    10: (range(9, 10), range(8100, 8200)),  # ThalamicNuclei
    49: (range(48, 49), range(8200, 8300)),
    2: (range(3000, 3036), range(5001, 5002), range(13100, 13176)),  # wmparc
    41: (range(4000, 4036), range(5002, 5003), range(14100, 14176)),
    3: (range(1004, 1005), range(11100, 11101), range(11142, 11143)),  # the medial wall
    42: (range(2004, 2005), range(12100, 12101), range(12142, 12143)),
    16: (range(173, 176), range(178, 179)),  # brainstem substructures
}


@dataclass(frozen=True)
class Region:
    """One row of atlases/freesurfer.tsv, whose columns atlases/README.md describes. An absent cell is ""."""

    index: int
    name: str
    side: str = ""
    tissue: str = "white"  # so that streamlines pass through small structures that the table lacks
    atlas: str = ""
    group: str = ""
    zone: str = ""


@cache
def regions() -> dict[int, Region]:
    """The table's rows by their code."""
    rows = [
        Region(row.whole("index"), **{column: row.optional(column) for column in _COLUMNS})
        for row in read_table(atlas_path("freesurfer"), required=("index", *_COLUMNS))
    ]
    return {row.index: row for row in rows}


def target_groups() -> dict[str, str]:
    """Each target's name, such as ctx_lh_G_precentral, and its group in all three atlases, such as lh-precentral."""
    return {region.name: region.group for region in regions().values() if region.group}


def region_of(code: int) -> Region:
    """The region that a code stands for, or is a part of."""
    whole = next((whole for whole, parts in _PARTS.items() if any(code in part for part in parts)), code)
    return regions().get(whole) or Region(code, str(code), tissue="white" if code else "outside")


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A segmentation on a 1 mm grid that is cropped to the brain, with its axes nearest to right, front and up."""

    name: str
    grid: Grid
    labels: np.ndarray  # each voxel's position in `codes`
    codes: np.ndarray  # the values that occur, in rising order from 0
    anchor: np.ndarray  # (3,) where the centre of the file's corner voxel lies on `grid`; seed grids pass through it

    @cached_property
    def regions(self) -> list[Region]:
        """The region of each of `codes`."""
        return [region_of(code) for code in self.codes.tolist()]

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each code's number of voxels and the sum of their indices, from every second voxel along each axis."""
        coarse = self.labels[::2, ::2, ::2]
        ijk = np.nonzero(coarse)
        labels, count = coarse[ijk], len(self.codes)
        sums = np.column_stack([np.bincount(labels, 2 * axis, count) for axis in ijk])
        return np.bincount(labels, minlength=count), sums

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {column: np.array([getattr(region, column) for region in self.regions]) for column in _COLUMNS}

    @property
    def unknown_share(self) -> float:
        """The share of the labelled volume whose codes the table lacks."""
        sizes = self._moments[0]
        return float(sizes[[region.index not in regions() for region in self.regions]].sum() / max(sizes.sum(), 1))

    def centre(self, **wanted: str) -> np.ndarray | None:
        """The centroid in world millimetres of the regions with these values in the table; None if there are none."""
        chosen = np.all([self._columns[column] == value for column, value in wanted.items()], axis=0)
        sizes, sums = self._moments
        size = sizes[chosen].sum()
        return self.grid.world(sums[chosen].sum(axis=0) / size) if size else None


def seed_codes(seed_value: int | Sequence[int] | None) -> tuple[int, ...]:
    """The codes to seed from: those given, or else both thalami's."""
    return tuple(np.atleast_1d(() if seed_value is None else seed_value).tolist()) or THALAMI


def read_segmentation(source: Source) -> Segmentation:
    """Read a label image of any voxel size, axis order and field of view."""
    volume = open_volume(source)
    volume.require_single("a segmentation")
    canonical, (values,) = volume.grid.canonical, volume.canonical_volumes()
    labelled = values > 0.5
    if not labelled.any():
        raise InputError(f"{volume.name}: it has no labels. Give a segmentation such as FreeSurfer's aparc+aseg.mgz.")
    picks, first = [], []
    for axis, spacing in enumerate(canonical.spacing):
        (used,) = np.nonzero(labelled.any(axis=tuple({0, 1, 2} - {axis})))
        if (extent := (used[-1] - used[0] + 1) * spacing) > _MAX_EXTENT_MM:
            raise InputError(f"{volume.name}: its labels span {extent:.0f} mm, which no brain does. Check its header.")
        positions = used[0] - 0.5 + (np.arange(max(round(extent), 1)) + 0.5) / spacing
        picks.append(np.rint(positions).astype(int).clip(used[0], used[-1]))
        first.append(positions[0] - MARGIN_MM / spacing)
    for axis, pick in enumerate(picks):
        values = values[(slice(None),) * axis + (pick,)]
    inside = values != 0
    found = whole_labels(values[inside], volume.image, "Resample a segmentation by nearest neighbour.")
    present = np.bincount(found) > 0
    present[0] = True
    labels = np.zeros(values.shape, np.min_scalar_type(present.sum()))
    labels[inside] = (present.cumsum() - 1)[found]
    labels = np.pad(labels, MARGIN_MM)
    to_canonical = np.diag([*1 / canonical.spacing, 1])
    to_canonical[:3, 3] = first
    grid = Grid(labels.shape, canonical.affine @ to_canonical, canonical.code)
    return Segmentation(volume.name, grid, labels, np.flatnonzero(present), -np.array(first) * canonical.spacing)
