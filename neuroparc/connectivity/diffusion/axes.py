"""Whether a gradient table's axes are flipped or exchanged (after Schilling et al., 2019).

Along a true fibre direction the tensors change little. With wrong axes the directions point across bundles instead.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np

from neuroparc.connectivity.diffusion.fibres import single_fibres
from neuroparc.connectivity.diffusion.signal import VOXEL_MM, Signal

_DISTANCES_MM = (8.0, 12.0)
_SHARE = 0.25  # of the white matter, the most anisotropic
_MOST_VOXELS = 3000


def _corrections() -> dict[str, np.ndarray]:
    """The 24 ways to flip and exchange a table's axes, by name; "" leaves it alone. Flipping two is flipping the third."""
    found = {}
    for order in permutations(range(3)):
        moved = ["xyz"[axis] for place, axis in enumerate(order) if axis != place]
        reorder = {
            0: "",
            2: f"exchange {' and '.join(sorted(moved))}",
            3: f"put the axes in the order {', '.join(moved)}",
        }
        for flipped in (None, 0, 1, 2):
            signs = np.where(np.arange(3) == flipped, -1, 1)
            steps = ("" if flipped is None else f"flip {'xyz'[flipped]}", reorder[len(moved)])
            found[", then ".join(filter(None, steps))] = (np.eye(3) * signs)[list(order)]
    return found


CORRECTIONS = _corrections()


def coherence(signal: Signal, tensors: np.ndarray, table_axes: np.ndarray) -> dict[str, np.ndarray]:
    """For each correction, how well each of a sample of voxels agrees with those that its direction points at."""
    inside = np.isin(signal.tissue, ["white", "stem", "deep"])
    chosen, directions = single_fibres(tensors[inside], int(_SHARE * inside.sum()), _MOST_VOXELS)
    ijk = np.argwhere(signal.mask)[inside][chosen]
    rows = np.zeros(signal.mask.shape, int)
    rows[signal.mask] = np.arange(1, len(tensors) + 1) * inside
    flat = np.vstack([np.zeros(9), tensors.reshape(-1, 9)]).astype(np.float32)
    own = (directions[:, :, None] * directions[:, None]).reshape(-1, 9).astype(np.float32)
    axes = signal.rotation @ table_axes
    distances = np.concatenate([_DISTANCES_MM, np.negative(_DISTANCES_MM)])[:, None, None] / VOXEL_MM
    scores = {}
    for name, correction in CORRECTIONS.items():
        # A correction turns all tensors alike, so it changes where a voxel points, but not how two tensors agree.
        ahead = np.rint(ijk + distances * (directions @ (axes @ correction @ np.linalg.inv(axes)).T)).astype(int)
        scores[name] = np.einsum("dnk,nk->n", flat[rows[ahead[..., 0], ahead[..., 1], ahead[..., 2]]], own)
    return scores


def best_correction(signal: Signal, tensors: np.ndarray, table_axes: np.ndarray) -> tuple[str, float]:
    """The correction under which fibres continue each other best, and its gain in standard errors over none."""
    scores = coherence(signal, tensors, table_axes)
    best = max(filter(None, scores), key=lambda name: scores[name].mean())
    gain = scores[best] - scores[""]
    return best, float(gain.mean() / (gain.std() + 1e-12) * np.sqrt(len(gain)))
