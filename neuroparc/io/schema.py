"""A small language in which to state a file's layout. One statement writes values and checks them on reading.

A layout turns a value into JSON values and arrays (`stored`), and back (`loaded`). An array's shape is a list of
numbers and names: a name takes the size at which it first occurs in a record, and must keep it in the rest of that
record and in those inside it. None stands for any size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Sizes = dict[str, int]


@dataclass(frozen=True)
class Layout:
    stored: Callable[[Any], Any]
    loaded: Callable[[Any, Sizes, str], Any]  # given the sizes so far, and the path to it for messages


def _plain(kinds: type | tuple[type, ...], convert: Callable[[Any], Any]) -> Layout:
    def loaded(value: Any, _sizes: Sizes, path: str) -> Any:
        if not isinstance(value, kinds):
            raise ValueError(f"{path} is of the wrong type")
        return convert(value)

    return Layout(convert, loaded)


NUMBER, WHOLE, FLAG, TEXT = _plain((int, float), float), _plain(int, int), _plain(bool, bool), _plain(str, str)
JSON = _plain(dict, dict)  # free text and counts, which no computation reads


def array(*shape: int | str | None, kinds: str = "f") -> Layout:
    """`kinds` holds the allowed values of numpy's `dtype.kind`."""

    def loaded(value: Any, sizes: Sizes, path: str) -> np.ndarray:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds or value.ndim != len(shape):
            raise ValueError(f"{path} is not an array of the right type")
        for wanted, size in zip(shape, value.shape, strict=True):
            if (sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted) not in (size, None):
                raise ValueError(f"{path} has the shape {value.shape}, which does not fit the rest")
        return value

    return Layout(np.asarray, loaded)


def optional(item: Layout) -> Layout:
    return Layout(
        lambda value: None if value is None else item.stored(value),
        lambda value, sizes, path: None if value is None else item.loaded(value, sizes, path),
    )


def sequence(item: Layout) -> Layout:
    return Layout(
        lambda values: [item.stored(value) for value in values],
        lambda values, sizes, path: tuple(item.loaded(value, sizes, path) for value in values),
    )


def mapping(item: Layout) -> Layout:
    return Layout(
        lambda values: {key: item.stored(value) for key, value in values.items()},
        lambda values, sizes, path: {key: item.loaded(value, sizes, f"{path}/{key}") for key, value in values.items()},
    )


def record(build: Callable[..., Any], /, **parts: Layout | tuple[str, Layout]) -> Layout:
    """Each keyword is a name in the file. A part given as (attribute, layout) has another name in the code."""
    fields = {name: part if isinstance(part, tuple) else (name, part) for name, part in parts.items()}

    def loaded(value: Any, sizes: Sizes, path: str) -> Any:
        if missing := [name for name in fields if name not in value]:
            raise ValueError(f"{path}/{missing[0]} is missing")
        own = dict(sizes)
        return build(**{key: part.loaded(value[name], own, f"{path}/{name}") for name, (key, part) in fields.items()})

    return Layout(
        lambda value: {name: part.stored(getattr(value, key)) for name, (key, part) in fields.items()}, loaded
    )
