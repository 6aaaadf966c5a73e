"""One row of a batch: where its result goes, whether that is up to date, and making it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from neuroparc import __version__
from neuroparc.cohort.group import space_of
from neuroparc.data.profiles import Targets
from neuroparc.errors import InputError
from neuroparc.io.bids import subject_folder
from neuroparc.io.cohort import Row
from neuroparc.io.files import companion
from neuroparc.io.ledger import Entry, checksum, digest
from neuroparc.io.maps import seed_masks
from neuroparc.io.model import Model
from neuroparc.io.reading import Reading
from neuroparc.io.result import write_result
from neuroparc.subject.parcellate import parcellate
from neuroparc.views.scene import unit_of
from neuroparc.views.thumbnail import thumbnail

LARGEST_HASHED = 2**28  # bytes; of a larger file, such as a dconn, only a slice is read, so its size and time stand in
_MATRICES = (".dot", ".txt", "matrix_seeds_to_all_targets")
_BESIDE_MATRIX = ("coords_for_", "tract_space_", "lookup_tractspace_", "probtrackx.log")
_IN_FOLDER = ("seeds_", "fdt_matrix2", "matrix_seeds_", *_BESIDE_MATRIX)


@dataclass(frozen=True)
class Job:
    """What all rows of a run share. Each worker receives it once."""

    model: Model
    root: Path
    work: Path
    side: str | None
    targets: Targets | None
    reading: Reading
    settings: str  # a digest of the model and the targets

    @staticmethod
    def settings_of(model: Model, targets: Path | None) -> str:
        return digest([__version__, model.digest, targets and checksum(targets)])

    def entry(self, row: Row) -> Entry:
        """sub-X, or sub-X/<side> where the row names its side or the other side is in sub-X already."""
        plain = Entry(self.root, subject_folder(row.subject))
        if self.side is None:
            return plain
        sided = Entry(self.root, f"{plain.place}/{self.side}")
        if sided.read().get("files"):
            return sided
        if (record := plain.read()).get("files"):
            return plain if record["side"] in (None, self.side) else sided
        return sided if row.side else plain

    def is_current(self, row: Row, entry: Entry, record: dict[str, Any]) -> bool:
        """The quick test, by the inputs' sizes and times. When it fails, `run` compares their contents."""
        return record.get("stamp") == self._fingerprint(row, False) and entry.state(record) != "missing"

    def run(self, task: tuple[Row, str]) -> bool:
        """Bring one row's result up to date, and say whether that meant computing it."""
        row, entry = task[0], Entry(self.root, task[1])
        # Taken before reading, so that an input which changes meanwhile is seen to have changed.
        marks = {"stamp": self._fingerprint(row, False), "content": self._fingerprint(row, True)}
        old = entry.read()
        same = old.get("content") == marks["content"]
        if same and entry.state(old) != "missing":
            entry.write(old | marks, self.work)
            return False
        quality = _quality(row)
        files = row.inputs(quality)
        if files.profiles is None:
            raise InputError("its lq and hq columns are both empty. Give its profiles in one of them.")
        options: dict[str, Any] = {
            "seed": files.seed,
            "atlas": files.atlas,
            "targets": self.targets,
            "quality": quality,
        }
        result = parcellate(self.model, files.profiles, side=self.side, **options, **vars(row.reading(self.reading)))
        found = result
        record = self._identity(row) | marks
        record |= {
            "reasons": found.quality.reasons,
            "structures": [asdict(s) | asdict(label) for s, label in zip(found.structures, found.table, strict=True)],
            "unit": unit_of(found.seed),
            "space": space_of(found.seed),
            "thumbnail": thumbnail(found),
        }
        with entry.staging(self.work) as scratch:
            write_result(result, scratch / "new", subject=row.subject, side=self.side if "/" in entry.place else None)
            if not same and (foreign := entry.in_the_way(scratch / "new")):
                raise InputError(
                    f"{entry.folder / foreign[0]}: this file was edited, or is not from this batch, so the new result "
                    "is not written. Move it elsewhere and run again."
                )
            entry.publish(scratch / "new", record, self.work)
        return True

    def fail(self, row: Row, entry: Entry, reason: str) -> None:
        """Record a failure, and retire any earlier result."""
        entry.retire()
        entry.write(self._identity(row) | {"error": reason, "files": entry.read().get("files", {})}, self.work)

    def _identity(self, row: Row) -> dict[str, Any]:
        return {"subject": row.subject, "side": self.side, "quality": _quality(row)}

    def _fingerprint(self, row: Row, by_content: bool) -> str:
        """Of everything that the result depends on. By content, it survives touching or moving the inputs."""
        files, options = row.inputs(_quality(row)), vars(row.reading(self.reading))
        masks: list[Any] = [files.seed]
        with suppress(InputError):
            masks = seed_masks(files.seed) if files.seed else []
        parts = [
            [_signature(file, by_content) for file in _files(value)] if isinstance(value, Path) else value
            for value in (files.profiles, *masks, files.atlas, *options.values())
        ]
        return digest([self.settings, self._identity(row), parts])


def _quality(row: Row) -> str:
    return "low" if row.lq else "high"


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
