"""Volumes (NIfTI and MGZ), read a piece at a time so that only the voxels asked for are ever held."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import GRID_TOLERANCE, Grid
from neuroparc.errors import InputError, warn
from neuroparc.io.files import Source, name_of, open_bytes, parsing
from neuroparc.io.images import checked_grid, data_file, load_image
from neuroparc.io.limits import require_within

PIECE = 2**19  # bytes; a piece stays in the processor's cache between being inflated and being used
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # per metre and per micron, by NIfTI unit code
_QUATERNION_NOISE = 2e-3  # radians; float32 does no better near a half turn, as in any radiological image
_FLOAT32_NOISE = 4 * float(np.finfo(np.float32).eps)


class GridMismatch(InputError):
    """Two files that must share a lattice do not."""


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image or a stack of them, not yet read."""

    name: str
    image: Any
    grid: Grid
    count: int  # volumes in the stack
    forms_differ: bool

    def require_grid(self, grid: Grid, owner: str = "the seed") -> None:
        require_grid(self.name, self.grid, grid, owner)

    def require_single(self, role: str) -> None:
        require_single(self.name, self.count, role)

    def offsets(self, grid: Grid, ijk: np.ndarray) -> np.ndarray:
        """Where (n, 3) voxels of a matching grid lie in one of these volumes."""
        return np.ravel_multi_index(tuple(grid.reindex(ijk, self.grid).T), self.grid.shape, order="F")

    def take(self, offsets: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(n, count) real values at these offsets."""
        require_within(self.name, len(offsets) * self.count, "values in one scan")
        order = np.argsort(offsets, kind="stable")
        wanted = offsets[order]
        values: np.ndarray = np.empty((len(offsets), self.count), dtype)
        first, last = int(wanted[0]), int(wanted[-1])
        with parsing(self.name, "an image"), np.errstate(all="ignore"):
            for volume, start, piece in self._pieces():
                if start <= last and first < start + len(piece):
                    low, high = wanted.searchsorted((start, start + len(piece)))
                    values[order[low:high], volume] = self._scaled(piece[wanted[low:high] - start])
        return values

    def where(self, keep: Callable[[np.ndarray], np.ndarray], what: str) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 3) voxels of a single volume whose values pass `keep`, and those values; `what` names the limit."""
        offsets, values, total = [], [], 0
        with parsing(self.name, "an image"), np.errstate(all="ignore"):
            for _, start, piece in self._pieces():
                real = self._scaled(piece)
                (found,) = np.nonzero(keep(real))
                offsets.append(start + found)
                values.append(real[found].astype(np.float64))
                require_within(self.name, total := total + len(found), what)
        ijk = np.unravel_index(np.concatenate(offsets), self.grid.shape, order="F")
        return np.column_stack(ijk), np.concatenate(values)

    def canonical_volumes(self) -> Iterator[np.ndarray]:
        """Each volume's real values in turn, with its axes flipped and exchanged to those of `grid.canonical`."""
        reorder = np.rint(np.linalg.solve(self.grid.affine, self.grid.canonical.affine)[:3, :3]).astype(int)
        order, flipped = np.abs(reorder).argmax(axis=0), tuple(np.flatnonzero(reorder.sum(axis=0) < 0).tolist())
        with parsing(self.name, "an image"):
            pieces = []
            for _, start, piece in self._pieces():
                pieces.append(np.array(self._scaled(piece)))
                if start + len(piece) == math.prod(self.grid.shape):
                    stored = np.concatenate(pieces).reshape(self.grid.shape, order="F")
                    yield np.flip(stored.transpose(order), flipped)
                    pieces = []

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        data = self.image.dataobj
        if data_scaling(self.image) == (1, 0):
            return stored
        # Only data that we read from the file ourselves are still unscaled.
        real = stored * np.float64(data.slope) + data.inter if data_file(self.image) else stored
        return exact_zeros(real, self.image)

    def _pieces(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """(volume, offset in it, values) through the whole file. Each piece overwrites the last."""
        data, size, path = self.image.dataobj, math.prod(self.grid.shape), data_file(self.image)
        if path is None:
            stack = np.asarray(data).reshape((*self.grid.shape, self.count), order="F")
            yield from ((volume, 0, stack[..., volume].ravel(order="F")) for volume in range(self.count))
            return
        buffer = np.empty(PIECE // data.dtype.itemsize, data.dtype)
        with open_bytes(path) as stream:
            stream.seek(data.offset)
            for volume in range(self.count):
                for start in range(0, size, len(buffer)):
                    piece = buffer[: size - start]
                    if stream.readinto(piece.view(np.uint8).data) != piece.nbytes:
                        raise EOFError("its data end early")
                    yield volume, start, piece
            while stream.read(PIECE):  # gzip verifies its checksum only at the end
                pass


def data_scaling(image: Any) -> tuple[float, float]:
    """Slope and intercept of the stored values. Once an image is loaded, only its `dataobj` has them."""
    return float(getattr(image.dataobj, "slope", 1)), float(getattr(image.dataobj, "inter", 0))


def exact_zeros(values: np.ndarray, image: Any) -> np.ndarray:
    """Undo the float32 rounding of an intercept, which turns every zero into one small number of either sign."""
    noise = _FLOAT32_NOISE * abs(data_scaling(image)[1])
    return np.where(np.abs(values) < noise, 0, values) if noise else values


def require_grid(name: str, found: Grid, grid: Grid, owner: str) -> None:
    if not found.matches(grid):
        turned = ", or its axes are turned" if str(found.canonical) == str(grid.canonical) else ""
        raise GridMismatch(
            f"{name}: its grid ({found}) differs from that of {owner} ({grid}){turned}. "
            "Use files from the same space, or resample this one onto that grid."
        )


def require_single(name: str, count: int, role: str) -> None:
    if count != 1:
        raise InputError(
            f"{name}: it has {count} volumes, but {role} must have one. "
            "Pick one (fslroi), or merge them into one volume with a different whole number for each label."
        )


def open_volume(source: Source, *, check_forms: bool = True) -> Volume:
    image, name = load_image(source), name_of(source)
    if isinstance(image, nib.Cifti2Image):
        raise InputError(f"{name}: this is a CIFTI file, but a volume is needed. Give a NIfTI or MGZ image.")
    shape = (*map(int, image.shape), 1, 1)
    if sum(size > 1 for size in shape[3:]) > 1:
        raise InputError(f"{name}: it has the shape {image.shape}. Save it as one volume or a 4D stack.")
    with parsing(name, "an image"), np.errstate(all="ignore"):
        if isinstance(image, nib.MGHImage):
            grid, differ = checked_grid(name, shape[:3], image.affine, 1), False
        else:
            grid, differ = _nifti_grid(name, image, shape[:3])
    volume = Volume(name, image, grid, math.prod(shape[3:]), differ)
    require_within(name, volume.count, "targets")
    if check_forms:
        warn_of_forms([volume])
    return volume


def warn_of_forms(volumes: Sequence[Volume]) -> None:
    if names := [volume.name for volume in volumes if volume.forms_differ]:
        others = f" (and {len(names) - 1} more files)" if len(names) > 1 else ""
        warn(f"{names[0]}{others}: its sform and qform differ. The sform is used; other software may use the qform.")


def _nifti_grid(name: str, image: Any, shape: tuple[int, ...]) -> tuple[Grid, bool]:
    """The grid by the sform, or else the qform, and whether the two disagree."""
    header = image.header
    sform_code, qform_code = int(header["sform_code"]), int(header["qform_code"])
    if not (sform_code or qform_code):
        raise InputError(
            f"{name}: neither its sform nor its qform is set, so left and right are unknown. "
            "Restore the header from the original scan (fslcpgeom)."
        )
    unit = _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)
    to_mm = np.diag([unit, unit, unit, 1])
    affine = header.get_best_affine() if image.affine is None else image.affine
    grid = checked_grid(name, shape, to_mm @ affine, sform_code or qform_code)
    if not (sform_code and qform_code):
        return grid, False
    qform = to_mm @ header.get_qform()
    if np.linalg.det(qform) * np.linalg.det(grid.affine) < 0:
        raise InputError(
            f"{name}: its sform and qform have opposite handedness, so left and right are ambiguous. "
            "Find out which is right, then copy it over the other (fslorient -copysform2qform or -copyqform2sform)."
        )
    slack = np.append(_QUATERNION_NOISE * grid.spacing, GRID_TOLERANCE * grid.spacing.min())
    return grid, not (np.abs(qform - grid.affine) <= slack).all()
