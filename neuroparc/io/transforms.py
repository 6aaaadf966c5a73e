"""The transforms of ANTs and ITK, FSL, FreeSurfer and MRtrix3, each as a map from fixed to moving RAS millimetres.

nitransforms converts the matrices. It is not used for FNIRT fields, which it takes for world displacements with x
negated: that holds only where both images share one radiological grid. Nor for ITK's containers, since it reads any
twelve numbers as an affine, and skips the only transform of an .h5 file that is not a composite.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import Any, TypeAlias

import h5py
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nitransforms.io.fsl import FSLLinearTransform
from nitransforms.io.itk import ITKLinearTransform
from nitransforms.io.lta import FSLinearTransform
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

from neuroparc.data.geometry import Grid
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing, read_text
from neuroparc.io.images import checked_grid, load_image
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import open_volume
from neuroparc.method.resample import DisplacementField, Linear, jacobians, rotation_degrees

# A file; "[file,1]" for the inverse of a matrix; or a 4x4 matrix that moves RAS points the way the image travels.
TransformSource: TypeAlias = AnyPath | np.ndarray

_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_RAS_DISPLACEMENTS = 1006  # NIfTI's own intent code; ANTs writes 1007, with LPS vectors
_FNIRT_COEFFICIENTS = (2007, 2008, 2009)
_MOST_OFF_CENTRE_MM, _MOST_DEGREES = 70, 45  # between two scans of a head; a wrong grid gives far more
_KIND = "a transform of ANTs, ITK, FSL, FreeSurfer or MRtrix3"


@dataclass(frozen=True, eq=False)
class Transform:
    """One step of an image's way to the reference, with the grids at its two ends where they are known."""

    name: str
    point_map: Linear | DisplacementField
    source: Grid | None = None  # of the moving image
    target: Grid | None = None  # of the fixed image
    inverted: bool = False  # it is the inverse of what its file holds
    source_assumed: bool = False  # an FSL transform was taken to start from the result's own grid


def read_transforms(
    sources: Sequence[TransformSource], start: Grid, reference: Grid, moving: Sequence[Grid] = ()
) -> list[Transform]:
    """A chain from the grid `start` to `reference`, listed from the reference's end, as antsApplyTransforms takes it.

    `moving` has the grid of the input image of each FSL transform. With none, a lone one starts from `start`.
    """
    steps: list[Transform] = []
    unused = list(moving)
    for number, source in enumerate(sources):
        if isinstance(source, np.ndarray):
            steps.append(Transform("a 4x4 matrix", Linear(np.linalg.inv(_checked("The matrix", source)))))
            continue
        bracketed = re.fullmatch(r"\[\s*(.*?)\s*,\s*([01])\s*\]", os.fspath(source))
        path, inverse = (Path(bracketed[1]), bracketed[2] == "1") if bracketed else (Path(source), False)
        may_assume = number == len(sources) - 1 and not moving
        ends = _Ends(unused, start if may_assume else None, steps[-1].source if steps else reference)
        with parsing(path, _KIND):
            steps += _read(path, ends, inverse)
    if unused:
        raise InputError("--moving is given more often than there are FSL transforms. Give it once for each, in order.")
    return steps


def field_grid(source: TransformSource) -> Grid | None:
    """The grid of the displacement field that ends a transform's file; None for a matrix."""
    if isinstance(source, np.ndarray):
        return None
    if _is_image(path := Path(source)):
        return _open_field(path)[0]
    with parsing(path, _KIND):
        return _itk_hdf5(path)[0].target if h5py.is_hdf5(path) else None


@dataclass(frozen=True, eq=False)
class _Ends:
    """What is known of the images that an FSL transform joins. Its numbers mean nothing without their grids."""

    moving: list[Grid]  # those not yet taken by a transform
    start: Grid | None
    target: Grid | None

    def take_source(self, path: Path) -> tuple[Grid, bool]:
        """The moving image's grid, and whether it is only assumed."""
        if self.moving:
            return self.moving.pop(0), False
        if self.start is None:
            raise InputError(
                f"{path}: an FSL transform needs the image that it starts from. Give --moving once for each FSL "
                "transform, in the same order."
            )
        return self.start, True


def _is_image(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _read(path: Path, ends: _Ends, inverse: bool) -> list[Transform]:
    with path.open("rb") as stream:
        is_binary = b"\0" in stream.read(64)[4:8]  # a MATLAB 4 file has its number of rows there
    if _is_image(path):
        steps = [_field(path, ends)]
    elif h5py.is_hdf5(path):
        steps = _itk_hdf5(path)
    elif is_binary and path.suffix.lower() == ".mat":
        steps = [_itk_matlab(path)]
    elif "Insight Transform File" in (text := read_text(path)):
        steps = _itk_text(path, text)
    elif re.search(r"(?m)^\s*nxforms", text):
        steps = [_lta(path, text)]
    elif re.search(r"(?m)^#.*(command_history|mrtrix)", text):  # already fixed to moving in RAS, of three rows or four
        steps = [Transform(str(path), Linear(_checked(path, np.vstack([_numbers(text)[:3], [0, 0, 0, 1]]))))]
    else:
        return [_flirt(path, _checked(path, _numbers(text)), ends, inverse)]
    return [_inverted(step) for step in reversed(steps)] if inverse else steps


def _inverted(step: Transform) -> Transform:
    if not isinstance(step.point_map, Linear):
        raise InputError(f"{step.name}: a displacement field is not inverted here. Give the inverse warp's own file.")
    return Transform(step.name, Linear(np.linalg.inv(step.point_map.matrix)), step.target, step.source, inverted=True)


def _numbers(text: str) -> np.ndarray:
    return np.loadtxt(text.replace(",", " ").splitlines(), ndmin=2)


def _checked(name: object, matrix: np.ndarray) -> np.ndarray:
    is_affine = matrix.shape == (4, 4) and np.isfinite(matrix).all() and np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4)
    if not is_affine or abs(np.linalg.det(matrix)) < 1e-9:
        raise InputError(f"{name}: this is not an invertible 4x4 affine matrix. Give the file that registration wrote.")
    return from_matvec(matrix[:3, :3], matrix[:3, 3]).astype(float)


def _itk_matlab(path: Path) -> Transform:
    content = loadmat(path, appendmat=False)
    (kind,) = (key for key in content if key.endswith("_3_3"))
    return _itk(path, kind, content[kind].ravel(), content["fixed"].ravel())


def _itk_text(path: Path, text: str) -> list[Transform]:
    entries = re.findall(r"Transform: *(\w+)\s+Parameters:(.*)\s+FixedParameters:(.*)", text)
    if len(entries) != len(re.findall(r"Transform: *(?!Composite)\w", text)) or not entries:
        raise ValueError("a transform lacks its parameters")
    if len(entries) > 1 and "CompositeTransform" not in text:
        raise InputError(f"{path}: it is a list of {len(entries)} separate transforms. Save the one that is needed.")
    steps = [_itk(path, kind, *(np.array(line.split(), float) for line in lines)) for kind, *lines in entries]
    return steps[::-1]  # ITK applies a composite's last part first


def _itk_hdf5(path: Path) -> list[Transform]:
    def parts(groups: Any) -> Iterator[Transform]:
        for number in reversed(range(len(groups))):
            group = groups[str(number)]
            if not (kind := group["TransformType"][0].decode()).startswith("Composite"):
                prefix = "Transform" if "TransformParameters" in group else "Tranform"  # as older ITK spelt it
                parameters, fixed = group[f"{prefix}Parameters"], group[f"{prefix}FixedParameters"]
                require_within(path, parameters.size + fixed.size, "values in one scan")
                precision = np.float32 if "Field" in kind else float
                yield _itk(path, kind, parameters.astype(precision)[:], fixed[:])

    with h5py.File(path) as content:
        return list(parts(content["TransformGroup"]))


def _itk(path: Path, kind: str, parameters: np.ndarray, fixed: np.ndarray) -> Transform:
    """ITK's transforms take LPS points from the fixed image to the moving one, turning about the centre `fixed`."""
    match kind.removesuffix("_3_3").removesuffix("_double").removesuffix("_float"):
        case "DisplacementFieldTransform":
            shape, origin, spacing, directions = np.split(fixed, [3, 6, 9])
            affine = _LPS @ from_matvec(directions.reshape(3, 3) * spacing, origin)
            grid = checked_grid(str(path), tuple(shape), affine, 1)
            values = parameters.reshape(*grid.shape[::-1], 3).transpose(2, 1, 0, 3)
            return Transform(str(path), DisplacementField(grid, values, _LPS[:3, :3], np.eye(4)), target=grid)
        case "AffineTransform" | "MatrixOffsetTransformBase" | "Rigid3DTransform":
            matrix, shift = parameters[:9].reshape(3, 3), parameters[9:]
        case "Euler3DTransform":
            order = "ZYX" if fixed[3:].any() else "ZXY"
            matrix = Rotation.from_euler(order, [parameters["XYZ".index(axis)] for axis in order]).as_matrix()
            shift = parameters[3:]
        case "VersorRigid3DTransform" | "Similarity3DTransform":
            versor, shift, scale = np.split(parameters, [3, 6])
            matrix = Rotation.from_quat([*versor, np.sqrt(max(0, 1 - versor @ versor))]).as_matrix() * scale.prod()
        case "TranslationTransform":
            matrix, shift, fixed = np.eye(3), parameters, np.zeros(3)
        case _:
            raise InputError(
                f"{path}: ITK's {kind} is not read. Make a displacement field of it: "
                f"antsApplyTransforms -d 3 -r REFERENCE -t {quote(str(path))} -o '[field.nii.gz,1]'"
            )
    point_map = ITKLinearTransform(from_matvec(matrix.astype(float), shift.reshape(3)), fixed[:3].reshape(3)).to_ras()
    return Transform(str(path), Linear(_checked(path, point_map)))


def _lta(path: Path, text: str) -> Transform:
    lta = FSLinearTransform.from_string(re.sub(r"(?m)^filename.*", "filename = none", text))  # it cannot parse spaces
    source, target = (
        Grid(tuple(end["volume"].tolist()), end.as_affine()) if end["valid"] else None
        for end in (lta["src"], lta["dst"])
    )
    if not (lta["type"] == 1 or (lta["type"] == 0 and source and target)):
        raise InputError(
            f"{path}: it is neither RAS to RAS, nor voxel to voxel with both images' geometry. "
            "Convert it with lta_convert, giving --src and --trg."
        )
    return Transform(str(path), Linear(_checked(path, lta.to_ras())), source, target)


def _fsl_to_ras(matrix: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    return FSLLinearTransform(matrix).to_ras(moving=source, reference=target)


def _flirt(path: Path, matrix: np.ndarray, ends: _Ends, inverse: bool) -> Transform:
    if ends.target is None:
        raise InputError(
            f"{path}: a FLIRT matrix needs the image that it leads to, which the transform before it does not "
            "record. Warp to that image first, and warp that result in a second step."
        )
    source, assumed = ends.take_source(path)
    point_map = Linear(_fsl_to_ras(np.linalg.inv(matrix) if inverse else matrix, source, ends.target))
    return replace(_fsl(path, point_map, source, ends.target, assumed), inverted=inverse)


def _fsl(path: Path, point_map: Linear | DisplacementField, source: Grid, target: Grid, assumed: bool) -> Transform:
    """An assumed moving image is refused if it would lie askew or off centre: the seed was cropped or reoriented."""
    if assumed:
        centre = target.centre[None]
        offset = np.linalg.norm(point_map(centre) - source.centre)
        if offset > _MOST_OFF_CENTRE_MM or rotation_degrees(jacobians(point_map, centre).sum(axis=0)) > _MOST_DEGREES:
            raise InputError(
                f"{path}: as an FSL transform, it does not seem to start from the result's grid ({source}). "
                "Give the image that was FLIRT's or FNIRT's input with --moving."
            )
    return Transform(str(path), point_map, source, target, source_assumed=assumed)


def _open_field(path: Path) -> tuple[Grid, Any]:
    image = load_image(path)
    if int(image.header["intent_code"]) in _FNIRT_COEFFICIENTS:
        raise InputError(
            f"{path}: it holds FNIRT's coefficients (--cout). Make a displacement field of it: "
            f"fnirtfileutils --in={quote(str(path))} --ref=REFERENCE --out=field --withaff"
        )
    if image.shape[3:] not in ((1, 3), (3,)):
        raise InputError(
            f"{path}: its shape is {image.shape}, so it is no displacement field, which has three values in each "
            "voxel. Give the warp, and not the warped image."
        )
    return open_volume(image).grid, image


def _field(path: Path, ends: _Ends) -> Transform:
    grid, image = _open_field(path)
    require_within(path, 3 * int(np.prod(grid.shape)), "values in one scan")
    values = image.get_fdata(dtype=np.float32).reshape(*grid.shape, 3)
    is_ras = int(image.header["intent_code"]) == _RAS_DISPLACEMENTS
    if image.ndim == 5 or is_ras:
        vectors = np.eye(3) if is_ras else _LPS[:3, :3]
        return Transform(str(path), DisplacementField(grid, values, vectors, np.eye(4)), target=grid)
    # FNIRT works in each image's FSL coordinates, which on this grid are simply the voxel indices.
    fsl_space = Grid((1, 1, 1), np.diag([-1.0, 1, 1, 1]))
    source, assumed = ends.take_source(path)
    to_world = _fsl_to_ras(np.eye(4), source, fsl_space) @ fsl_space.affine
    relative = DisplacementField(grid, values, to_world[:3, :3], _fsl_to_ras(np.eye(4), source, grid))
    absolute = DisplacementField(grid, values, to_world[:3, :3], from_matvec(np.zeros((3, 3)), to_world[:3, 3]))
    # No header tells the two apart, but the wrong one changes the head's volume many times over.
    middle = apply_affine(grid.affine, (np.argwhere(np.ones((5, 5, 5))) + 3) / 10 * (np.array(grid.shape) - 1))
    volumes = np.array(
        [abs(np.linalg.det(jacobians(point_map, middle).mean(axis=0))) for point_map in (relative, absolute)]
    )
    return _fsl(path, (relative, absolute)[np.abs(np.log(volumes + 1e-9)).argmin()], source, grid, assumed)
