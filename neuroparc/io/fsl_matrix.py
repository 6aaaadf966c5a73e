"""probtrackx2's matrices: the sparse one of --omatrix2 and the text one of --s2tastext. FSL's row order stays here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Sites, Targets
from neuroparc.data.targets import site_targets
from neuroparc.errors import InputError
from neuroparc.io.cifti_sites import positions_of
from neuroparc.io.files import Source, name_of, open_bytes, parsing
from neuroparc.io.limits import LIMITS, TooLarge, require_within
from neuroparc.io.maps import seed_masks, whole_labels
from neuroparc.io.nifti import open_volume
from neuroparc.io.probtrackx import LAST_LINE, logged_options

if TYPE_CHECKING:
    from scipy import sparse

DOT, TEXT = "fdt_matrix2.dot", "matrix_seeds_to_all_targets"
_CHUNK = 2**22  # bytes of text parsed at once, and the longest line
_RERUN = "Copy it again, or run probtrackx2 again to the end."


def fsl_order(grid: Grid, ijk: np.ndarray) -> np.ndarray:
    """Voxels as FSL numbers them: k slowest and i fastest, with i descending if the determinant is positive."""
    i, j, k = ijk.T
    return ijk[np.lexsort((-i if np.linalg.det(grid.affine) > 0 else i, j, k))]


def first_present(folder: Path, *names: str) -> Path | None:
    """The first of these files that exists, plain or gzipped."""
    return next((path for name in names for end in ("", ".gz") if (path := folder / (name + end)).is_file()), None)


def _chunks(path: Path) -> Iterator[np.ndarray]:
    """A text file of numbers, some rows at a time. Float32 holds every index within the limits exactly."""
    with parsing(path, "a matrix of numbers", _RERUN), open_bytes(path) as stream:
        while text := stream.read(_CHUNK):
            if len(rest := stream.readline(_CHUNK)) == _CHUNK:
                raise ValueError("a line never ends")
            if not (text := text + rest).isspace():
                yield np.loadtxt(text.decode().splitlines(), np.float32, ndmin=2, comments=None)


def _numbers(path: Path, what: str, measure: Callable[[np.ndarray], int]) -> np.ndarray:
    """A whole text matrix, whose `measure` must stay within the limit on `what`."""
    chunks, size = [], 0
    for chunk in _chunks(path):
        require_within(path, size := size + measure(chunk), what)
        chunks.append(chunk)
    with parsing(path, "a matrix of numbers", _RERUN):
        return np.vstack(chunks)


def _tracked(source: Source, seed: Seed) -> Iterator[np.ndarray]:
    """The voxels that may have been tracked from, in row order: all non-zero ones, mask by mask; or the seed's own."""
    parts = []
    with suppress(TooLarge):  # a whole-brain segmentation, from which the seed was taken
        for mask in seed_masks(source):
            volume = open_volume(mask, check_forms=False)
            ijk, _ = volume.where(lambda values: (values > 0) | (values < 0), "seed voxels")
            parts.append(volume.grid.reindex(fsl_order(volume.grid, ijk), seed.grid))
        yield np.vstack(parts)
    yield fsl_order(seed.grid, seed.index)


def _offsets(ijk: np.ndarray, grid: Grid) -> np.ndarray:
    """One number for each voxel; negative outside the grid."""
    inside = (ijk >= 0) & (ijk < grid.shape)
    return np.where(inside, ijk, -math.prod(grid.shape)).astype(np.int64) @ np.cumprod((1, *grid.shape[:2]))


def _seed_rows(name: Path, count: int, listed: np.ndarray | None, source: Source, seed: Seed) -> np.ndarray:
    """The matrix row of each seed voxel. A coordinate file is used as it is, once it agrees with the mask."""
    if "--simple" in (logged_options(name.parent) or ()):
        raise InputError(
            f"{name}: probtrackx.log shows a run with --simple, whose rows follow a list of coordinates and not the "
            "seed mask. Run probtrackx2 without --simple, with the mask as -x."
        )
    for tracked in _tracked(source, seed):
        expected = _offsets(tracked, seed.grid)
        actual = expected if listed is None else _offsets(listed, seed.grid)
        if len(expected) == count and np.array_equal(np.sort(actual), np.sort(expected)):
            rows = positions_of(_offsets(seed.index, seed.grid), actual)
            if (rows >= 0).all():
                return rows
    cause = (
        f"it has {count} rows for the {len(seed)}"
        if count != len(seed)
        else "the voxels in coords_for_fdt_matrix2 are not the"
    )
    raise InputError(
        f"{name}: {cause} voxels of the seed {name_of(source)}. Give the very mask that probtrackx2 was run with, "
        "neither cropped nor reoriented, and check that the run finished."
        + (f" {LAST_LINE}" if len(seed_masks(source)) > 1 else "")
    )


def text_matrix(path: Path) -> np.ndarray:
    return _numbers(path, "values in one scan", np.size)


def read_text_matrix(path: Path, source: Source, seed: Seed, targets: Targets | None) -> tuple[np.ndarray, Targets]:
    if targets is None:
        raise InputError(f"{path}: it does not name its columns. Give the --targetmasks list of the run as --targets.")
    values = text_matrix(path)
    if values.shape[1] != len(targets):
        raise InputError(
            f"{path}: it has {values.shape[1]} columns, but --targets names {len(targets)}. "
            f"Give the --targetmasks list of this run. {LAST_LINE}"
        )
    return values[_seed_rows(path, len(values), None, source, seed)], replace(targets, ordered=False)


def _coordinates(path: Path | None, what: str) -> np.ndarray | None:
    if path is None:
        return None
    table = _numbers(path, what, len)
    if table.shape[1] < 3:
        raise InputError(f"{path}: its lines do not start with three voxel indices. {_RERUN}")
    return table[:, :3]


def _sites(folder: Path) -> Sites:
    """The voxel of each column. The lookup image holds their numbers from 1, and is the only record of their grid."""
    path = first_present(folder, "lookup_tractspace_fdt_matrix2.nii")
    if path is None:
        raise InputError(
            f"{folder}: lookup_tractspace_fdt_matrix2.nii.gz is missing, so the columns have no positions. "
            "Copy it from the probtrackx2 run."
        )
    lookup = open_volume(path)
    lookup.require_single("the lookup image")
    ijk, values = lookup.where(lambda values: values > 0.5, "targets")
    numbers = whole_labels(values, lookup.image, _RERUN)
    ijk = ijk[np.argsort(numbers)]
    listed = _coordinates(first_present(folder, "tract_space_coords_for_fdt_matrix2"), "targets")
    if not len(ijk) or not np.array_equal(np.sort(numbers), np.arange(len(ijk)) + 1):
        raise InputError(f"{path}: it does not number the target voxels 1, 2, 3 and so on. {_RERUN}")
    # On a coarser grid of positive determinant, probtrackx2_gpu lists every i off by one constant.
    if listed is not None and (len(listed) != len(ijk) or (listed - ijk != (listed[0, 0] - ijk[0, 0], 0, 0)).any()):
        raise InputError(
            f"{path}: it disagrees with tract_space_coords_for_fdt_matrix2. Use both as one probtrackx2 run wrote them."
        )
    return Sites.of_voxels(lookup.grid, ijk)


def read_dot(path: Path, source: Source, seed: Seed) -> tuple[sparse.csr_array, Targets]:
    values, targets, listed = dot_matrix(path)
    return values[_seed_rows(path, values.shape[0], listed, source, seed)], targets


def dot_matrix(path: Path) -> tuple[sparse.csr_array, Targets, np.ndarray | None]:
    """Every row, the targets, and each row's voxel if listed.

    The file has lines of `row column value`, numbered from 1, and then `n_rows n_columns 0`.
    """
    from scipy import sparse

    targets, order = site_targets(_sites(path.parent))
    listed = _coordinates(first_present(path.parent, "coords_for_fdt_matrix2"), "seed voxels")
    places, values, count = [np.zeros((0, 2), np.int32)], [np.zeros(0, np.float32)], 0
    for chunk in _chunks(path):
        index = chunk[:, :2]
        if chunk.shape[1] != 3 or not ((index >= 1) & (index <= LIMITS["targets"]) & (index == np.rint(index))).all():
            raise InputError(f"{path}: its lines are not `row column value`, numbered from 1. {_RERUN}")
        require_within(path, count := count + len(chunk), "values in one scan")
        if listed is not None and count > len(listed) * len(targets) + 1:
            raise InputError(f"{path}: it has more entries than its matrix has cells. {_RERUN}")
        places.append(index.astype(np.int32) - 1)
        values.append(chunk[:, 2].copy())
    index, data = np.vstack(places), np.concatenate(values)
    del places, values
    if not count or data[-1] != 0:
        raise InputError(f"{path}: its last line is not `rows columns 0`, so it is truncated. {_RERUN}")
    shape = tuple(index[-1] + 1)
    expected = (shape[0] if listed is None else len(listed), len(targets))
    if shape != expected or (index.max(axis=0) >= shape).any():
        raise InputError(
            f"{path}: its last line gives {shape[0]} rows and {shape[1]} columns, which does not fit its entries or "
            f"the files beside it ({expected[0]} by {expected[1]}). Use the files of one finished probtrackx2 run."
        )
    column = np.argsort(order).astype(np.int32)
    matrix = sparse.csr_array((data[:-1], (index[:-1, 0], column[index[:-1, 1]])), shape=shape)
    if matrix.nnz != count - 1:
        raise InputError(f"{path}: it lists some cells twice, as if two runs were joined. {_RERUN}")
    return matrix, targets, listed
