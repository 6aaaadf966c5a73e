"""Whether a gradient table's axes are flipped or exchanged.

Along a true fibre direction the tensors change little. With wrong axes the directions point across bundles instead.
"""

from __future__ import annotations

from itertools import permutations

import numpy as np

from neuroparc.connectivity.diffusion.fibres import single_fibres
from neuroparc.connectivity.diffusion.signal import Signal

_DISTANCES_MM = (8.0, 12.0)
_SHARE = 0.25  # of the white matter, the most anisotropic
_MOST_VOXELS = 3000


def _corrections() -> dict[str, np.ndarray]:
    """The 24 ways to flip and exchange a table's axes, by name. Flipping two axes is flipping the third."""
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


def continuity(signal: Signal, tensors: np.ndarray, table_axes: np.ndarray) -> dict[str, float]:
    """For each correction, how well strongly oriented voxels agree with the white matter that they point at.

    It is the total anisotropy there along their own direction, over the share of that anisotropy which lies otherwise.
    """
    inside = np.isin(signal.tissue, ["white", "stem", "deep"])
    chosen, directions = single_fibres(tensors[inside], int(_SHARE * inside.sum()), _MOST_VOXELS)
    ijk = np.argwhere(signal.mask)[inside][chosen]
    rows = np.zeros(signal.mask.shape, int)
    rows[signal.mask] = np.arange(1, len(tensors) + 1) * inside
    flat = np.vstack([np.zeros(9), tensors.reshape(-1, 9)])
    own = (directions[:, :, None] * directions[:, None]).reshape(-1, 9)
    axes = signal.rotation @ table_axes
    distances = np.concatenate([_DISTANCES_MM, np.negative(_DISTANCES_MM)])[:, None, None] / signal.voxel_mm
    scores = {}
    for name, correction in CORRECTIONS.items():
        # A correction turns all tensors alike, so it changes where a voxel points, but not how two tensors agree.
        ijk_ahead = np.rint(ijk + distances * (directions @ (axes @ correction @ np.linalg.inv(axes)).T)).astype(int)
        ahead = flat[rows[tuple(np.moveaxis(ijk_ahead, -1, 0))]]
        along, most = np.einsum("dnk,nk->", ahead, own), np.sqrt(np.einsum("dnk,dnk->dn", ahead, ahead) * 2 / 3).sum()
        scores[name] = max(along, 1e-3 * most) / (1.001 - along / most) if most else 1.0
    return scores
