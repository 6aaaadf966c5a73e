"""One result, or the results of both hemispheres, however they are given."""

from typing import TypeAlias

from neuroparc.io.files import AnyPath
from neuroparc.io.result import Result, load_results

Results: TypeAlias = Result | tuple[Result, ...] | list[Result] | AnyPath


def as_results(source: Results) -> tuple[Result, ...]:
    if isinstance(source, Result):
        return (source,)
    return tuple(source) if isinstance(source, tuple | list) else load_results(source)
