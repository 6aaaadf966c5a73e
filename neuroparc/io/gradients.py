"""A diffusion scan with its gradient table, from FSL's .bval and .bvec or from MRtrix3's four columns."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
from scipy import ndimage

from neuroparc.data.geometry import Grid
from neuroparc.errors import InputError
from neuroparc.io.bids import bids_gradients
from neuroparc.io.files import AnyPath, Source, companion, name_of, parsing, path_of, read_text
from neuroparc.io.nifti import Volume, open_volume

MIN_DIRECTIONS = 10
B0_LIMIT = 100  # s/mm². Scanners report 5, or up to 70, for a volume without diffusion weighting
_WEAK_LIMIT = 450  # shells below this show perfusion and free water more than fibres
_SHELL_GAP = 1.08  # the ratio between neighbouring b-values at which a new shell starts
_SPIKE = 3  # times the 99.9th percentile of a volume
_SAME_DIRECTION = np.cos(np.radians(3))


@dataclass(frozen=True, eq=False)
class DiffusionScan:
    """A diffusion series that is not yet read, and its gradients."""

    stack: Volume
    bvals: np.ndarray  # (n_volumes,) in s/mm²
    vectors: np.ndarray  # (n_volumes, 3) unit vectors in world axes; zero for b = 0 and for a trace image
    lengths: np.ndarray  # (n_volumes,) of the vectors as the table has them
    table_axes: np.ndarray  # (3, 3) the world direction of the table's x, y and z, as columns
    table_name: str

    @property
    def name(self) -> str:
        return self.stack.name

    @property
    def grid(self) -> Grid:
        """The grid of `volumes`, which is the same however the file orders its voxels."""
        return self.stack.grid.canonical

    @property
    def unweighted(self) -> np.ndarray:
        """(n_volumes,) true for the b = 0 images."""
        return self.bvals < B0_LIMIT

    @cached_property
    def weighted(self) -> np.ndarray:
        """(n_volumes,) true for the volumes to fit: not trace images, nor weak shells if the others suffice."""
        directed = np.linalg.norm(self.vectors, axis=1) > 0
        strong = directed & (self.bvals >= _WEAK_LIMIT)
        return strong if count_directions(self.vectors[strong]) >= MIN_DIRECTIONS else directed

    @cached_property
    def shells(self) -> np.ndarray:
        """(n_weighted,) the shell of each weighted volume, counted from 0."""
        bvals = self.bvals[self.weighted]
        rising = np.sort(bvals)
        return np.searchsorted(rising[1:][rising[1:] > _SHELL_GAP * rising[:-1]], bvals, side="right")

    @cached_property
    def digest(self) -> str:
        """Tells this scan from another, by its first volume."""
        return sha256(next(self.volumes()).tobytes()).hexdigest()[:16]

    def volumes(self) -> Iterator[np.ndarray]:
        """Each volume as float32. A voxel that is not a number takes its neighbours' mean; wild values are clipped."""
        for stored in self.stack.canonical_volumes():
            with np.errstate(over="ignore"):
                volume = stored.astype(np.float32, order="F")
            if not (known := np.isfinite(volume)).all():
                volume[~known] = 0
                share = ndimage.uniform_filter(known.astype(np.float32))
                volume = np.where(known | (share < 0.5), volume, ndimage.uniform_filter(volume) / share.clip(0.5))
            some = volume[::3, ::3, ::3]
            yield volume.clip(0, _SPIKE * np.quantile(some[some > 0], 0.999) if (some > 0).any() else None)


def count_directions(vectors: np.ndarray) -> int:
    """How many of these unit vectors differ, when opposite ones count as the same."""
    return int((~np.tril(np.abs(vectors @ vectors.T) > _SAME_DIRECTION, -1).any(axis=1)).sum())


def fsl_axes(grid: Grid) -> np.ndarray:
    """The world directions of a .bvec's axes: the voxel axes, the first reversed if the determinant is positive."""
    axes = grid.affine[:3, :3] / grid.spacing
    return axes * [-1, 1, 1] if np.linalg.det(axes) > 0 else axes


def gradient_files(
    dwi: Source, bval: AnyPath | None = None, bvec: AnyPath | None = None, grad: AnyPath | None = None
) -> tuple[Path, ...]:
    """MRtrix3's one table or FSL's two files: those named, or else BIDS's, or else those beside the image."""
    if grad is not None:
        if bval is not None or bvec is not None:
            raise InputError("--grad and --bval or --bvec each give the gradients. Give one kind of table.")
        return (Path(grad),)
    image, in_bids = path_of(dwi), bids_gradients(dwi)
    if "grad" in in_bids and not (bval or bvec):
        return (in_bids["grad"],)

    def found(ending: str) -> Path | None:
        """Under the image's own name, or as HCP and FDT keep them: data.nii.gz, bvals and bvecs."""
        if image is None:
            return None
        places = [companion(image, f".{ending}"), companion(image, f".{ending}s")]
        places += [image.with_name(f"{ending}s")] if companion(image, "").name == "data" else []
        return in_bids.get(ending) or next(filter(os.path.isfile, places), None)

    values, vectors = bval or found("bval"), bvec or found("bvec")
    if values and vectors:
        return Path(values), Path(vectors)
    if image and not (values or vectors) and os.path.isfile(table := companion(image, ".b")):
        return (table,)
    missing = " or ".join(ending for ending, path in ((".bval", values), (".bvec", vectors)) if not path)
    raise InputError(
        f"{name_of(dwi)}: no {missing} file of the same name is beside it. "
        "Give FSL's tables with --bval and --bvec, or MRtrix3's with --grad."
    )


def _numbers(path: Path) -> np.ndarray:
    """A table of numbers, separated by white space, commas or semicolons, with comments after #."""
    with parsing(path, "a table of numbers", "Give the gradient table that the converter wrote."):
        lines = re.sub(r"#.*", "", read_text(path)).replace("\N{MINUS SIGN}", "-").splitlines()
        rows = [cells for line in lines if (cells := re.findall(r'[^\s,;"]+', line))]
        if len({len(row) for row in rows}) != 1:
            raise ValueError("its rows differ in length" if rows else "it is empty")
        return np.array(rows, float)


def _per_volume(path: Path, width: int, what: str, stack: Volume) -> np.ndarray:
    """(n_volumes, width) numbers, whether the file has a row or a column for each volume."""
    table = _numbers(path)
    if width not in table.shape:
        raise InputError(
            f"{path}: it has {len(table)} rows of {table.shape[1]} numbers, but {what} need {width} for each volume. "
            "Check that this is the right file, and that its numbers have decimal points and not commas."
        )
    table = table.T if len(table) == width else table
    if len(table) != stack.count:
        trace = ", and remove a trace or ADC image at the end of the series" if len(table) == stack.count - 1 else ""
        raise InputError(
            f"{path}: it has {len(table)} {what}, but {stack.name} has {stack.count} volumes. "
            f"Give the table of this scan{trace}."
        )
    return table


def read_diffusion(
    dwi: Source, bval: AnyPath | None = None, bvec: AnyPath | None = None, grad: AnyPath | None = None
) -> DiffusionScan:
    """Open a scan and check its gradient table. Vectors of any length stand for their direction."""
    stack = open_volume(dwi)
    if stack.count <= MIN_DIRECTIONS:
        raise InputError(
            f"{stack.name}: it has {stack.count} volume{'s' * (stack.count > 1)}, but tracking needs a b = 0 image and "
            f"at least {MIN_DIRECTIONS} directions. Give the whole 4D diffusion series."
        )
    files = gradient_files(dwi, bval, bvec, grad)
    if len(files) == 1:
        table = _per_volume(files[0], 4, "gradients", stack)
        bvals, vectors, axes = table[:, 3], table[:, :3], np.eye(3)
    else:
        bvals = _per_volume(files[0], 1, "b-values", stack)[:, 0]
        vectors, axes = _per_volume(files[1], 3, "vectors", stack), fsl_axes(stack.grid)
    if not (np.isfinite(bvals) & (bvals >= 0)).all():
        raise InputError(f"{files[0]}: some b-values are negative or not numbers. Convert the scan again.")
    if bvals.max() < B0_LIMIT:
        raise InputError(
            f"{files[0]}: its largest b-value is {bvals.max():g}, so no volume is diffusion-weighted. "
            "Give b-values in s/mm², such as 1000."
        )
    if bvals.min() >= B0_LIMIT:
        raise InputError(
            f"{files[0]}: the scan has no b = 0 image; its smallest b-value is {bvals.min():g}. "
            "Add the b = 0 image to the series and to its tables."
        )
    directed = (bvals >= B0_LIMIT) & np.isfinite(vectors).all(axis=1)
    vectors = np.where(directed[:, None], vectors, 0) @ axes.T
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 1e-3 * lengths.max())
    scan = DiffusionScan(stack, bvals, vectors, lengths[:, 0], axes, str(files[-1]))
    used = vectors[scan.weighted]
    if (count := count_directions(used)) < MIN_DIRECTIONS:
        raise InputError(
            f"{files[-1]}: it has {count} different directions, but tracking needs at least {MIN_DIRECTIONS}. "
            "Give the table of this scan, or use a scan with more directions."
        )
    if np.linalg.cond((used[:, :, None] * used[:, None])[:, *np.triu_indices(3)]) > 50:
        raise InputError(
            f"{files[-1]}: its directions lie in one plane or cone, so fibres cannot be fitted. Convert the scan again."
        )
    return scan
