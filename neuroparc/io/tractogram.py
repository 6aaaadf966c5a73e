"""Streamlines from .tck and .trk files, a block at a time. nibabel reads the headers; its own loop over streamlines
would take longer than all the counting.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nibabel.streamlines import TckFile, TrkFile
from nibabel.streamlines.tractogram_file import HeaderWarning
from nibabel.streamlines.trk import get_affine_trackvis_to_rasmm

from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, open_bytes, parsing

BLOCK = 2**16  # points; what is computed from a block then stays in the processor's cache
MAX_POINTS = 2**20  # in one streamline; at 0.1 mm steps, a metre has 10,000


class Block(NamedTuple):
    points: np.ndarray  # (n, 3) float32 world millimetres; a row of NaN follows each streamline
    ends: np.ndarray  # (n_streamlines,) where those rows are
    first: int  # how many streamlines came before


def is_tractogram(source: object) -> bool:
    return isinstance(source, str | Path) and bool(re.search(r"\.t[cr]k(\.gz)?$", str(source), re.IGNORECASE))


def read_blocks(path: AnyPath) -> Iterator[Block]:
    """Whole streamlines in the file's order. A truncated file raises an error once its end is reached."""
    with parsing(path, "a .tck or .trk tractogram"), open_bytes(Path(path)) as stream:
        trk = TrkFile.is_correct_format(stream)
        header = _header(path, TrkFile if trk else TckFile, stream)
        stream.seek(header["_offset_data"])
        count, claimed = 0, int(header["nb_streamlines"] if trk else header.get("count", 0))
        for points, ends in (_trk_blocks if trk else _tck_blocks)(stream, header):
            yield Block(points, ends, count)
            count += len(ends)
        if claimed and claimed != count:
            raise ValueError(f"it holds {count:,} streamlines, and its header says {claimed:,}")


def _header(path: AnyPath, kind: Any, stream: BufferedIOBase) -> dict:
    """Where nibabel would warn and guess at an orientation or a data type, refuse."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", HeaderWarning)
        try:
            return kind._read_header(stream)
        except HeaderWarning as guess:
            raise InputError(
                f"{path}: its header is incomplete, so where its streamlines lie is unknown "
                f"({str(guess).partition('. ')[0]}). Export it again, with a reference image."
            ) from None


def _require_short(points: int) -> None:
    if not 0 <= points <= MAX_POINTS:
        raise ValueError(f"a streamline has {points:,} points, and the limit is {MAX_POINTS:,}")


def _tck_blocks(stream: BufferedIOBase, header: dict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A .tck is already in this form, and closes with a row of infinity."""
    rest = np.empty((0, 3), header["_dtype"])
    while True:
        buffer = np.empty((len(rest) + BLOCK, 3), rest.dtype)
        buffer[: len(rest)] = rest
        read = (stream.readinto(buffer[len(rest) :].view(np.uint8).data) or 0) // buffer[0].nbytes
        if not read:
            break
        points = buffer[: len(rest) + read]
        ends = np.flatnonzero(np.isnan(points[:, 0]))
        whole = ends[-1] + 1 if len(ends) else 0
        rest = points[whole:]
        _require_short(len(rest))
        if whole:
            yield points[:whole].astype(np.float32, copy=False), ends
    if not (len(rest) and np.isinf(rest[0]).all()):
        raise EOFError("it has no end marker")


def _trk_blocks(stream: BufferedIOBase, header: dict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A .trk record is the number of points, each point with its scalars, then the streamline's properties."""
    width, extra = 3 + int(header["nb_scalars_per_point"]), int(header["nb_properties_per_streamline"])
    if width < 3 or extra < 0:
        raise ValueError("its header gives a negative number of values")
    affine, rest = get_affine_trackvis_to_rasmm(header).astype(np.float32), b""
    while read := stream.read(12 * BLOCK):
        data = rest + read
        words = np.frombuffer(data, f"{header['endianness']}i4", len(data) // 4).astype(np.int32, copy=False)
        starts, at, numbers = [], 0, words.data
        while at < len(words) and numbers[at] >= 0 and (after := at + 1 + numbers[at] * width + extra) <= len(words):
            starts.append(at)
            at = after
        if at < len(words):
            _require_short(numbers[at] * width // 3)
        rest = data[4 * at :]
        if starts:
            keep = np.ones(at, bool)
            keep[np.add.outer(starts, np.arange(-extra, 1))] = False  # the first record's wrap round to the last's
            stored = words[:at][keep].view(np.float32).reshape(-1, width)[:, :3]
            with np.errstate(all="ignore"):
                world = affine[:3, :3] @ stored.T + affine[:3, 3:]
            if not np.isfinite(world).all():
                raise ValueError("it has points that are not finite")
            stops = np.cumsum(words[starts])
            yield np.ascontiguousarray(np.insert(world, stops, np.nan, axis=1).T), stops + np.arange(len(stops))
    if rest:
        raise EOFError("its last streamline is cut short")


def read_weights(path: AnyPath) -> np.ndarray:
    """One weight for each streamline, as tcksift2 writes them: numbers between spaces, commas or lines."""
    with parsing(path, "a list of streamline weights"), open(path, encoding="utf-8-sig") as stream:
        lines = (line.replace(",", " ") for line in stream if line.strip() and not line.startswith("#"))
        weights = np.fromstring(" ".join(lines), sep=" ")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"{path}: some weights are negative or not finite. Give the file that tcksift2 wrote.")
    return weights
