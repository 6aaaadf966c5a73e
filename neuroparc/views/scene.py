"""What every picture shares: where to cut, which seed voxel each pixel shows, and its colour.

Pictures are sampled on world axes by nearest neighbour, so a tilted or flipped grid is drawn upright, with the
subject's left on the left, and no label is made up between two others.
"""

from dataclasses import dataclass
from functools import cached_property

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Grid, Seed
from neuroparc.io.result import Result

PANEL, UNLABELLED, INK, MUTED, ALERT = "#11151c", "#4a515c", "#1c2430", "#5d6878", "#b3261e"
PROBABILITY_MAP, UNCERTAINTY_MAP = "viridis", "YlOrRd"
# Names are text, never TeX; SVG keeps them as text, and comes out the same every time.
TEXT_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroparc",
}
FAINT = 0.02  # a lower probability is left transparent, or the whole seed would hide the anatomy
BRIGHTEST = 205  # of 255: white matter must stay darker than the colours and marks over it
TINT = 0.5  # opacity of the unlabelled part of the seed
RIBBON_MM = 1.5  # a surface is sliced as a ribbon this far to either side: about the cortex's thickness
SAMPLES, MOST_SAMPLES = 100, 160  # along a scene's edge: enough to draw tilted voxels, and a bound on memory


@dataclass(frozen=True, eq=False)
class Scene:
    """An upright cube of samples around a seed, with `margin` millimetres to spare."""

    seed: Seed
    margin: float

    @cached_property
    def grid(self) -> Grid:
        """Its samples divide the voxels of an upright, isotropic seed exactly."""
        pitch, low, high = _pitch(self.seed), self.seed.xyz.min(axis=0), self.seed.xyz.max(axis=0)
        edge = (high - low).max() + pitch + 2 * self.margin
        step = max(pitch / np.ceil(SAMPLES * pitch / edge), edge / MOST_SAMPLES)
        affine = np.diag([step, step, step, 1.0])
        affine[:3, 3] = low - (pitch - step) / 2 - step * np.round((edge - (high - low + pitch)) / 2 / step)
        return Grid((int(np.ceil(edge / step)),) * 3, affine)

    @cached_property
    def rows(self) -> np.ndarray:
        """The seed row that each sample shows, or -1."""
        ijk = np.indices(self.grid.shape, np.int16).reshape(3, -1).T
        return rows_at(self.seed, self.grid.world(ijk)).reshape(self.grid.shape)

    def image(self, values: np.ndarray) -> nib.Nifti1Image:
        """(n,) values on the scene, with zero outside the seed."""
        return nib.Nifti1Image(np.append(values, 0).astype(np.float32)[self.rows], self.grid.affine)

    def anatomy(self, image: nib.Nifti1Image | None) -> np.ndarray:
        """Grey levels from 0 to 255: the image, windowed to what the scene shows of it, or else the seed itself."""
        if image is None:
            return np.where(self.rows >= 0, 80, 0).astype(np.uint8)
        from nilearn.image import resample_img

        grey = resample_img(image, self.grid.affine, self.grid.shape, interpolation="linear").get_fdata()
        low, high = np.percentile(grey[grey != 0], [0.5, 99.5]) if grey.any() else (0, 1)
        low = low if high > low else min(0, high - 1)  # a mask has one value
        return np.where(grey != 0, BRIGHTEST * np.clip((grey - low) / (high - low), 0, 1), 0).astype(np.uint8)


def rows_at(seed: Seed, xyz: np.ndarray) -> np.ndarray:
    """The seed row at each of (m, 3) positions, or -1 outside the seed."""
    if seed.on_surface:
        from scipy.spatial import KDTree

        distance, rows = KDTree(seed.xyz).query(xyz, distance_upper_bound=max(RIBBON_MM, _pitch(seed)))
        return np.where(np.isfinite(distance), rows, -1).astype(np.int32)
    corner = seed.index.min(axis=0) - 1  # a border of one empty voxel takes every position that falls outside
    box = np.full(seed.index.max(axis=0) - corner + 2, -1, np.int32)
    box[tuple((seed.index - corner).T)] = np.arange(len(seed))
    return box.ravel()[np.ravel_multi_index(tuple((seed.grid.voxel(xyz) - corner).T), box.shape, mode="clip")]


def slots(result: Result) -> np.ndarray:
    """(n,) each voxel's row of the label table counted from 1, and 0 for the background."""
    return np.searchsorted([label.index for label in result.table], result.labels, side="right") * (result.labels != 0)


def centre_of(result: Result, column: int) -> np.ndarray:
    """The voxel of one structure that is nearest to its centroid; for an empty structure, its likeliest voxel."""
    xyz = result.seed.xyz[result.labels == result.table[column].index]
    if not len(xyz):
        return result.seed.xyz[result.probabilities[:, column].argmax()]
    return xyz[np.linalg.norm(xyz - xyz.mean(axis=0), axis=1).argmin()]


def focus(result: Result) -> np.ndarray:
    """The labelled position whose three slices show the most of every structure, small ones included."""
    slot = slots(result)
    if len(result.table) == 1 or not slot.any():
        return centre_of(result, 0)
    xyz, slot = result.seed.xyz[slot > 0], slot[slot > 0]
    score = np.zeros(len(xyz))
    for plane in np.round((xyz - xyz.min(axis=0)) / _pitch(result.seed)).astype(int).T:
        counts = np.zeros((plane.max() + 1, slot.max() + 1))
        np.add.at(counts, (plane, slot), 1)
        score += np.sqrt(counts / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)[plane]
    return xyz[score.argmax()]


def is_calibrated(result: Result) -> bool:
    """False for a labelling made without a model, whose values are shares and must not be read as chances."""
    return bool(result.provenance.get("Calibrated", True))


def unit_of(seed: Seed) -> str:
    return "mm²" if seed.on_surface else "mm³"


def _pitch(seed: Seed) -> float:
    """The distance between neighbouring voxels or vertices, in millimetres."""
    return float(np.sqrt(seed.sizes.mean()) if seed.on_surface else seed.grid.spacing.min())
