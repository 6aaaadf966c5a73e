"""What a batch wrote, so that it can tell its own files from the user's, and finished work from unfinished."""

from __future__ import annotations

import errno
import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from neuroparc.errors import InputError, NeuroparcError

HIDDEN = ".neuroparc"  # in the output folder: a record for each entry, and work in progress
STALE = ".stale"  # ends the name of a file that is out of date, so that no pattern for results finds it
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class NoRoom(NeuroparcError):
    """The disk takes no more, so every later row would fail too."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a plain message, and tell a full disk from one row's trouble."""
    try:
        yield
    except (OSError, NeuroparcError) as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):
            cause = cause.__cause__
        if not isinstance(cause, OSError) or isinstance(error, InputError):
            raise
        if cause.errno in _NO_ROOM:
            raise NoRoom(
                f"{path}: the disk is full or takes no more ({cause.strerror}). "
                "Free some space and run the same command again; finished subjects are kept."
            ) from error
        raise NeuroparcError(
            f"{path}: it could not be written ({cause.strerror or cause}). Check the path and its permissions."
        ) from error


def digest(value: Any) -> str:
    """A fingerprint of JSON values and paths."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _mark(path: Path) -> list:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, checksum(path)]


def _bears(path: Path, mark: list, quick: bool = False) -> bool:
    """Whether a file is the one that was marked. `quick` trusts its size and time; nothing is removed on that."""
    with suppress(OSError):
        status = path.stat()
        return status.st_size == mark[0] and ((quick and status.st_mtime_ns == mark[1]) or checksum(path) == mark[2])
    return False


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
    """The files that one step owns in `root / place`, and the record that lists them."""

    root: Path
    place: str  # such as "sub-01/left"
    name: str = ""  # for an entry that shares its place with others

    @property
    def folder(self) -> Path:
        return self.root / self.place

    @property
    def _path(self) -> Path:
        return self.root / HIDDEN / f"{self.name or self.place.replace('/', '@')}.json"

    def read(self) -> dict[str, Any]:
        """The record; empty if there is none, or it is damaged."""
        with suppress(OSError, ValueError):
            return json.loads(self._path.read_bytes())
        return {}

    def write(self, record: dict[str, Any], work: Path) -> None:
        with self.staging(work) as scratch:
            (scratch / "record").write_text(json.dumps(record))
            os.replace(scratch / "record", self._path)

    @contextmanager
    def staging(self, work: Path) -> Iterator[Path]:
        """An empty folder under `work`, which a batch clears when it ends, of a killed run's leavings too."""
        with writing(self.folder):
            work.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=work, ignore_cleanup_errors=True) as scratch:
                yield Path(scratch)

    def state(self, record: dict[str, Any]) -> Literal["missing", "edited", "intact"]:
        """Whether the recorded files are all there, and as they were written."""
        marks = {self.folder / name: mark for name, mark in record.get("files", {}).items()}
        changed = [path for path, mark in marks.items() if not _bears(path, mark, quick=True)]
        if not marks or any(not os.path.lexists(path) or _is_cut_short(path) for path in changed):
            return "missing"
        return "edited" if changed else "intact"

    def _owned(self, record: dict[str, Any], endings: tuple[str, ...] = ("", STALE)) -> list[Path]:
        marks = {self.folder / (name + end): mark for name, mark in record.get("files", {}).items() for end in endings}
        sidecar_first = (path for path in reversed(marks) if not os.path.islink(path))
        return [path for path in sidecar_first if _bears(path, marks[path]) or _is_cut_short(path)]

    def in_the_way(self, new: Path) -> list[str]:
        """The files of `new` whose place is taken by something different that this entry did not write."""
        owned = self._owned(self.read(), ("",))
        taken = [name for name in sorted(os.listdir(new)) if os.path.lexists(self.folder / name)]
        return [n for n in taken if self.folder / n not in owned and not _bears(self.folder / n, _mark(new / n))]

    def publish(self, new: Path, record: dict[str, Any], work: Path) -> None:
        """Put the files of `new` in place of this entry's own; any other file stays, even under one of their names.

        The old files go first, then the record, then the new files, sidecars last. So wherever this is killed, the
        record owns all that is there, and a later run sees what is missing.
        """
        for path in self._owned(self.read()):
            path.unlink()
        names = sorted(os.listdir(new), key=lambda name: name.endswith("dseg.json"))
        self.write(record | {"files": {name: _mark(new / name) for name in names}}, work)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(self.folder):
            os.rename(new, self.folder)
            return
        for name in names:
            if not os.path.lexists(self.folder / name):
                os.rename(new / name, self.folder / name)

    def retire(self) -> None:
        """Mark this entry's files as out of date. Nothing is lost if an input was only unreachable for a while."""
        with writing(self.folder):
            for path in self._owned(self.read(), ("",)):
                if not os.path.lexists(stale := path.with_name(path.name + STALE)):
                    os.rename(path, stale)
                else:
                    path.unlink()
