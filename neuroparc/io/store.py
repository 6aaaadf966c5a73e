"""A tree of JSON values and arrays in one file: a zip that `numpy.load` opens too. Nothing in it is ever executed."""

from __future__ import annotations

import json
import os
from io import BytesIO
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from neuroparc import __version__
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing, refuse_foreign
from neuroparc.io.limits import require_within

FORMAT_VERSION = 1
_INDEX, _ARRAY = "neuroparc.json", "$array"
# Members are stored as they are. A copy that someone compressed may expand this far; a bomb expands a thousandfold.
_MAX_INFLATION = 100


def write_store(path: AnyPath, tree: dict[str, Any]) -> None:
    """Tuples come back as lists. The same tree always gives the same bytes."""
    arrays: list[np.ndarray] = []

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} cannot be stored")
        arrays.append(np.asarray(value, order="C"))
        return {_ARRAY: f"{len(arrays) - 1}.npy"}

    content = {"format_version": FORMAT_VERSION, "neuroparc_version": __version__, "tree": tree}
    index = json.dumps(content, default=set_aside)
    with ZipFile(path, "w") as archive:
        archive.writestr(ZipInfo(_INDEX), index)  # a bare ZipInfo has a fixed date
        for number, array in enumerate(arrays):
            np.save(buffer := BytesIO(), array, allow_pickle=False)
            archive.writestr(ZipInfo(f"{number}.npy"), buffer.getbuffer())


def read_store(path: AnyPath) -> dict[str, Any]:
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

        index = take(_INDEX)
        header = json.loads(index)
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path}: this model is from a newer release of neuroparc (format {header['format_version']}; "
                f"release {__version__} reads up to {FORMAT_VERSION}). Upgrade neuroparc, or train the model again."
            )
        return dict(json.loads(index, object_hook=lambda x: _array(take(x[_ARRAY])) if _ARRAY in x else x)["tree"])


def _array(content: bytes) -> np.ndarray:
    """Unlike `numpy.load`, this allocates what is there and not what the header claims."""
    stream = BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C").copy()
