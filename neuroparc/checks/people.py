"""Which rows of a cohort are one person: those with one name, however it is spelt, and those that share a scan."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroparc.checks.sketch import unit
from neuroparc.data.profiles import Profiles, Scan, Subject
from neuroparc.errors import InputError

_VOXELS = 256  # at which scans are compared
_SAME = 0.9995  # the correlation above which two scans are one; two trackings of one scan stay far below


def scans_of(subject: Subject) -> dict[str, Scan]:
    """The scans that a subject has, by quality."""
    return {quality: scan for quality, scan in (("high", subject.high), ("low", subject.low)) if scan}


def identify(subjects: Sequence[Subject]) -> tuple[list[Subject], dict[int, int]]:
    """The subjects with one name for each person; and for each that only repeats earlier scans, where the first is.

    The same scan as both qualities is refused, since a model would learn that low quality costs nothing.
    """
    scans = [(i, quality, scan) for i, subject in enumerate(subjects) for quality, scan in scans_of(subject).items()]
    originals = _originals([scan.profiles for _, _, scan in scans])
    person = [_plain_name(subject.name) for subject in subjects]
    copies: dict[int, int] = {}
    adds_something = set()
    for (i, quality, scan), original in zip(scans, originals, strict=True):
        first, first_quality, first_scan = scans[original]
        if quality != first_quality:
            raise InputError(
                f"{scan.profiles.source}: this {quality}-quality scan of {subjects[i].name} is the same as the "
                f"{first_quality}-quality scan of {subjects[first].name}. Give it in only one of hq and lq."
            )
        if first == i or (first_scan.labels is None and scan.labels is not None):
            adds_something.add(i)
        if first != i:
            copies[i] = first
            person = [person[first] if name == person[i] else name for name in person]
    spelling: dict[str, str] = {}
    named = [replace(s, name=spelling.setdefault(key, s.name)) for s, key in zip(subjects, person, strict=True)]
    return named, {i: first for i, first in copies.items() if i not in adds_something}


def _plain_name(name: str) -> str:
    """sub-001, 001 and 1 are one name, since a spreadsheet drops leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().casefold().removeprefix("sub-"))


def _originals(scans: list[Profiles]) -> list[int]:
    """For each scan, the position of the first with the same content.

    Rows are in the seed's order, so storage does not matter. Nor do the scale and the order of the targets.
    """
    if not scans:
        return []
    rows = (scan.values[np.linspace(0, len(scan.seed) - 1, _VOXELS).astype(int)] for scan in scans)
    totals = np.array([(abs(values) ** 0.5).sum(axis=1) for values in rows], float).T
    totals /= np.maximum(totals.mean(axis=0), 1e-30)
    marks, sizes = unit(totals - totals.mean(axis=0)), np.array([len(scan.seed) for scan in scans])
    same = (marks.T @ marks > _SAME) & (sizes[:, None] == sizes)
    np.fill_diagonal(same, True)
    return same.argmax(axis=1).tolist()
