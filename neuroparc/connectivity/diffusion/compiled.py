"""Compiling inner loops with numba, and running pieces of work on all cores."""

import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba

from neuroparc.numerics.threads import threads

T = TypeVar("T")
_MOST_THREADS = 64


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code for later runs.

    numba keeps it beside the source or, in a read-only install, in the user's cache folder. Where both are
    read-only, as in many containers, it goes into a temporary folder that only this user can write.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    with suppress(RuntimeError):
        return numba.njit(function, cache=True, **options)
    with suppress(RuntimeError, OSError, AttributeError):  # Windows has no getuid
        folder = Path(tempfile.gettempdir(), f"neuroparc-numba-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid == os.getuid() and not folder.lstat().st_mode & 0o077:
            numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
            return numba.njit(function, cache=True, **options)
    return numba.njit(function, **options)


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """The function of each item, in order."""
    with ThreadPoolExecutor(threads(_MOST_THREADS)) as pool:
        return list(pool.map(function, items))


def pieces(count: int, size: int) -> list[slice]:
    """Slices that cover range(count). They do not depend on the number of threads, so neither does any result."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
