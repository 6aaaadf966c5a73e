"""The label values of a cohort, which become a model's classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroparc.checks.people import scans_of
from neuroparc.data.profiles import Scan, Subject
from neuroparc.data.targets import listing
from neuroparc.errors import InputError

MAX_LABELS = 64
UNTESTED = "One labelled person leaves none to calibrate on: probabilities and intervals are untested."
_STRAY_VOXELS = 2  # a value that never has more voxels than this may be a slip of the brush
_STRAY_SHARE = 0.005  # and so may one that never takes more of a seed than this, if only one of several people has it


def labelled(subjects: Sequence[Subject]) -> list[tuple[str, Scan]]:
    """Each scan that has labels, with its person's name."""
    return [(s.name, scan) for s in subjects for scan in scans_of(s).values() if scan.labels is not None]


def label_values(subjects: Sequence[Subject], source: str) -> np.ndarray:
    """The classes' label values, ascending, once the labels and atlases are fit to train on."""
    scans = labelled(subjects)
    if not scans:
        raise InputError(f"{source}: no scan has labels. Fill the labels column, or make some with `neuroparc label`.")
    if blank := dict.fromkeys(name for name, scan in scans if not np.any(scan.labels)):
        raise InputError(
            f"{source}: the labels of {listing(blank)} are 0 all over the seed. "
            "Check their side and --label-threshold, or remove the row."
        )
    if 0 < len(bare := [name for name, scan in scans if scan.atlas is None]) < len(scans):
        raise InputError(
            f"{source}: no atlas is given for {listing(dict.fromkeys(bare))}. "
            "Give one for every labelled subject, or for none."
        )
    values = np.unique(np.concatenate([np.unique(np.asarray(scan.labels)) for _, scan in scans]))
    if len(values) == 1:
        raise InputError(f"{source}: every seed voxel has the label {values[0]}. Give labels that divide the seed.")
    if np.count_nonzero(values) > MAX_LABELS:
        raise InputError(
            f"{source}: the labels take {np.count_nonzero(values)} values, and the limit is {MAX_LABELS}. "
            "If they are counts or scores of one structure, give --label-threshold T."
        )
    return values


def stray_values(subjects: Sequence[Subject]) -> dict[int, list[str]]:
    """The label values that are too rare to be structures, each with the people who have it."""
    scans, strays = labelled(subjects), {}
    n_people = len({name for name, _ in scans})
    sizes: dict[int, list[tuple[str, int, float]]] = defaultdict(list)
    for name, scan in scans:
        for value, count in zip(*np.unique(np.asarray(scan.labels), return_counts=True), strict=True):
            sizes[int(value)].append((name, count, count / len(scan.profiles.seed)))
    for value, found in sizes.items():
        names, counts, shares = zip(*found, strict=True)
        people = list(dict.fromkeys(names))
        tiny = max(counts) <= _STRAY_VOXELS and len(people) <= max(1, n_people / 2)
        if value and (tiny or (len(people) == 1 and n_people > 2 and max(shares) <= _STRAY_SHARE)):
            strays[value] = people
    return strays


def without_values(scan: Scan, strays: Sequence[int]) -> Scan:
    """The scan with each voxel of these values labelled like the nearest other voxel."""
    if scan.labels is None or not (stray := np.isin(scan.labels, strays)).any():
        return scan
    xyz, labels = scan.profiles.seed.xyz, scan.labels.copy()
    labels[stray] = labels[~stray][np.linalg.norm(xyz[stray, None] - xyz[~stray], axis=2).argmin(axis=1)]
    return replace(scan, labels=labels)
