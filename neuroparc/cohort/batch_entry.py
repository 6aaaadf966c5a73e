"""One output of a batch, with the record that tells its files from the user's, and finished work from unfinished."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from neuroparc.errors import InputError
from neuroparc.io.outputs import checksum, digest, files_in, is_unchanged, publish, read_record
from neuroparc.io.result import SIDECAR
from neuroparc.io.staging import PREFIX, staging, write_errors

HIDDEN = ".neuroparc"  # in the output folder: a record for each entry, and work in progress
STALE = ".stale"  # ends the name of a file that is out of date, so that no pattern for results finds it
_LABELS = ("_dseg.nii.gz", "_dseg.dlabel.nii")


def _mark(path: Path) -> list:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, checksum(path)]


def _is_untouched(path: Path, mark: list) -> bool:
    """The quick test, by size and time. Nothing is removed on it."""
    return path.exists() and [(status := path.stat()).st_size, status.st_mtime_ns] == mark[:2]


def _is_cut_short(path: Path) -> bool:
    """Whether a file is empty, or a gzip stream without its end, as a power cut or a broken copy leaves it."""
    try:
        with gzip.open(path) as stream:
            stream.seek(0, os.SEEK_END)
        return path.stat().st_size == 0
    except EOFError:
        return path.suffix == ".gz"
    except (OSError, zlib.error):
        return False


@dataclass(frozen=True, slots=True)
class Entry:
    """The files that one step owns in a folder, and the record that lists them."""

    root: Path
    key: str  # the folder inside the root; then, where entries share it, "#" and a name: "sub-01/anat#left"

    @property
    def place(self) -> str:
        return self.key.partition("#")[0]

    @property
    def folder(self) -> Path:
        return self.root / self.place

    @property
    def _path(self) -> Path:
        return self.root / HIDDEN / f"{self.key.removeprefix('#').replace('/', '@')}.json"

    def read(self) -> dict[str, Any]:
        return read_record(self._path)

    def write(self, record: dict[str, Any], work: Path) -> None:
        with write_errors(self.folder), self._staging(work) as scratch:
            (scratch / "record").write_text(json.dumps(record))
            os.replace(scratch / "record", self._path)

    def _staging(self, work: Path) -> AbstractContextManager[Path]:
        return staging(work / (PREFIX + digest(self.key)[:16]), f"{self.folder}: another worker is writing it.")

    @contextmanager
    def writing(self, record: dict[str, Any], work: Path, overwrite: bool) -> Iterator[Path]:
        """Yield an empty folder, whose files then take the place of this entry's own, as `record` does of its record.

        Any other file stays, even under one of their names, unless `overwrite` is set.
        """
        with write_errors(self.folder), self._staging(work) as scratch:
            (new := scratch / "files").mkdir()
            yield new
            marks = {name: _mark(new / name) for name in files_in(new)}
            for name in [] if overwrite else self.in_the_way(new):
                (new / name).unlink()
            publish(scratch, new, self.folder, self._path, record | {"files": marks}, self._owned(("", STALE)))

    def state(self, record: dict[str, Any]) -> Literal["missing", "edited", "intact"]:
        """Whether the recorded files are all there, and as they were written."""
        marks = {self.folder / name: mark for name, mark in record.get("files", {}).items()}
        changed = [path for path, mark in marks.items() if not (_is_untouched(path, mark) or is_unchanged(path, mark))]
        if not marks or any(not os.path.lexists(path) or _is_cut_short(path) for path in changed):
            return "missing"
        return "edited" if changed else "intact"

    def is_finished(self, record: dict[str, Any], overwrite: bool) -> bool:
        """Whether nothing is missing and, with `overwrite`, nothing is edited."""
        return self.state(record) in (["intact"] if overwrite else ["intact", "edited"])

    def _owned(self, endings: tuple[str, ...] = ("",)) -> list[Path]:
        """The recorded files that nobody has edited, the sidecar first."""
        files = self.read().get("files", {})
        marks = {self.folder / (name + end): mark for name, mark in files.items() for end in endings}
        owned = (path for path, mark in marks.items() if is_unchanged(path, mark) or _is_cut_short(path))
        return sorted((path for path in owned if not path.is_symlink()), key=lambda path: "dseg.json" not in path.name)

    def in_the_way(self, new: Path) -> list[str]:
        """The files of `new` whose place is taken by something different that this entry did not write."""
        owned = self._owned()
        taken = [name for name in files_in(new) if os.path.lexists(self.folder / name)]
        return [n for n in taken if self.folder / n not in owned and not is_unchanged(self.folder / n, _mark(new / n))]

    def require_room(self, new: Path) -> None:
        if foreign := self.in_the_way(new):
            raise InputError(
                f"{self.folder / foreign[0]}: this file was edited, or is not from this batch, so the new result "
                "is not written. Move it elsewhere, or give --overwrite."
            )

    def labels(self, record: dict[str, Any]) -> str:
        """The name of the result's label image."""
        return max(name for name in record["files"] if name.endswith(_LABELS) and "/" not in name)

    def sidecar(self, record: dict[str, Any], in_template: bool = False) -> Path:
        """That of the entry's result, or of its copy in a template's space if there is one and it is asked for."""
        names = sorted((name for name in record["files"] if name.endswith(SIDECAR)), key=lambda name: "/" in name)
        return self.folder / names[-in_template]

    def retire(self) -> None:
        """Mark this entry's files as out of date. Nothing is lost if an input was only unreachable for a while."""
        with write_errors(self.folder):
            for path in self._owned():
                if not os.path.lexists(stale := path.with_name(path.name + STALE)):
                    os.rename(path, stale)
                else:
                    path.unlink()
