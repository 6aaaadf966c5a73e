"""The one guard of outputs.

A command replaces only what the same command wrote, unedited, for the same subject, side and seed. To know that, each
output has a hidden record of its files' checksums and of what it was made for. The record changes in the same step as
the files do.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuroparc.errors import InputError
from neuroparc.io.staging import PREFIX, staging, swap, sweep, write_errors

Identity = Mapping[str, str | None]  # what an output is of, such as its subject, side and seed; None where not known

log = logging.getLogger(__name__)


def digest(value: Any) -> str:
    """A fingerprint of JSON values and paths."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_record(path: Path) -> dict[str, Any]:
    """An output's record, whose `files` has each file's size, time and checksum; empty if absent or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def is_unchanged(path: Path, mark: list) -> bool:
    """Whether a file has the size and the checksum that a record gives it."""
    size, _, recorded = mark
    with suppress(OSError):
        return path.stat().st_size == size and checksum(path) == recorded
    return False


def files_in(folder: Path) -> list[str]:
    """The names of the files at any depth."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def publish(work: Path, new: Path, folder: Path, record_path: Path, record: dict, obsolete: Iterable[Path]) -> None:
    """In one step, move the files of `new` into `folder`, remove the obsolete ones and replace the record."""
    (work / "record").write_text(json.dumps(record))
    changes: dict[Path, Path | None] = {record_path: work / "record", **dict.fromkeys(obsolete)}
    changes |= {folder / name: new / name for name in files_in(new)}
    if not os.path.lexists(folder):
        inside = record_path.parent == folder
        os.replace(work / "record", new / record_path.name if inside else record_path)
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            return os.rename(new, folder)
        except OSError:
            if not folder.is_dir():  # or else another subject's run has just made it
                raise
        os.replace(new / record_path.name if inside else record_path, work / "record")
    swap(work, dict(sorted(changes.items(), key=lambda change: change[0].name.endswith("dseg.json"))))  # sidecars last
    for emptied in {place.parent for place, file in changes.items() if file is None} - {folder}:
        with suppress(OSError):
            emptied.rmdir()
    return None


@dataclass(frozen=True)
class Output:
    """Files that one command writes together. Make one with `guard_file` or `guard_folder`."""

    path: Path  # as the user gave it
    folder: Path
    name: str  # tells it from the other outputs in the folder
    command: str
    files: tuple[str, ...] = ()
    identity: Identity = field(default_factory=dict)
    inputs: tuple[Any, ...] = ()
    overwrite: bool = False
    is_file: bool = False

    def check(self) -> Output:
        """Refuse now what `writing` would refuse after the work, as far as that is known."""
        with self._staging():
            self._replaceable(self.files)
        return self

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a path to write to in place of the file or the folder. If the block succeeds, it becomes the output."""
        with self._staging() as work:
            (new := work / "files").mkdir()
            yield new / self.name if self.is_file else new
            names = files_in(new)
            replaced = self._replaceable([*self.files, *names])
            marks = {name: [(new / name).stat().st_size, None, checksum(new / name)] for name in names}
            record = {"command": self.command, "identity": dict(self.identity), "files": marks}
            publish(work, new, self._real, self._record, record, [self._real / name for name in replaced])
        if replaced := [name for name in replaced if not Path(name).name.startswith(".")]:
            others = f" and {len(replaced) - 1:,} more of the earlier output's files" if replaced[1:] else ""
            log.info("Replaced %s%s", self.folder / replaced[0], others)

    @property
    def _real(self) -> Path:
        return Path(os.path.realpath(self.folder))

    @property
    def _record(self) -> Path:
        return self._real / f".{self.name}.neuroparc"

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        """The staging folder lies in the nearest folder that exists, so a run that fails leaves no new one."""
        busy = f"{self.path}: another run is writing this output. Wait for it to end, or choose another -o."
        with write_errors(self.path):
            home, *above = (folder for folder in (self._real, *self._real.parents) if os.path.exists(folder))
            if not home.is_dir():
                raise InputError(f"{self.path}: {home.name} is a file, but a folder is needed. Choose another name.")
            name = PREFIX + digest(self._record)[:16]
            for earlier in (folder / name for folder in above if os.path.isdir(folder / name)):
                with staging(earlier, busy):  # of a run that began before `home` was made
                    pass
            sweep(home)
            with staging(home / name, busy) as work:
                yield work

    def _replaceable(self, names: Iterable[str]) -> list[str]:
        """The files that are there and would be replaced or removed. It raises if one of them may not be."""
        record, real = read_record(self._record), self._real
        marks = record.get("files", {})
        ours = [
            name
            for name, mark in marks.items()
            if (real / name).is_relative_to(real) and (real / name).resolve() == real / name  # no link, no way out
            if is_unchanged(real / name, mark)
        ]
        present = sorted({*ours, *(name for name in names if os.path.lexists(real / name))})
        present.sort(key=lambda name: "_dseg.nii" not in name)  # messages name a result by its labels
        inputs = {os.path.realpath(path) for path in self.inputs if isinstance(path, str | os.PathLike)}
        for name in present:
            if os.path.exists(real / name) and not os.path.isfile(real / name):
                raise InputError(f"{self.folder / name}: a folder or device has this name. Choose another -o.")
            if os.path.realpath(real / name) in inputs:
                raise InputError(f"{self.folder / name}: the output would replace this input. Choose another -o.")
        for name in [] if self.overwrite else present:
            if Path(name).name.endswith(".neuroparc"):  # the record of an output inside this one
                continue
            if name not in marks:
                cause = f"it exists, and there is no record that `neuroparc {self.command}` wrote it"
            elif name not in ours:
                cause = "it was changed after neuroparc wrote it"
            elif not (cause := self._difference(record)):
                continue
            raise InputError(f"{self.folder / name}: {cause}. Choose another -o, or replace it with --overwrite.")
        return present

    def _difference(self, record: dict[str, Any]) -> str:
        """Why the recorded output is not an earlier version of this one; empty if it is."""
        if record.get("command") != self.command:
            return f"it was written by `neuroparc {record.get('command')}`, and this is `{self.command}`"
        for key, value in self.identity.items():
            if value is not None and record.get("identity", {}).get(key) not in (None, value):
                return f"it was written for another {key}"
        return ""


def guard_file(
    path: str | os.PathLike[str],
    command: str,
    *,
    beside: Iterable[str] = (),
    identity: Identity | None = None,
    inputs: Iterable[Any] = (),
    overwrite: bool = False,
) -> Output:
    """Check that `command` may write the file `path`, and the files named `beside` it.

    The other parameters are those of `guard_folder`.
    """
    path = Path(path)
    if path.name in ("", ".."):
        raise InputError(f"{path}: this is a folder, but the output is a file. Give the file's name.")
    files = (path.name, *beside)
    return Output(path, path.parent, path.name, command, files, identity or {}, tuple(inputs), overwrite, True).check()


def guard_folder(
    folder: str | os.PathLike[str],
    command: str,
    files: Iterable[str] = (),
    *,
    name: str | None = None,
    identity: Identity | None = None,
    inputs: Iterable[Any] = (),
    overwrite: bool = False,
) -> Output:
    """Check that `command` may write into `folder`. Files there that are not this output's always stay.

    `files` are the paths inside it that are known beforehand to belong to the output; any others are checked once
    they are written. Outputs that may share a folder differ in `name`, which is by default the command. An earlier
    output with another value for a key of `identity` is not replaced, unless `overwrite` is set. The paths among
    `inputs` never are.
    """
    path = Path(folder)
    return Output(path, path, name or command, command, tuple(files), identity or {}, tuple(inputs), overwrite).check()
