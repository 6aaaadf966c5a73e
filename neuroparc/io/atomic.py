"""Outputs appear whole or not at all: they are written aside, then renamed into place."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from neuroparc.errors import InputError, WriteError


def safe_name(text: str) -> str:
    """`text` as one harmless part of a path. Other characters become %XX, so different texts stay different."""
    return re.sub(r"[^\w.+-]|^[.-]|\.\Z", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), text)


@contextmanager
def _scratch(path: str | os.PathLike[str], near: Path) -> Iterator[Path]:
    """A hidden folder on the file system of `near`, which need not exist yet."""
    try:
        home = next(folder for folder in (near, *near.parents) if folder.exists())
        with TemporaryDirectory(prefix=".neuroparc-", dir=home, ignore_cleanup_errors=True) as scratch:
            yield Path(scratch)
    except (OSError, WriteError) as error:  # a file staged inside a staged folder fails under the folder's name
        cause = error.__cause__ if isinstance(error, WriteError) else error
        raise WriteError(
            f"{path}: it could not be written ({getattr(cause, 'strerror', None) or cause}), and nothing was changed. "
            "Check the path, its permissions and the free space."
        ) from cause


@contextmanager
def staged_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` if the block succeeds."""
    final = Path(os.path.realpath(path))
    with _scratch(path, final.parent) as scratch:
        _require_file_or_nothing(final)
        yield scratch / Path(path).name
        final.parent.mkdir(parents=True, exist_ok=True)
        os.replace(scratch / Path(path).name, final)


@contextmanager
def staged_folder(path: str | os.PathLike[str], obsolete: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files all join `path` if the block succeeds.

    Files of the same name are replaced and the `obsolete` ones removed; all others stay.
    """
    final = Path(os.path.realpath(path))
    if os.path.exists(final) and not os.path.isdir(final):
        raise InputError(f"{path}: this is a file, but the output is a folder. Choose another name.")
    with _scratch(path, final) as scratch:
        new = scratch / "new"
        new.mkdir()
        yield new
        final.parent.mkdir(parents=True, exist_ok=True)
        if not final.exists():
            with suppress(OSError):  # another process may have just made it
                os.replace(new, final)
                return
        _merge(new, final, obsolete, scratch)


def _require_file_or_nothing(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: a folder or device has the name of this output file. Choose another name.")


def _moves(new: Path, final: Path) -> Iterator[tuple[Path, Path]]:
    for item in sorted(new.iterdir()):
        place = final / item.name
        if item.is_dir() and place.exists():
            yield from _moves(item, place)
        else:
            _require_file_or_nothing(place)
            yield item, place


def _merge(new: Path, final: Path, obsolete: Iterable[Path], scratch: Path) -> None:
    """Set the old files aside and move the new ones in; on any failure, undo every move."""
    moves = list(_moves(new, final))
    with ExitStack() as undo:
        for number, old in enumerate([*obsolete, *(place for _, place in moves)]):
            if os.path.lexists(old):
                os.replace(old, scratch / str(number))
                undo.callback(os.replace, scratch / str(number), old)
        for item, place in moves:
            os.replace(item, place)
            undo.callback(os.replace, place, item)
        undo.pop_all()
