"""Writes one subject the way other programs do, with nibabel and plain loops: none of the package's own code."""

import gzip
from dataclasses import dataclass, replace
from itertools import permutations, product

import nibabel as nib
import numpy as np
from hypothesis import strategies as st
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, ScalarAxis, SeriesAxis
from scipy.spatial.transform import Rotation

THALAMUS = "CIFTI_STRUCTURE_THALAMUS_LEFT"
OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", (12, -7, 20), degrees=True).as_matrix() * (1.5, 2.0, 2.5), (-21.3, -30.1, -2.7)
)
ORIENTATIONS = [np.column_stack(pair) for pair in product(permutations(range(3)), product((1, -1), repeat=3))]


def save(path, data, affine=OBLIQUE, dtype=None, kind=nib.Nifti1Image, endian="<"):
    data = np.asarray(data, np.uint8 if data.dtype == bool else data.dtype)
    image = kind(data, affine, kind.header_class(endianness=endian), dtype=dtype or data.dtype)
    image.set_sform(affine, 1)
    image.set_qform(affine, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


def edit_header(path, **fields):
    """Change fields of an uncompressed NIfTI in place, with no consistency check."""
    content = path.read_bytes()
    kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(content) else nib.Nifti1Header
    header = kind(content[: kind.sizeof_hdr], check=False)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[kind.sizeof_hdr :])
    return path


def fsl_voxels(mask, affine):
    nx, ny, nz = mask.shape
    across = range(nx - 1, -1, -1) if np.linalg.det(affine) > 0 else range(nx)
    return np.array([(i, j, k) for k in range(nz) for j in range(ny) for i in across if mask[i, j, k]])


def at_world(image, xyz):
    """What an image holds at these millimetre positions."""
    ijk = nib.affines.apply_affine(np.linalg.inv(image.affine), xyz)
    np.testing.assert_allclose(ijk, np.rint(ijk), atol=2e-3)
    return np.asarray(image.dataobj)[tuple(np.rint(ijk).astype(int).T)]


def save_cifti(path, data, axes, intent=None):
    image = nib.Cifti2Image(np.asarray(data, np.float32), axes)
    image.to_filename(path)
    return path if intent is None else edit_header(path, intent_code=intent)


def parcels(names):
    cortex = [BrainModelAxis.from_surface([number], len(names), "cortex_left") for number in range(len(names))]
    return ParcelsAxis.from_brain_models(list(zip(names, cortex, strict=True)))


def sheet(path, side=6, structure="CortexLeft"):
    """A flat GIFTI mesh of side x side vertices, 2 mm apart."""
    xyz = np.array([(-40, 2 * a, 2 * b) for a in range(side) for b in range(side)], np.float32)
    corners = [a * side + b for a in range(side - 1) for b in range(side - 1)]
    faces = [face for c in corners for face in ((c, c + 1, c + side), (c + 1, c + side + 1, c + side))]
    arrays = [nib.gifti.GiftiDataArray(xyz, "pointset"), nib.gifti.GiftiDataArray(np.int32(faces), "triangle")]
    arrays[0].meta["AnatomicalStructurePrimary"] = structure
    nib.GiftiImage(darrays=arrays).to_filename(path)
    return path


@dataclass(frozen=True)
class Storage:
    orientation: int = 0
    margins: tuple = ((0, 0),) * 3
    dtype: str = "f4"
    slope: float = 1.0
    inter: float = 0.0
    endian: str = "<"
    ending: str = ".nii.gz"
    kind: type = nib.Nifti1Image


storages = st.builds(
    Storage,
    orientation=st.integers(0, 47),
    margins=st.tuples(*[st.tuples(st.integers(0, 3), st.integers(0, 3))] * 3),
    dtype=st.sampled_from(["f4", "f8", "i4", "u4", "i8"]) | st.just("i2"),
    slope=st.sampled_from([1.0, 0.5]),
    inter=st.sampled_from([0.0, -7.0]),
    endian=st.sampled_from("<>"),
    ending=st.sampled_from([".nii.gz", ".nii"]),
    kind=st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
)


@dataclass(frozen=True)
class Sample:
    """A mask and whole counts on its grid. Each writer returns (profiles, seed, targets)."""

    mask: np.ndarray
    counts: np.ndarray
    names: tuple
    affine: np.ndarray
    storage: Storage = Storage()

    @classmethod
    def random(cls, seed=0, n_targets=4, affine=OBLIQUE):
        rng = np.random.default_rng(seed)
        mask = rng.random((4, 5, 6)) < 0.6
        counts = rng.integers(0, 200, (*mask.shape, n_targets)) * (rng.random((*mask.shape, n_targets)) < 0.8)
        return cls(mask, counts * mask[..., None], ("M1", "S1", "10", "9", "V1", "A1")[:n_targets], affine)

    def stored(self, storage):
        """The same subject in another field of view and axis order."""
        affine = self.affine @ nib.affines.from_matvec(np.eye(3), [-low for low, _ in storage.margins])
        mask, counts = np.pad(self.mask, storage.margins), np.pad(self.counts, (*storage.margins, (0, 0)))
        turn = ORIENTATIONS[storage.orientation]
        affine = affine @ nib.orientations.inv_ornt_aff(turn, mask.shape)
        mask, counts = (nib.apply_orientation(data, turn) for data in (mask, counts))
        return replace(self, mask=mask, counts=counts, affine=affine, storage=storage)

    def expected(self, xyz, names):
        values = at_world(nib.Nifti1Image(self.counts.astype(float), self.affine), xyz)
        return values[:, [self.names.index(name) for name in names]]

    def volume(self, stem, data):
        how = self.storage
        path = stem.with_name(stem.name + ".nii")
        save(path, ((data - how.inter) / how.slope).astype(how.dtype), self.affine, None, how.kind, how.endian)
        edit_header(path, scl_slope=how.slope, scl_inter=how.inter)
        if how.ending == ".nii":
            return path
        packed = path.with_name(path.name + ".gz")
        packed.write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
        return packed

    def seed(self, folder):
        return self.volume(folder / "seed", self.mask)

    def table(self, folder):
        (folder / "targets.tsv").write_text("name\n" + "\n".join(self.names))
        return folder / "targets.tsv"

    def stack(self, folder):
        return self.volume(folder / "stack", self.counts), self.seed(folder), self.table(folder)

    def seeds_to(self, folder):
        for column, name in enumerate(self.names):
            self.volume(folder / "run" / f"seeds_to_{name}", self.counts[..., column])
        return folder / "run", self.seed(folder), None

    def halves(self, folder):
        """Two overlapping masks that make up the seed, and their list."""
        order = np.cumsum(self.mask).reshape(self.mask.shape) / self.mask.sum()
        masks = [self.mask & (order > 0.4), self.mask & (order < 0.6)]
        for number, mask in enumerate(masks):
            self.volume(folder / f"part{number}", mask)
        (folder / "seeds.txt").write_text(f"part0{self.storage.ending}\npart1\n")
        return masks, folder / "seeds.txt"

    def seed_list(self, folder):
        masks, seeds = self.halves(folder)
        for (number, mask), (column, name) in product(enumerate(masks), enumerate(self.names)):
            self.volume(folder / "run" / f"seeds_{number}_to_{name}", self.counts[..., column] * mask)
        return folder / "run", seeds, None

    def text(self, folder, masks=None, seed=None):
        seed = seed or self.seed(folder)
        rows = [self.counts[tuple(fsl_voxels(mask, self.affine).T)] for mask in masks or [self.mask]]
        np.savetxt(folder / "matrix_seeds_to_all_targets", np.vstack(rows), "%g", "  ", "  \n")
        (folder / "list.txt").write_text("".join(f"rois/left/{name}.nii.gz\n" for name in self.names))
        return folder, seed, folder / "list.txt"

    def text_of_seed_list(self, folder):
        return self.text(folder, *self.halves(folder))

    def mgz(self, folder):
        """The seed is label 10 of a segmentation; read it with seed_value=10."""
        nib.MGHImage(np.where(self.mask, 10, 49).astype(np.int32), self.affine).to_filename(folder / "aseg.mgz")
        nib.MGHImage(self.counts.astype(np.float32), self.affine).to_filename(folder / "stack.mgz")
        return folder / "stack.mgz", folder / "aseg.mgz", self.table(folder)

    def rows(self):
        """A brain-model axis of the seed in an arbitrary order, and the counts in that order."""
        axis = BrainModelAxis.from_mask(self.mask, THALAMUS, self.affine)
        axis = axis[np.random.default_rng(0).permutation(len(axis))]
        return axis, self.counts[tuple(axis.voxel.T)]

    def dscalar(self, folder):
        axis, values = self.rows()
        return save_cifti(folder / "a.dscalar.nii", values.T, (ScalarAxis(self.names), axis)), None, None

    def dtseries(self, folder):
        axis, values = self.rows()
        path = save_cifti(folder / "a.dtseries.nii", values.T, (SeriesAxis(0, 1, len(self.names)), axis))
        return path, self.seed(folder), self.table(folder)

    def dpconn(self, folder):
        axis, values = self.rows()
        return save_cifti(folder / "a.dpconn.nii", values.T, (parcels(self.names), axis)), self.seed(folder), None

    def pdconn(self, folder):
        axis, values = self.rows()
        return save_cifti(folder / "a.pdconn.nii", values, (axis, parcels(self.names))), None, None

    def sites(self, folder):
        """Each target as one voxel of a coarse grid, stored this sample's way, with an atlas that names them."""
        numbers = np.zeros((3, 7, 6), np.int16)
        numbers.flat[: len(self.names)] = np.arange(len(self.names)) + 1
        grid = Sample(numbers, numbers[..., None], (), nib.affines.from_matvec(6 * np.eye(3), (-50, -40, 0)))
        save(folder / "regions.nii.gz", numbers, grid.affine)
        lines = [f"{number + 1}\t{name}\n" for number, name in enumerate(self.names)]
        (folder / "regions.tsv").write_text("index\tname\n" + "".join(lines))
        return grid.stored(Storage(self.storage.orientation))

    def matrix2(self, folder):
        grid, run = self.sites(folder), folder / "run"
        rows, columns = fsl_voxels(self.mask, self.affine), fsl_voxels(grid.mask, grid.affine)
        values = self.counts[tuple(rows.T)][:, grid.mask[tuple(columns.T)] - 1]
        lookup = np.zeros(grid.mask.shape, np.int32)
        lookup[tuple(columns.T)] = np.arange(len(columns)) + 1
        save(run / "lookup_tractspace_fdt_matrix2.nii.gz", lookup, grid.affine)
        np.savetxt(run / "tract_space_coords_for_fdt_matrix2", columns, "%d", "  ")
        np.savetxt(run / "coords_for_fdt_matrix2", [(*v, 0, n + 1) for n, v in enumerate(rows)], "%d", "  ")
        lines = [f"{r + 1}  {c + 1}  {values[r, c]:g}\n" for c, r in np.argwhere(values.T)]
        (run / "fdt_matrix2.dot").write_text("".join(lines) + f"{len(rows)}  {len(columns)}  0\n")
        return run, self.seed(folder), None

    def dconn(self, folder, transpose=False):
        grid, (axis, values) = self.sites(folder), self.rows()
        columns = BrainModelAxis.from_mask(grid.mask, "other", grid.affine)
        values = values[:, grid.mask[tuple(columns.voxel.T)] - 1]
        data, axes = (values.T, (columns, axis)) if transpose else (values, (axis, columns))
        return save_cifti(folder / "a.dconn.nii", data, axes), None, None

    def dconn_transposed(self, folder):
        return self.dconn(folder, transpose=True)

    def write(self, form, folder):
        """(profiles, keyword arguments), as `neuroparc.parcellate` takes them; dense columns are pooled."""
        profiles, seed, targets = getattr(self, form)(folder)
        options = {"seed_value": 10} if form == "mgz" else {}
        if (folder / "regions.nii.gz").exists():
            options["target_atlas"] = folder / "regions.nii.gz"
        return profiles, {"seed": seed, "targets": targets, **options}


FORMS = (
    *("stack", "seeds_to", "seed_list", "text", "text_of_seed_list", "mgz", "matrix2"),
    *("dscalar", "dtseries", "dpconn", "pdconn", "dconn", "dconn_transposed"),
)
