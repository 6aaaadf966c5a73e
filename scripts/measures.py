"""Accuracy on left-out people, as the scripts report it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from neuroparc.data.profiles import Subject
from neuroparc.io.model import Model
from neuroparc.method.metrics import calibration_error, centroid, dice, reliability
from neuroparc.subject.parcellate import label_scan


def people_left_out(subjects: list[Subject], quality: str) -> Iterator[tuple[list[Subject], list[Subject]]]:
    """Training and test rows of up to four folds. Only people with a labelled scan of this quality are tested."""
    testable = [s for s in subjects if (scan := getattr(s, quality)) and scan.labels is not None]
    people = list(dict.fromkeys(subject.name for subject in testable))
    for fold in range(count := min(4, len(people))):
        held = people[fold::count]
        rest = [subject for subject in subjects if subject.name not in held]
        start = fold * len(rest) // count  # each fold's training rows begin with another person
        yield rest[start:] + rest[:start], [subject for subject in testable if subject.name in held]


def mean_dice(found: np.ndarray, truth: np.ndarray, values: np.ndarray) -> float:
    return float(np.mean([dice(found == value, truth == value, np.ones(len(found))) for value in values if value]))


class Scores:
    """Dice is the mean over the reference's structures, then over a seed's scans, then over seeds."""

    def __init__(self) -> None:
        self.by_seed, self.by_structure, self.maps = defaultdict(list), defaultdict(list), defaultdict(list)
        self.volumes, self.centroids, self.errors, self.shares, self.flagged, self.tables = [], [], [], [], [], []

    def add(self, model: Model, tested: list[Subject], quality: str, stated: bool = True) -> None:
        for subject in tested:
            scan = getattr(subject, quality)
            supplied, seed, truth = scan.atlas, scan.profiles.seed, scan.labels
            result = label_scan(model, scan.profiles, supplied, quality if stated else None, side=subject.side)
            self.by_seed[subject.name, subject.side].append(mean_dice(result.labels, truth, np.unique(truth)))
            self.maps[subject.name, subject.side].append(result.labels)
            self.shares.append(result.quality.measures["scan_share"])
            self.flagged.append(result.quality.reasons)
            self.tables.append(reliability(result.probabilities, truth[:, None] == model.values[model.background :]))
            for own in result.structures:
                true = truth == own.index
                self.volumes.append(own.volume_lo - 1e-3 <= seed.sizes @ true <= own.volume_hi + 1e-3)
                if true.any():
                    self.by_structure[own.name].append(dice(result.labels == own.index, true, seed.sizes))
                if true.any() and own.pieces:
                    self.errors.append(np.linalg.norm(centroid(seed, true) - (own.x, own.y, own.z)))
                    self.centroids.append(self.errors[-1] <= own.radius_mm)

    @property
    def dice(self) -> float:
        return float(np.mean([np.mean(own) for own in self.by_seed.values()]))

    def __str__(self) -> str:
        pairs = [pair for maps in self.maps.values() for pair in combinations(maps, 2)]
        repeats = f", repeats {np.mean([mean_dice(a, b, np.union1d(a, b)) for a, b in pairs]):.3f}" if pairs else ""
        return (
            f"Dice {self.dice:.3f}{repeats}, centroid {np.nanmean(self.errors):.1f} mm, "
            f"ECE {calibration_error(np.sum(self.tables, axis=0)):.3f}, covered {np.mean(self.volumes):.0%} of volumes "
            f"and {np.mean(self.centroids):.0%} of centroids, scan's share {np.mean(self.shares):.2f}, "
            f"flagged {sum(map(bool, self.flagged))} of {len(self.flagged)}"
        )
