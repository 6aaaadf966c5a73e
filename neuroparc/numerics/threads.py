"""How many threads one job may start. Under the executor a job is one core, so that `--jobs` means what it says."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_single = ContextVar("single", default=False)


def threads(most: int) -> int:
    return 1 if _single.get() else min(most, os.cpu_count() or 1)


@contextmanager
def single_thread() -> Iterator[None]:
    token = _single.set(True)
    try:
        yield
    finally:
        _single.reset(token)
