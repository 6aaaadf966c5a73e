"""One row of a batch: where its result goes, whether that is up to date, and making it."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from neuroparc import __version__
from neuroparc.cohort.batch_entry import Entry
from neuroparc.cohort.batch_visit import keep, kept_entry, read_kept, result_entry, visit_folder, write_report
from neuroparc.cohort.executor import Outcome, executor
from neuroparc.cohort.group import in_template, space_of
from neuroparc.cohort.scans import Made, RowScan, ScanReader
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import SIDES
from neuroparc.errors import InputError, NeuroparcError, warn
from neuroparc.io.cohort import Row
from neuroparc.io.files import companion
from neuroparc.io.maps import seed_masks
from neuroparc.io.outputs import checksum, digest, files_in
from neuroparc.io.result import Result, write_result
from neuroparc.subject.view import ANATOMY
from neuroparc.views.scene import unit_of
from neuroparc.views.thumbnail import thumbnail

LARGEST_HASHED = 2**28  # bytes; of a larger file, such as a dconn, only a slice is read, so its size and time stand in
_MATRICES = (".dot", ".txt", "matrix_seeds_to_all_targets")
_BESIDE_MATRIX = ("coords_for_", "tract_space_", "lookup_tractspace_", "probtrackx.log")
_FILE_ENDINGS = (".gz", ".nii", ".mgz", ".mgh", ".gii", ".dot", ".txt", ".tck", ".trk", ".trx", ".h5", ".mat")
_IN_FOLDER = ("seeds_", "fdt_matrix2", "matrix_seeds_", *_BESIDE_MATRIX)


class Step(Protocol):
    """What a command does with one row. It is sent to each worker once, so its paths are absolute."""

    @property
    def command(self) -> str:
        """A folder holds the results of one command."""

    @property
    def settings(self) -> list[Any]:
        """JSON values for all that the results depend on, apart from their rows' inputs."""

    @property
    def reader(self) -> ScanReader:
        """How the rows' scans become profiles."""

    def quality(self, row: Row) -> str:
        """Which of the row's scans is used: "low" or "high"."""

    def make(self, row: Row, profiles: Profiles) -> Result:
        """The row's result. An exception fails this row alone."""


class NotShared(NeuroparcError):
    """A worker does not see the output folder, so nothing that it wrote would count."""


@dataclass(frozen=True)
class Job:
    """What all rows of a run share. Each worker receives it once."""

    step: Step
    root: Path
    side: str | None  # if the run is of one side alone
    work_folders: dict[str, Path]  # by side
    token: str  # tells this run from any other; a file of this name is in its work folder
    overwrite: bool
    made: Made = field(init=False, default_factory=dict)  # `replace` gives each subject and session an empty one

    def work(self, side: str | None = None) -> Path:
        return self.work_folders[side or self.side or "left"]

    def name(self, row: Row) -> str:
        return f"{row.name}, {row.side}" if row.side and not self.side else row.name

    def report(self, row: Row) -> Entry | None:
        """Only `run` writes a report of each subject and session."""
        return Entry(self.root, f"{visit_folder(row)}#report") if self.step.command == "run" else None

    def is_current(self, row: Row, entry: Entry) -> bool:
        """The quick test, by the inputs' sizes and times. When it fails, `run` compares their contents."""
        record, report = entry.read(), self.report(row)
        if report and not report.is_finished(report.read(), self.overwrite):
            return False
        return record.get("stamp") == self._fingerprint(row, False) and entry.is_finished(record, self.overwrite)

    def is_written(self, entry: Entry) -> bool:
        """Whether a result is on disk, and this run is what brought it up to date."""
        return (record := entry.read()).get("run") == self.token and entry.state(record) != "missing"

    def run_visit(self, tasks: Sequence[tuple[Row, str]]) -> list[Outcome]:
        """`run` the rows of one subject and session, which share their tracking and their report."""
        row = tasks[0][0]
        if report := self.report(row):
            report.retire()
        outcomes = [outcome for _, outcome in executor(1).outcomes(replace(self).run, tasks)]
        if report:
            failed = {key for (_, key), outcome in zip(tasks, outcomes, strict=True) if outcome.error}
            entries = (result_entry(self.root, replace(row, side=side)) for side in (SIDES if row.side else (None,)))
            write_report(report, [own for own in entries if own.key not in failed], self.work(row.side), self.overwrite)
        return outcomes

    def run(self, task: tuple[Row, str]) -> bool:
        """Bring one row's result up to date, and say whether that meant computing it."""
        row, entry = task[0], Entry(self.root, task[1])
        self._require_shared()
        # Taken before reading, so that an input which changes meanwhile is seen to have changed.
        marks = {"stamp": self._fingerprint(row, False), "content": self._fingerprint(row, True), "run": self.token}
        old = entry.read()
        same = old.get("content") == marks["content"]
        if same and entry.is_finished(old, self.overwrite):
            entry.write(old | marks, self.work(row.side))
            return old.get("computed_by") == self.token  # a task runs again if its worker is lost
        scan = self.scan(row, self.step.quality(row))
        result = self.step.make(row, scan.profiles)
        record = self._identity(row) | marks | self._facts(row, result) | {"computed_by": self.token}
        try:
            warped = in_template(result, row, scan.to_scan)
        except InputError as error:
            warn(text := f"It is left out of the group maps. {error}")
            warped, record = None, record | {"space": None, "caveats": [*record["caveats"], self._shareable(row, text)]}
        record |= {"space": space_of(warped.seed)} if warped else {}
        with entry.writing(record, self.work(row.side), self.overwrite) as new:
            _write(result, new, row, entry)
            if warped:
                _write(warped, new / "template", row, entry)
            if not (same or self.overwrite):
                entry.require_room(new)
            used = {os.path.realpath(path) for path in self._inputs(row) if isinstance(path, Path)}
            if own := [name for name in files_in(new) if os.path.realpath(entry.folder / name) in used]:
                raise InputError(f"{entry.folder / own[0]}: the result would replace this input. Copy it elsewhere.")
        return True

    def scan(self, row: Row, quality: str) -> RowScan:
        """The row's scan. Profiles that have to be tracked or counted are kept in the folder, and made only once."""
        reader = self.step.reader
        if not (inputs := reader.inputs(row, quality)):
            return reader.scan(row, quality, self.made)
        self._require_shared()
        entry, content = kept_entry(self.root, row, quality), digest(_signatures(row, inputs, True))
        if (record := entry.read()).get("content") != content or entry.state(record) != "intact":
            scan = reader.scan(row, quality, self.made)
            keep(entry, scan, content, self.work(row.side), self.overwrite)
            if scan.anatomy is not None and quality == self.step.quality(row):
                with Entry(self.root, f"{visit_folder(row)}#anatomy").writing(
                    {}, self.work(row.side), self.overwrite
                ) as new:
                    scan.anatomy.to_filename(new / ANATOMY)
        return read_kept(entry, str(row.tractogram if row.source(quality) == "tractogram" else row.dwi(quality)))

    def _require_shared(self) -> None:
        if not (self.work() / self.token).exists():
            raise NotShared(
                f"{self.root}: a worker on {platform.node()} does not see this folder. "
                "Choose an output folder that all the workers share, at the same path."
            )

    def _inputs(self, row: Row) -> list[Any]:
        """The paths, and any JSON values, whose change means that the row must be done again."""
        quality, reader = self.step.quality(row), self.step.reader
        files, transforms = row.inputs(quality), filter(None, (row.transform, row.scan_transform))
        options = vars(row.reading(reader.reading)).values()
        return [files.profiles, files.seed, files.atlas, *options, *reader.inputs(row, quality), *transforms]

    def fail(self, row: Row, entry: Entry, reason: str) -> None:
        """Record a failure, and retire any earlier result."""
        entry.retire()
        entry.write(self.failure(row, reason) | {"files": entry.read().get("files", {})}, self.work(row.side))

    def failure(self, row: Row, reason: str) -> dict[str, Any]:
        """What the table and the report say of a row that failed."""
        return self._identity(row) | {"error": self._shareable(row, reason)}

    def _identity(self, row: Row) -> dict[str, Any]:
        session = {"session": row.session} if row.session else {}
        return {"subject": row.subject, "side": row.side, "quality": self.step.quality(row), **session}

    def _facts(self, row: Row, result: Result) -> dict[str, Any]:
        """What the table and the report say of a result."""
        verdict, structures = result.quality, zip(result.structures, result.table, strict=True)
        return {
            "side": row.side or result.identity["side"],
            "quality": result.provenance.get("ScanQuality", self.step.quality(row)),
            "tracked": row.source(self.step.quality(row)) == "dwi",
            "reasons": [self._shareable(row, reason) for reason in verdict.reasons],
            "unchecked": verdict.unchecked,
            "caveats": verdict.caveats,
            "structures": [asdict(structure) | asdict(label) for structure, label in structures],
            "seed_mm3": float(result.seed.sizes.sum()),
            "unit": unit_of(result.seed),
            "space": space_of(result.seed),
            "thumbnail": thumbnail(result),
        }

    def _shareable(self, row: Row, text: str) -> str:
        """A message without the names of folders, which may be patients' names. An input folder goes by its column."""
        cells = {path: column for column, path in vars(row).items() if isinstance(path, Path)}
        paths = [*cells, *(path for path in self._inputs(row) if isinstance(path, Path))]
        short = {f"{folder}{os.sep}": "" for path in (*paths, self.root / "x") for folder in path.parents[:-1]}
        for path, column in cells.items():
            if path.suffix.lower() not in _FILE_ENDINGS:
                short[str(path)] = f"the {column} input"
                short.pop(f"{path}{os.sep}", None)
        for long in sorted(short, key=len, reverse=True):
            text = re.sub(rf"(?<![\w.]){re.escape(long)}", short[long], text)
        return without_folders(text)

    def _fingerprint(self, row: Row, by_content: bool) -> str:
        """Of everything that the result depends on. By content, it survives touching or moving the inputs."""
        parts = _signatures(row, self._inputs(row), by_content)
        return digest([digest([__version__, *self.step.settings]), self._identity(row), parts])


def without_folders(text: str) -> str:
    """A message with each absolute path cut down to its last part."""
    return re.sub(r"(?<![\w.])(?:[A-Z]:)?[/\\](?:[^\s/\\][^/\\:,;'\"]*[/\\])+", "", text)


def _write(result: Result, folder: Path, row: Row, entry: Entry) -> None:
    """Write a result under the names that BIDS allows, or under those that it had in the first release."""
    if "#" not in entry.key:
        write_result(result, folder, subject=row.subject, side=row.side if "/" in entry.key else None)
        return
    named = {key: value for key, value in (("Subject", row.subject), ("Session", row.session)) if value}
    entities = "_".join(entry.place.split("/")[:-1])
    write_result(replace(result, provenance=result.provenance | named), folder, side=row.side, prefix=f"{entities}_")


def _signatures(row: Row, inputs: list[Any], by_content: bool) -> list[Any]:
    parts: list[Any] = []
    for value in inputs:
        if isinstance(value, Path):
            parts += ([_signature(file, by_content) for file in _files(path)] for path in _listed(row, value))
        else:
            parts.append(value)
    return parts


def _listed(row: Row, path: Path) -> list[Any]:
    """The masks of a seed that is a list of them, or else the path itself."""
    with suppress(InputError):
        if path in (row.seed, row.hq_seed, row.lq_seed):
            return seed_masks(path)
    return [path]


def _files(path: Path) -> list[Path]:
    """An input, and the files that are read with it."""
    with suppress(OSError, ValueError):  # reading it will say what is wrong
        if path.is_dir():
            return [path / name for name in sorted(os.listdir(path)) if name.startswith(_IN_FOLDER)]
        if path.name.removesuffix(".gz").endswith(_MATRICES):
            beside = sorted(name for name in os.listdir(path.parent) if name.startswith(_BESIDE_MATRIX))
            return [path, *(path.parent / name for name in beside)]
        pair = [path.with_suffix(ending) for ending in (".hdr", ".img") if path.suffix in (".hdr", ".img")]
        return [path, *pair, *filter(os.path.isfile, (companion(path, ending) for ending in (".json", ".tsv")))]
    return [path]


def _signature(path: Path, by_content: bool) -> Any:
    with suppress(OSError):
        status = path.stat()
        if not by_content:
            return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if path.is_file() and status.st_size <= LARGEST_HASHED:
            return path.name, checksum(path)
        return path, status.st_size, status.st_mtime_ns
    return None
