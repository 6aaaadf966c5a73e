"""Label a seed, or every seed of a cohort, with no model: by zones or by clusters."""

from __future__ import annotations

import logging
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.data.labels import Label, label_table
from neuroparc.data.profiles import Profiles
from neuroparc.data.results import Quality
from neuroparc.data.sides import require_side
from neuroparc.data.targets import common_targets, listing, match_targets
from neuroparc.data.zones import ZoneTable
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.atomic import staged_folder
from neuroparc.io.bids import result_stem, subject_folder, write_dataset_description
from neuroparc.io.cohort import Row, read_cohort
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.io.tables import read_targets, write_table
from neuroparc.io.zones import read_zones
from neuroparc.labelling.membership import membership, seed_side
from neuroparc.labelling.winner import SCALES_MM, zone_shares
from neuroparc.method.structures import describe

MAX_CLUSTERS = 100
_METHODS = ("kmeans", "spectral", "ward")
_UNCALIBRATED = "Calibration. With no model, the probabilities and the uncertainty are only shares of connectivity."
_VALIDITY = "cluster_validity.tsv"
_log = logging.getLogger(__name__)

Clusters = int | str | Sequence[int]


def label(
    profiles: Source | Profiles,
    *,
    seed: Source | None = None,
    targets: AnyPath | None = None,
    zones: AnyPath | None = None,
    clusters: Clusters | None = None,
    method: str | None = None,
    side: str | None = None,
    **reading: Any,
) -> Result:
    """Label one seed by `zones` (destrieux, desikan, schaefer, hcp-mmp or a table) or by `clusters`.

    `clusters` is a number, or several to choose among, such as range(2, 9) or "2-8"; the measures of each are
    in the result's provenance, under "ClusterValidity". `method` is kmeans (the default), spectral or ward.
    With neither, the zones are those in the `zone` column of `targets`.
    """
    table = _zone_table(zones, clusters, method, targets)
    require_side(side)
    if not isinstance(profiles, Profiles):
        profiles = read_profiles(profiles, seed, targets=targets, reading=Reading(**reading))
    side = seed_side(profiles, side)
    return _by_zones(profiles, table, side) if table else _by_clusters([profiles], clusters, method)[0]


def label_cohort(
    cohort: AnyPath,
    output: AnyPath,
    *,
    targets: AnyPath | None = None,
    zones: AnyPath | None = None,
    clusters: Clusters | None = None,
    method: str | None = None,
    side: str | None = None,
    **reading: Any,
) -> dict[str, Result]:
    """Label each high-quality scan of one side of a cohort (if it has none, each low-quality one), as `label` does.

    A label means the same in every subject. `output` gets a result for each, labels.tsv, and a cohort.tsv for `train`.
    """
    table, rows = _zone_table(zones, clusters, method, targets), read_cohort(cohort, side)
    if len({row.side for row in rows} - {None}) > 1:
        raise InputError(
            f"{cohort}: it has rows for both sides. Label one at a time with --side, each into its folder."
        )
    if Path(output, "cohort.tsv").resolve() == Path(cohort).resolve():
        raise InputError(f"{output}: the new cohort.tsv would replace the one being read. Choose another folder.")
    quality = "high" if any(row.hq for row in rows) else "low"
    if not (chosen := [row for row in rows if row.inputs(quality).profiles]):
        raise InputError(f"{cohort}: no row has a scan. Fill the hq or the lq column.")
    names, settings = targets and read_targets(targets), Reading(**reading)

    def read(row: Row) -> tuple[Profiles, str | None]:
        _log.info(f"Reading {row.subject}")
        files = row.inputs(quality)
        scan = read_profiles(files.profiles, files.seed, targets=names or None, reading=row.reading(settings))
        return scan, seed_side(scan, row.side or side)

    if table:
        found = [_by_zones(scan, table, own) for scan, own in map(read, chosen)]
    else:
        scans, sides = zip(*map(read, chosen), strict=True)
        if {"left", "right"} <= set(sides):
            raise InputError(f"{cohort}: its seeds lie on both sides. Add a side column, and choose one with --side.")
        found = _by_clusters(list(scans), clusters, method)
    results = {row.subject: result for row, result in zip(chosen, found, strict=True)}
    with staged_folder(output) as folder:
        listed = [_save_row(folder, row, results.get(row.subject), quality) for row in rows]
        columns = [column for column in listed[0] if any(cells[column] for cells in listed)]
        write_table(folder / "cohort.tsv", listed, columns)
        write_table(folder / "labels.tsv", [asdict(item) for item in found[0].table])
    save_validity(found[0], output)
    write_dataset_description(output)
    return results


def save_validity(result: Result, folder: AnyPath) -> None:
    """Write cluster_validity.tsv for a clustering, and leave no earlier one beside a result by zones."""
    with staged_folder(folder, obsolete=[Path(folder, _VALIDITY)]) as staged:
        if measures := result.provenance.get("ClusterValidity"):
            write_table(staged / _VALIDITY, measures)


def _save_row(folder: Path, row: Row, result: Result | None, quality: str) -> dict[str, Any]:
    """Save a result, and give the row with absolute paths and its labels in place of any old ones.

    An atlas goes with the labels that it was made for. A scan on another seed than the one labelled gets none.
    """
    cells = {field.name: getattr(row, field.name) for field in fields(row) if not field.name.endswith("labels")}
    cells = {name: os.path.abspath(cell) if isinstance(cell, Path) else cell for name, cell in cells.items()}
    cells |= dict.fromkeys(("labels", "hq_labels", "atlas", "hq_atlas", "lq_atlas"))
    if result is not None:
        result.save(folder / subject_folder(row.subject), row.subject, row.side)
        ending = "dlabel.nii" if result.seed.on_surface else "nii.gz"
        apart = quality == "high" and row.lq and row.inputs("high").seed != row.inputs("low").seed
        path = f"{subject_folder(row.subject)}/{result_stem(row.subject, row.side)}_dseg.{ending}"
        cells["hq_labels" if apart else "labels"] = path
    return cells


def _zone_table(
    zones: AnyPath | None, clusters: Clusters | None, method: str | None, targets: AnyPath | None
) -> ZoneTable | None:
    """The zones to label by, or None for clusters. A wrong option is refused here, before any scan is read."""
    if clusters is not None:
        if zones is not None:
            raise InputError("--zones and --clusters are two ways to label. Give only one.")
        if method not in (None, *_METHODS):
            raise InputError(f"--method {method} is unknown. Give one of: {listing(_METHODS)}.")
        _cluster_counts(clusters)
        return None
    if method is not None:
        raise InputError("--method says how to cluster. Give it with --clusters, or leave it out.")
    if zones is None and (targets is None or not read_targets(targets).zones):
        raise InputError("Say how to label: give --zones, --clusters, or a --targets table with a zone column.")
    return read_zones(zones or str(targets))


def _cluster_counts(clusters: Any) -> Sequence[int]:
    counts = [clusters] if isinstance(clusters, int | np.integer) else clusters
    if isinstance(clusters, str):
        span = re.fullmatch(r"\s*(\d{1,4})\s*(?:[-:]\s*(\d{1,4})\s*)?", clusters)
        counts = range(int(span[1]), int(span[2] or span[1]) + 1) if span else []
    if not np.iterable(counts) or not list(counts) or not all(k in range(2, MAX_CLUSTERS + 1) for k in counts):
        raise InputError(f"--clusters is {clusters}. Give a number from 2 to {MAX_CLUSTERS}, or a range such as 2-8.")
    return sorted({int(k) for k in counts})


def _by_zones(scan: Profiles, table: ZoneTable, side: str | None) -> Result:
    member, left_out = membership(scan, table, side)
    shares = zone_shares(scan, member)
    if not shares.any():
        raise InputError(f"{scan.source}: nothing in the seed connects to any zone. Check the seed and the targets.")
    labels = np.where(shares.any(axis=1), shares.argmax(axis=1) + 1, 0)
    states = list(zip(table.labels, member.sum(axis=0), shares.sum(axis=0), strict=True))
    reasons = []
    if silent := [zone.name for zone, has_targets, reached in states if has_targets and not reached]:
        reasons.append(f"Nothing connects to the targets of {listing(silent)}; other zones take their place.")
    if missing := [zone.name for zone, has_targets, _ in states if not has_targets]:
        warnings.warn(
            f"No target is in {listing(missing, 10)}; other zones take their place.", InputWarning, stacklevel=3
        )
    provenance = {"Method": "winner takes all", "Zones": Path(table.name).name, "SmoothingMm": SCALES_MM}
    return _result(scan, table.labels, labels, shares, provenance | {"TargetsLeftOut": left_out}, reasons)


def _by_clusters(scans: list[Profiles], clusters: Clusters | None, method: str | None) -> list[Result]:
    from neuroparc.labelling.group import cluster

    if odd := [scan for scan in scans if scan.signed != scans[0].signed]:
        raise InputError(f"{odd[0].source}: counts and signed values cannot be clustered together. Use one kind.")
    if empty := [scan for scan in scans if not _connected(scan).any()]:
        raise InputError(f"{empty[0].source}: it is zero all over the seed. Check the seed and the targets.")
    if len(scans) > 1:
        shared = common_targets(scans)
        scans = [match_targets(scan, shared) for scan in scans]
    counts, method = _cluster_counts(clusters), method or _METHODS[0]
    found = cluster(scans, counts, method)
    table = label_table(range(found.k + 1), tuple(Label(k + 1, f"cluster-{k + 1}", "") for k in range(found.k)))
    provenance = {"Method": method, "Clusters": found.k, "ClusterValidity": found.measures}
    rows = zip(scans, found.clusters, found.shares, strict=True)
    return [_result(scan, table, own + 1, shares, provenance, []) for scan, own, shares in rows]


def _connected(scan: Profiles) -> np.ndarray:
    return abs(scan.values).sum(axis=1) > 0


def _result(
    scan: Profiles,
    table: tuple[Label, ...],
    labels: np.ndarray,
    shares: np.ndarray,
    provenance: dict,
    reasons: list[str],
) -> Result:
    if (connected := float(_connected(scan).mean())) < 0.5:
        reasons = [*reasons, f"Only {connected:.0%} of the seed connects to any target; the rest is labelled by guess."]
    uncertainty = 1 - shares[np.arange(len(labels)), labels - 1]
    quality = Quality(tuple(reasons), (_UNCALIBRATED,), {"connected_share": connected})
    structures = describe(scan.seed, table, labels, None)
    return Result(
        scan.seed, table, labels, shares, uncertainty, structures, quality, provenance | {"Calibrated": False}
    )
