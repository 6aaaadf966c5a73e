"""Every file of a cohort table, read one subject at a time, and the checks that compare subjects."""

from __future__ import annotations

import logging
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from neuroparc.data import Profiles, Targets
from neuroparc.errors import InputWarning
from neuroparc.io.cohort import Row, parse_cohort, read_subject
from neuroparc.io.files import AnyPath, collecting
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_targets
from neuroparc.quality.side import side_of
from neuroparc.targets import listing, target_columns

if TYPE_CHECKING:
    from neuroparc.pipeline.model import Model


def check_scan(scan: Profiles, expected: Targets | None, side: str | None, problems: list[str]) -> None:
    if expected is not None:
        with collecting(problems):
            target_columns(scan, expected)
    if not (scan.values != 0).sum():
        problems.append(f"{scan.source}: it is zero all over the seed. Check that the seed is the one tracked from.")
    elif side and (found := side_of(scan)) not in (None, side):
        problems.append(f"{scan.source}: its seed seems to be on the {found}, not the {side}. Check its side.")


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
    outlines: dict[str | None, list[Profiles]] = defaultdict(list)  # each side's scans, without their values
    kinds: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of each list of names
    labels: dict[str, set[int]] = {}
    for number, row in enumerate(rows, 1):
        logging.getLogger(__name__).info("Reading %s (%d of %d)", row.subject, number, len(rows))
        problems += _absent(path, row)
        subject = read_subject(row, targets=table, label_threshold=label_threshold, reading=reading, problems=problems)
        for scan in filter(None, (subject.high, subject.low)):
            found = scan.profiles
            check_scan(found, model.targets if model else None, row.side or side, problems)
            light = replace(found.targets, names=kinds.setdefault(found.targets.names, found.targets.names), xyz=None)
            outlines[row.side or side].append(
                replace(found, values=np.broadcast_to(0, found.values.shape), targets=light)
            )
            if scan.labels is not None:
                labels.setdefault(row.subject, set()).update(np.unique(scan.labels[scan.labels > 0]).tolist())
    for scans in outlines.values() if model is None else ():
        _compare(scans, problems)
    return _facts(rows, [scan for scans in outlines.values() for scan in scans], labels)


def _absent(table: AnyPath, row: Row) -> list[str]:
    """Reading stops at a missing seed, so the other paths are looked for here."""
    if row.hq is None and row.lq is None:
        return [f"{table}: subject {row.subject} has neither hq nor lq. Give its profiles, or remove the row."]
    paths = (value for value in vars(row).values() if isinstance(value, Path))
    return [f"{path}: there is no such file. Check the path." for path in paths if not os.path.exists(path)]


def _compare(scans: list[Profiles], problems: list[str]) -> None:
    """Each scan against the usual one, so that the odd one is blamed even when it comes first."""
    uses = Counter((scan.targets.names, scan.signed) for scan in scans)
    usual = max(scans, key=lambda scan: uses[scan.targets.names, scan.signed])
    for scan in scans:
        with collecting(problems):
            target_columns(scan, usual.targets)
        if scan.signed != usual.signed:
            problems.append(
                f"{scan.source}: it has {'' if scan.signed else 'no '}negative values, unlike {usual.source}. "
                "Use only streamline counts, or only functional connectivity."
            )


def _facts(rows: list[Row], scans: list[Profiles], labels: dict[str, set[int]]) -> dict[str, str]:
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
        for subject, held in labels.items():
            if held != values or not held:
                lacking = f"label {listing(sorted(values - held))}" if held else "label at all"
                warnings.warn(f"Subject {subject} has no {lacking} inside its seed.", InputWarning, stacklevel=2)
    if {"left", "right"} <= set(sides):
        warnings.warn("The table has both sides; choose one with --side to train.", InputWarning, stacklevel=2)
    return facts
