"""A schematic head: a FreeSurfer-coded segmentation, diffusion scans of it, and the true zones of its thalami.

Fibres fan out in straight lines from a focus just below and medial to each thalamus. The cortex is divided by its
direction from that focus, so a thalamic voxel's true zone is that of the cortex which its fibres reach. The corpus
callosum and a front-to-back bundle cross the fan, and the fibres of the motor zone continue down to the other side's
cerebellum. Positions are for the right hemisphere, in millimetres from the point between the thalami.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree

from neuroparc.connectivity.diffusion.fibres import half_sphere
from neuroparc.connectivity.diffusion.images import apply, blur
from neuroparc.data.geometry import Grid
from neuroparc.io.files import AnyPath
from neuroparc.io.freesurfer import THALAMI, region_of, regions
from neuroparc.io.gradients import fsl_axes
from neuroparc.io.tables import write_table
from neuroparc.simulation.anatomy import random_field

ZONES = ("prefrontal", "premotor", "motor", "sensory", "parietal", "occipital", "temporal")
_GRID = Grid((76, 94, 70), nib.affines.from_matvec(2 * np.eye(3), (-75, -111, -59)))
_BETWEEN_THALAMI = np.array([0.0, -18.0, 6.0])  # about where it is in MNI space
_FOCUS = np.array([5.0, -4.0, -7.0])
_THALAMUS = np.array([[0.88, 0.47, 0], [-0.47, 0.88, 0.12], [0.05, -0.1, 1]]) / np.array([[9.5], [19], [9.5]])
# Right hemisphere's code -> centre and semi-axes. Later ones are drawn over earlier ones.
_DEEP = {
    47: ((22, -44, -40), (27, 23, 17)),
    46: ((15, -34, -37), (13, 13, 8)),
    16: ((0, -13, -36), (13, 13, 24)),
    60: ((8, -1, -13), (11, 13, 8)),
    2035: ((36, 16, -5), (3.5, 20, 12)),
    53: ((25, -5, -19), (6, 19, 6)),
    54: ((22, 15, -25), (6, 6, 6)),
    51: ((26, 17, -4), (5.5, 15, 10)),
    52: ((19, 14, -6), (3.5, 8, 5)),
    50: ((13, 26, 4), (5, 13, 9)),
    58: ((8, 28, -12), (4, 5, 4)),
    43: ((6, 3, 14), (5, 30, 4.5)),
    14: ((0, 3, -3), (2, 14, 8)),
    15: ((0, -27, -36), (4, 4, 7)),
}
# DKT region -> points in it. Cortex belongs to the point that lies in the nearest direction from the focus.
_CORTEX = {
    "superiorfrontal": ((10, 70, 20), (12, 50, 45), (14, 28, 56)),
    "rostralmiddlefrontal": ((30, 68, 8), (36, 52, 28)),
    "lateralorbitofrontal": ((22, 52, -24),),
    "medialorbitofrontal": ((5, 56, -22),),
    "rostralanteriorcingulate": ((4, 54, -2),),
    "parsorbitalis": ((41, 51, -15),),
    "parstriangularis": ((46, 46, 2),),
    "parsopercularis": ((50, 30, 10),),
    "caudalmiddlefrontal": ((38, 29, 41),),
    "precentral": ((22, 3, 60), (40, 8, 46), (56, 15, 20)),
    "paracentral": ((6, -7, 58),),
    "postcentral": ((28, -14, 58), (46, -7, 42), (60, -1, 20)),
    "superiorparietal": ((24, -32, 54), (22, -54, 42)),
    "supramarginal": ((54, -21, 30),),
    "inferiorparietal": ((44, -36, 36),),
    "precuneus": ((6, -42, 40),),
    "cuneus": ((8, -68, 20),),
    "pericalcarine": ((8, -70, 0),),
    "lateraloccipital": ((40, -56, 16), (44, -54, -6)),
    "lingual": ((14, -52, -14),),
    "transversetemporal": ((56, -4, 2),),
    "superiortemporal": ((52, 16, -16), (60, -22, 6)),
    "middletemporal": ((60, -4, -18), (60, -28, -6)),
    "inferiortemporal": ((50, -8, -34),),
    "fusiform": ((36, -30, -25),),
    "parahippocampal": ((22, -12, -26),),
    "entorhinal": ((20, 14, -38),),
}
# Radius, and points along the bundle.
_CEREBELLAR = (
    5.0,
    ((12, -2, 6), (12, -1, -2), (10, -1, -11), (4, -5, -19), (-3, -13, -27), (-10, -25, -34), (-17, -38, -38)),
)
_LONGITUDINAL = (7.0, ((30, 50, 8), (35, 22, 22), (36, -14, 26), (37, -38, 12), (44, -30, -12)))
# Tissue -> b = 0 intensity, mean diffusivity in µm²/ms, and the share of the signal that comes from fibres.
_TISSUES = {
    "outside": (0.0, 3.0, 0.0),
    "fluid": (2.6, 3.0, 0.0),
    "white": (1.0, 0.75, 0.8),
    "stem": (1.0, 0.75, 0.7),
    "deep": (1.1, 0.75, 0.5),
    "grey": (1.25, 0.8, 0.25),
    "cortex": (1.5, 0.9, 0.15),
    "cerebellum": (1.45, 0.8, 0.1),
}
_ALONG, _ACROSS = 1.7, 0.3  # a fibre's diffusivities


@dataclass(frozen=True)
class Protocol:
    """How a head is scanned, at b = 1000."""

    voxel_size: float
    directions: int
    snr: float  # of white matter in the b = 0 image


PROTOCOLS = {"hq": Protocol(2.5, 30, 40), "lq": Protocol(3.0, 12, 18)}


@dataclass(frozen=True, eq=False)
class Acquisition:
    """A diffusion image with FSL's gradient table."""

    image: Any
    bvals: np.ndarray  # (n_volumes,)
    bvecs: np.ndarray  # (3, n_volumes)

    def save(self, stem: AnyPath) -> Path:
        """Write stem.nii.gz, stem.bval and stem.bvec, and give the first."""
        self.image.to_filename(f"{stem}.nii.gz")
        np.savetxt(f"{stem}.bval", self.bvals[None], fmt="%g")
        np.savetxt(f"{stem}.bvec", self.bvecs, fmt="%.6f")
        return Path(f"{stem}.nii.gz")


def _depth(points: np.ndarray, centre: tuple[float, ...], semi_axes: tuple[float, ...]) -> np.ndarray:
    """Roughly how many millimetres inside an ellipsoid each point lies."""
    scaled = (points - np.array(centre, np.float32)) / np.array(semi_axes, np.float32)
    return (1 - np.sqrt(np.einsum("ij,ij->i", scaled, scaled))) * min(semi_axes)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _tube(points: np.ndarray, radius: float, course: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """(n, 3) a bundle's direction at each point, with a length that falls from 1 on its axis to 0 outside it."""
    curve, along = make_interp_spline(np.linspace(0, 1, len(course)), course), np.linspace(0, 1, 60)
    distance, nearest = KDTree(curve(along)).query(points, distance_upper_bound=1.3 * radius)
    weight = np.clip(2 * (1.3 - distance / radius), 0, 1)
    return _unit(curve(along, 1))[nearest % len(along)] * weight[:, None]


def _code(name: str) -> int:
    return next(code for code, region in regions().items() if region.name == name)


def _on_left(code: int) -> int:
    return code and _code(regions()[code].name.replace("Right", "Left").replace("-rh-", "-lh-"))


def _cortical_codes(points: np.ndarray, focus: np.ndarray) -> np.ndarray:
    """The code of the right hemisphere's cortex that lies in each point's direction from the focus."""
    codes = np.array([_code(f"ctx-rh-{name}") for name, places in _CORTEX.items() for _ in places])
    directions = _unit(np.concatenate(list(_CORTEX.values())) - _FOCUS)
    return codes[((points - focus) @ directions.T).argmax(axis=1)]


def _anatomy(points: np.ndarray, folds: np.ndarray, focus: np.ndarray) -> np.ndarray:
    """The right hemisphere's code at each point. Sulci run where `folds` is near zero."""
    x, y, z = points.T
    upper = np.minimum(_depth(points, (0, -1, 6), (67, 85, 60)), z + 26)
    depth = np.maximum(upper, _depth(points, (41, -2, -20), (23, 44, 22)))
    medial = (x < 6) & (np.hypot((y - 4) / 42, (z + 2) / 27) > 1)
    cortex = (depth > 0) & ((depth < 4) | medial | ((depth < 22) & (np.abs(folds) < 0.45)))
    codes = np.where(depth > 0, 41, 0)
    codes[cortex] = _cortical_codes(points[cortex], focus)
    cingulate = medial & (z > 5) & (np.hypot((y - 4) / 42, (z + 2) / 27) < 1.4)
    codes[cingulate] = np.array([2010, 2023, 2002])[np.digitize(y[cingulate], (-20, 16))]
    codes[medial & (x < 1.2)] = 0
    for code, (centre, semi_axes) in _DEEP.items():
        codes[_depth(points, centre, semi_axes) > 0] = code
    codes[(np.linalg.norm((points - (11.5, 0, 0)) @ _THALAMUS.T, axis=1) < 1) & (x > 2)] = THALAMI[1]
    return codes


class Head:
    """One simulated person. The same `seed` gives the same head, and the same noise in its scans."""

    def __init__(self, seed: int = 0) -> None:
        self._seed, rng = seed, np.random.default_rng([seed, 0])
        xyz = _GRID.world(np.indices(_GRID.shape).reshape(3, -1).T) - _BETWEEN_THALAMI
        (near,) = np.nonzero(_depth(xyz, (0, 0, 0), (80, 96, 78)) > 0)
        xyz = xyz[near].astype(np.float32)
        # Where each voxel lies in the standard head. The warp is too gentle to turn fibres by more than a few degrees.
        points = xyz * rng.uniform(0.98, 1.08, 3) + 1.2 * random_field(rng, 3, 40.0)(xyz)
        folds = random_field(rng, 1, 0.11)(_unit(xyz - _FOCUS * (0, 1, 1)))[:, 0]  # so gyri run along the fibres
        codes, zones, bundles = np.zeros(len(xyz), np.int16), np.zeros(len(xyz), np.uint8), np.zeros((3, len(xyz), 3))
        for sign in (-1, 1):
            mirror, focus = np.array([sign, 1, 1]), _FOCUS + rng.normal(size=3) * (0.5, 1.5, 0.8)
            (own,) = np.nonzero((points[:, 0] > 0) == (sign > 0))
            here = points[own] * mirror
            found = _anatomy(here, folds[own], focus)
            reached = _cortical_codes(here[found == THALAMI[1]], focus)
            zones[own[found == THALAMI[1]]] = [ZONES.index(regions()[code].zone) + 1 for code in reached]
            present, which = np.unique(found, return_inverse=True)
            codes[own] = found if sign > 0 else np.array(list(map(_on_left, present.tolist())))[which]
            fan = np.where(np.isin(found, (16, 46, 47, 60))[:, None], (0, 0.3, 0), _unit(here - focus))
            callosal = (here[:, 0] < 14) & (found == 41) & (np.hypot((here[:, 1] - 4) / 42, (here[:, 2] + 2) / 27) < 1)
            fan[callosal & (here[:, 0] < 7)] = (1, 0, 0)
            bundles[0, own] = fan * mirror
            bundles[1, own] += 0.8 * _tube(here, *_LONGITUDINAL) * mirror
            bundles[1 + (sign > 0)] += 1.5 * _tube(points * mirror, *_CEREBELLAR) * mirror
        self._brain, self._bundles = near[codes > 0], bundles[:, codes > 0]
        self._codes, self._zones = np.zeros(_GRID.shape, np.int16), np.zeros(_GRID.shape, np.uint8)
        self._codes.flat[near], self._zones.flat[near] = codes, zones

    @property
    def segmentation(self) -> Any:
        """An image of FreeSurfer's codes, with DKT's cortical regions, at 2 mm."""
        return nib.Nifti1Image(self._codes.copy(), _GRID.affine)

    @property
    def zones(self) -> Any:
        """An image of both thalami's true zones, numbered from 1 in the order of `ZONES`."""
        return nib.Nifti1Image(self._zones.copy(), _GRID.affine)

    def scan(self, protocol: Protocol, transform: np.ndarray | None = None) -> Acquisition:
        """Scan the head, with coil bias and Rician noise. A rigid (4, 4) `transform` moves it in the scanner first."""
        rng = np.random.default_rng([self._seed, protocol.directions])
        size, transform = protocol.voxel_size, np.eye(4) if transform is None else transform
        shape = tuple(int(extent / size) for extent in (168, 204, 156))
        axes, middle = np.diag([-size, size, size]), apply(transform, _BETWEEN_THALAMI)
        grid = Grid(shape, nib.affines.from_matvec(axes, middle - axes @ (np.array(shape) - 1) / 2))
        to_head = np.linalg.inv(transform @ _GRID.affine) @ grid.affine

        present, which = np.unique(self._codes.flat[self._brain], return_inverse=True)
        b0, diffusivity, share = np.array([_TISSUES[region_of(code).tissue] for code in present.tolist()])[which].T
        weights = np.linalg.norm(self._bundles, axis=2)
        weights = (share * weights / weights.sum(axis=0)).astype(np.float32)
        fibres = np.stack([_unit(bundle) for bundle in self._bundles]).astype(np.float32)
        fluid = ndimage.binary_dilation(self._codes > 0).astype(np.float32) * _TISSUES["fluid"][0]
        offsets = np.indices(shape).T * size / 80 - np.array(shape) * size / 160
        bias = (0.8 + 0.3 * np.square(offsets).sum(axis=-1) + 0.1 * offsets[..., 1]).T

        vectors = np.vstack([np.zeros(3), half_sphere(protocol.directions)])
        data = np.empty((*shape, len(vectors)), np.int16, order="F")
        for number, vector in enumerate(vectors):
            b = float(vector.any())  # in ms/µm²
            cosines = fibres @ (vector @ transform[:3, :3]).astype(np.float32)
            within = (weights * np.exp(-b * (_ACROSS + (_ALONG - _ACROSS) * cosines**2))).sum(axis=0)
            volume = fluid * np.float32(np.exp(-b * _TISSUES["fluid"][1]))
            volume.flat[self._brain] = b0 * (within + (1 - share) * np.exp(-b * diffusivity))
            clean = bias * ndimage.affine_transform(blur(volume, _GRID.spacing, size), to_head, 0, shape, order=1)
            real, imaginary = rng.standard_normal((2, *shape), np.float32) / protocol.snr
            data[..., number] = 200 * np.hypot(clean + real, imaginary)
        return Acquisition(
            nib.Nifti1Image(data, grid.affine), np.r_[0, [1000.0] * protocol.directions], (vectors @ fsl_axes(grid)).T
        )


def write_head(folder: AnyPath, seed: int = 0, qualities: tuple[str, ...] = ("lq", "hq")) -> Path:
    """Write one person's aparc+aseg.nii.gz, zones.nii.gz with labels.tsv, and lq_dwi and hq_dwi with their tables."""
    folder, head = Path(folder), Head(seed)
    folder.mkdir(parents=True, exist_ok=True)
    head.segmentation.to_filename(folder / "aparc+aseg.nii.gz")
    head.zones.to_filename(folder / "zones.nii.gz")
    write_table(folder / "labels.tsv", [{"index": number + 1, "name": zone} for number, zone in enumerate(ZONES)])
    for quality in qualities:
        head.scan(PROTOCOLS[quality]).save(folder / f"{quality}_dwi")
    return folder
