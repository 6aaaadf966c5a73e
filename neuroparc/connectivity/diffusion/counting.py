"""Probabilistic streamlines, counted as they are drawn and never stored.

Each step's direction is drawn from the trilinearly interpolated orientation distribution, within a cone about the last
direction, as in MRtrix3's iFOD1. Drawing one of the eight surrounding voxels by its trilinear weight times its total
amplitude in the cone, and then a direction from that voxel alone, gives the same distribution with much less work.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroparc.connectivity.diffusion.compiled import compiled, in_parallel, pieces
from neuroparc.connectivity.diffusion.fibres import N_AXES, half_sphere, harmonics

STEP_MM = 2.0
MAX_ANGLE = 32.0  # degrees between two steps
MAX_LENGTH_MM = 130.0
CUTOFF = 0.1  # amplitudes below this count as none; a single-fibre voxel's distribution integrates to 1
_SCALE = 127  # amplitudes are stored in one byte each
_MAX_TRIES = 50


@dataclass(frozen=True, eq=False)
class Field:
    """Fibre orientations on a coarse grid, and the regions on a 1 mm grid with the same axes and first voxel centre."""

    rows: np.ndarray  # each coarse voxel's row of `coefficients`, counted from 1; 0 where it has none
    voxel_mm: float
    coefficients: np.ndarray  # (n, n_coefficients) spherical harmonics
    order: int
    labels: np.ndarray  # each fine voxel's label


@dataclass(frozen=True, eq=False)
class Rules:
    """What each label means to the streamlines of one seed."""

    target: np.ndarray  # (n_labels,) the column in which it is counted, or -1
    group: np.ndarray  # (n_labels,) under 64; a streamline counts only for the first target that it reaches of a group
    after: np.ndarray  # (n_labels,) the group that it must have reached before it counts here, or -1
    allowance: np.ndarray  # (n_labels,) the share of its life that a streamline spends on each step here


class Tracker:
    """A field's amplitudes, tabulated once for all seeds."""

    def __init__(self, field: Field) -> None:
        self._field, axes = field, half_sphere()
        self._directions = np.vstack([axes, -axes])
        within = self._directions @ self._directions.T > np.cos(np.radians(MAX_ANGLE))
        # Each direction's cone, padded with directions outside it that are never drawn.
        self._cones = np.argsort(~within, axis=1, kind="stable")[:, : within.sum(axis=1).max()].astype(np.uint16)
        self._cone_axes = (self._cones % N_AXES).astype(np.uint8)
        folded = (within[:N_AXES, :N_AXES] | within[N_AXES:, :N_AXES]).astype(np.float32)
        basis = harmonics(axes, field.order).T.astype(np.float32)
        self._amplitudes = np.zeros((len(field.coefficients) + 1, N_AXES), np.uint8)
        self._sums = np.zeros(self._amplitudes.shape, np.uint16)

        def tabulate(piece: slice) -> None:
            amplitudes = field.coefficients[piece] @ basis
            amplitudes *= amplitudes >= CUTOFF
            amplitudes = np.minimum(np.ceil(amplitudes * np.float32(_SCALE)), 255)
            self._amplitudes[1:][piece], self._sums[1:][piece] = amplitudes, amplitudes @ folded

        in_parallel(tabulate, pieces(len(field.coefficients), 1000))

    def count(self, centres: np.ndarray, size: float, streamlines: int, rules: Rules, n_targets: int) -> np.ndarray:
        """(n, n_targets) streamlines that reach each target from cubes of `size` mm at (n, 3) fine-grid positions."""
        field, counts = self._field, np.zeros((len(centres), n_targets), np.int64)
        least = CUTOFF * _SCALE * self._cones.shape[1] / 2  # as if half of the cone were at the cutoff
        centres = np.ascontiguousarray(centres)

        def run(piece: slice) -> None:
            _track(
                *(centres[piece], piece.start, float(size), streamlines, least),
                *(field.rows, float(field.voxel_mm), self._amplitudes, self._sums),
                *(self._directions * STEP_MM, self._cones, self._cone_axes, round(MAX_LENGTH_MM / STEP_MM)),
                *(field.labels, rules.target, rules.group, rules.after, rules.allowance, counts[piece]),
            )

        in_parallel(run, pieces(len(centres), 16))
        return counts


@compiled
def _random(state: np.uint64) -> tuple[np.uint64, float, float]:
    """The next state of SplitMix64 (Steele, Lea and Flood, 2014), and two uniform numbers from its halves."""
    state += np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return state, np.uint32(z >> np.uint64(32)) * 2.0**-32, np.uint32(z) * 2.0**-32


@compiled
def _track(
    centres: np.ndarray,
    first: int,
    size: float,
    streamlines: int,
    least: float,
    rows: np.ndarray,
    voxel_mm: float,
    amplitudes: np.ndarray,
    sums: np.ndarray,
    steps: np.ndarray,
    cones: np.ndarray,
    cone_axes: np.ndarray,
    max_steps: int,
    labels: np.ndarray,
    target: np.ndarray,
    group: np.ndarray,
    after: np.ndarray,
    allowance: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts`. Each streamline has its own random numbers, and the labels' margin keeps it in the grids."""
    cumulative = np.empty(8)
    scale, n_axes = 1 / voxel_mm, sums.shape[1]
    for voxel in range(len(centres)):
        for number in range(streamlines):
            state, u, v = _random(np.uint64(((first + voxel) << 32) + number))
            x, y = centres[voxel, 0] + (u - 0.5) * size, centres[voxel, 1] + (v - 0.5) * size
            state, u, v = _random(state)
            z = centres[voxel, 2] + (u - 0.5) * size
            direction, reached, life, step, tries = 0, 0, 1.0, 0, 0
            while step < max_steps and life > 1e-6:
                if step == 0:
                    state, u, v = _random(state)
                    direction = int(u * 2 * n_axes)
                i, j, k = int(x * scale), int(y * scale), int(z * scale)
                fx, fy, fz = x * scale - i, y * scale - j, z * scale - k
                axis = direction - n_axes if direction >= n_axes else direction
                total = 0.0
                for corner in range(8):
                    a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
                    weight = (fx if a else 1 - fx) * (fy if b else 1 - fy) * (fz if c else 1 - fz)
                    total += weight * sums[rows[i + a, j + b, k + c], axis]
                    cumulative[corner] = total
                if step == 0 and total <= least:  # every direction with enough fibres is as likely a start
                    tries += 1
                    if tries < _MAX_TRIES:
                        continue
                    break
                if total <= 0:
                    break
                state, u, v = _random(state)
                corner = 0
                for earlier in range(7):
                    corner += cumulative[earlier] <= u * total
                row = rows[i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1)]
                remaining, choice = int(v * sums[row, axis]), 0
                while True:
                    remaining -= amplitudes[row, cone_axes[direction, choice]]
                    if remaining < 0:
                        break
                    choice += 1
                direction = cones[direction, choice]
                x, y, z = x + steps[direction, 0], y + steps[direction, 1], z + steps[direction, 2]
                step += 1
                label = labels[int(x + 0.5), int(y + 0.5), int(z + 0.5)]
                life -= allowance[label]
                if target[label] < 0 or reached >> group[label] & 1:
                    continue
                if after[label] < 0 or reached >> after[label] & 1:
                    reached |= 1 << group[label]
                    counts[voxel, target[label]] += 1
