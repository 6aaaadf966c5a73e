"""Opening an image: its header is read and checked, and its data are left on disk."""

import math
import re
from io import BufferedIOBase
from pathlib import Path
from shlex import quote
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import FileBasedImage
from nibabel.freesurfer import mghformat
from nibabel.spatialimages import SpatialImage

from neuroparc.data.geometry import Grid, Mesh
from neuroparc.errors import InputError
from neuroparc.io.files import GZIPPED, Source, name_of, open_bytes, parsing, refuse_foreign
from neuroparc.io.limits import require_within

GIFTI_STRUCTURE = "AnatomicalStructurePrimary"
_CIFTI_EXTENSION = 32
_MAX_INFLATION = 1032  # no deflate stream expands further
_MIN_SKEW = 1e-3  # a voxel's volume over the product of its sides; below this, the axes all but coincide


def load_image(source: Source) -> Any:
    """A nibabel image of real numbers, whose file is large enough for what its header claims."""
    name = name_of(source)
    refuse_foreign(name)
    with parsing(name, "a NIfTI, MGZ or CIFTI image"):
        image = source if isinstance(source, FileBasedImage) else _load(Path(source))
        if isinstance(image, nib.Nifti2Image) and image.ndim > 5 and (path := data_file(image)):
            image = _load(path)  # nibabel takes CIFTI without an intent code for a volume
        if not isinstance(image, nib.Nifti1Pair | nib.MGHImage | nib.Cifti2Image):
            image = _as_nifti(name, image)
        if isinstance(image, nib.Nifti1Image) and data_file(image) and not image.dataobj.offset:
            image = _after_header(image)
        data = image.dataobj
        if data.dtype.kind not in "biuf":
            raise InputError(f"{name}: it holds colours or complex numbers ({data.dtype}). Save it as real numbers.")
        if not data.shape or min(data.shape) < 1:
            raise ValueError(f"its shape is {data.shape}")
        size = math.prod(map(int, data.shape)) * data.dtype.itemsize
        require_within(name, size, "bytes of image data")
        if path := data_file(image):
            room = path.stat().st_size * (_MAX_INFLATION if path.suffix.lower() in GZIPPED else 1)
            if not 0 <= data.offset <= room - size:
                raise ValueError(f"its header claims {size:,} bytes of data, more than the file holds")
    return image


def data_file(image: Any) -> Path | None:
    """The plain or gzipped file that holds an image's data, if one does."""
    file = image.dataobj.file_like if isinstance(image.dataobj, ArrayProxy) else None
    known = isinstance(file, str | Path) and Path(file).suffix.lower() in (".nii", ".img", ".mgh", *GZIPPED)
    return Path(str(file)) if known else None


def _load(path: Path) -> Any:
    """CIFTI is recognised by its shape, since real files carry any name and intent code."""
    with open_bytes(path) as stream:
        start = stream.read(nib.Nifti2Header.sizeof_hdr)
        if path.suffix.lower() in (".mgh", ".mgz"):
            return _load_mgh(path, start)
        if nib.Nifti2Header.may_contain_header(start):
            header = nib.Nifti2Header(start, check=False)
            if header["dim"][0] >= 6 and (header["dim"][1:5] == 1).all():
                return _load_cifti(path, stream, int(header["vox_offset"]))
    return nib.load(path)


def _load_mgh(path: Path, start: bytes) -> Any:
    """nibabel invents a grid where none is stored, and refuses a version that also carries FreeSurfer's intent."""
    fields = np.frombuffer(start, mghformat.header_dtype, count=1).copy()
    fields["version"] %= 256
    header = mghformat.MGHHeader(fields.tobytes())
    if fields["goodRASFlag"] <= 0:
        raise InputError(
            f"{path}: its header says that it has no orientation (goodRASflag is not set), so left and right are "
            "unknown. Restore the header from the original scan (mri_copy_params)."
        )
    data = ArrayProxy(str(path), header)
    return nib.MGHImage(data, header.get_affine(), header, file_map={"image": nib.FileHolder(str(path))})


def _after_header(image: Any) -> Any:
    """In a .nii file, a vox_offset of 0 means that the data follow the header. nibabel would read from byte 0."""
    old = image.dataobj
    data = ArrayProxy(old.file_like, (old.shape, old.dtype, image.header.single_vox_offset, old.slope, old.inter))
    return type(image)(data, image.affine, image.header, file_map=image.file_map)


def _as_nifti(name: str, image: Any) -> Any:
    """The other volumes that nibabel reads, such as AFNI's, MINC and PAR/REC, as a NIfTI image in memory."""
    if isinstance(image, nib.AnalyzeImage):
        raise InputError(
            f"{name}: this is an Analyze image, which does not record left and right. Convert it to NIfTI."
        )
    if not isinstance(image, SpatialImage):
        raise InputError(f"{name}: this is a GIFTI file. Convert it to CIFTI (wb_command -cifti-create-dense-scalar).")
    require_within(name, math.prod(image.shape), "values in one scan")
    data = np.asarray(image.dataobj)
    if isinstance(image, nib.Minc1Image) and data.ndim == 4:
        data = np.moveaxis(data, 0, -1)  # MINC stores time first
    return nib.Nifti2Image(data, image.affine, dtype=data.dtype, file_map={"image": nib.FileHolder(name)})


def _load_cifti(path: Path, stream: BufferedIOBase, header_size: int) -> Any:
    """As nibabel loads it, but comparing the XML with the matrix before anything is allocated on the XML's word."""
    require_within(path, header_size, "bytes of CIFTI header")
    if re.search(rb"""<CIFTI[^>]*Version\s*=\s*["']1""", stream.read(1024)):
        new = path.with_name(f"cifti2_{path.name}")
        raise InputError(
            f"{path}: this is CIFTI-1, and only CIFTI-2 is read. Convert it with: "
            f"wb_command -file-convert -cifti-version-convert {quote(str(path))} 2 {quote(str(new))}"
        )
    stream.seek(0)
    header = nib.Nifti2Header.from_fileobj(stream)
    codes, shape = header.extensions.get_codes(), header.get_data_shape()[4:]
    if _CIFTI_EXTENSION not in codes:
        raise ValueError("it has the shape of CIFTI, but no CIFTI header")
    require_within(path, max(shape), "targets")
    cifti = header.extensions[codes.index(_CIFTI_EXTENSION)].get_object()
    for number, size in enumerate(shape):
        counts = [abs(model.index_count) for model in cifti.get_index_map(number).brain_models]
        if counts and sum(counts) != size:
            raise ValueError("its brain models do not fit its matrix")
    data = ArrayProxy(str(path), header).reshape(shape)
    return nib.Cifti2Image(data, cifti, header, file_map={"image": nib.FileHolder(str(path))})


def checked_grid(name: str, shape: tuple[int, ...], affine: np.ndarray, code: int) -> Grid:
    grid = Grid(tuple(map(int, shape)), np.array(affine, np.float64), code)
    if len(shape) != 3 or min(shape) < 1:
        raise InputError(f"{name}: its grid has the impossible shape {grid.shape}. Export it again.")
    require_within(name, math.prod(grid.shape), "voxels in one volume")
    # From a nanometre to a kilometre: outside that, voxel indices no longer survive the trip through world space.
    sane = (np.abs(grid.affine) < 1e6).all() and grid.spacing.min() > 1e-6
    if not sane or abs(np.linalg.det(grid.affine[:3, :3] / grid.spacing)) < _MIN_SKEW:
        raise InputError(
            f"{name}: its affine is singular or not finite, so its voxels have no position. "
            "Restore the header from the original scan (fslcpgeom)."
        )
    return grid


def gifti_structure(structure: str) -> str:
    """CIFTI_STRUCTURE_CORTEX_LEFT as GIFTI spells it: CortexLeft."""
    return structure.removeprefix("CIFTI_STRUCTURE_").title().replace("_", "")


def read_mesh(source: Source, structure: str | None = None) -> Mesh:
    """A GIFTI surface, which must not declare itself to be of another hemisphere than the CIFTI `structure`."""
    mesh, declared = read_gifti(source)
    if structure and declared.endswith(("Left", "Right")) and declared != gifti_structure(structure):
        raise InputError(
            f"{name_of(source)}: it is a mesh of {declared}, but the seed is in {gifti_structure(structure)}. "
            "Give the mesh of the seed's own structure."
        )
    return mesh


def read_gifti(source: Source) -> tuple[Mesh, str]:
    """A GIFTI surface, and the structure that it declares itself to be of, if any."""
    with parsing(name_of(source), "a GIFTI surface", "Give a .surf.gii file, such as the midthickness surface."):
        image = source if isinstance(source, FileBasedImage) else nib.GiftiImage.from_filename(source)
        points, triangles = (image.get_arrays_from_intent(intent)[0] for intent in ("pointset", "triangle"))
        xyz, faces, declared = points.data, triangles.data, {**image.meta, **points.meta}.get(GIFTI_STRUCTURE, "")
        if xyz.shape[1:] != (3,) or faces.shape[1:] != (3,) or not np.isfinite(xyz).all():
            raise ValueError("its vertices are not finite points in space")
        if not 0 <= faces.min() <= faces.max() < len(xyz):
            raise ValueError("its triangles use vertices that it lacks")
        return Mesh(xyz.astype(np.float64), faces.astype(np.int64)), declared
