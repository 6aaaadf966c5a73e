"""The cohort table: one row for each seed, keyed by subject and side."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Scan, Subject, Targets
from neuroparc.data.sides import SPELLINGS, Side, require_side
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, collecting, refuse
from neuroparc.io.maps import read_atlas, read_labels, read_seed
from neuroparc.io.nifti import GridMismatch
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.tables import Record, read_table, read_targets

_COLUMNS = {"high": "hq", "low": "lq"}


class Inputs(NamedTuple):
    """The files of one scan."""

    profiles: Path | None
    seed: Path | None
    labels: Path | None
    atlas: Path | None


@dataclass(frozen=True)
class Row:
    subject: str
    side: Side | None = None
    seed: Path | None = None
    hq: Path | None = None
    lq: Path | None = None
    labels: Path | None = None
    atlas: Path | None = None
    hq_seed: Path | None = None  # these six override the three above, for scans on different grids
    lq_seed: Path | None = None
    hq_labels: Path | None = None
    lq_labels: Path | None = None
    hq_atlas: Path | None = None
    lq_atlas: Path | None = None
    surface: Path | None = None  # these two override the options of the same names
    target_atlas: Path | None = None

    def inputs(self, quality: str) -> Inputs:
        """The files of the "high" or the "low" quality scan."""
        column = _COLUMNS[quality]
        shared = (getattr(self, f"{column}_{name}") or getattr(self, name) for name in Inputs._fields[1:])
        return Inputs(getattr(self, column), *shared)

    def reading(self, reading: Reading = PLAIN) -> Reading:
        """The settings, with this row's own surface and target atlas."""
        return replace(
            reading, surface=self.surface or reading.surface, target_atlas=self.target_atlas or reading.target_atlas
        )


_PATH_COLUMNS = [field.name for field in fields(Row)][2:]


def _row(record: Record, folder: Path) -> Row:
    if not record["subject"]:
        raise InputError(f"{record.where}: the subject is empty. Name it, or remove the row.")
    side = record.optional("side").casefold()
    if side and side not in SPELLINGS:
        raise InputError(f"{record.where}: the side is {record['side']!r}. Write left or right, or leave it empty.")
    paths = {}
    for column in _PATH_COLUMNS:
        text = record.optional(column) or record.optional("_".join(reversed(column.split("_"))))  # seed_hq as hq_seed
        paths[column] = folder / os.path.expanduser(text.replace("\\", "/")) if text else None
    return Row(record["subject"], SPELLINGS.get(side), **paths)


def parse_cohort(path: AnyPath) -> tuple[list[Row], list[str]]:
    """The usable rows, and what is wrong with the others."""
    rows: list[Row] = []
    problems: list[str] = []
    seen: dict[str, dict[Side | None, str]] = {}
    for record in read_table(path, required=("subject",)):
        with collecting(problems):
            row = _row(record, Path(path).absolute().parent)
            # Results go to sub-<subject>, and some file systems ignore letter case.
            sides = seen.setdefault(row.subject.casefold().removeprefix("sub-"), {})
            if clash := next((line for side, line in sides.items() if not side or row.side in (side, None)), None):
                raise InputError(
                    f"{record.where}: subject {row.subject} already has a row for this side, on {clash}. "
                    "Remove one, or tell them apart as left and right in a side column."
                )
            sides[row.side] = record.where.rpartition(", ")[2]
            rows.append(row)
    return rows, problems


def read_cohort(path: AnyPath, side: str | None = None) -> list[Row]:
    """Every row; or, given a side, those that are not of the other one."""
    require_side(side)
    rows, problems = parse_cohort(path)
    refuse(problems)
    if not (chosen := [row for row in rows if side is None or row.side in (side, None)]):
        raise InputError(f"{path}: it has no row for the {side} side. Check its side column, the model and --side.")
    return chosen


def read_subject(
    row: Row,
    *,
    targets: AnyPath | Targets | None = None,
    label_threshold: float | None = None,
    reading: Reading = PLAIN,
    problems: list[str] | None = None,
) -> Subject:
    """Read every file of a row. Scans on the same seed share one `Seed`.

    Given a list of `problems`, faults are added to it instead of raised, and what cannot be read is left out.
    """
    table = targets if targets is None or isinstance(targets, Targets) else read_targets(targets)
    reading, faults = row.reading(reading), [] if problems is None else problems
    scans: dict[str, Scan] = {}
    seeds: dict[Path, Seed] = {}
    for quality in ("high", "low"):
        files = row.inputs(quality)
        if files.profiles is None:
            continue
        seed = profiles = labels = atlas = None
        with collecting(faults):
            if files.seed is not None:
                seed = seeds[files.seed] = seeds.get(files.seed) or read_seed(files.seed, reading)
            profiles = read_profiles(files.profiles, files.seed, targets=table, reading=reading, loaded=seed)
            if "high" in scans and _same(scans["high"].profiles.seed, profiles.seed):
                profiles = replace(profiles, seed=scans["high"].profiles.seed)
            seed = profiles.seed
        if seed is not None and files.labels is not None:
            with collecting(faults), _hinting(row, quality, "labels"):
                labels = read_labels(files.labels, seed, label_threshold)
        if seed is not None and files.atlas is not None:
            with collecting(faults), _hinting(row, quality, "atlas"):
                atlas = read_atlas(files.atlas, seed)
        if profiles is not None:
            scans[quality] = Scan(profiles, labels, atlas)
    if problems is None:
        refuse(list(dict.fromkeys(faults)))
    return Subject(row.subject, row.side, scans.get("high"), scans.get("low"))


@contextmanager
def _hinting(row: Row, quality: str, column: str) -> Iterator[None]:
    """A map shared by two scans cannot be on both of their grids."""
    try:
        yield
    except GridMismatch as error:
        own = f"{_COLUMNS[quality]}_{column}"
        if row.inputs("high").seed == row.inputs("low").seed or getattr(row, own):
            raise
        raise GridMismatch(f"{error} A scan with its own seed takes its {column} from a column {own}.") from None


def _same(a: Seed, b: Seed) -> bool:
    if a.on_surface or b.on_surface:
        return a.structure == b.structure and np.array_equal(a.index, b.index)
    return a.grid.matches(b.grid) and np.array_equal(a.grid.reindex(a.index, b.grid), b.index)
