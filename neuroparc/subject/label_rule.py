"""The options of `label` that say how to label, checked against each other before any scan is read."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroparc.data.targets import listing
from neuroparc.data.zones import ZoneTable
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.tables import read_targets
from neuroparc.io.zones import read_zones

MAX_CLUSTERS = 100
MEETING_MM3 = 100.0  # about the size of the Vim
ZONE_METHODS = ("scaled", "biggest")
CLUSTER_METHODS = ("kmeans", "spectral", "ward")

Clusters = int | str | Sequence[int]


@dataclass(frozen=True)
class Rule:
    method: str  # one of `ZONE_METHODS` or `CLUSTER_METHODS`, or "meeting"
    zones: ZoneTable | None = None  # None for clusters, and for a label for each target
    cluster_counts: Sequence[int] = ()
    volume: float = MEETING_MM3


def choose_rule(
    *,
    targets: AnyPath | None,
    zones: AnyPath | None,
    clusters: Clusters | None,
    method: str | None,
    meet: Sequence[str] | None,
    name: str | None,
    volume: float | None,
) -> Rule:
    """The rule that the options of `label` ask for."""
    table = None
    if clusters is not None and (zones is not None or meet):
        raise InputError(f"--{'meet' if meet else 'zones'} and --clusters are two ways to label. Give only one.")
    if clusters is None and (zones is not None or (targets is not None and read_targets(targets).zones)):
        table = read_zones(zones or str(targets))
    if clusters is None and table is None and (meet or method != "biggest"):
        raise InputError("Say how to label: give --zones, --clusters, or a --targets table with a zone column.")
    if table and (meet or table.meeting):
        if method is not None:
            raise InputError("--method does not apply to the structure where two zones meet. Leave it out.")
        if volume is not None and not 0 < volume < math.inf:
            raise InputError(f"--volume is {volume}. Give a size above 0, in cubic millimetres.")
        table = _two_zones(table, meet) if meet else table
        return Rule("meeting", replace(table, meeting=name or table.meeting), volume=volume or MEETING_MM3)
    if name is not None or volume is not None:
        raise InputError("--name and --volume describe the structure where two zones meet. Choose those with --meet.")
    allowed, kind = (ZONE_METHODS, "zones") if clusters is None else (CLUSTER_METHODS, "--clusters")
    if method not in (None, *allowed):
        raise InputError(f"--method {method} does not go with {kind}. Give one of: {listing(allowed)}.")
    return Rule(method or allowed[0], table, () if clusters is None else _cluster_counts(clusters))


def _two_zones(table: ZoneTable, meet: Sequence[str]) -> ZoneTable:
    """The table with only these two zones, and their meeting named after them."""
    spelled = {label.name.casefold(): label.name for label in table.labels}
    chosen = [spelled.get(str(zone).casefold(), "") for zone in meet]
    if len(chosen) != 2 or not all(chosen) or chosen[0] == chosen[1]:
        raise InputError(f"--meet takes two different zones of {table.name}: {listing(spelled.values(), 20)}.")
    rows = tuple(row if row.zone in chosen else replace(row, zone="") for row in table.rows)
    return replace(table, rows=rows, meeting=table.meeting or "-".join(chosen))


def _cluster_counts(clusters: Any) -> Sequence[int]:
    counts = [clusters] if isinstance(clusters, int | np.integer) else clusters
    if isinstance(clusters, str):
        span = re.fullmatch(r"\s*(\d{1,4})\s*(?:[-:]\s*(\d{1,4})\s*)?", clusters)
        counts = range(int(span[1]), int(span[2] or span[1]) + 1) if span else []
    if not np.iterable(counts) or not list(counts) or not all(k in range(2, MAX_CLUSTERS + 1) for k in counts):
        raise InputError(f"--clusters is {clusters}. Give a number from 2 to {MAX_CLUSTERS}, or a range such as 2-8.")
    return sorted({int(k) for k in counts})
