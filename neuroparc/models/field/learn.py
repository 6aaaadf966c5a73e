"""The posterior of the field's range and scale, from the errors made on left-out subjects."""

from dataclasses import dataclass

import numpy as np
from scipy import interpolate, sparse

from neuroparc.models.field.inla import LatentField
from neuroparc.models.field.knots import Knots, place_knots
from neuroparc.models.field.sampling import RandomField, sharpening
from neuroparc.numerics.kernels import matern_precision
from neuroparc.settings import FIELD_RANGE, FIELD_SCALE, SETTINGS

_GRID = np.linspace(-2.5, 2.5, 4)  # in prior deviations
_FINE = np.linspace(-2.5, 2.5, 101)
_POINTS = 3  # kept for prediction
_FITS_PER_SUBJECT = 3


@dataclass(frozen=True, eq=False)
class Errors:
    """One left-out subject, at the voxels drawn for training."""

    xyz: np.ndarray  # (n, 3) the whole seed
    rows: np.ndarray  # (m,) the voxels drawn
    classes: np.ndarray  # (m,)
    probabilities: np.ndarray  # (m, K)
    drawn: np.ndarray  # (K,) the chance that a voxel of each class was drawn


def learn_field(subjects: list[Errors], radius: float) -> RandomField:
    """Sum the log evidence of each class against the rest over a grid of range and scale, and integrate."""
    reaches, scales = grid_values(_GRID, radius)
    evidence = np.zeros((len(_GRID), len(_GRID)))
    for number, subject in enumerate(subjects):
        present = np.unique(subject.classes)
        # Classes take turns. With two, the second would repeat the first.
        chosen = np.roll(present, -number * _FITS_PER_SUBJECT)[: min(_FITS_PER_SUBJECT, len(present) - 1)]
        knots = place_knots(subject.xyz, SETTINGS.knots).of(subject.rows)
        for i, reach in enumerate(reaches):
            precision, weights = matern(knots, reach)
            for k in chosen:
                evidence[i] += _evidence_by_scale(subject, k, precision, knots.nodes, weights, scales)
    return integrate(evidence, radius)


def matern(knots: Knots, reach: float) -> tuple[sparse.csr_array, np.ndarray]:
    """The knots' sparse precision, and the voxels' weights that give a field of unit variance."""
    return matern_precision(knots.graph, reach), knots.unit_weights(knots.covariance_root(reach))


def integrate(evidence: np.ndarray, radius: float) -> RandomField:
    """Posterior marginals and integration points, from the log evidence on an even grid of range by scale."""
    grid = np.linspace(_GRID[0], _GRID[-1], len(evidence))
    log_density = interpolate.RectBivariateSpline(grid, grid, evidence)(_FINE, _FINE)
    log_density -= np.add.outer(_FINE**2, _FINE**2) / 2
    mass = np.exp(log_density - log_density.max())
    mass /= mass.sum()

    def quantiles(axis: int, levels: np.ndarray) -> np.ndarray:
        marginal = mass.sum(axis=1 - axis)
        return np.interp(levels, np.cumsum(marginal) - marginal / 2, _FINE)

    reach = quantiles(0, (np.arange(_POINTS) + 0.5) / _POINTS)
    scale = np.interp(reach, _FINE, mass @ _FINE / np.maximum(mass.sum(axis=1), 1e-300))
    marginals = {
        name: grid_values(quantiles(axis, np.array([0.05, 0.5, 0.95])), radius)[axis].tolist()
        for axis, name in enumerate(("range_mm", "scale"))
    }
    return RandomField(grid_values(reach, radius)[0], grid_values(scale, radius)[1], marginals)


def grid_values(z: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The range in millimetres and the scale that lie z deviations from their priors' medians."""
    return radius * FIELD_RANGE[0] * np.exp(FIELD_RANGE[1] * z), FIELD_SCALE[0] * np.exp(FIELD_SCALE[1] * z)


def _evidence_by_scale(
    subject: Errors, k: int, precision: sparse.csr_array, nodes: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> list[float]:
    p = np.clip(subject.probabilities[:, k], 1e-6, 1 - 1e-6)
    others = np.delete(subject.probabilities, k, axis=1) + 1e-12
    # Drawing classes at different rates shifts their odds, as in a case-control study.
    drawn = np.log(subject.drawn[k] * others.sum(axis=1) / (others @ np.delete(subject.drawn, k)))
    evidence, start = [], None
    for scale in scales:
        offset = np.outer(sharpening(scale) * np.log(p / (1 - p)) + drawn, [0, 1])
        model = LatentField(precision, nodes, scale * weights, offset, (subject.classes == k).astype(int))
        mode = model.fit(start, tolerance=0.05)
        evidence.append(model.log_evidence(mode))
        start = mode.x
    return evidence
