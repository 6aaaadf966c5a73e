"""Every file of a cohort table, read one subject at a time, and the checks that compare subjects."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.checks.labels import label_values, labelled
from neuroparc.checks.people import scans_of
from neuroparc.checks.scan import check_scan
from neuroparc.checks.usable import require_evidence, require_usable
from neuroparc.cohort.reading import read_visit
from neuroparc.cohort.scans import ScanReader, by_visit
from neuroparc.cohort.train import Recipe, vet_for, warn_of
from neuroparc.data.profiles import Profiles, Scan, Subject
from neuroparc.data.targets import listing, target_columns
from neuroparc.errors import warn
from neuroparc.io.cohort import Row, parse_cohort, rows_of_side
from neuroparc.io.files import AnyPath, collecting
from neuroparc.io.model import Model
from neuroparc.io.reading import Reading
from neuroparc.io.tables import read_targets
from neuroparc.subject.parcellate import parcellate


def inspect_scan(
    scan: Profiles, model: Model | None, side: str | None, problems: list[str], **options: Any
) -> dict[str, str]:
    """What `parcellate` would refuse, flag and say of one scan; or, with no model, as much as can be told of that."""
    facts = {}
    with collecting(problems):
        if model is not None:
            result = parcellate(model, scan, side=side, **options)
            reasons, caveats = result.quality.reasons, result.quality.caveats
            facts["Classifier"] = result.provenance["ScanQualityReason"]
        else:
            require_usable(scan, scan.signed, scan.method)
            require_evidence(scan)
            reasons, caveats = scan.flags + check_scan(scan, side), scan.caveats
        warn_of([*(f"{scan.source} would be flagged: {reason}" for reason in reasons), *caveats])
    return facts


def inspect_cohort(
    path: AnyPath,
    problems: list[str],
    targets: AnyPath | None,
    model: Model | None,
    label_threshold: float | None,
    side: str | None,
    reading: Reading,
    tracking: dict[str, Any],
) -> dict[str, str]:
    """Facts about the cohort. Its faults are added to `problems`."""
    table = None
    with collecting(problems):
        table = None if targets is None else read_targets(targets)
    rows, faults = parse_cohort(path)
    problems += faults
    side = side or (model.side if model and model.side != "both" else None)
    reader = ScanReader(table, reading, **tracking)
    usable, rows = reader.by_side(rows), []
    with collecting(problems):
        rows = rows_of_side(path, usable, side) if usable else []
    by_side: dict[str | None, list[Subject]] = defaultdict(list)
    for number, visit in enumerate(visits := by_visit(rows), 1):
        logging.getLogger(__name__).info("Reading %s (%d of %d)", visit[0].name, number, len(visits))
        problems += [problem for row in visit for problem in _absent(path, row)]
        for row, subject in zip(visit, read_visit(visit, reader, label_threshold, problems), strict=True):
            for quality, scan in scans_of(subject).items():
                atlas = row.inputs(quality).atlas
                inspect_scan(scan.profiles, model, row.side or side, problems, atlas=atlas, quality=quality)
            by_side[row.side or side].append(subject if model is None else _without_values(subject))
    for own_side, subjects in by_side.items() if model is None else ():
        _compare(subjects, str(path), own_side, problems)
    return _facts(rows, [subject for subjects in by_side.values() for subject in subjects])


def _scans(subjects: list[Subject]) -> list[Scan]:
    return [scan for subject in subjects for scan in scans_of(subject).values()]


def _without_values(subject: Subject) -> Subject:
    """A cohort for a batch may be far too large to hold in memory."""

    def outline(scan: Scan) -> Scan:
        return Scan(replace(scan.profiles, values=np.broadcast_to(0, scan.profiles.values.shape)), scan.labels)

    return replace(subject, high=subject.high and outline(subject.high), low=subject.low and outline(subject.low))


def _absent(table: AnyPath, row: Row) -> list[str]:
    """Reading stops at a missing seed, so the other paths are looked for here."""
    if not (row.source("high") or row.source("low")):
        return [f"{table}: subject {row.subject} has neither hq nor lq, nor images. Give a scan, or remove the row."]
    paths = (value for value in vars(row).values() if isinstance(value, Path))
    return [f"{path}: there is no such file. Check the path." for path in paths if not os.path.exists(path)]


def _compare(subjects: list[Subject], source: str, side: str | None, problems: list[str]) -> None:
    """What `train` would refuse or warn of. Scans are compared with the usual one, and not with the first."""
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
    if labelled(subjects):
        with collecting(problems):
            label_values(subjects, source)
    if labelled(subjects) and not problems:
        with collecting(problems):
            warn_of(vet_for(subjects, Recipe(side=side, source=source)).findings)


def _facts(rows: list[Row], subjects: list[Subject]) -> dict[str, str]:
    scans, labels = [scan.profiles for scan in _scans(subjects)], defaultdict[str, set[int]](set)
    for subject in subjects:
        for scan in _scans([subject]):
            if scan.labels is not None:
                labels[subject.name].update(scan.labels[scan.labels > 0].tolist())
    sides = Counter(row.side or "with no side given" for row in rows)
    counts = [
        sum((bool(row.source("high")), bool(row.source("low"))) == pair for row in rows)
        for pair in ((1, 1), (1, 0), (0, 1))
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
                warn(text)
    return facts
