"""What one subject's report shows, whether it is then drawn as a figure or as a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neuroparc.data.results import Structure
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.files import Source
from neuroparc.io.result import Result
from neuroparc.views.background import scene_over
from neuroparc.views.scene import PLANES, Plane, Scene, centre_of, focus, slots
from neuroparc.views.style import FAINT, SCALES

PANELS = ("labels", "uncertainty", "probability")
CROWDED_MM = 3  # points that are closer than this on a slice share one caption

Place = str | Sequence[float]  # where to slice: the name of a structure or a point, or a position


class Cut(NamedTuple):
    """Where one row of slices crosses, and the position among the results of the one that it is for."""

    xyz: np.ndarray
    owner: int


class Mark(NamedTuple):
    """A centroid or a point, as drawn over the slices."""

    xyz: list[float]
    owner: int  # the position among the results of the one that it belongs to, or lies nearest to
    value: int = 0  # a centroid's label value; 0 for a point
    colour: str = "white"
    radius: float = 0
    captions: Sequence[str] = ("", "", "")  # for the slices through x, y and z


@dataclass(frozen=True, eq=False)
class Content:
    """One result, or both sides of one subject with the left first. Per-voxel arrays follow the scene's rows."""

    results: tuple[Result, ...]
    title: str
    background: Source | None = None
    measurements: Sequence[Mapping[str, Any]] = ()  # rows of `measure`'s table
    through: Sequence[Place] = ()
    planes: Sequence[str] = tuple(PLANES)
    panels: Sequence[str] = PANELS

    @cached_property
    def _scene_and_grey(self) -> tuple[Scene, np.ndarray]:
        return scene_over(tuple(result.seed for result in self.results), self.background)

    @property
    def scene(self) -> Scene:
        return self._scene_and_grey[0]

    @property
    def grey(self) -> np.ndarray:
        return self._scene_and_grey[1]

    @cached_property
    def sides(self) -> list[str]:
        """Each result's side. One that records none is "first" or "second": a side is never guessed."""
        return [
            result.identity["side"] or name for result, name in zip(self.results, ("first", "second"), strict=False)
        ]

    @cached_property
    def calibrated(self) -> bool:
        """False for a labelling made without a model, whose values are shares and must not be read as chances."""
        return all(result.provenance.get("Calibrated", True) for result in self.results)

    def caption(self, panel: str) -> str:
        """What the colours of the uncertainty or probability panel mean."""
        return SCALES[panel].calibrated_caption if self.calibrated else SCALES[panel].uncalibrated_caption

    @cached_property
    def colours(self) -> list[str]:
        """The colour of each slot, counted from 1 through the results' label tables in turn."""
        return [label.color for result in self.results for label in result.table]

    @cached_property
    def slots(self) -> np.ndarray:
        """(n,) each voxel's slot, and 0 for the background."""
        before = np.cumsum([0, *(len(result.table) for result in self.results)])
        return np.concatenate([(slots(r) + before[n]) * (r.labels != 0) for n, r in enumerate(self.results)])

    @cached_property
    def names(self) -> dict[int, str]:
        """The name of each label value. Where the two sides call it differently, it has both."""
        labels = [label for result in self.results for label in result.table]
        values = sorted({label.index for label in labels})
        return {v: " / ".join(dict.fromkeys(label.name for label in labels if label.index == v)) for v in values}

    def probability(self, value: int) -> np.ndarray:
        """(n,) the probability of one label value."""
        parts = [r.probabilities[:, [label.index == value for label in r.table]].sum(axis=1) for r in self.results]
        return np.concatenate(parts)

    @cached_property
    def uncertainty(self) -> np.ndarray:
        return np.concatenate([result.uncertainty for result in self.results])

    def overlay(self, panel: str, value: int = 0) -> np.ndarray:
        """(n,) what a panel colours, and zero where it is transparent. For labels, that is the slot plus one."""
        if panel == "labels":
            return self.slots + 1
        if panel == "uncertainty":
            return np.where((self.slots > 0) | (self.uncertainty >= FAINT), np.maximum(self.uncertainty, 1e-4), 0)
        probability = self.probability(value)
        return np.where(probability >= FAINT, probability, 0)

    def nearest(self, xyz: np.ndarray) -> int:
        """The position among the results of the one whose seed is nearest."""
        return int(np.argmin([np.linalg.norm(result.seed.xyz - xyz, axis=1).min() for result in self.results]))

    @cached_property
    def points(self) -> dict[str, np.ndarray]:
        """Each point's position, by name."""
        return {row["point"]: np.array([row[axis] for axis in "xyz"]) for row in self.measurements if row["point"]}

    @cached_property
    def cuts(self) -> list[Cut]:
        if not self.through:
            return [Cut(self._default_crossing(owner), owner) for owner in range(len(self.results))]
        cuts = [cut for place in self.through for cut in self._cuts_through(place)]
        for cut in cuts:
            if not self.shows(cut.xyz):
                position, seeds = (", ".join(f"{x:.0f}" for x in xyz) for xyz in (cut.xyz, self.scene.xyz.mean(axis=0)))
                raise InputError(
                    f"The slices through ({position}) are outside the picture, which is centred on ({seeds}). "
                    "Give a position in or beside the seed, in the result's RAS millimetres."
                )
        return cuts

    def _default_crossing(self, owner: int) -> np.ndarray:
        """Among several structures, the middle one of a side's points says best where the reader wants to look."""
        points = [xyz for xyz in self.points.values() if self.nearest(xyz) == owner and self.shows(xyz)]
        if not points or len(self.results[owner].table) == 1:
            return focus(self.results[owner])
        return min(points, key=lambda xyz: np.linalg.norm(xyz - np.mean(points, axis=0)))

    def _cuts_through(self, place: Place) -> list[Cut]:
        if not isinstance(place, str):
            return [Cut(np.array(place, float), self.nearest(np.array(place)))]
        if place in self.points:
            return [Cut(self.points[place], self.nearest(self.points[place]))]
        if cuts := self.centres(place):
            return cuts
        names = dict.fromkeys([*(label.name for result in self.results for label in result.table), *self.points])
        raise InputError(
            f"There is no structure or point named {place!r} to slice through. "
            f"Give a position as x,y,z, or one of {listing(names, 12)}."
        )

    def centres(self, structure: str | int) -> list[Cut]:
        """The centre on each side of the structure with this name or label value."""
        return [
            Cut(centre_of(result, column), owner)
            for owner, result in enumerate(self.results)
            for column, label in enumerate(result.table)
            if structure in (label.name, label.index)
        ]

    def shows(self, xyz: np.ndarray) -> bool:
        """Whether a position is inside the picture."""
        sample = self.scene.grid.voxel(xyz)
        return bool(((sample >= 0) & (sample < self.scene.grid.shape)).all())

    @cached_property
    def marks(self) -> list[Mark]:
        """The centroids, and then the points, which are numbered from 1 in their order."""
        centroids = [
            Mark([s.x, s.y, s.z], owner, label.index, label.color, float(np.nan_to_num(s.radius_mm)))
            for owner, result in enumerate(self.results)
            for label, s in zip(result.table, result.structures, strict=True)
            if s.volume_mm3
        ]
        positions = list(self.points.values())
        owners = list(map(self.nearest, positions))
        captions = zip(*(_captions(positions, owners, plane) for plane in PLANES.values()), strict=True)
        points = zip(positions, owners, captions, strict=True)
        return centroids + [Mark(xyz.tolist(), owner, captions=texts) for xyz, owner, texts in points]


def is_measured_in(structure: Structure, row: Mapping[str, Any]) -> bool:
    """Whether a row of `measure`'s table is about this structure. Tables round, so the centroids agree only nearly."""
    if row["name"] != structure.name:
        return False
    centroid = [row[f"centroid_{axis}"] for axis in "xyz"]
    return np.allclose(centroid, [structure.x, structure.y, structure.z], atol=0.06, equal_nan=True)


def _captions(positions: list[np.ndarray], owners: list[int], plane: Plane) -> list[str]:
    """Each point's number. Of points that crowd together in this plane, the first carries all their numbers."""
    groups: dict[int, list[int]] = {}
    flat = [(xyz[plane.across], xyz[plane.up]) for xyz in positions]
    for n, owner in enumerate(owners):
        near = (first for first in groups if owners[first] == owner and math.dist(flat[first], flat[n]) < CROWDED_MM)
        groups.setdefault(next(near, n), []).append(n + 1)
    return [",".join(map(str, groups.get(n, ()))) for n in range(len(positions))]
