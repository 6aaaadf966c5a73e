"""What the training scans have in common, and how far one of them strays from the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroparc.checks.side import Hemisphere
from neuroparc.checks.sketch import Sketch, target_groups, unit
from neuroparc.data.profiles import Profiles
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.without_scipy import student_quantile_995

WEAK_TARGET = 0.1  # of the mean target's streamlines; a sound scan may miss a weaker target altogether
_CLUMP = 10  # hits come in bundles, so a scan has fewer chances to reach a target than it has hits
_UNLIKE = 0.5  # the mean correlation between targets' maps under which they can be told apart
_MOST_FOR_QUARTILE = 32  # scans from which the targets' strengths are taken
_STRENGTH_STEP = 1.25  # strengths are rounded to powers of this, so that none is one person's own value
# The measures of a scan alone.
_WITHOUT_OTHERS = ("coherence", "empty_voxels", "targets_per_voxel", "single_counts", "directions", "scan_voxel_mm")


@dataclass(frozen=True, eq=False)
class TypicalScan:
    """The mean of some sketches."""

    maps: np.ndarray  # (n_nodes, g); a column is short where subjects disagree
    correlation: np.ndarray  # (g, g)
    strength: np.ndarray  # (n_targets,) the lower quartile of each target's share

    @classmethod
    def of(cls, sketches: Sequence[Sketch]) -> TypicalScan:
        maps, correlation = _sums(sketches)
        return cls(maps / len(sketches), correlation / len(sketches), _strength(sketches))

    @cached_property
    def _contrast(self) -> np.ndarray:
        """The maps, without what all targets share unless that is most of them, over the sum of their lengths."""
        total, common = max(np.linalg.norm(self.maps, axis=0).sum(), 1e-9), self.maps.mean(axis=1, keepdims=True)
        distinct = (unit(self.maps) * common).sum() / total < _UNLIKE
        return (self.maps - distinct * common) / total

    def typicality(self, maps: np.ndarray) -> float:
        """How much better each target's map correlates with its own typical map than with those of other targets.

        A target counts by how well the training scans agree on it.
        """
        return float(np.vdot(maps, self._contrast))

    @property
    def dependable(self) -> np.ndarray:
        """(n_targets,) 1 for a target that is not weak, falling to 0 with its strength."""
        return np.minimum(self.strength * len(self.strength) / WEAK_TARGET, 1)

    def expected(self, sketch: Sketch) -> np.ndarray:
        """(n_targets,) from 0 to 1: how surely a sound scan with this many streamlines reaches each target."""
        return self.dependable * -np.expm1(-self.strength * sketch.hits / _CLUMP)

    def compare_targets(self, sketch: Sketch) -> tuple[np.ndarray, np.ndarray]:
        """Two (g,) arrays: how like itself each target is, and the most it gains by a swap from which both gain.

        A target is known by its map and by its correlations with the others.
        """
        ours, theirs = (unit(c - np.diag(np.diag(c))) for c in (sketch.correlation, self.correlation))
        alike = (sketch.maps.T @ unit(self.maps) + ours.T @ theirs) / 2
        own = np.diag(alike)
        return own, np.minimum(alike - own[:, None], alike.T - own).max(axis=1)

    def measure(self, sketch: Sketch) -> dict[str, float]:
        expected, (own, gain) = self.expected(sketch), self.compare_targets(sketch)
        return {
            "typicality": self.typicality(sketch.maps),
            "coherence": sketch.coherence,
            "empty_voxels": sketch.empty,
            "dead_targets": float(expected[sketch.strength == 0].sum() / max(expected.sum(), 1e-9)),
            "swapped_targets": float(np.mean(gain**2) ** 0.5),
            "targets_per_voxel": sketch.targets_per_voxel,
            "single_counts": sketch.single_counts,
            "directions": sketch.directions,
            "scan_voxel_mm": sketch.scan_voxel_mm,
            "target_agreement": float(np.median(own + gain)),  # as if the swaps were undone
        }


@dataclass(frozen=True, eq=False)
class Reference:
    """All that the verdict keeps of the training scans."""

    n_scans: int  # counting each person once
    hemisphere: Hemisphere
    groups: np.ndarray  # (n_targets,) the map that each target joins
    template: TypicalScan
    spacing: float  # millimetres between neighbouring voxels
    usual: dict[str, float]  # each measure's mean, with each person left out of the template in turn
    spread: dict[str, float]  # half the width of its prediction interval; absent with too few scans
    borrowed: bool = False  # too few people had a scan of this quality, so all of the above is of other scans

    def deviation(self, name: str) -> float:
        """The standard deviation of a measure over the training scans; NaN if they were too few to tell."""
        return self.spread.get(name, np.nan) / _prediction_factor(max(self.n_scans, 3))


def fit_reference(
    scans: Sequence[Profiles],
    side: str | None = None,
    *,
    people: Sequence[object] = (),
    sketches: Sequence[Sketch] = (),
) -> Reference:
    """Summarise training scans, all of one quality and with the same targets.

    `people` says whose each scan is; by default each is another person's. `sketches` saves making them again.
    """
    groups, people = target_groups(scans[0].targets), people or range(len(scans))
    sketches = sketches or [Sketch.of(scan, groups) for scan in scans]
    typical, n = TypicalScan.of(sketches), len(set(people))
    if n == 1:
        rows = [{name: row[name] for name in _WITHOUT_OTHERS} for row in map(typical.measure, sketches)]
    else:
        rows = [others.measure(sketches[i]) for i, others in left_out(sketches, people)]
    usual, spread = {}, {}
    for name in rows[0]:
        values = [row[name] for row in rows if np.isfinite(row[name])]
        if values:
            usual[name] = float(np.mean(values))
        if min(n, len(values)) > 2:  # two people judge each other, which shows no spread
            spread[name] = float(_prediction_factor(n) * np.std(values, ddof=1))
    spacing = float(np.mean([sketch.spacing for sketch in sketches]))
    return Reference(n, Hemisphere.of(scans, side), groups, typical, spacing, usual, spread)


def left_out(sketches: Sequence[Sketch], people: Sequence[object]) -> Iterator[tuple[int, TypicalScan]]:
    """Each scan's position, with the typical scan of all other people. The time is linear in the number of scans."""
    maps, correlation = _sums(sketches)
    sample = spaced_sample(len(sketches), _MOST_FOR_QUARTILE)
    for person, own in positions_by_person(people).items():
        own_maps, own_correlation = _sums([sketches[i] for i in own])
        others = [sketches[i] for i in sample if people[i] != person] or sketches
        n = len(sketches) - len(own)
        typical = TypicalScan((maps - own_maps) / n, (correlation - own_correlation) / n, _strength(others))
        yield from ((i, typical) for i in own)


def positions_by_person(people: Sequence[object]) -> dict[object, list[int]]:
    positions = defaultdict(list)
    for i, person in enumerate(people):
        positions[person].append(i)
    return positions


def _sums(sketches: Sequence[Sketch]) -> tuple[np.ndarray, np.ndarray]:
    maps, correlation = np.zeros_like(sketches[0].maps), np.zeros_like(sketches[0].correlation)
    for sketch in sketches:
        maps += sketch.maps
        correlation += sketch.correlation
    return maps, correlation


def _strength(sketches: Sequence[Sketch]) -> np.ndarray:
    quartile = np.quantile([sketch.strength for sketch in sketches], 0.25, axis=0, method="lower")
    steps = np.round(np.log(np.maximum(quartile, 1e-30)) / np.log(_STRENGTH_STEP))
    return _STRENGTH_STEP**steps * (quartile > 0)


def _prediction_factor(n: int) -> float:
    """The one-sided 99.5% prediction bound from n Gaussian values, in their standard deviations."""
    return student_quantile_995(n - 1) * float(np.sqrt(1 + 1 / n))
