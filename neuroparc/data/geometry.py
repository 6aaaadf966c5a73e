"""Where things are: voxel grids, surface meshes, and the seed that owns the order of rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

GRID_TOLERANCE = 0.01  # of a voxel, at the corners: above float32 rounding, far below any real shift
CORNERS = np.array(list(product((0, 1), repeat=3)))
# Nearly x, then y, then z. The small irrational parts break the ties of a grid rotated by exactly 45 degrees.
_WORLD_AXES = np.eye(3) + 1e-3 * np.sqrt([[0, 2, 3], [5, 0, 7], [11, 13, 0]])
_SPACES = {1: "the scanner's space", 2: "an aligned space", 3: "Talairach space", 4: "MNI space"}


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel lattice in world (RAS) millimetres, as one file stores it."""

    shape: tuple[int, ...]
    affine: np.ndarray  # (4, 4)
    code: int = 1  # NIfTI space code: 1 scanner, 2 aligned, 3 Talairach, 4 MNI, 5 another template

    def __str__(self) -> str:
        size = "x".join(f"{s:.4g}" for s in self.spacing)
        origin = ", ".join(f"{x:.6g}" for x in self.affine[:3, 3])
        return f"{'x'.join(map(str, self.shape))} voxels of {size} mm, the first at ({origin})"

    @property
    def in_template(self) -> bool:
        """Whether the header claims a template's space. "Aligned" claims nothing: nibabel writes it by default."""
        return self.code >= 3

    @property
    def space(self) -> str:
        return _SPACES.get(self.code, "a template's space")

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def centre(self) -> np.ndarray:
        return self.world((np.array(self.shape) - 1) / 2)

    def world(self, ijk: np.ndarray) -> np.ndarray:
        """Millimetre positions of (n, 3) voxel indices."""
        return ijk @ self.affine[:3, :3].T + self.affine[:3, 3]

    def voxel(self, xyz: np.ndarray) -> np.ndarray:
        """Indices of the voxels that hold (n, 3) millimetre positions; they may lie outside the grid."""
        return np.floor((xyz - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T + 0.5).astype(np.int64)

    @cached_property
    def canonical(self) -> Grid:
        """This lattice with its axes nearest to right, anterior and superior, however it was stored."""
        alignment = _WORLD_AXES @ (self.affine[:3, :3] / self.spacing)
        free, shape, reorder = [0, 1, 2], [], np.diag([0.0, 0.0, 0.0, 1.0])
        for world, row in enumerate(alignment):
            axis = free.pop(int(np.argmax(np.abs(row[free]))))
            shape.append(self.shape[axis])
            reorder[axis, world] = 1 if row[axis] > 0 else -1
            reorder[axis, 3] = 0 if row[axis] > 0 else self.shape[axis] - 1
        return Grid(tuple(shape), self.affine @ reorder, self.code)

    def matches(self, other: Grid) -> bool:
        """Whether both are one lattice, allowing flipped or permuted axes and rounding noise."""
        a, b = self.canonical, other.canonical
        corners = CORNERS * np.array(a.shape) - 0.5
        gap = np.abs(a.world(corners) - b.world(corners)).max()
        return a.shape == b.shape and bool(gap <= GRID_TOLERANCE * a.spacing.min())

    def canonical_order(self, ijk: np.ndarray) -> np.ndarray:
        """The permutation that sorts (n, 3) voxels by their indices in the canonical grid."""
        return np.lexsort(self.reindex(ijk, self.canonical).T[::-1])

    def reindex(self, ijk: np.ndarray, other: Grid) -> np.ndarray:
        """The indices in a matching grid of these voxels."""
        return other.voxel(self.world(ijk))


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangulated surface in world millimetres."""

    xyz: np.ndarray  # (n_vertices, 3)
    faces: np.ndarray  # (n_faces, 3) vertex numbers

    @cached_property
    def areas(self) -> np.ndarray:
        """Each vertex's third of its triangles, in square millimetres."""
        a, b, c = np.moveaxis(self.xyz[self.faces], 1, 0)
        thirds = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 6
        return np.bincount(self.faces.ravel(), np.repeat(thirds, 3), len(self.xyz))


@dataclass(frozen=True, eq=False)
class Seed:
    """The voxels or surface vertices to label. Every per-voxel array in neuroparc is in this order.

    The order depends on world position alone, so a result cannot depend on how its files were stored.
    Build one with `of_voxels`, `of_mask` or `of_vertices`.
    """

    space: Grid | Mesh
    index: np.ndarray  # (n, 3) voxel indices as stored in the grid, or (n,) vertex numbers
    structure: str | None = None  # the CIFTI brain structure, when the seed came from a CIFTI file

    @classmethod
    def of_voxels(cls, grid: Grid, ijk: np.ndarray, structure: str | None = None) -> Seed:
        return cls(grid, ijk[grid.canonical_order(ijk)], structure)

    @classmethod
    def of_mask(cls, grid: Grid, mask: np.ndarray) -> Seed:
        return cls.of_voxels(grid, np.argwhere(mask))

    @classmethod
    def of_vertices(cls, mesh: Mesh, vertices: np.ndarray, structure: str | None = None) -> Seed:
        return cls(mesh, np.sort(vertices), structure)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def grid(self) -> Grid:
        if not isinstance(self.space, Grid):
            raise TypeError("a surface seed has no voxel grid")
        return self.space

    @property
    def on_surface(self) -> bool:
        return isinstance(self.space, Mesh)

    @cached_property
    def xyz(self) -> np.ndarray:
        """(n, 3) world positions in millimetres."""
        return self.space.world(self.index) if isinstance(self.space, Grid) else self.space.xyz[self.index]

    @cached_property
    def sizes(self) -> np.ndarray:
        """(n,) volume of each voxel in cubic millimetres, or area of each vertex in square millimetres."""
        if isinstance(self.space, Mesh):
            return self.space.areas[self.index]
        return np.full(len(self), abs(np.linalg.det(self.space.affine[:3, :3])))

    @cached_property
    def lattice(self) -> np.ndarray:
        """(n, 3) indices along `grid.canonical`'s axes, counted from the corner of the seed's bounding box."""
        ijk = self.grid.reindex(self.index, self.grid.canonical)
        return ijk - ijk.min(axis=0)

    def rows_at(self, xyz: np.ndarray) -> np.ndarray:
        """The row of the voxel that holds each of (m, 3) positions, or -1 outside the seed."""
        grid = self.grid.canonical  # so that a point on a face goes to the same voxel however the image is stored
        box, corner = numbered_box(grid.voxel(self.xyz))
        return box.ravel()[np.ravel_multi_index(tuple((grid.voxel(xyz) - corner).T), box.shape, mode="clip")]

    def unmask(self, values: np.ndarray) -> np.ndarray:
        """Put (n, ...) values on the whole grid, as it is stored, with zero outside the seed."""
        volume = np.zeros((*self.grid.shape, *values.shape[1:]), values.dtype, order="F")
        volume[tuple(self.index.T)] = values
        return volume


def numbered_box(ijk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A box that holds each of (n, 3) voxels' rows and elsewhere -1, with a border of one voxel; and its corner."""
    corner = ijk.min(axis=0) - 1
    box = np.full(ijk.max(axis=0) - corner + 2, -1, np.int32)
    box[tuple((ijk - corner).T)] = np.arange(len(ijk))
    return box, corner
