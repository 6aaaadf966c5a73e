"""How the guard of outputs changes several files at once, so that a kill leaves all the old ones or all the new.

Files are written in a hidden staging folder, which its writer keeps locked. Each old file is then replaced by a link
that leads, through the link `shown`, to that same file. One rename turns `shown` to the new files, and these then take
the links' places. Whoever next finds the folder unlocked completes or undoes the change.

Where the file system has no links, the old files are moved aside instead: some may then be absent after a kill, until
the next run, but old and new are never mixed.
"""

import errno
import json
import os
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from neuroparc.errors import NeuroparcError, NoRoom, WriteError

PREFIX = ".neuroparc-"
WAIT_SECONDS = 5  # for another writer to finish
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK, _PLACES, _SHOWN, _PENDING = "lock", "places.json", "shown", "pending"


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write into a plain message about `path`, even if a file staged inside it was what failed."""
    try:
        yield
    except (OSError, WriteError) as error:
        cause = error if isinstance(error, OSError) else error.__cause__
        if not isinstance(cause, OSError):
            raise
        if cause.errno in _NO_ROOM:
            raise NoRoom(
                f"{path}: the disk is full or takes no more ({cause.strerror}). "
                "Free some space and run the same command again; what was finished is kept."
            ) from cause
        raise WriteError(
            f"{path}: it could not be written ({cause.strerror or cause}). Check the path and its permissions."
        ) from cause


@contextmanager
def staging(folder: Path, busy: str, wait: float | None = None) -> Iterator[Path]:
    """Make the staging folder `folder`, hold its lock, and remove it afterwards.

    `busy` is the error if another writer still holds it after `wait` seconds.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / _LOCK)
    while not lock.is_locked:
        try:
            folder.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # its last writer has just removed it
                lock.acquire(WAIT_SECONDS if wait is None else wait)
        except Timeout:
            raise NeuroparcError(busy) from None
    try:
        _clear(folder)
        (folder / _this_host()).touch()
        yield folder
    finally:
        try:
            _clear(folder)
            with suppress(OSError):
                (folder / _LOCK).unlink()
                folder.rmdir()
        finally:
            lock.release()


def _this_host() -> str:
    return f"host-{platform.node()}"


def sweep(home: Path) -> None:
    """Finish and remove the staging folders that killed runs left in `home`.

    Some cluster file systems lock only within one machine, so another machine's are left to the next run of theirs.
    """
    for folder in home.glob(f"{PREFIX}*"):
        with suppress(OSError, NeuroparcError):
            if (folder / _this_host()).exists() and not folder.is_symlink():
                with staging(folder, "", wait=0):
                    pass


def swap(folder: Path, changes: Mapping[Path, Path | None]) -> None:
    """Put each staged file in its place, or empty the place for None, in one step. The last is the last to appear."""
    for name in ("old", "new"):
        (folder / name).mkdir()
    for number, (place, new) in enumerate(changes.items()):
        if new:
            place.parent.mkdir(parents=True, exist_ok=True)
            os.rename(new, folder / "new" / str(number))
    try:
        os.symlink("old", folder / _SHOWN)
        os.symlink("new", folder / _PENDING)
    except OSError:
        (folder / _PENDING).touch()
    (folder / "list").write_text(json.dumps([os.path.relpath(place, folder) for place in changes]))
    os.replace(folder / "list", folder / _PLACES)
    alone = sum(not place.name.startswith(".") for place in changes) == 1  # then its own rename is the one step
    for number, place in enumerate(changes):
        if (folder / _PENDING).is_symlink() and (os.path.lexists(place) or not alone):
            with suppress(OSError):
                _link(folder, number, place)
    for number, place in reversed(list(enumerate(changes))):
        if not _is_vacant(folder, number, place):
            os.replace(place, folder / "old" / str(number))
    os.replace(folder / _PENDING, folder / _SHOWN)
    _settle(folder)


def _route(folder: Path, number: int, place: Path) -> str:
    return os.path.relpath(folder / _SHOWN / str(number), os.path.realpath(place.parent))


def _link(folder: Path, number: int, place: Path) -> None:
    if place.is_symlink():
        return
    if place.exists():
        os.link(place, folder / "old" / str(number))
    os.symlink(_route(folder, number, place), link := folder / f"link-{number}")
    os.replace(link, place)


def _is_vacant(folder: Path, number: int, place: Path) -> bool:
    """Whether a place holds nothing, or only the link that stands in for its file."""
    return os.readlink(place) == _route(folder, number, place) if place.is_symlink() else not place.exists()


def _settle(folder: Path) -> None:
    """Move the files that are shown into their places: the old ones before the one step, and the new ones after it."""
    if not (folder / _PLACES).exists():
        return
    shown = folder / ("old" if os.path.lexists(folder / _PENDING) else "new")
    for number, name in enumerate(json.loads((folder / _PLACES).read_text())):
        place, file = Path(os.path.normpath(folder / name)), shown / str(number)
        if not (place.parent.is_dir() and _is_vacant(folder, number, place)):
            continue
        if os.path.lexists(file):
            os.replace(file, place)
        else:
            place.unlink(missing_ok=True)
    (folder / _PLACES).unlink()


def _clear(folder: Path) -> None:
    _settle(folder)
    for item in sorted(folder.iterdir(), key=lambda item: item.name.startswith("host-")):
        if item.name.startswith(PREFIX):  # a batch's rows are staged inside its own staging folder
            with staging(item, f"{item}: a worker of an earlier run is still writing. Run again when it has ended."):
                pass
        elif item.is_dir() and not item.is_symlink():
            shutil.rmtree(item)
        elif item.name != _LOCK:
            item.unlink()
