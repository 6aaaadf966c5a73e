"""What the training scans have in common, and how far one of them strays from the others."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neuroparc.checks.side import Hemisphere
from neuroparc.checks.sketch import Sketch, target_groups, unit
from neuroparc.data.profiles import Profiles

FALSE_ALARMS = 0.005  # for each check, if the training scans' measures are Gaussian
WEAK_TARGET = 0.1  # of the mean target's streamlines; a sound scan may miss a weaker target altogether
_CLUMP = 10  # hits come in bundles, so a scan has fewer chances to reach a target than it has hits
_UNLIKE = 0.5  # the mean correlation between targets' maps under which they can be told apart


@dataclass(frozen=True, eq=False)
class Template:
    """The mean of some sketches."""

    maps: np.ndarray  # (n_nodes, g); a column is short where subjects disagree
    correlation: np.ndarray  # (g, g)
    strength: np.ndarray  # (n_targets,) the lower quartile of each target's share

    @classmethod
    def of(cls, sketches: list[Sketch]) -> Template:
        return cls(
            np.mean([sketch.maps for sketch in sketches], axis=0),
            np.mean([sketch.correlation for sketch in sketches], axis=0),
            np.quantile([sketch.strength for sketch in sketches], 0.25, axis=0, method="lower"),
        )

    @cached_property
    def _contrast(self) -> np.ndarray:
        """The maps, without what all targets share unless that is most of them, over the sum of their lengths."""
        total, common = max(np.linalg.norm(self.maps, axis=0).sum(), 1e-9), self.maps.mean(axis=1, keepdims=True)
        distinct = (unit(self.maps) * common).sum() / total < _UNLIKE
        return (self.maps - distinct * common) / total

    def typicality(self, maps: np.ndarray) -> float:
        """The mean correlation of each target's map with the template's, less what a random order would give.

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
            "targets_per_voxel": sketch.reach,
            "target_agreement": float(np.median(own + gain)),  # as if the swaps were undone
        }


@dataclass(frozen=True, eq=False)
class Reference:
    """All that the verdict keeps of the training scans."""

    n_scans: int
    hemisphere: Hemisphere
    groups: np.ndarray  # (n_targets,) the map that each target joins
    template: Template
    spacing: float  # millimetres between neighbouring voxels
    usual: dict[str, float]  # each measure's mean, over scans left out of the template in turn
    spread: dict[str, float]  # half the width of its prediction interval; absent with too few scans


def fit_reference(scans: list[Profiles], side: str | None = None) -> Reference:
    """Summarise one scan from each training subject, all of one quality and with the same targets."""
    from scipy.special import stdtrit

    groups, nothing = target_groups(scans[0].targets), np.empty(0)
    sketches = [replace(Sketch.of(scan, groups), roots=nothing, windows=nothing) for scan in scans]
    template = Template.of(sketches)
    if len(scans) == 1:
        rows = [
            {name: template.measure(sketches[0])[name] for name in ("coherence", "empty_voxels", "targets_per_voxel")}
        ]
    else:
        rows = [Template.of(sketches[:i] + sketches[i + 1 :]).measure(sketch) for i, sketch in enumerate(sketches)]
    usual, spread = {}, {}
    for name in rows[0]:
        values = np.array([row[name] for row in rows if np.isfinite(row[name])])
        if n := len(values):
            usual[name] = float(values.mean())
        if n > 2:  # two scans judge each other, which shows no spread
            spread[name] = float(-stdtrit(n - 1, FALSE_ALARMS) * values.std(ddof=1) * np.sqrt(1 + 1 / n))
    spacing = float(np.mean([sketch.spacing for sketch in sketches]))
    return Reference(len(scans), Hemisphere.of(scans, side), groups, template, spacing, usual, spread)
