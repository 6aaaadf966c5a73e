"""The cohort table: one row for each seed, keyed by subject, session and side."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from nibabel.filebasedimages import FileBasedImage

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.sides import SPELLINGS, Side, require_side
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, collecting, refuse
from neuroparc.io.maps import read_atlas, read_labels, read_seed
from neuroparc.io.nifti import GridMismatch
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.tables import Record, read_table, read_targets

QUALITY_COLUMNS = {"high": "hq", "low": "lq"}
_OTHER_NAMES = {"dwi": "lq_dwi", "session_id": "session", "ses": "session"}
_SUGGESTS = {"low": "lq", "high": "hq", "profiles": "lq", "mask": "seed"}  # a word in a header, and the likely column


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
    hq_dwi: Path | None = None
    lq_dwi: Path | None = None
    tractogram: Path | None = None
    segmentation: Path | None = None
    transform: Path | None = None  # from the result's space to a template's
    scan_transform: Path | None = None  # from the diffusion scan's space to a template's
    session: str | None = None
    seed_value: tuple[int, ...] | None = None  # overrides --seed-value and --seed-threshold

    @property
    def name(self) -> str:
        """What messages call the row."""
        return f"{self.subject}, session {self.session}" if self.session else self.subject

    @property
    def visit(self) -> tuple[str, str]:
        """The subject and the session as results are filed: some file systems ignore letter case."""
        return self.subject.casefold().removeprefix("sub-"), (self.session or "").casefold().removeprefix("ses-")

    def dwi(self, quality: str) -> Path | None:
        return self.hq_dwi if quality == "high" else self.lq_dwi

    def source(self, quality: str) -> str | None:
        """What the scan of this quality is taken from: the first that it has of "profiles", "tractogram" and "dwi"."""
        tractogram = self.tractogram if quality == "low" else None
        cells = {"profiles": self.inputs(quality).profiles, "tractogram": tractogram, "dwi": self.dwi(quality)}
        return next((name for name, cell in cells.items() if cell is not None), None)

    def cells(self) -> dict[str, Any]:
        """The row as a table holds it."""
        return vars(self) | {"seed_value": self.seed_value and " ".join(map(str, self.seed_value))}

    def inputs(self, quality: str) -> Inputs:
        """The files of the "high" or the "low" quality scan."""
        column = QUALITY_COLUMNS[quality]
        shared = (getattr(self, f"{column}_{name}") or getattr(self, name) for name in Inputs._fields[1:])
        return Inputs(getattr(self, column), *shared)

    def reading(self, reading: Reading = PLAIN) -> Reading:
        """The settings, with this row's own surface, target atlas and seed value."""
        if self.seed_value:
            reading = replace(reading, seed_value=self.seed_value, seed_threshold=None)
        return replace(
            reading, surface=self.surface or reading.surface, target_atlas=self.target_atlas or reading.target_atlas
        )


Cohort: TypeAlias = AnyPath | Iterable[Mapping[str, Any] | Row]  # a table's path, or its rows

_ALL_COLUMNS = [field.name for field in fields(Row)]
_PATH_COLUMNS = [column for column in _ALL_COLUMNS if column not in ("subject", "side", "session", "seed_value")]


def cohort_name(cohort: Cohort) -> str:
    """What messages call a cohort."""
    return str(cohort) if isinstance(cohort, str | os.PathLike) else "The cohort"


def _column(header: str) -> str:
    """The column that a header stands for: seed_hq is hq_seed."""
    turned = "_".join(reversed(header.split("_")))
    return turned if turned in _ALL_COLUMNS else _OTHER_NAMES.get(header, header)


def _records(cohort: Cohort) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Each row as text, and those of its cells that are images in memory."""
    if isinstance(cohort, str | os.PathLike):
        yield from ((record, {}) for record in read_table(cohort, required=("subject",)))
        return
    for number, given in enumerate(cohort, 1):
        if not isinstance(cells := given.cells() if isinstance(given, Row) else given, Mapping):
            raise InputError(f"Row {number} of the cohort is not a dict. Give a table's path, or a list of dicts.")
        record, images = Record(), {}
        record.where = f"The cohort, row {number}"
        for key, value in cells.items():
            header = re.sub(r"[\s_-]+", "_", str(key).strip().casefold())
            if isinstance(value, FileBasedImage):
                images[_column(header)] = value
            text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            record[header] = "" if value is None else text
        record.setdefault("subject", record.pop("participant_id", str(number)))
        yield record, images


def _require_known_columns(cohort: Cohort, records: list[Record]) -> None:
    """Refuse a header that was probably meant for a column that the table lacks. Others, such as age, are ignored."""
    headers = {header for record in records for header in record}
    present = set(map(_column, headers))
    for header in sorted(header for header in headers if _column(header) not in _ALL_COLUMNS):
        words = [_SUGGESTS.get(re.sub("q(uality)?$", "", word), word) for word in header.split("_")]
        alike = get_close_matches(header, _ALL_COLUMNS, 1, 0.8) + [word for word in words if word in _PATH_COLUMNS]
        if not alike or alike[0] in present:
            continue
        cells = filter(None, (record.optional(header) for record in records))
        if alike[0] not in _PATH_COLUMNS or any(_is_path(cell, _folder(cohort)) for cell in cells):
            raise InputError(
                f"{cohort_name(cohort)}: the column {header} is unknown, but looks like {alike[0]}. "
                f"Rename it to {alike[0]}, or remove it."
            )


def _is_path(cell: str, folder: Path) -> bool:
    return bool(re.search(r"[/\\].*[A-Za-z]|[A-Za-z].*[/\\]|\.[a-z]{2,3}$", cell)) or os.path.exists(folder / cell)


def _folder(cohort: Cohort) -> Path:
    """Where a cohort's relative paths start."""
    return Path(cohort).absolute().parent if isinstance(cohort, str | os.PathLike) else Path.cwd()


def _row(record: Record, folder: Path) -> Row:
    if not record["subject"]:
        raise InputError(f"{record.where}: the subject is empty. Name it, or remove the row.")
    cells: dict[str, str] = {}
    for header in filter(record.optional, record):
        if cells.setdefault(column := _column(header), record[header]) != record[header]:
            raise InputError(f"{record.where}: two columns give its {column}, and they differ. Keep one of them.")
    side = cells.get("side", "").casefold()
    if side and side not in SPELLINGS:
        raise InputError(f"{record.where}: the side is {record['side']!r}. Write left or right, or leave it empty.")
    values = re.sub(r"[.,]0\b", "", cells.get("seed_value", ""))  # a spreadsheet's 10.0
    if values and not re.fullmatch(r"\d{1,9}([ ,;+]+\d{1,9})*", values):
        raise InputError(f"{record.where}: the seed_value is {values!r}. Write whole numbers, with spaces between.")
    paths = {
        column: folder / os.path.expanduser(text.replace("\\", "/"))
        for column, text in cells.items()
        if column in _PATH_COLUMNS
    }
    seed_value = tuple(map(int, re.findall(r"\d+", values))) or None
    session = re.sub(r"^(\d+)\.0$", r"\1", cells.get("session", "")) or None
    return Row(record["subject"], SPELLINGS.get(side), session=session, seed_value=seed_value, **paths)


def cohort_files(cohort: Cohort) -> list[Path]:
    """Every path that the usable rows give, so that no output takes its place."""
    return [cell for row in parse_cohort(cohort)[0] for cell in vars(row).values() if isinstance(cell, Path)]


def parse_cohort(cohort: Cohort) -> tuple[list[Row], list[str]]:
    """The usable rows of a table or a list of dicts, and what is wrong with the others."""
    rows: list[Row] = []
    problems: list[str] = []
    seen: dict[tuple[str, str], dict[Side | None, str]] = {}
    if not (records := list(_records(cohort))):
        raise InputError("The cohort has no rows. Give a table's path, or a list of dicts.")
    _require_known_columns(cohort, [record for record, _ in records])
    folder = _folder(cohort)
    for record, images in records:
        with collecting(problems):
            row = replace(_row(record, folder), **{name: images[name] for name in images.keys() & _PATH_COLUMNS})
            sides = seen.setdefault(row.visit, {})
            if clash := next((line for side, line in sides.items() if not side or row.side in (side, None)), None):
                raise InputError(
                    f"{record.where}: subject {row.name} already has a row for this side, on {clash}. "
                    "Remove one, or tell them apart in a side or a session column."
                )
            sides[row.side] = record.where.rpartition(", ")[2]
            rows.append(row)
    return rows, problems


def read_cohort(cohort: Cohort, side: str | None = None) -> list[Row]:
    """Every row of a table or a list of dicts; or, given a side, those that are not of the other one."""
    require_side(side)
    rows, problems = parse_cohort(cohort)
    refuse(problems)
    return rows_of_side(cohort, rows, side)


def rows_of_side(cohort: Cohort, rows: list[Row], side: str | None) -> list[Row]:
    """The rows that are not of the other side, of which there must be some."""
    if not (chosen := [row for row in rows if side is None or row.side in (side, None)]):
        raise InputError(
            f"{cohort_name(cohort)}: it has no row for the {side} side. Check its side column, the model and --side."
        )
    return chosen


def read_subject(
    row: Row,
    *,
    targets: AnyPath | Targets | None = None,
    label_threshold: float | None = None,
    reading: Reading = PLAIN,
    problems: list[str] | None = None,
    made: Mapping[str, Profiles] | None = None,
) -> Subject:
    """Read every file of a row. Scans on the same seed share one `Seed`.

    Given a list of `problems`, faults are added to it instead of raised, and what cannot be read is left out.
    `made` has the profiles of each quality that was tracked or counted; labels are sampled at their seed's voxels.
    """
    table = targets if targets is None or isinstance(targets, Targets) else read_targets(targets)
    reading, faults = row.reading(reading), [] if problems is None else problems
    scans: dict[str, Scan] = {}
    seeds: dict[Path, Seed] = {}
    for quality in ("high", "low"):
        files = row.inputs(quality)
        profiles = (made or {}).get(quality)
        if profiles is None and files.profiles is None:
            continue
        seed = labels = atlas = None
        with collecting(faults):
            if profiles is None:
                if files.seed is not None:
                    seed = seeds[files.seed] = seeds.get(files.seed) or read_seed(files.seed, reading)
                profiles = read_profiles(files.profiles, files.seed, targets=table, reading=reading, loaded=seed)
            if "high" in scans and _same(scans["high"].profiles.seed, profiles.seed):
                profiles = replace(profiles, seed=scans["high"].profiles.seed)
            seed = profiles.seed
        if seed is not None and files.labels is not None:
            with collecting(faults), _hinting(row, quality, "labels"):
                labels = read_labels(files.labels, seed, label_threshold, any_grid=files.profiles is None)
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
        own = f"{QUALITY_COLUMNS[quality]}_{column}"
        if row.inputs("high").seed == row.inputs("low").seed or getattr(row, own):
            raise
        raise GridMismatch(f"{error} A scan with its own seed takes its {column} from a column {own}.") from None


def _same(a: Seed, b: Seed) -> bool:
    if a.on_surface or b.on_surface:
        return a.structure == b.structure and np.array_equal(a.index, b.index)
    return a.grid.matches(b.grid) and np.array_equal(a.grid.reindex(a.index, b.grid), b.index)
