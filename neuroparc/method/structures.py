"""Each label's volume and centroid, with credible ranges from joint samples of the map."""

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Structure
from neuroparc.method.metrics import centroid
from neuroparc.numerics.graph import seed_graph

CREDIBLE = 0.9


def describe(
    seed: Seed, table: tuple[Label, ...], labels: np.ndarray, samples: np.ndarray | None
) -> tuple[Structure, ...]:
    """One Structure for each row of the table, from (n,) label values and (s, n) samples of them.

    The volume interval is the central 90% of the samples, stretched if need be to hold the labelled volume.
    The radius is the distance from the labelled centroid within which 90% of the samples' centroids lie.
    """
    is_root = seed_graph(seed, 26).within(labels).components() == np.arange(len(seed))
    moments = (seed.sizes[:, None] * np.column_stack([np.ones(len(seed)), seed.xyz])).astype(np.float32)
    structures = []
    for label in table:
        member = labels == label.index
        volume, centre = float(seed.sizes @ member), centroid(seed, member)
        low = high = radius = np.nan
        if samples is not None:
            drawn = ((samples == label.index) @ moments).astype(float)
            low, high = np.quantile(drawn[:, 0], [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2])
            low, high, drawn = min(low, volume), max(high, volume), drawn[drawn[:, 0] > 0]
            if len(drawn):
                radius = np.quantile(np.linalg.norm(drawn[:, 1:] / drawn[:, :1] - centre, axis=1), CREDIBLE)
        x, y, z = centre.tolist()
        pieces = int((is_root & member).sum())
        structures.append(
            Structure(label.index, label.name, volume, float(low), float(high), x, y, z, float(radius), pieces)
        )
    return tuple(structures)
