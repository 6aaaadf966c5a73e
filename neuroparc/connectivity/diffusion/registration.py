"""Rigid registration of a segmentation to a diffusion scan.

Three images of the scan (b = 0, mean diffusion-weighted, and spread over directions) are each modelled as a linear
mixture of the segmentation's blurred tissue maps. The transform and the mixtures that leave least unexplained are found
by Gauss-Newton steps, from coarse to fine. No contrast is assumed, so any b-value and echo time will do.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from dipy.core.geometry import rodrigues_axis_rotation
from scipy import ndimage

from neuroparc.connectivity.diffusion.compiled import in_parallel
from neuroparc.connectivity.diffusion.images import Summary, apply, blur, in_view, sample, smooth_level
from neuroparc.io.freesurfer import Segmentation

# The tissues of atlases/freesurfer.tsv that look alike share a map.
_MAPS = {"outside": 0, "fluid": 1, "cortex": 2, "grey": 2, "white": 3, "deep": 4, "stem": 4, "cerebellum": 5}
_CELL_MM = 4
_MIN_POINTS = 200
_SYMMETRIC = 0.25  # left-right differences over all fine detail


@dataclass(frozen=True, eq=False)
class Fit:
    """One position of the segmentation in the scan."""

    transform: np.ndarray  # (4, 4) from the segmentation's world to the scan's
    explained: float  # the share of the three images' variance that the tissue maps explain
    coverage: float  # the share of the brain that is in the scan's field of view

    @property
    def merit(self) -> float:
        """A small piece of a brain fits anywhere, so it counts for less."""
        return self.explained * min(1, self.coverage / 0.6)


@dataclass(frozen=True, eq=False)
class _Level:
    """Both sides of the comparison at one resolution."""

    points: np.ndarray  # (n, 3) in and around the brain, in the segmentation's world
    tissues: np.ndarray  # (n, n_maps) the share of each tissue there
    slopes: np.ndarray  # (n_maps, 6, n) their change with a shift along, and a turn about, each axis
    images: list[np.ndarray]


def _motion(shift: np.ndarray, turn: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A turn about `centre`, given as its axis times its angle in radians, and then a shift."""
    motion = np.eye(4)
    if angle := np.linalg.norm(turn):
        motion[:3, :3] = rodrigues_axis_rotation(turn, np.degrees(angle))
    motion[:3, 3] = centre + shift - motion[:3, :3] @ centre
    return motion


def _turns(widely: bool) -> np.ndarray:
    """(n, 3) turns to start from: of 30 degrees about each axis, or all those that map a cube onto itself."""
    if not widely:
        return np.radians(30) * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    from scipy.spatial.transform import Rotation

    return Rotation.create_group("O").as_rotvec()


def _tissue_maps(segmentation: Segmentation) -> np.ndarray:
    """(n_maps, ...) the share of each tissue in cells of 4 mm."""
    shape = np.array(segmentation.labels.shape) // _CELL_MM
    labels = segmentation.labels[tuple(slice(size * _CELL_MM) for size in shape)]
    tissue = np.array([_MAPS[region.tissue] for region in segmentation.regions], np.uint8)[labels]
    cells = np.stack([tissue[i::_CELL_MM, j::_CELL_MM, k::_CELL_MM] for i, j, k in np.ndindex(*[_CELL_MM] * 3)])
    counts = [(cells == number).sum(axis=0, dtype=np.uint8) for number in sorted(set(_MAPS.values()))]
    return np.stack(counts) / np.float32(_CELL_MM**3)


class Registration:
    """A scan and a segmentation, prepared for trying positions."""

    def __init__(self, summary: Summary, segmentation: Segmentation) -> None:
        # A fine scan is thinned to about 3 mm, which is all that a rigid fit needs. Empty slices are not in view.
        step = np.maximum(np.floor(3.6 / summary.grid.spacing), 1).astype(int)
        (box,) = ndimage.find_objects((summary.mean > 0).view(np.uint8))
        thinned = tuple(slice(part.start, part.stop, each) for part, each in zip(box, step, strict=True))
        b0, mean, spread = (
            blur(image, summary.grid.spacing, 3.0)[thinned] for image in (summary.b0, summary.mean, summary.spread)
        )
        to_scan = np.diag([*step, 1.0])
        to_scan[:3, 3] = [part.start for part in thinned]
        affine, spacing = summary.grid.affine @ to_scan, summary.grid.spacing * step
        self._to_voxels, self._shape = np.linalg.inv(affine), mean.shape

        head = (mean > 0.3 * np.average(mean, weights=mean)).astype(np.float32)
        self._head_centre = apply(affine, np.argwhere(head).mean(axis=0))
        images = []
        for image, reference in ((b0, b0), (mean, mean), (spread, mean)):
            level = smooth_level(reference, head, spacing)
            images.append(image / np.maximum(level, 0.3 * np.median(level[head > 0])))
        images = [np.minimum(image, np.quantile(image[head > 0], 0.99)) for image in images]

        maps = _tissue_maps(segmentation)
        cells = np.diag([_CELL_MM] * 3 + [1.0])
        cells[:3, 3] = (_CELL_MM - 1) / 2
        cells = segmentation.grid.affine @ cells
        self._maps, self._cells = maps, cells
        self.centre = apply(cells, np.argwhere(maps[0] < 0.5).mean(axis=0))

        def level_at(resolution: float, stride: int) -> _Level:
            blurred = np.stack([blur(one, np.full(3, _CELL_MM / 2), resolution) for one in maps])
            near = ndimage.binary_dilation(maps[0] < 0.5, iterations=stride + 1)
            ijk = np.argwhere(near[::stride, ::stride, ::stride]) * stride
            if stride == 1:
                ijk = ijk[ijk.sum(axis=1) % 2 == 0]
            points, at = apply(cells, ijk), (slice(None), *ijk.T)
            by_index = np.stack([np.gradient(blurred, axis=axis)[at] for axis in (1, 2, 3)], axis=-1)
            by_shift = by_index @ np.linalg.inv(cells[:3, :3])
            slopes = np.concatenate([by_shift, np.cross(points - self.centre, by_shift)], axis=-1)
            scanned = [blur(image, spacing, resolution) for image in images]
            return _Level(points, blurred[at].T.astype(float), slopes.transpose(0, 2, 1).copy(), scanned)

        self._coarse, self._fine = in_parallel(lambda args: level_at(*args), [(12.0, 2), (5.0, 1)])

    def _improve(self, level: _Level, transform: np.ndarray, steps: int, tolerance_mm: float) -> Fit:
        brain, last = 1 - level.tissues[:, 0], np.zeros(6)
        stretch = 1.5  # the scan is never as sharp as its model, so plain steps fall short
        for step in range(steps + 1):
            ijk = apply(self._to_voxels @ transform, level.points)
            seen = in_view(self._shape, ijk)
            if seen.sum() < _MIN_POINTS:
                return Fit(transform, 0.0, float(brain @ seen / brain.sum()))
            values = np.column_stack([sample(image, ijk) for image in level.images]) * seen[:, None]
            tissues = level.tissues * seen[:, None]
            inverse = np.linalg.pinv(tissues.T @ tissues, hermitian=True)
            mixtures = inverse @ (tissues.T @ values)
            residuals = values - tissues @ mixtures
            errors = np.einsum("ij,ij->j", residuals, residuals) + 1e-9
            totals = np.einsum("ij,ij->j", values, values) - values.sum(axis=0) ** 2 / seen.sum() + 1e-9
            fit = Fit(transform, float(1 - np.mean(errors / totals)), float(brain @ seen / brain.sum()))
            if step == steps:
                break
            jacobians = np.tensordot(mixtures.T, level.slopes, 1) * seen
            normal, slope = np.zeros((6, 6)), np.zeros(6)
            for jacobian, residual, error in zip(jacobians, residuals.T, errors, strict=True):
                shared = jacobian @ tissues
                normal += (jacobian @ jacobian.T - shared @ inverse @ shared.T) / error
                slope += jacobian @ residual / error
            change = -np.linalg.lstsq(normal, slope)[0]
            moved = np.linalg.norm(change[:3]) + 60 * np.linalg.norm(change[3:])  # at the surface of the brain
            if moved < tolerance_mm:
                break
            stretch *= 0.6 if change @ normal @ last < 0 else 1
            last = change = change * min(stretch, 15 / moved)
            transform = transform @ _motion(change[:3], change[3:], self.centre)
        return fit

    def score(self, transform: np.ndarray) -> Fit:
        """How well this position fits."""
        return self._improve(self._fine, transform, 0, 0)

    def refine(self, transform: np.ndarray) -> Fit:
        """The best position near this one."""
        return self._improve(self._fine, self._improve(self._coarse, transform, 20, 0.3).transform, 20, 0.05)

    def search(self, *, widely: bool = False) -> Fit:
        """The best position, starting from the headers' and from centre on centre with turns of 30 or 90 degrees."""
        starts = [_motion(self._head_centre - self.centre, turn, self.centre) for turn in _turns(widely)]
        fits = in_parallel(lambda start: self._improve(self._coarse, start, 6, 0.5), [np.eye(4), *starts])
        fits = sorted(fits, key=lambda fit: -fit.merit)[: len(fits) // 3]
        fits = in_parallel(lambda fit: self._improve(self._coarse, fit.transform, 12, 0.5), fits)
        return self.refine(max(fits, key=lambda fit: fit.merit).transform)

    def likeness(self, fit: Fit, middle: np.ndarray, rightward: np.ndarray) -> float | None:
        """The correlation between the scan's and the segmentation's fine differences between left and right.

        All brains share their large features, but not these. So it is positive for a person's own segmentation,
        negative for its mirror image, and near zero for another's. It is None for a symmetric segmentation.
        `middle` and `rightward` give the segmentation's midplane roughly.
        """
        mirror = np.eye(4)
        mirror[:3] -= 2 * np.outer(rightward, [*rightward, -rightward @ middle])
        mirror = np.linalg.inv(fit.transform) @ self._improve(self._fine, fit.transform @ mirror, 10, 0.1).transform
        shape = self._maps.shape[1:]
        points = apply(self._cells, np.indices(shape).reshape(3, -1).T)
        ijk, opposite = (
            apply(self._to_voxels @ fit.transform, points),
            apply(np.linalg.inv(self._cells) @ mirror, points),
        )

        def mirrored(image: np.ndarray) -> np.ndarray:
            return sample(image, opposite).reshape(shape)

        def detail(image: np.ndarray) -> np.ndarray:
            return image - ndimage.gaussian_filter(image, 6 / _CELL_MM)

        brain, seen = self._maps[0] < 0.5, ndimage.binary_erosion(in_view(self._shape, ijk).reshape(shape))
        seen &= mirrored(seen.astype(float)) > 0.99
        near, inner = (
            seen & change(brain, iterations=2) for change in (ndimage.binary_dilation, ndimage.binary_erosion)
        )
        if inner.sum() < _MIN_POINTS:
            return None
        maps, correlations = ndimage.gaussian_filter(self._maps, (0, 0.5, 0.5, 0.5)), []
        for image in self._fine.images:
            scanned = sample(image, ijk).reshape(shape)
            modelled = np.tensordot(np.linalg.lstsq(maps[:, near].T, scanned[near])[0], maps, 1)
            of_scan, of_model = detail(scanned - mirrored(scanned)), detail(modelled - mirrored(modelled))
            if of_model[inner].std() <= _SYMMETRIC * detail(modelled)[inner].std() or not of_scan[inner].any():
                return None
            correlations += [np.corrcoef(of_scan[where], of_model[where])[0, 1] for where in (near, inner)]
        return float(np.mean(correlations))
