"""Fibre orientations: tensors, the response of a single fibre, and constrained spherical deconvolution."""

from __future__ import annotations

import numpy as np
from dipy.core.geometry import cart2sphere
from dipy.reconst.shm import real_sh_descoteaux_from_index, sph_harm_ind_list

from neuroparc.connectivity.diffusion.compiled import compiled, in_parallel, pieces

N_AXES = 181
_THRESHOLD = 0.1  # of a distribution's mean; amplitudes below it are pushed to zero
_MAX_ITERATIONS = 50
_RIDGE = 2e-4  # as in MRtrix3
_LAMBDA = 2.0  # the penalty's weight, in the units of DIPY's `lambda_`


def half_sphere(count: int = N_AXES) -> np.ndarray:
    """(count, 3) evenly spread unit vectors with z > 0, on a Fibonacci spiral."""
    number = np.arange(count) + 0.5
    z, angle = number / count, number * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z])


def harmonics(vectors: np.ndarray, order: int) -> np.ndarray:
    """(n, n_coefficients) DIPY's real, even spherical harmonics in these directions."""
    _, polar, azimuth = cart2sphere(*vectors.T)
    return real_sh_descoteaux_from_index(*sph_harm_ind_list(order), polar[:, None], azimuth[:, None], legacy=False)


def anisotropy(signal: np.ndarray, vectors: np.ndarray, bvals: np.ndarray, shells: np.ndarray) -> np.ndarray:
    """(n, 3, 3) each voxel's diffusion tensor less its mean diffusivity, from (n, n_volumes) weighted signal.

    It is the least-squares fit of log S = c_shell - b g'Dg with trace(D) = 0, which a noisy b = 0 image cannot spoil.
    """
    x, y, z = vectors.T
    quadratic = np.column_stack([x * x - z * z, y * y - z * z, 2 * x * y, 2 * x * z, 2 * y * z])
    design = np.column_stack([-bvals[:, None] * quadratic, np.eye(shells.max() + 1)[shells]])
    floor = 0.02 * signal.mean(axis=1, keepdims=True) + 1e-12
    xx, yy, xy, xz, yz = np.linalg.pinv(design)[:5] @ np.log(np.maximum(signal, floor)).T
    return np.stack([xx, xy, xz, xy, yy, yz, xz, yz, -xx - yy], axis=1).reshape(-1, 3, 3)


def single_fibres(tensors: np.ndarray, count: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` voxels whose traceless tensors are most like a cigar, thinned to about `most`, and their axes."""
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = tensors.transpose(1, 2, 0)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    chosen = np.argsort(-determinant, kind="stable")[: count : max(count // most, 1)]
    return chosen, np.linalg.eigh(tensors[chosen])[1][:, :, -1]


def convolution(
    signal: np.ndarray, fibres: np.ndarray, vectors: np.ndarray, shells: np.ndarray, order: int
) -> np.ndarray:
    """(n_volumes, n_coefficients) the matrix that turns an orientation distribution into signal.

    Each shell's response is the Legendre series that best fits the (n, n_volumes) `signal` of single-fibre voxels, as a
    function of the angle between the gradient and their (n, 3) `fibres`.
    """
    degrees = sph_harm_ind_list(order)[1]
    matrix = harmonics(vectors, order)
    for shell in np.unique(shells):
        cosines = fibres @ vectors[shells == shell].T
        series = np.polynomial.legendre.legfit(cosines.ravel(), signal[:, shells == shell].ravel(), np.unique(degrees))
        matrix[shells == shell] *= 4 * np.pi * series[degrees] / (2 * degrees + 1)
    return matrix


def regularisation(matrix: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The normal matrix, with a ridge for scans of few directions, and the weighted rows that penalise amplitudes."""
    normal = matrix.T @ matrix
    weight = _LAMBDA * np.sqrt(normal[0, 0] * 4 * np.pi / len(matrix)) * len(normal) / N_AXES / np.sqrt(2)
    return normal + _RIDGE * normal[0, 0] * np.eye(len(normal)), weight * harmonics(half_sphere(), order)


@compiled
def _solve(lower: np.ndarray, right: np.ndarray) -> None:
    """Solve many positive definite systems in place by Cholesky's method. The last axis runs over the systems.

    `lower` holds the rows of each lower triangle one after another, and `right` becomes the solutions.
    """
    size, count = right.shape
    for i in range(size):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            entry, pivot = lower[row + j], lower[other + j]
            for k in range(j):
                a, b = lower[row + k], lower[other + k]
                for n in range(count):
                    entry[n] -= a[n] * b[n]
            if j < i:
                known, unknown = right[j], right[i]
                for n in range(count):
                    entry[n] /= pivot[n]
                    unknown[n] -= entry[n] * known[n]
            else:
                unknown = right[i]
                for n in range(count):
                    entry[n] = np.sqrt(entry[n])
                    unknown[n] /= entry[n]
    for i in range(size - 1, -1, -1):
        row = i * (i + 1) // 2
        known, pivot = right[i], lower[row + i]
        for n in range(count):
            known[n] /= pivot[n]
        for j in range(i):
            unknown, entry = right[j], lower[row + j]
            for n in range(count):
                unknown[n] -= entry[n] * known[n]


def deconvolve(signal: np.ndarray, matrix: np.ndarray, order: int) -> np.ndarray:
    """(n, n_coefficients) orientation distributions for (n, n_volumes) signal (Tournier et al., 2007).

    Each minimises |matrix f - signal|² + |H f|², where H holds the penalty's rows for the directions in which f is
    small; H and f are updated in turn until H stays the same. This is DIPY's `csdeconv` for many voxels at once.
    """
    normal, penalty = regularisation(matrix, order)
    rows, columns = np.tril_indices(len(normal))
    products = (penalty[:, rows] * penalty[:, columns]).T.astype(np.float32)
    packed, inverse = normal[rows, columns, None].astype(np.float32), np.linalg.inv(normal).astype(np.float32)
    matrix, penalty = matrix.astype(np.float32), penalty.astype(np.float32)

    def fit(piece: slice) -> np.ndarray:
        right = matrix.T @ signal[piece].T
        result = inverse @ right
        threshold = np.float32(_THRESHOLD) * penalty[0, 0] * result[0]
        small = penalty[:, :15] @ result[:15] < threshold  # the first guess uses orders up to 4
        active = np.arange(right.shape[1])
        for _ in range(_MAX_ITERATIONS):
            lower, solution = products @ small.astype(np.float32), right.take(active, axis=1)
            lower += packed
            _solve(lower, solution)
            result[:, active] = solution
            now_small = penalty @ solution < threshold[active]
            changed = (now_small != small).any(axis=0)
            if not changed.any():
                break
            active, small = active[changed], now_small.compress(changed, axis=1)
        return result.T

    return np.concatenate(in_parallel(fit, pieces(len(signal), 1000)))
