"""Label every seed of a cohort with no model, and write a table that is ready for `train`."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nibabel.filebasedimages import FileBasedImage

from neuroparc.data.profiles import Profiles
from neuroparc.errors import InputError
from neuroparc.io.bids import result_stem, safe_name, subject_folder, write_dataset_description
from neuroparc.io.cohort import Cohort, Row, cohort_name, read_cohort
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.outputs import digest, guard_folder
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result, guard_result, write_result
from neuroparc.io.tables import read_targets, write_table
from neuroparc.subject.label import VALIDITY, label_scans, write_validity
from neuroparc.subject.label_rule import Clusters, choose_rule

log = logging.getLogger(__name__)


def label_cohort(
    cohort: Cohort,
    output: AnyPath,
    *,
    targets: AnyPath | None = None,
    zones: AnyPath | None = None,
    clusters: Clusters | None = None,
    method: str | None = None,
    meet: Sequence[str] | None = None,
    name: str | None = None,
    volume: float | None = None,
    side: str | None = None,
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
    overwrite: bool = False,
) -> dict[str, Result]:
    """Label each high-quality scan of a cohort, or if it has none each low-quality one, with one meaning for a label.

    The results are keyed by subject, then by session and side where there are several: "07, session 2, left".

    Args:
        cohort: The cohort table, or its rows as dicts.
        output: The folder for a result of each scan, labels.tsv, and a cohort.tsv for `train`.
        targets, zones, clusters, method, meet, name, volume: How to label, as in `label`.
        side: Label only this side's rows. Zones take both sides in one run; clusters do not.
        seed_value, seed_threshold, structure, seed_axis, surface, target_atlas: How to read each scan, as in `label`.
        overwrite: Also replace files that were edited, or that another run wrote.
    """
    rule = choose_rule(
        targets=targets, zones=zones, clusters=clusters, method=method, meet=meet, name=name, volume=volume
    )
    reading, rows = (
        Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas),
        read_cohort(cohort, side),
    )
    quality = "high" if any(row.hq for row in rows) else "low"
    if not (chosen := [row for row in rows if row.inputs(quality).profiles]):
        raise InputError(f"{cohort_name(cohort)}: no row has a scan. Fill the hq or the lq column.")
    if any(isinstance(cell, FileBasedImage) for row in rows for cell in row.cells().values()):
        raise InputError("The cohort has images in memory, which its new table cannot point to. Give their paths.")
    sides = [row.side or side for row in chosen]
    both_sides = {"left", "right"} <= set(sides)
    if both_sides and not rule.zones:
        raise InputError(
            f"{cohort_name(cohort)}: it has rows for both sides, but only zones mean the same on both. "
            "Label one at a time with --side, each into its own folder."
        )
    identity = {"side": "both" if both_sides else sides[0], "cohort": _cohort_digest(cohort, output)}
    tables = guard_folder(
        output,
        "label",
        ["cohort.tsv", "labels.tsv", VALIDITY],
        identity=identity,
        inputs=[cohort, targets, zones],
        overwrite=overwrite,
    )
    for row in chosen:
        guard_result(Path(output, _folder(row)), "label", row.subject, row.side, overwrite=overwrite)
    names = None if targets is None else read_targets(targets)

    def read(row: Row) -> Profiles:
        log.info("Reading %s", _key(row, both_sides))
        files = row.inputs(quality)
        return read_profiles(files.profiles, files.seed, targets=names, reading=row.reading(reading))

    if rule.zones:  # each scan by itself, so that only one is in memory
        found = [label_scans([read(row)], [own], rule)[0] for row, own in zip(chosen, sides, strict=True)]
    else:
        found = label_scans(list(map(read, chosen)), sides, rule)
    results = dict(zip(chosen, found, strict=True))
    guards = [
        result.guard(Path(output, _folder(row)), row.subject, row.side, overwrite=overwrite)
        for row, result in results.items()
    ]
    with tables.writing() as folder:
        for guard, (row, result) in zip(guards, results.items(), strict=True):
            with guard.writing() as staged:
                write_result(result, staged, subject=row.subject, side=row.side)
        listed = [_relabelled(row, results.get(row), quality) for row in rows]
        write_table(folder / "cohort.tsv", listed, [key for key in listed[0] if any(cells[key] for cells in listed)])
        write_table(folder / "labels.tsv", [asdict(item) for item in found[0].table])
        write_validity(found[0], folder)
    write_dataset_description(output)
    return {_key(row, both_sides): result for row, result in results.items()}


def _cohort_digest(cohort: Cohort, output: AnyPath) -> str | None:
    """What tells one cohort's tables from another's, even after the study's folder has moved."""
    if not isinstance(cohort, str | os.PathLike):
        return None
    return digest(os.path.relpath(os.path.realpath(cohort), os.path.realpath(output)))


def _key(row: Row, both_sides: bool) -> str:
    return f"{row.name}, {row.side}" if both_sides and row.side else row.name


def _folder(row: Row) -> str:
    session = f"/ses-{safe_name(row.session.removeprefix('ses-'))}" if row.session else ""
    return subject_folder(row.subject) + session


def _relabelled(row: Row, result: Result | None, quality: str) -> dict[str, Any]:
    """The row's cells, with absolute paths and with its new labels in place of any old ones.

    An atlas goes with the labels that it was made for. A scan on another seed than the one labelled gets none.
    """
    cells = {name: os.path.abspath(cell) if isinstance(cell, Path) else cell for name, cell in row.cells().items()}
    cells |= {column: None for column in cells if column.endswith(("labels", "atlas")) and column != "target_atlas"}
    if result is not None:
        ending = "dlabel.nii" if result.seed.on_surface else "nii.gz"
        apart = quality == "high" and row.lq and row.inputs("high").seed != row.inputs("low").seed
        cells["hq_labels" if apart else "labels"] = f"{_folder(row)}/{result_stem(row.subject, row.side)}_dseg.{ending}"
    return cells
