"""One result, or the results of both hemispheres, however they are given."""

from typing import TypeAlias

from neuroparc.data.sides import SIDES, require_side
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.result import Result, load_results

Results: TypeAlias = Result | tuple[Result, ...] | list[Result] | AnyPath


def as_results(source: Results) -> tuple[Result, ...]:
    if isinstance(source, Result):
        return (source,)
    return tuple(source) if isinstance(source, tuple | list) else load_results(source)


def served_side(trained: str | None, asked: str | None) -> str | None:
    """The one side to label, from a model's and the user's; None if neither narrows it."""
    require_side(asked)
    if trained in SIDES and asked not in (None, trained):
        raise InputError(f"--side is {asked}, but the model is for the {trained} side. Use a {asked}-side model.")
    return trained if trained in SIDES else asked
