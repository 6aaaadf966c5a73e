"""Each label's volume and centroid, with credible ranges from joint samples of the map."""

from dataclasses import replace

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.labels import Label
from neuroparc.data.results import Structure
from neuroparc.method.metrics import centroid
from neuroparc.numerics.graph import seed_graph

CREDIBLE = 0.9


def describe(
    seed: Seed,
    table: tuple[Label, ...],
    labels: np.ndarray,
    samples: np.ndarray | None,
    probabilities: np.ndarray | None = None,
) -> tuple[Structure, ...]:
    """One Structure for each row of the table, from (n,) label values, (s, n) samples and (n, rows) probabilities.

    The volume interval is the central 90% of the samples, stretched if need be to hold the labelled volume.
    The radius is the distance from the labelled centroid within which 90% of the samples' centroids lie.
    """
    is_root = seed_graph(seed, 26).within(labels).components() == np.arange(len(seed))
    moments = (seed.sizes[:, None] * np.column_stack([np.ones(len(seed)), seed.xyz])).astype(np.float32)
    structures = []
    for column, label in enumerate(table):
        member = labels == label.index
        volume, centre = float(seed.sizes @ member), centroid(seed, member)
        low = high = radius = np.nan
        if samples is not None:
            drawn = ((samples == label.index) @ moments).astype(float)
            low, high = np.quantile(drawn[:, 0], [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2])
            low, high, drawn = min(low, volume), max(high, volume), drawn[drawn[:, 0] > 0]
            if len(drawn):
                radius = np.quantile(np.linalg.norm(drawn[:, 1:] / drawn[:, :1] - centre, axis=1), CREDIBLE)
        peak = np.full(3, np.nan) if probabilities is None else _peak(seed, member, probabilities[:, column], centre)
        structures.append(
            Structure(
                index=label.index,
                name=label.name,
                volume_mm3=volume,
                volume_lo=float(low),
                volume_hi=float(high),
                **dict(
                    zip(("x", "y", "z", "peak_x", "peak_y", "peak_z"), [*centre.tolist(), *peak.tolist()], strict=True)
                ),
                radius_mm=float(radius),
                pieces=int((is_root & member).sum()),
                seed_share=volume / float(seed.sizes.sum()),
            )
        )
    return tuple(structures)


def with_atlas_shifts(structures: tuple[Structure, ...], seed: Seed, by_atlas: np.ndarray) -> tuple[Structure, ...]:
    """The structures with each centroid's distance from its place in (n,) labels that were made without the scan."""
    gaps = (centroid(seed, by_atlas == own.index) - (own.x, own.y, own.z) for own in structures)
    return tuple(
        replace(own, atlas_shift_mm=float(np.linalg.norm(gap))) for own, gap in zip(structures, gaps, strict=True)
    )


def _peak(seed: Seed, member: np.ndarray, probability: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The structure's most probable voxel; of several that tie, the one nearest to its centroid."""
    if not member.any():
        return np.full(3, np.nan)
    best = seed.xyz[member & (probability >= probability[member].max() - 1e-6)]
    return best[np.linalg.norm(best - centre, axis=1).argmin()]
