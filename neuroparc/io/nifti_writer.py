"""Writing values at a few voxels as a whole volume, under a new header: a mask's own would rescale them."""

import math
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from zlib_ng import zlib_ng

from neuroparc.data.geometry import Grid, Seed
from neuroparc.io.nifti import PIECE

_NIFTI1_AXIS = 32767
_MAX_SHEAR = 1e-4  # cosine between two axes; float32 rounding stays far below it
_GZIP_START = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # RFC 1952, with no name or time: equal data give equal bytes
_LAST_BLOCK = b"\x03\0"  # an empty deflate block marked as final
_LEVEL = 2  # zlib-ng's level 1 is no faster on sparse volumes, and writes ten times as much


def storable(values: np.ndarray) -> np.ndarray:
    """Fractions as float32, and whole numbers in the narrowest type that every viewer reads."""
    if values.dtype.kind == "f":
        return values.astype(np.float32)
    low, high = int(values.min()), int(values.max())
    return values.astype(
        next(t for t in (np.uint8, np.int16, np.int32) if np.iinfo(t).min <= low <= high <= np.iinfo(t).max)
    )


def _header(grid: Grid, values: np.ndarray, intent: str) -> Any:
    shape = (*grid.shape, *values.shape[1:])
    header = nib.Nifti1Header() if max(shape) <= _NIFTI1_AXIS else nib.Nifti2Header()
    header.set_data_dtype(values.dtype)
    header.set_data_shape(shape)
    axes = grid.affine[:3, :3] / grid.spacing
    sheared = np.abs(axes.T @ axes - np.eye(3)).max() > _MAX_SHEAR
    header.set_qform(grid.affine, 0 if sheared else grid.code)
    header.set_sform(grid.affine, grid.code)
    header.set_xyzt_units("mm")
    header.set_intent(intent)
    return header


def volume_image(seed: Seed, values: np.ndarray) -> Any:
    """(n,) or (n, m) values on a seed as a 3D or 4D image in memory, zero elsewhere."""
    values = storable(values)
    header = _header(seed.grid, values, "none")
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(seed.unmask(values), header.get_sform(), header)


def write_volume(path: Path, grid: Grid, ijk: np.ndarray, values: np.ndarray, intent: str = "none") -> None:
    """Save (n,) or (n, m) values at (n, 3) voxels, zero elsewhere, without ever holding a volume."""
    pieces = _pieces(grid, ijk, storable(values), intent)
    with path.open("wb") as stream:
        if path.suffix.lower() != ".gz":
            stream.writelines(bytes(piece) for piece in pieces)
            return
        stream.write(_GZIP_START)
        checksum = total = 0
        for piece in pieces:
            packed, crc, size = _deflate_zeros(piece) if isinstance(piece, int) else _deflate(piece)
            stream.write(packed)
            checksum, total = zlib_ng.crc32_combine(checksum, crc, size), total + size
        stream.write(_LAST_BLOCK + struct.pack("<II", checksum, total % 2**32))


def _pieces(grid: Grid, ijk: np.ndarray, values: np.ndarray, intent: str) -> Iterator[bytes | int]:
    """The file's bytes in order; a number stands for that many zeros."""
    header = _header(grid, values, intent)
    header["vox_offset"] = header.single_vox_offset
    yield header.binaryblock.ljust(header.single_vox_offset, b"\0")
    offsets = np.ravel_multi_index(tuple(ijk.T), grid.shape, order="F")
    order, size, step = np.argsort(offsets), math.prod(grid.shape), PIECE // values.itemsize
    offsets, starts = offsets[order], range(0, size, step)
    bounds = offsets.searchsorted([*starts, size]).tolist()
    for column in values.reshape(len(values), -1)[order].T:
        for start, low, high in zip(starts, bounds, bounds[1:], strict=False):
            length = min(step, size - start)
            if low == high:
                yield length * values.itemsize
            else:
                piece = np.zeros(length, values.dtype)
                piece[offsets[low:high] - start] = column[low:high]
                yield piece.tobytes()


def _deflate(piece: bytes) -> tuple[bytes, int, int]:
    """Deflate blocks that refer to nothing before them and end on a byte, so that they can be joined or reused."""
    packer = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS)
    return packer.compress(piece) + packer.flush(zlib_ng.Z_SYNC_FLUSH), zlib_ng.crc32(piece), len(piece)


@lru_cache(maxsize=8)
def _deflate_zeros(size: int) -> tuple[bytes, int, int]:
    return _deflate(bytes(size))
