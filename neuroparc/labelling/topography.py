"""Whether a seed's connections are arranged as anatomy arranges them. With no model, this is what shows a mix-up."""

import numpy as np

from neuroparc.checks.sketch import unit
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles
from neuroparc.labelling.winner import divide
from neuroparc.numerics.graph import seed_graph
from neuroparc.numerics.lattice import spaced_sample

# Roughly how far forward each zone's cortex lies, in mm. The temporal lobe connects along the whole thalamus.
_FORWARD_MM = {
    "prefrontal": 40,
    "premotor": 10,
    "motor": -15,
    "sensorimotor": -20,
    "sensory": -30,
    "parietal": -55,
    "occipital": -85,
}
_LATERAL_ZONES, _MEDIAL_ZONES = ("motor", "sensorimotor", "sensory"), ("prefrontal",)
_THALAMUS_MM3 = (3000, 15000)  # a smaller part of one need not show the order, and a larger seed is something else
_FEWEST_TARGETS = 4
_FEWEST_FOR_FIT = 24  # targets; with fewer, names that are off by one may fit by chance
_MOST_FOR_FIT = 500  # voxels, and targets
_FEWEST_EDGES, _MOST_EDGES = 200, 5000
_MANY_STREAMLINES = 10  # in a typical voxel; with fewer, some voxels have none by chance
_CLEAR_SLANT = 0.3  # a thalamus's correlation of x with y is about 0.5: its back lies further from the midline

# Each measure's lower limit, and what to say below it. docs/label.md gives the range of sound scans.
_LIMITS = {
    "connected_share": (
        0.85,
        "Part of the seed connects to no target ({measured}), and its labels are guessed. Check that the seed and the "
        "segmentation fit the scan, that the tractogram is not flipped, and that all of the seed was tracked from.",
    ),
    "coherence": (
        0.05,
        "Neighbouring voxels have unrelated profiles ({measured}). The rows may be in the wrong order, or there may be "
        "too few streamlines.",
    ),
    "zone_order": (
        0.45,
        "The zones do not run from prefrontal at the front to occipital at the back, as in a thalamus ({measured}). "
        "Check that each name belongs to its target, that nothing is flipped, and that the segmentation fits the scan.",
    ),
    "centre_order": (
        0.35,
        "The front of the seed does not connect to the targets at the front ({measured}). Check that the tractogram is "
        "not flipped, that the segmentation fits the scan, and the order of the targets.",
    ),
    "name_order": (
        0.7,
        "The targets' centres are not where their names put them, from front to back ({measured}). Check that the "
        "table of names is the atlas's own and counts from the same number, and that the centres are in RAS mm.",
    ),
    "name_fit": (
        -0.08,
        "The targets of each zone would be more alike if every name were moved by one place ({measured}). Check that "
        "the table of names is the atlas's own, counts from the same number, and has no row for the background.",
    ),
    "motor_lateral_mm": (
        1.0,
        "The motor and sensory zones do not lie lateral to the prefrontal zone, as in a thalamus ({measured}). "
        "Check --side, that nothing is mirrored from left to right, and that the segmentation fits the scan.",
    ),
}


def check_topography(
    profiles: Profiles, zones: np.ndarray | None, side: str | None
) -> tuple[tuple[str, ...], dict[str, float]]:
    """The reasons to flag a scan, and those measures of its layout that could be taken.

    `zones` is each target's zone, or "" for none. Only a seed that could be a thalamus is held to a thalamus's order.
    """
    totals = abs(profiles.values).sum(axis=1)
    measures = {"connected_share": np.mean(totals > 0), "coherence": _coherence(profiles, totals > 0)}
    limits = {name: limit for name, (limit, _) in _LIMITS.items()}
    if np.median(totals[totals > 0]) < _MANY_STREAMLINES:
        limits["connected_share"] = 0.5
    if not _outwards_by_shape(profiles.seed):  # it is not shaped like a thalamus, so only the reverse is suspect
        limits["motor_lateral_mm"] = -0.5
    if not profiles.signed and _could_be_thalamus(profiles.seed):
        zones = np.full(len(profiles.targets), "") if zones is None else np.char.lower(zones)
        measures |= _layout(profiles, zones, side)
    measures = {name: round(float(value), 4) for name, value in measures.items() if np.isfinite(value)}
    reasons = tuple(
        reason.format(measured=f"{name} is {measures[name]:.2f}, where at least {limits[name]} is expected")
        for name, (_, reason) in _LIMITS.items()
        if name in measures and measures[name] < limits[name]
    )
    return reasons, measures


def _could_be_thalamus(seed: Seed) -> bool:
    least, most = _THALAMUS_MM3
    return not seed.on_surface and "THALAMUS" in (seed.structure or "THALAMUS") and least < seed.sizes.sum() < most


def _coherence(profiles: Profiles, connected: np.ndarray) -> float:
    """The correlation between adjoining voxels' profiles, once the seed's mean profile is taken off (Moran's I)."""
    edges = seed_graph(profiles.seed).edges
    edges = edges[connected[edges].all(axis=1)]
    if len(edges) < _FEWEST_EDGES or len(profiles.targets) < _FEWEST_TARGETS or profiles.targets.sites is not None:
        return np.nan
    pairs = profiles.values[edges[spaced_sample(len(edges), _MOST_EDGES)]]  # (n_edges, 2, n_targets)
    pairs = pairs if profiles.signed else np.sqrt(pairs)
    pairs = divide(pairs, np.linalg.norm(pairs, axis=2, keepdims=True))
    pairs -= pairs.mean(axis=(0, 1))
    spread = np.square(pairs).sum(axis=2).mean()
    return pairs.prod(axis=1).sum(axis=1).mean() / spread if spread > 1e-6 else np.nan


def _layout(profiles: Profiles, zones: np.ndarray, side: str | None) -> dict[str, float]:
    seed, centres = profiles.seed, profiles.targets.xyz
    totals = profiles.values.sum(axis=0, dtype=np.float64)
    origins = divide(profiles.values.T @ seed.xyz, totals[:, None])  # where in the seed each target's streamlines start
    by_name = np.array([_FORWARD_MM.get(zone, np.nan) for zone in zones])
    measures = {}
    if len(set(zones.tolist()) & set(_FORWARD_MM)) >= _FEWEST_TARGETS:
        measures["zone_order"] = _correlation(by_name, origins[:, 1], totals)
        if centres is not None:
            measures["name_order"] = _correlation(by_name, centres[:, 1], totals)
    if len(set(zones.tolist())) >= _FEWEST_TARGETS and np.sum((zones != "") & (totals > 0)) >= _FEWEST_FOR_FIT:
        measures["name_fit"] = _name_fit(profiles.values[:, :_MOST_FOR_FIT], zones[:_MOST_FOR_FIT])
    if centres is not None and profiles.targets.sites is None and np.ptp(centres[:, 1]) > 80:  # they span the brain
        measures["centre_order"] = _correlation(centres[:, 1], origins[:, 1], totals)
    lateral, medial = (totals * np.isin(zones, names) for names in (_LATERAL_ZONES, _MEDIAL_ZONES))
    outwards = {"left": -1, "right": 1}[side] if side else _outwards_by_shape(seed)
    if lateral.any() and medial.any() and outwards:
        measures["motor_lateral_mm"] = outwards * (lateral / lateral.sum() - medial / medial.sum()) @ origins[:, 0]
    return measures


def _name_fit(values: np.ndarray, zones: np.ndarray) -> float:
    """How well being in one zone explains two targets' likeness, less the same with the names off by one."""
    maps = np.sqrt(values[spaced_sample(len(values), _MOST_FOR_FIT)])
    maps = unit(maps - maps.mean(axis=0))
    pairs = np.triu_indices(len(zones), 1)
    alike, fits = (maps.T @ maps)[pairs], []
    for shift in (0, 1, -1):
        first, second = (np.roll(zones, shift)[targets] for targets in pairs)
        fits.append(_correlation((first == second) & (first != ""), alike, np.ones(len(alike))))
    return fits[0] - max(fits[1:])


def _outwards_by_shape(seed: Seed) -> int:
    """The sign of x away from the midline, if the seed slants as a thalamus does; else 0."""
    slant = _correlation(seed.xyz[:, 0], seed.xyz[:, 1], seed.sizes)
    return -int(np.sign(slant)) if abs(slant) >= _CLEAR_SLANT else 0


def _correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """Pearson's, weighted, over the entries where `a` is known; NaN if they are too few or all alike."""
    used = np.isfinite(a) & (weights > 0)
    if used.sum() < _FEWEST_TARGETS:
        return np.nan
    covariance = np.cov(a[used], b[used], aweights=weights[used], ddof=0)
    variances = np.diag(covariance)
    return covariance[0, 1] / np.sqrt(variances.prod()) if variances.min() > 1e-9 else np.nan
