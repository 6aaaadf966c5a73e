"""Each format is written here from its definition, or by another program, and must give the same positions."""

import shutil
import subprocess

import h5py
import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from neuroparc import InputError
from neuroparc.data.geometry import Grid
from neuroparc.io.transforms import field_grid, read_transforms
from neuroparc.method.resample import chain

LPS = np.array([-1, -1, 1])
POINTS = np.random.default_rng(0).uniform(-8, 8, (20, 3))
MATRIX = np.array([[1.02, -0.15, 0.05], [0.12, 0.95, 0.2], [-0.06, -0.18, 1.05]])
SHIFT, CENTRE = np.array([3.0, -5, 2]), np.array([10.0, 20, -7])
PULL = from_matvec(MATRIX, SHIFT)  # from the reference's RAS to the moving image's


def grid(shape, axes, degrees):
    axes = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ axes
    return Grid(shape, from_matvec(axes, [2, -1, 3] - axes @ shape / 2))


NEUROLOGICAL = grid((14, 16, 12), np.diag([3, 2.5, 4]), [5, -10, 15])
RADIOLOGICAL = grid((18, 13, 15), np.array([[-2, 0, 0], [0, 0, 3], [0, -3.5, 0]]), [-8, 4, 0])
PAIRS = pytest.mark.parametrize(("moving", "reference"), [(NEUROLOGICAL, RADIOLOGICAL), (RADIOLOGICAL, NEUROLOGICAL)])


def in_old_space(*files, start=NEUROLOGICAL, reference=RADIOLOGICAL, moving=()):
    return chain([step.point_map for step in read_transforms(files, start, reference, moving)])(POINTS)


def numbers(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def itk_text(path, *parts):
    lines = [
        f"#Transform {n}\nTransform: {kind}_double_3_3\n"
        + (f"Parameters: {numbers(values[0])}\nFixedParameters: {numbers(values[1])}\n" if values else "")
        for n, (kind, *values) in enumerate(parts)
    ]
    path.write_text("#Insight Transform File V1.0\n" + "".join(lines))
    return path


def itk_hdf5(path, *parts):
    with h5py.File(path, "w") as content:
        for n, (kind, *values) in enumerate(parts):
            group = content.create_group(f"TransformGroup/{n}")
            group["TransformType"] = [f"{kind}_double_3_3".encode()]
            group.update(zip(("TransformParameters", "TransformFixedParameters"), values, strict=False))
    return path


def itk_matlab(path, part):
    savemat(path, {f"{part[0]}_float_3_3": np.c_[part[1]], "fixed": np.c_[part[2]]}, format="4", appendmat=False)
    return path


def by_itk(matrix, xyz=POINTS):
    return ((xyz * LPS - CENTRE) @ matrix.T + CENTRE + SHIFT) * LPS


def turn(axis, angle):
    return Rotation.from_rotvec(angle * np.array(axis)).as_matrix()


def voxel_centres(grid):
    return apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def save(path, values, grid, intent=0):
    image = nib.Nifti1Image(values.astype(np.float32), grid.affine)
    image.header["intent_code"] = intent
    image.to_filename(path)
    return path


def to_fsl(grid):
    """World to FSL coordinates: voxel indices times voxel sizes, with i reversed in a neurological image."""
    flip = from_matvec(np.diag([-1, 1, 1]), [grid.shape[0] - 1, 0, 0]) if np.linalg.det(grid.affine) > 0 else np.eye(4)
    return np.diag([*grid.spacing, 1]) @ flip @ inv(grid.affine)


AFFINE = ("AffineTransform", np.r_[MATRIX.ravel(), SHIFT], CENTRE)
X, Y, Z = turn([1, 0, 0], 0.1), turn([0, 1, 0], 0.2), turn([0, 0, 1], 0.3)
VERSOR = np.sin(0.2) * np.array([0.6, 0, 0.8])


@pytest.mark.parametrize(("write", "ending"), [(itk_text, "tfm"), (itk_hdf5, "h5"), (itk_matlab, "mat")])
@pytest.mark.parametrize(
    ("part", "matrix"),
    [
        (AFFINE, MATRIX),
        (("Euler3DTransform", np.r_[0.1, 0.2, 0.3, SHIFT], np.r_[CENTRE, 0]), Z @ X @ Y),
        (("Euler3DTransform", np.r_[0.1, 0.2, 0.3, SHIFT], np.r_[CENTRE, 1]), Z @ Y @ X),
        (("VersorRigid3DTransform", np.r_[VERSOR, SHIFT], CENTRE), turn([0.6, 0, 0.8], 0.4)),
        (("Similarity3DTransform", np.r_[VERSOR, SHIFT, 1.1], CENTRE), 1.1 * turn([0.6, 0, 0.8], 0.4)),
    ],
)
def test_itk_matrices(tmp_path, write, ending, part, matrix):
    path = write(tmp_path / f"t.{ending}", part)
    assert_allclose(in_old_space(path), by_itk(matrix), atol=1e-5)
    assert_allclose(in_old_space(path, f"[{path},1]"), POINTS, atol=1e-5)


@pytest.mark.parametrize("write", [itk_text, itk_hdf5])
def test_an_ants_composite_equals_its_warp_and_then_its_affine(tmp_path, write):
    field, xyz = RADIOLOGICAL, voxel_centres(RADIOLOGICAL)
    shifts = (apply_affine(PULL, xyz) - xyz) * LPS
    axes = LPS[:, None] * field.affine[:3, :3] / field.spacing
    geometry = np.r_[field.shape, field.affine[:3, 3] * LPS, field.spacing, axes.ravel()]
    warp = ("DisplacementFieldTransform", shifts.transpose(2, 1, 0, 3).ravel(), geometry)
    composite = write(tmp_path / "composite", ("CompositeTransform",), AFFINE, warp)
    apart = save(tmp_path / "w.nii.gz", shifts[..., None, :], field, 1007), itk_matlab(tmp_path / "a.mat", AFFINE)
    expected = by_itk(MATRIX, apply_affine(PULL, POINTS))
    assert_allclose(in_old_space(composite), expected, atol=1e-4)
    assert_allclose(in_old_space(*apart), expected, atol=1e-4)
    assert field_grid(apart[0]).matches(field) and field_grid(apart[1]) is None
    assert write is itk_text or field_grid(composite).matches(field)


@PAIRS
def test_flirt_matrices_and_fnirt_fields(tmp_path, moving, reference):
    matrix = to_fsl(reference) @ inv(PULL) @ inv(to_fsl(moving))
    np.savetxt(tmp_path / "flirt.mat", matrix)
    np.savetxt(tmp_path / "inverse.mat", inv(matrix))
    absolute = apply_affine(to_fsl(moving) @ PULL, voxel_centres(reference))
    relative = absolute - apply_affine(to_fsl(reference), voxel_centres(reference))
    fields = save(tmp_path / "abs.nii", absolute, reference), save(tmp_path / "rel.nii", relative, reference, 2006)
    cropped = Grid((5, 5, 5), moving.affine)
    for file in (tmp_path / "flirt.mat", f"[{tmp_path / 'inverse.mat'},1]", *fields):
        for given in ({"start": moving}, {"start": cropped, "moving": [moving]}):
            assert_allclose(in_old_space(file, reference=reference, **given), apply_affine(PULL, POINTS), atol=1e-4)


def test_a_fnirt_field_after_a_flirt_matrix_needs_both_moving_images(tmp_path):
    t1, premat = grid((30, 28, 26), np.diag([-1.5, 2, 2]), [0, 5, 0]), from_matvec(Z, [1, 2, -3])
    np.savetxt(tmp_path / "premat", to_fsl(t1) @ inv(premat) @ inv(to_fsl(NEUROLOGICAL)))
    field = save(tmp_path / "w.nii", apply_affine(to_fsl(t1) @ PULL, voxel_centres(RADIOLOGICAL)), RADIOLOGICAL)
    found = in_old_space(field, tmp_path / "premat", moving=[t1, NEUROLOGICAL])
    assert_allclose(found, apply_affine(premat @ PULL, POINTS), atol=1e-4)
    with pytest.raises(InputError, match="once for each"):
        in_old_space(field, tmp_path / "premat", moving=[NEUROLOGICAL])


def test_fsl_needs_the_moving_image_of_a_cropped_seed(tmp_path):
    head = grid((110, 110, 70), 2 * np.eye(3), [0, 0, 0])
    np.savetxt(tmp_path / "flirt.mat", np.eye(4))
    with pytest.raises(InputError, match="with --moving"):
        in_old_space(tmp_path / "flirt.mat", start=grid((18, 24, 17), 2 * np.eye(3), [0, 0, 0]), reference=head)


@pytest.mark.skipif(not shutil.which("wb_command"), reason="Workbench is not installed")
@PAIRS
def test_files_that_workbench_wrote(tmp_path, moving, reference):
    xyz = voxel_centres(reference)
    save(tmp_path / "world.nii", apply_affine(PULL, xyz) - xyz, reference)
    save(tmp_path / "moving.nii", np.zeros(moving.shape), moving)
    np.savetxt(tmp_path / "world.txt", inv(PULL), fmt="%.8f")
    for arguments in (
        "-convert-warpfield -from-world world.nii -to-itk itk.nii -to-fnirt fnirt.nii moving.nii",
        "-convert-affine -from-world world.txt -to-itk itk.txt -to-flirt flirt.mat moving.nii world.nii",
    ):
        subprocess.run(["wb_command", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    for name in ("itk.nii", "fnirt.nii", "itk.txt", "flirt.mat"):
        assert_allclose(
            in_old_space(tmp_path / name, start=moving, reference=reference), apply_affine(PULL, POINTS), atol=2e-3
        )


@pytest.mark.skipif(not shutil.which("transformconvert"), reason="MRtrix3 is not installed")
def test_a_matrix_that_mrtrix_wrote(tmp_path):
    itk_text(tmp_path / "itk.txt", AFFINE)
    subprocess.run(["transformconvert", "-quiet", "itk.txt", "itk_import", "mrtrix.txt"], cwd=tmp_path, check=True)
    assert_allclose(in_old_space(tmp_path / "mrtrix.txt"), by_itk(MATRIX), atol=1e-4)


@pytest.mark.parametrize("kind", [0, 1], ids=["voxel to voxel", "RAS to RAS"])
def test_lta(tmp_path, kind):
    matrix = inv(PULL) if kind else inv(RADIOLOGICAL.affine) @ inv(PULL) @ NEUROLOGICAL.affine
    lines = ["# transform file", f"type      = {kind} # comment", "nxforms   = 1", "mean      = 0 0 0", "sigma     = 1"]
    lines += ["1 4 4", *map(numbers, matrix)]
    for end, one in (("src", NEUROLOGICAL), ("dst", RADIOLOGICAL)):
        axes = one.affine[:3, :3] / one.spacing
        lines += [f"{end} volume info", "valid = 1  # volume info valid", "filename = My Scans/T1.mgz"]
        lines += [f"volume = {numbers(one.shape)}", f"voxelsize = {numbers(one.spacing)}"]
        lines += [f"{name}ras   = {numbers(axis)}" for name, axis in zip("xyz", axes.T, strict=True)]
        lines += [f"cras   = {numbers(one.world(np.array(one.shape) / 2))}"]
    (tmp_path / "t.lta").write_text("\n".join([*lines, "subject 01", "fscale 0.15"]))
    assert_allclose(in_old_space(tmp_path / "t.lta"), apply_affine(PULL, POINTS), atol=1e-3)
    (step,) = read_transforms([tmp_path / "t.lta"], NEUROLOGICAL, RADIOLOGICAL)
    assert step.source.matches(NEUROLOGICAL) and step.target.matches(RADIOLOGICAL)


def test_other_files_are_refused_with_the_cause(tmp_path):
    zeros = np.zeros((*RADIOLOGICAL.shape, 3))
    (tmp_path / "words.txt").write_text("no numbers")
    np.savetxt(tmp_path / "flat.mat", np.diag([1, 1, 0, 1]))
    for file, message in [
        (itk_text(tmp_path / "a.txt", ("ScaleVersor3DTransform", np.ones(12), CENTRE)), "ScaleVersor3DTransform"),
        (itk_text(tmp_path / "b.txt", AFFINE, AFFINE), "2 separate transforms"),
        (save(tmp_path / "coef.nii", zeros, RADIOLOGICAL, 2007), "fnirtfileutils"),
        (save(tmp_path / "T1.nii", zeros[..., 0], RADIOLOGICAL), "no displacement field"),
        (f"[{save(tmp_path / 'w.nii', zeros[..., None, :], RADIOLOGICAL)},1]", "not inverted"),
        (tmp_path / "flat.mat", "not an invertible"),
        (tmp_path / "words.txt", "not a transform"),
        (tmp_path / "absent.mat", "no such file"),
    ]:
        with pytest.raises(InputError, match=message):
            in_old_space(file)
