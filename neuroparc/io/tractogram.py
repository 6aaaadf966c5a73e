"""Streamlines from .tck, .trk and .trx files, a block at a time.

The first two are parsed here, since nibabel's loop over streamlines would take longer than all the counting.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine
from nibabel.streamlines.trk import get_affine_trackvis_to_rasmm, header_2_dtype

from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, open_bytes, parsing

BLOCK = 2**16  # points; what is computed from a block then stays in the processor's cache
MAX_POINTS = 2**20  # in one streamline; at 0.1 mm steps, a metre has 10,000
_TCK_HEADER = 2**20  # bytes; its command history can be long
_TCK_TYPES = {"Float32LE": "<f4", "Float32BE": ">f4", "Float64LE": "<f8", "Float64BE": ">f8"}


class Block(NamedTuple):
    points: np.ndarray  # (n, 3) float32 world millimetres; a row of NaN follows each streamline
    ends: np.ndarray  # (n_streamlines,) where those rows are

    @property
    def starts(self) -> np.ndarray:
        """(n_streamlines,) the row of each one's first point."""
        return np.concatenate([[0], self.ends[:-1] + 1])

    @property
    def tips(self) -> np.ndarray:
        """(2, n_streamlines, 3) the first and the last point of each streamline."""
        return self.points.take([self.starts, np.maximum(self.ends - 1, self.starts)], axis=0)


def is_tractogram(source: object) -> bool:
    return isinstance(source, str | Path) and bool(re.search(r"\.(t[cr]k(\.gz)?|trx)$", str(source), re.IGNORECASE))


def read_blocks(path: AnyPath) -> Iterator[Block]:
    """Whole streamlines in the file's order. A truncated file raises an error once its end is reached."""
    with parsing(path, "a .tck, .trk or .trx tractogram"):
        if Path(path).suffix.lower() == ".trx":
            yield from _trx_blocks(path)
            return
        with open_bytes(Path(path)) as stream:
            yield from _trk_blocks(path, stream) if _is_trk(stream) else _tck_blocks(stream)


def grid_centre(path: AnyPath) -> np.ndarray | None:
    """The middle, in world millimetres, of the grid that a .trk's points refer to; None for the other formats."""
    with parsing(path, "a tractogram"), open_bytes(Path(path)) as stream:
        if not _is_trk(stream):
            return None
        header = _trk_header(path, stream)
        return apply_affine(header["voxel_to_rasmm"], (header["dimensions"] - 1) / 2)


def _is_trk(stream: BufferedIOBase) -> bool:
    start = stream.read(5)
    stream.seek(0)
    return start == b"TRACK"


def _require_short(points: int) -> None:
    if not 0 <= points <= MAX_POINTS:
        raise ValueError(f"a streamline has {points:,} points, and the limit is {MAX_POINTS:,}")


def _require_all(count: int, claimed: int) -> None:
    if claimed and claimed != count:
        raise ValueError(f"it holds {count:,} streamlines, and its header says {claimed:,}")


def _block(points: np.ndarray, lengths: np.ndarray) -> Block:
    """Streamlines of these lengths, from their (3, n) points."""
    if not np.isfinite(points).all():
        raise ValueError("it has points that are not finite")
    stops = np.cumsum(lengths)
    return Block(np.ascontiguousarray(np.insert(points, stops, np.nan, axis=1).T), stops + np.arange(len(stops)))


def _tck_blocks(stream: BufferedIOBase) -> Iterator[Block]:
    """After lines of `key: value` and END, a .tck is already in the form of a block. A row of infinity closes it."""
    text, end, _ = stream.read(_TCK_HEADER).partition(b"\nEND")
    header = dict(re.findall(r"(?m)^(\w+): *(.*?)\s*$", text.decode("latin-1")))
    if not (text.startswith(b"mrtrix tracks") and end and "file" in header and header.get("datatype") in _TCK_TYPES):
        raise ValueError("its header is incomplete")
    stream.seek(int(header["file"].removeprefix(".")))
    rest, count = np.empty((0, 3), _TCK_TYPES[header["datatype"]]), 0
    while True:
        buffer = np.empty((len(rest) + BLOCK, 3), rest.dtype)
        buffer[: len(rest)] = rest
        read = (stream.readinto(buffer[len(rest) :].view(np.uint8).data) or 0) // buffer[0].nbytes
        if not read:
            break
        points = buffer[: len(rest) + read]
        ends = np.flatnonzero(np.isnan(points[:, 0]))
        whole = ends[-1] + 1 if len(ends) else 0
        rest, count = points[whole:], count + len(ends)
        _require_short(len(rest))
        if whole:
            yield Block(points[:whole].astype(np.float32, copy=False), ends)
    if not (len(rest) and np.isinf(rest[0]).all()):
        raise EOFError("it has no end marker")
    _require_all(count, int(header.get("count", 0)))


def _trk_header(path: AnyPath, stream: BufferedIOBase) -> np.void:
    """Where nibabel would warn and guess at an orientation, refuse. Version 3 is laid out as version 2."""
    header = np.frombuffer(stream.read(header_2_dtype.itemsize), header_2_dtype)
    if header["hdr_size"] != header.nbytes:
        header = header.view(header.dtype.newbyteorder())
    if header["hdr_size"] != header.nbytes or header["version"][0] not in (1, 2, 3):
        raise ValueError("its header is of no known version")
    if header["version"] == 1 or not header["voxel_to_rasmm"][0, 3, 3] or not header["voxel_order"][0]:
        raise InputError(
            f"{path}: its header is incomplete, so where its streamlines lie is unknown (it lacks the voxel-to-world "
            "matrix or the voxel order). Export it again, with a reference image."
        )
    return header[0]


def _trk_blocks(path: AnyPath, stream: BufferedIOBase) -> Iterator[Block]:
    """A .trk record is the number of points, each point with its scalars, then the streamline's properties."""
    header = _trk_header(path, stream)
    width, extra = 3 + int(header["nb_scalars_per_point"]), int(header["nb_properties_per_streamline"])
    if width < 3 or extra < 0:
        raise ValueError("its header gives a negative number of values")
    with np.errstate(all="ignore"):
        affine, rest, count = get_affine_trackvis_to_rasmm(header).astype(np.float32), b"", 0
    while read := stream.read(12 * BLOCK):
        data = rest + read
        words = np.frombuffer(data, header.dtype["hdr_size"], len(data) // 4).astype(np.int32, copy=False)
        starts, at, numbers = [], 0, words.data
        while at < len(words) and numbers[at] >= 0 and (after := at + 1 + numbers[at] * width + extra) <= len(words):
            starts.append(at)
            at = after
        if at < len(words):
            _require_short(numbers[at] * width // 3)
        rest, count = data[4 * at :], count + len(starts)
        if starts:
            keep = np.ones(at, bool)
            keep[np.add.outer(starts, np.arange(-extra, 1))] = False  # the first record's wrap round to the last's
            stored = words[:at][keep].view(np.float32).reshape(-1, width)[:, :3]
            with np.errstate(all="ignore"):
                world = affine[:3, :3] @ stored.T + affine[:3, 3:]
            yield _block(world, words[starts])
    if rest:
        raise EOFError("its last streamline is cut short")
    _require_all(count, int(header["nb_streamlines"]))


def _trx_blocks(path: AnyPath) -> Iterator[Block]:
    """A .trx holds world millimetres."""
    from trx.trx_file_memmap import load

    os.stat(path)
    with ExitStack() as stack:
        if not os.access(path, os.W_OK):  # the library maps even a file that it only reads for writing
            path = shutil.copyfile(path, Path(stack.enter_context(TemporaryDirectory()), "copy.trx"))
        lines = stack.enter_context(closing(load(str(path)))).streamlines
        step = max(1, BLOCK * len(lines) // max(1, int(lines.total_nb_rows)))
        for start in range(0, len(lines), step):
            part = list(lines[start : start + step])
            yield _block(np.concatenate(part, dtype=np.float32).T, np.array([len(line) for line in part]))


def read_weights(path: AnyPath) -> np.ndarray:
    """One weight for each streamline, as tcksift2 writes them: numbers between spaces, commas or lines."""
    with parsing(path, "a list of streamline weights"), open(path, encoding="utf-8-sig") as stream:
        lines = (line.replace(",", " ") for line in stream if line.strip() and not line.startswith("#"))
        weights = np.fromstring(" ".join(lines), sep=" ")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"{path}: some weights are negative or not finite. Give the file that tcksift2 wrote.")
    return weights


def read_start_points(path: AnyPath) -> np.ndarray:
    """(n_streamlines, 3) world millimetres, from the rows `streamline, seed, x, y, z` of tckgen -output_seeds."""
    with parsing(path, "a list of seed points", "Give the file that tckgen -output_seeds wrote."):
        table = np.loadtxt(path, delimiter=",", usecols=(0, 2, 3, 4), ndmin=2, encoding="utf-8-sig")
        if not np.array_equal(table[:, 0], np.arange(len(table))):
            raise ValueError("it does not number the streamlines 0, 1, 2 and so on")
    return table[:, 1:].astype(np.float32)
