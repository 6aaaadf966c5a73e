"""A row's profiles, for every command: read from its files, tracked from its diffusion images, or counted."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.sides import SIDES, Side
from neuroparc.errors import InputError
from neuroparc.io.cohort import Row
from neuroparc.io.files import AnyPath
from neuroparc.io.freesurfer import region_of, seed_codes
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.tables import read_targets
from neuroparc.settings import STREAMLINES, VOXEL_SIZE


class RowScan(NamedTuple):
    """One side of one scan. Only diffusion images give more than its profiles."""

    profiles: Profiles
    to_scan: np.ndarray | None = None  # (4, 4) from a point in the segmentation to that point in the scan, in RAS mm
    anatomy: Any = None  # the scan's b = 0 image, in the segmentation's space


Made = dict[tuple, dict[Side, RowScan]]  # the sides of each scan that has been tracked or counted, by its inputs


@dataclass(frozen=True)
class ScanReader:
    """The options that say how a row's files become profiles."""

    targets: Targets | None = None
    reading: Reading = PLAIN
    aligned: bool = False
    streamlines: int = STREAMLINES
    voxel_size: float = VOXEL_SIZE

    def __post_init__(self) -> None:
        if (self.streamlines, self.voxel_size) != (STREAMLINES, VOXEL_SIZE):
            from neuroparc.subject.track import require_settings  # loads the tracker

            require_settings(self.streamlines, self.voxel_size)

    @classmethod
    def of(
        cls, targets: AnyPath | None, reading: Reading, aligned: bool, streamlines: int, voxel_size: float
    ) -> ScanReader:
        """From a command's options, where `targets` is the table's path."""
        return cls(None if targets is None else read_targets(targets), reading, aligned, streamlines, voxel_size)

    def scan(self, row: Row, quality: str, made: Made) -> RowScan:
        """The row's "high" or "low" quality scan. Rows that are given one `made` share their tracking."""
        files, source = row.inputs(quality), row.source(quality)
        if source is None:
            raise InputError(f"it has no {quality}-quality scan. Give profiles, diffusion images or a tractogram.")
        if source == "profiles":
            reading = row.reading(self.reading)
            return RowScan(read_profiles(files.profiles, files.seed, targets=self.targets, reading=reading))
        if row.segmentation is None:
            raise InputError(
                f"{row.name} has no segmentation. Put its mri/aparc+aseg.mgz in the FreeSurfer subjects folder that "
                "`run --segmentation` is given, or name the file in a cohort table's segmentation column."
            )
        if files.seed is not None and not (row.hq or row.lq):
            raise InputError(f"The seed of {row.name} is made from its segmentation. Leave its seed column empty.")
        counted = (row.tractogram, row.side) if source == "tractogram" else None  # it may serve only one side
        if (key := (row.dwi(quality), counted, row.segmentation, self._seed_values(row))) not in made:
            made[key] = self._tracked(row, quality) if source == "dwi" else self._counted(row)
        if row.side is None and len(made[key]) > 1:
            raise InputError(f"{row.name} has profiles of one seed and a scan of two. Give its side in a side column.")
        if row.side not in (None, *made[key]):
            raise InputError(f"The row of {row.name} is of the {row.side}, but its seed is not. Check its seed value.")
        return made[key][row.side or next(iter(made[key]))]

    def inputs(self, row: Row, quality: str) -> list[Any]:
        """The paths and the JSON values that a scan's profiles depend on, if they are tracked or counted."""
        if row.source(quality) in (None, "profiles"):
            return []
        from neuroparc.connectivity.diffusion.tracking import METHOD
        from neuroparc.io.gradients import gradient_files

        dwi, tables = row.dwi(quality), list[Path]()
        with suppress(InputError):  # reading the scan will say what is wrong
            tables += gradient_files(dwi) if dwi else ()
        how = [row.tractogram] if row.source(quality) == "tractogram" else [METHOD, self.streamlines]
        return [dwi, *tables, row.segmentation, self._seed_values(row), self.aligned, float(self.voxel_size), *how]

    def by_side(self, rows: Iterable[Row], side: str | None = None) -> list[Row]:
        """The rows, with one for each side (or for `side`) in place of a row whose seeds a segmentation will give."""
        found = []
        for row in rows:
            if row.side or row.hq or row.lq or not (row.source("high") or row.source("low")):
                found.append(row)
                continue
            held = {region_of(value).side for value in self._seed_values(row)}
            found += [replace(row, side=own) for own in SIDES if held & {own, ""} and side in (own, None)]
        return found

    def _seed_values(self, row: Row) -> tuple[int, ...]:
        return seed_codes(row.reading(self.reading).seed_value)

    def _tracked(self, row: Row, quality: str) -> dict[Side, RowScan]:
        from nibabel import Nifti1Image

        from neuroparc.subject.track import track

        dwi: Any = row.dwi(quality)
        options: dict = {"aligned": self.aligned, "streamlines": self.streamlines, "voxel_size": self.voxel_size}
        options |= {"segmentation": row.segmentation, "seed_value": self._seed_values(row)}
        found = track(dwi, **options)
        anatomy = Nifti1Image(found.anatomy, found.anatomy_grid.affine)
        return {side: RowScan(profiles, found.transform, anatomy) for side, profiles in found.profiles.items()}

    def _counted(self, row: Row) -> dict[Side, RowScan]:
        from neuroparc.subject.count import count_tractogram

        dwi = None if self.aligned else row.lq_dwi
        sides, to_scan = count_tractogram(
            row.tractogram, row.segmentation, dwi, self._seed_values(row), self.voxel_size, row.side
        )
        return {side: RowScan(profiles, to_scan) for side, profiles in sides.items()}


def by_visit(rows: Iterable[Row]) -> list[list[Row]]:
    """The rows of each subject and session, which may share a scan."""
    visits: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        visits.setdefault(row.visit, []).append(row)
    return list(visits.values())
