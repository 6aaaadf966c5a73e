"""Label every seed of a cohort with no model, and write a table that is ready for `train`."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from neuroparc.cohort.batch import batch_reader
from neuroparc.cohort.batch_engine import run_rows
from neuroparc.cohort.batch_entry import Entry
from neuroparc.cohort.batch_row import Job
from neuroparc.cohort.batch_visit import kept_entry, result_entry
from neuroparc.cohort.executor import Executor
from neuroparc.cohort.reading import reading_pool
from neuroparc.cohort.scans import ScanReader, by_visit
from neuroparc.data.profiles import Profiles
from neuroparc.data.targets import listing
from neuroparc.errors import InputError, warn
from neuroparc.io.cohort import QUALITY_COLUMNS, Cohort, Row, cohort_name, read_cohort, rows_of_side
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.outputs import checksum, digest, guard_folder
from neuroparc.io.profiles import PROFILES, SEED
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result, load_result
from neuroparc.io.tables import write_table
from neuroparc.settings import STREAMLINES, VOXEL_SIZE
from neuroparc.subject.label import VALIDITY, label_scans, write_validity
from neuroparc.subject.label_rule import Clusters, Rule, choose_rule

_OF_IMAGES = ("hq_dwi", "lq_dwi", "tractogram", "segmentation", "scan_transform")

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
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
    jobs: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> dict[str, Result]:
    """Label each high-quality scan of a cohort, or if it has none each low-quality one, with one meaning for a label.

    The results are keyed by subject, then by session and side where there are several: "07, session 2, left".
    If a row fails, the others are still written, and an error then names it.

    Args:
        cohort: The cohort table, or its rows as dicts.
        output: The folder for all that `batch` writes, with labels.tsv and a cohort.tsv for `train`.
        targets, zones, clusters, method, meet, name, volume: How to label, as in `label`.
        side: Label only this side's rows. Zones take both sides in one run; clusters do not.
        seed_value, seed_threshold, structure, seed_axis, surface, target_atlas: How to read each scan, as in `label`.
        aligned, streamlines, voxel_size: How to track diffusion images, as in `track`. Their profiles are kept.
        jobs, scheduler: The number of worker processes, or a Dask scheduler, as in `batch`.
        overwrite: Also replace files that were edited, or that another run wrote.
    """
    rule = choose_rule(
        targets=targets, zones=zones, clusters=clusters, method=method, meet=meet, name=name, volume=volume
    )
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    reader = batch_reader(targets, reading, aligned, streamlines, voxel_size)
    rows = rows_of_side(cohort, reader.by_side(read_cohort(cohort, side)), side)
    rows = [replace(row, side=row.side or side) for row in rows]  # type: ignore[arg-type]
    quality = "high" if any(row.source("high") for row in rows) else "low"
    if not (chosen := [row for row in rows if row.source(quality)]):
        raise InputError(f"{cohort_name(cohort)}: no row has a scan. Fill hq, lq, hq_dwi, lq_dwi or tractogram.")
    sides = {row.side for row in rows}
    both_sides = {"left", "right"} <= sides
    if both_sides and not rule.zones:
        raise InputError(
            f"{cohort_name(cohort)}: it has rows for both sides, but only zones mean the same on both. "
            "Label one at a time with --side, each into its own folder."
        )
    identity = {"side": "both" if both_sides else chosen[0].side, "cohort": _cohort_digest(cohort, output)}
    tables = guard_folder(
        output,
        "label",
        ["cohort.tsv", "labels.tsv", VALIDITY],
        identity=identity,
        inputs=[cohort, targets, zones],
        overwrite=overwrite,
    )
    step = Labelling(rule, reader, [asdict(rule), targets and checksum(Path(targets))], quality)
    pool, root, kept = reading_pool(rows, jobs, scheduler), Path(os.path.realpath(output)), set[tuple[Row, str]]()
    prepare, one_side = partial(_prepare, step, rows, pool, kept), chosen[0].side if len(sides) == 1 else None
    done = run_rows(step, chosen, (), root, side=one_side, pool=pool, overwrite=overwrite, prepare=prepare)
    log.info("%s", done)
    entries = {row: entry for row in chosen if "error" not in (entry := result_entry(root, row)).read()}
    results = {_key(row, both_sides): load_result(entry.sidecar(entry.read())) for row, entry in entries.items()}
    if first := next(iter(results.values()), None):
        usable = [
            row for row in rows if row in entries or (not row.source(quality) and (row.lq or (row, "low") in kept))
        ]
        listed = [_relabelled(_with_kept(row, kept, root), entries.get(row), quality, root) for row in usable]
        with tables.writing() as folder:
            write_table(folder / "cohort.tsv", listed, [key for key in listed[0] if any(row[key] for row in listed)])
            write_table(folder / "labels.tsv", [asdict(item) for item in first.table])
            write_validity(first, folder)
    if done.failures:
        reasons = listing(f"{row} ({reason})" for row, reason in done.failures.items())
        raise InputError(f"No labels for {reasons}. Any others are written, and {done.table} lists them all.")
    return results


@dataclass(frozen=True)
class Labelling:
    """What `label --cohort` does with a row."""

    rule: Rule
    reader: ScanReader
    settings: list[Any]
    labelled: str  # the quality of the scans to label
    jointly: dict[Row, Result] = field(default_factory=dict)  # the results of a rule that needs all scans at once
    command: str = "label"

    def quality(self, row: Row) -> str:
        return self.labelled

    def make(self, row: Row, profiles: Profiles) -> Result:
        return label_scans([profiles], [row.side], self.rule)[0] if self.rule.zones else self.jointly[row]


def _prepare(step: Labelling, rows: list[Row], pool: Executor, kept: set[tuple[Row, str]], job: Job) -> Labelling:
    """Track every scan that the new table needs, and add it to `kept`. Clusters are then found in all at once."""
    visits = [visit for visit in by_visit(rows) if not step.rule.zones or any(row.segmentation for row in visit)]
    scans: dict[Row, Profiles] = {}
    for found in pool.map(partial(_read_visit, job, step), visits, "subjects"):
        kept.update(found)
        scans |= {row: profiles for (row, _), profiles in found.items() if profiles is not None}
    if not scans:
        return step
    results = label_scans(list(scans.values()), [row.side for row in scans], step.rule)
    content = digest([[digest(result.probabilities.tolist()), result.provenance] for result in results])
    return replace(step, settings=[*step.settings, content], jointly=dict(zip(scans, results, strict=True)))


def _read_visit(job: Job, step: Labelling, rows: list[Row]) -> dict[tuple[Row, str], Profiles | None]:
    """Each row and quality that could be read, with its profiles if they are to be labelled jointly."""
    job, found = replace(job), {}
    for row in rows:
        for quality in QUALITY_COLUMNS:
            jointly = quality == step.labelled and not step.rule.zones
            if row.source(quality) and (jointly or row.source(quality) != "profiles"):
                try:
                    profiles = job.scan(row, quality).profiles
                    found[row, quality] = profiles if jointly else None
                except InputError as error:
                    if quality != step.labelled:  # or else the row fails in its turn
                        text = f"The low-quality scan of {row.name} is left out of cohort.tsv. {error}"
                        warn(text)
    return found


def _cohort_digest(cohort: Cohort, output: AnyPath) -> str | None:
    """What tells one cohort's tables from another's, even after the study's folder has moved."""
    if not isinstance(cohort, str | os.PathLike):
        return None
    return digest(os.path.relpath(os.path.realpath(cohort), os.path.realpath(output)))


def _key(row: Row, both_sides: bool) -> str:
    return f"{row.name}, {row.side}" if both_sides and row.side else row.name


def _with_kept(row: Row, kept: set[tuple[Row, str]], root: Path) -> Row:
    """The row with the profiles that were made from its images, in place of those."""
    cells: dict[str, Any] = dict.fromkeys(_OF_IMAGES)
    for quality, column in QUALITY_COLUMNS.items():
        if (row, quality) in kept and row.source(quality) != "profiles":
            folder = kept_entry(root, row, quality).folder
            cells[column] = folder / PROFILES
            cells |= (
                {f"{column}_seed": folder / SEED} if row.hq or row.lq else {"seed": folder / SEED, "seed_value": None}
            )
    return replace(row, **cells)


def _relabelled(row: Row, entry: Entry | None, quality: str, root: Path) -> dict[str, Any]:
    """The row's cells, with its new labels in place of any old ones. Only paths inside `root` are relative.

    An atlas goes with the labels that it was made for. A scan on another seed than the one labelled gets none.
    """
    cells = row.cells()
    cells |= {column: None for column in cells if column.endswith(("labels", "atlas")) and column != "target_atlas"}
    if entry is not None:
        apart = quality == "high" and row.lq and row.inputs("high").seed != row.inputs("low").seed
        cells["hq_labels" if apart else "labels"] = entry.folder / entry.labels(entry.read())
    paths = {column: Path(os.path.abspath(cell)) for column, cell in cells.items() if isinstance(cell, Path)}
    return cells | {
        column: (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
        for column, path in paths.items()
    }
