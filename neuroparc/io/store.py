"""A tree of JSON values and arrays in one file: a zip that `numpy.load` opens too. Nothing in it is ever executed."""

import json
import os
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from neuroparc import __version__
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing, refuse_foreign
from neuroparc.io.limits import require_within

FORMAT_VERSION = 2
_INDEX, _ARRAY = "neuroparc.json", "$array"
# Members are stored as they are. A copy that someone compressed may expand this far; a bomb expands a thousandfold.
_MAX_INFLATION = 100


def members(tree: dict[str, Any]) -> dict[str, bytes]:
    """The bytes of the index, and of each array under the path that leads to it. Equal arrays are stored once."""
    names: dict[bytes, str] = {}

    def set_aside(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: set_aside(item, f"{path}{key}/") for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [set_aside(item, f"{path}{number}/") for number, item in enumerate(value)]
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        np.save(buffer := BytesIO(), np.asarray(value, order="C"), allow_pickle=False)
        return {_ARRAY: names.setdefault(buffer.getvalue(), f"{path[:-1]}.npy")}

    index = json.dumps({"format_version": FORMAT_VERSION, "tree": set_aside(tree, "")})
    return {_INDEX: index.encode()} | {name: content for content, name in names.items()}


def write_store(path: AnyPath, tree: dict[str, Any]) -> None:
    """Tuples come back as lists. The same tree always gives the same bytes."""
    with ZipFile(path, "w") as archive:
        for name, content in members(tree).items():
            archive.writestr(ZipInfo(name), content)  # a bare ZipInfo has a fixed date


def read_store(path: AnyPath) -> tuple[int, dict[str, Any]]:
    """The format's version, and the tree."""
    refuse_foreign(path)
    fix = "Give a file that `neuroparc train` wrote, or copy it again."
    with parsing(path, "a neuroparc model", fix), ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_within(path, size, "bytes in a model")
        if size > _MAX_INFLATION * os.path.getsize(path):
            raise ValueError(f"it would expand to {size:,} bytes")
        unread = {member.filename: member for member in archive.infolist()}

        def take(name: str) -> bytes:
            """Each member once, and no more of it than it declares. Reaching its end verifies its checksum."""
            with archive.open(member := unread.pop(name)) as stream:
                return stream.read(member.file_size + 1)

        index, array_called = take(_INDEX), cache(lambda name: _array(take(name)))
        header = json.loads(index)
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: this model is from a newer release of neuroparc (format {header['format_version']}; "
                f"release {__version__} reads up to {FORMAT_VERSION}). Upgrade neuroparc, or train the model again."
            )
        content = json.loads(index, object_hook=lambda x: array_called(x[_ARRAY]) if _ARRAY in x else x)
        return header["format_version"], dict(content["tree"])


def _array(content: bytes) -> np.ndarray:
    """Unlike `numpy.load`, this allocates what is there and not what the header claims."""
    stream = BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C").copy()
