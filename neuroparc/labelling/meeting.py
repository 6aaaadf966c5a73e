"""One compact structure where the connections to two groups of targets meet, such as the Vim."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.labelling.winner import divide
from neuroparc.numerics.graph import seed_graph
from neuroparc.numerics.smoothing import smooth

SMOOTHING_MM = 2.0
_LEAST_REACHED = 0.02  # of the seed: about the Vim's own part of a thalamus


def meeting_place(seed: Seed, totals: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """(n_voxels,) booleans for one piece of about `size` mm3, and each voxel's score, which is 0.5 at its border.

    `totals` is (n_voxels, 2): the connectivity to each group. Each is smoothed, and the piece grows from the peak of
    their product, so neither group's overall strength matters. It is smaller if the two overlap in less than `size`.
    """
    product = _blur(seed, divide(totals, totals.mean(axis=0))).prod(axis=1, dtype=np.float64)
    inside = _grow(seed, product, size)
    return inside, divide(product, product + product[inside].min(initial=product.max()))


def check_meeting(names: Sequence[str], totals: np.ndarray) -> tuple[str, ...]:
    """The reason to flag each group that too few voxels reach: chance then decides where the two meet."""
    return tuple(
        f"Only {reached} of the seed's voxels have a streamline to the {name} targets, too few to say where the two "
        "connections meet. Check those targets' masks and that the scan covers them, or track more streamlines."
        for name, reached in zip(names, np.count_nonzero(totals, axis=0), strict=True)
        if reached < _LEAST_REACHED * len(totals)
    )


def _blur(seed: Seed, values: np.ndarray) -> np.ndarray:
    """Smooth, with zero beyond a volume's edge.

    An average over the seed alone would draw the structure to the rim, whose voxels also hold fibres that only pass
    by, such as those of the internal capsule.
    """
    if seed.on_surface:
        return smooth(seed, values, SMOOTHING_MM)
    from scipy.ndimage import gaussian_filter  # slow to load, and no other rule needs it

    box, where = np.zeros((*seed.lattice.max(axis=0) + 1, values.shape[1])), tuple(seed.lattice.T)
    box[where] = values
    return gaussian_filter(box, (*SMOOTHING_MM / seed.grid.canonical.spacing, 0), mode="constant")[where]


def _grow(seed: Seed, score: np.ndarray, size: float) -> np.ndarray:
    """Start at the highest score, and keep adding the best voxel that shares a face with the piece."""
    neighbours = defaultdict(list)
    for a, b in seed_graph(seed).edges.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    inside, filled = np.zeros(len(seed), bool), 0.0
    border = [(-score.max(), int(score.argmax()))]
    while border:
        _, voxel = heapq.heappop(border)
        if inside[voxel]:
            continue
        if score[voxel] == 0 or (filled and filled + seed.sizes[voxel] / 2 > size):
            break
        inside[voxel], filled = True, filled + seed.sizes[voxel]
        for neighbour in neighbours[voxel]:
            heapq.heappush(border, (-score[neighbour], neighbour))
    return inside
