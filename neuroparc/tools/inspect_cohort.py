"""Every file of a cohort table, read one subject at a time, and the checks that compare subjects."""

from __future__ import annotations

import logging
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.side import Hemisphere
from neuroparc.cohort.train import label_values
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.targets import listing, target_columns
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.cohort import Row, parse_cohort, read_subject
from neuroparc.io.files import AnyPath, collecting
from neuroparc.io.model import Model, require_usable
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_targets
from neuroparc.subject.parcellate import parcellate


def check_scan(scan: Profiles, model: Model | None, side: str | None, problems: list[str], **options: Any) -> None:
    """What `train` would refuse in one scan; or, given a model, what `parcellate` would refuse or flag."""
    with collecting(problems):
        if model is not None:
            for reason in parcellate(model, scan, side=side, **options).quality.reasons:
                warnings.warn(f"{scan.source} would be flagged: {reason}", InputWarning, stacklevel=2)
            return
        if not (scan.values != 0).sum():
            raise InputError(f"{scan.source}: it is zero all over the seed. Use the seed that was tracked from.")
        require_usable(scan, scan.signed, scan.method)
        Hemisphere.of([scan], side)


def inspect_cohort(
    path: AnyPath,
    problems: list[str],
    targets: AnyPath | None,
    model: Model | None,
    label_threshold: float | None,
    side: str | None,
    reading: Reading,
) -> dict[str, str]:
    """Facts about the cohort. Its faults are added to `problems`."""
    table = None
    with collecting(problems):
        table = None if targets is None else read_targets(targets)
    rows, faults = parse_cohort(path)
    problems += faults
    side = side or (model.side if model else None)
    rows = [row for row in rows if side is None or row.side in (side, None)]
    if not rows and not faults:
        problems.append(f"{path}: it has no row for the {side} side. Check its side column, the model and --side.")
    outlines: dict[str | None, list[Subject]] = defaultdict(list)  # by side
    seen: dict[tuple[str, ...], Targets] = {}
    for number, row in enumerate(rows, 1):
        logging.getLogger(__name__).info("Reading %s (%d of %d)", row.subject, number, len(rows))
        problems += _absent(path, row)
        subject = read_subject(row, targets=table, label_threshold=label_threshold, reading=reading, problems=problems)
        for quality, scan in (("high", subject.high), ("low", subject.low)):
            if scan:
                atlas = row.inputs(quality).atlas
                check_scan(scan.profiles, model, row.side or side, problems, atlas=atlas, quality=quality)
        high, low = (scan and _outline(scan, seen) for scan in (subject.high, subject.low))
        outlines[row.side or side].append(replace(subject, high=high, low=low))
    for subjects in outlines.values() if model is None else ():
        _compare(subjects, str(path), problems)
    return _facts(rows, [subject for subjects in outlines.values() for subject in subjects])


def _scans(subjects: list[Subject]) -> list[Scan]:
    return [scan for subject in subjects for scan in (subject.high, subject.low) if scan]


def _outline(scan: Scan, seen: dict[tuple[str, ...], Targets]) -> Scan:
    """A scan without its bulk: no values, each label once, and one copy of each list of target names."""
    found = scan.profiles
    first = seen.setdefault(found.targets.names, found.targets)
    targets = replace(found.targets, names=first.names, xyz=None)
    return Scan(
        replace(found, values=np.broadcast_to(0, found.values.shape), targets=targets),
        None if scan.labels is None else np.unique(scan.labels),
        None if scan.atlas is None else scan.atlas[:1].copy(),
    )


def _absent(table: AnyPath, row: Row) -> list[str]:
    """Reading stops at a missing seed, so the other paths are looked for here."""
    if row.hq is None and row.lq is None:
        return [f"{table}: subject {row.subject} has neither hq nor lq. Give its profiles, or remove the row."]
    paths = (value for value in vars(row).values() if isinstance(value, Path))
    return [f"{path}: there is no such file. Check the path." for path in paths if not os.path.exists(path)]


def _compare(subjects: list[Subject], source: str, problems: list[str]) -> None:
    """What `train` would refuse. Each scan is compared with the usual one, so that an odd first one is blamed."""
    scans = [scan.profiles for scan in _scans(subjects)]
    uses = Counter((scan.targets.names, scan.signed, scan.method) for scan in scans)
    if not scans:
        return
    usual = max(scans, key=lambda scan: uses[scan.targets.names, scan.signed, scan.method])
    for scan in scans:
        with collecting(problems):
            require_usable(scan, usual.signed, usual.method)
        with collecting(problems):
            target_columns(scan, usual.targets)
    if any(scan.labels is not None for scan in _scans(subjects)):
        with collecting(problems):
            values = label_values(subjects, source)
            for item in _scans(subjects):
                if item.atlas is not None:
                    with collecting(problems):
                        class_probabilities(item.atlas, values, f"The atlas of {item.profiles.source}")


def _facts(rows: list[Row], subjects: list[Subject]) -> dict[str, str]:
    scans, labels = [scan.profiles for scan in _scans(subjects)], defaultdict[str, set[int]](set)
    for subject in subjects:
        for scan in _scans([subject]):
            if scan.labels is not None:
                labels[subject.name].update(scan.labels[scan.labels > 0].tolist())
    sides = Counter(row.side or "with no side given" for row in rows)
    counts = [
        sum(bool(row.hq) == high and bool(row.lq) == low for row in rows) for high, low in ((1, 1), (1, 0), (0, 1))
    ]
    facts = {
        "Rows": f"{len(rows)} ({listing(f'{count} {side}' for side, count in sides.items())})",
        "Scans": "{} rows with both qualities, {} with high only, {} with low only".format(*counts),
    }
    if scans:
        sizes = [len(scan.seed) for scan in scans]
        facts["Seeds"] = f"{min(sizes)} to {max(sizes)} {'vertices' if scans[0].seed.on_surface else 'voxels'}"
        facts["Targets"] = listing(sorted({len(scan.targets) for scan in scans}))
    if labels:
        values = set().union(*labels.values())
        facts["Labels"] = f"{listing(sorted(values), 20) or 'none'}, in {len(labels)} subjects"
        for name, held in labels.items():
            if held and held != values:
                text = f"Subject {name} has no label {listing(sorted(values - held))} inside its seed."
                warnings.warn(text, InputWarning, stacklevel=2)
    if {"left", "right"} <= set(sides):
        warnings.warn("The table has both sides; choose one with --side to train.", InputWarning, stacklevel=2)
    return facts
