"""One person's result, or the results of both hemispheres."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from neuroparc.data.sides import OTHER_SIDE
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.result import Result, find_results, load_result

Results: TypeAlias = Result | AnyPath | Sequence[Result | AnyPath]


def load_sides(source: Results) -> list[Result]:
    """One result, or the left and then the right one, from a folder with both sides' files or with left/ and right/."""
    if isinstance(source, str | os.PathLike):
        folder = Path(source)
        source = find_results(folder) or [path for side in OTHER_SIDE for path in find_results(folder / side)]
        name, source = str(folder), source or [folder]
    else:
        name, source = "The results", [source] if isinstance(source, Result) else source
    results = [item if isinstance(item, Result) else _load(Path(item)) for item in source]
    sides, subjects = ({result.identity[key] for result in results} for key in ("side", "subject"))
    if len(results) != 1 and (len(results) != 2 or sides != set(OTHER_SIDE) or len(subjects - {None}) > 1):
        raise InputError(
            f"{name}: there are {len(results)} results, which are not one person's left and right. "
            "Give the *_dseg.json of one."
        )
    return sorted(results, key=lambda result: result.identity["side"] or "")


def _load(path: Path) -> Result:
    """A result that does not state its side takes that of its folder."""
    result, folder = load_result(path), (path if path.is_dir() else path.parent).name
    if result.identity["side"] is None and folder in OTHER_SIDE:
        return replace(result, provenance=result.provenance | {"Side": folder})
    return result
