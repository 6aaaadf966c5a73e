"""Label a seed with no model: by zones, where two zones meet, by its strongest targets, or by clusters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroparc.checks.scan import check_scan, holds_both_sides, seed_side
from neuroparc.checks.streamlines import starved_zones, with_streamline_shares
from neuroparc.data.labels import Label, label_table
from neuroparc.data.profiles import Profiles
from neuroparc.data.results import Verdict
from neuroparc.data.targets import common_targets, match_targets
from neuroparc.data.zones import ZoneTable
from neuroparc.errors import InputError
from neuroparc.io.bids import subject_folder
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.io.tables import write_table
from neuroparc.labelling.meeting import SMOOTHING_MM, check_meeting, meeting_place
from neuroparc.labelling.membership import Membership, membership, require_regions
from neuroparc.labelling.topography import check_topography
from neuroparc.labelling.winner import SCALES_MM, row_shares, winners, zone_shares, zone_totals
from neuroparc.method.structures import describe
from neuroparc.subject.label_rule import Clusters, Rule, choose_rule

VALIDITY = "cluster_validity.tsv"
_UNCALIBRATED = "Calibration. With no model, the probabilities and the uncertainty are only shares of connectivity."


def label(
    profiles: Source | Profiles,
    *,
    seed: Source | None = None,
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
) -> Result:
    """Label one seed from its profiles alone. The result's `save` writes it.

    Args:
        profiles: A probtrackx2 folder or matrix, a 4D stack, a CIFTI file, or profiles in memory.
        seed: The mask of the voxels to label.
        targets: A table that names a stack's volumes. Without `zones` or `clusters`, its `zone` column gives the zones.
        zones: destrieux, desikan, schaefer, hcp-mmp, vim, or a table of targets and their zones.
        clusters: A number of clusters, or several to choose among, such as range(2, 9) or "2-8". The measures of each
            are in the result's provenance, under "ClusterValidity".
        method: For zones, scaled (the default) or biggest, which is FSL's find_the_biggest and without zones gives each
            target a label. For clusters, kmeans (the default), spectral or ward.
        meet: Two zones. The result is then the one structure where the connections to both meet.
        name, volume: That structure's name, and its size in cubic millimetres (100 by default).
        side: The seed's hemisphere, left or right.
        seed_value, seed_threshold: The seed is these labels of its image, or what lies above this threshold.
        structure, seed_axis: The seed's CIFTI structure, and its axis in a dconn where both axes hold it.
        surface: The GIFTI mesh of a seed on surface vertices.
        target_atlas: An atlas into whose regions the columns of dense profiles are pooled.
    """
    rule = choose_rule(
        targets=targets, zones=zones, clusters=clusters, method=method, meet=meet, name=name, volume=volume
    )
    if not isinstance(profiles, Profiles):
        reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
        profiles = read_profiles(profiles, seed, targets=targets, reading=reading)
    return label_scans([profiles], [side], rule)[0]


def label_scans(scans: Sequence[Profiles], stated_sides: Sequence[str | None], rule: Rule) -> list[Result]:
    """A result for each scan, in all of which a label means the same."""
    if empty := [scan for scan in scans if not abs(scan.values).sum()]:
        raise InputError(f"{empty[0].source}: it is zero all over the seed. Check the seed and the targets.")
    if rule.zones:
        return [_by_zones(scan, side, rule, rule.zones) for scan, side in zip(scans, stated_sides, strict=True)]
    sides = list(map(seed_side, scans, stated_sides))
    if {"left", "right"} <= set(sides):
        raise InputError(
            f"{scans[sides.index('right')].source}: it is of the right side and other scans are of the left, but only "
            "zones mean the same on both. Label one side at a time, with a side column and --side."
        )
    verdicts = [_verdict(scan, side, _check_any_seed(scan, side)) for scan, side in zip(scans, sides, strict=True)]
    if len(scans) > 1:
        shared = common_targets(scans)
        scans = [match_targets(scan, shared) for scan in scans]
    if rule.cluster_counts:
        return _by_clusters(scans, verdicts, rule)
    return list(map(_by_targets, scans, verdicts))


def write_validity(result: Result, folder: Path, subject: str | None = None, side: str | None = None) -> None:
    """Write the measures of each number of clusters tried, if the result is a clustering.

    Subjects and sides may share a folder, so the file's name starts with those that are given.
    """
    if measures := result.provenance.get("ClusterValidity"):
        write_table(folder / "_".join(filter(None, (subject and subject_folder(subject), side, VALIDITY))), measures)


def _by_zones(scan: Profiles, side: str | None, rule: Rule, table: ZoneTable) -> Result:
    reasons = check_scan(scan, side, crossed=table.crossed)
    found = membership(scan, table, seed_side(scan, side))
    totals = zone_totals(scan, found.member)
    if not totals.any():
        raise InputError(f"{scan.source}: nothing in the seed connects to any zone. Check the seed and the targets.")
    verdict = _verdict(scan, found.side, reasons + found.reasons, found.zones)
    verdict = replace(verdict, caveats=verdict.caveats + found.caveats)
    if table.meeting:
        return _where_zones_meet(scan, table, found, rule.volume, verdict)
    shares = row_shares(totals)
    provenance: dict = {"Method": "biggest", "Zones": table.name, "TargetsLeftOut": found.left_out}
    if rule.method == "scaled":
        shares = zone_shares(scan, found.member)
        provenance |= {"Method": "winner takes all", "SmoothingMm": SCALES_MM}
    result = _result(scan, table.labels, winners(shares), shares, verdict, provenance)
    structures = with_streamline_shares(result.structures, scan, found.member)
    verdict = replace(verdict, reasons=verdict.reasons + starved_zones(structures))
    return replace(result, structures=structures, quality=verdict)


def _where_zones_meet(scan: Profiles, table: ZoneTable, found: Membership, volume: float, verdict: Verdict) -> Result:
    totals, names = zone_totals(scan, found.member), [zone.name for zone in table.labels]
    inside, scores = meeting_place(scan.seed, totals, volume)
    if not inside.any():
        raise InputError(
            f"{scan.source}: no part of the seed connects to both {' and '.join(names)}, so {table.meeting} cannot be "
            "placed. Check those targets' masks and that the scan covers them, or track more streamlines."
        )
    reasons = () if scan.signed else check_meeting(names, totals)
    if scan.seed.sizes[inside].sum() + scan.seed.sizes.max() < volume:
        reasons += (f"The two connections overlap in less than the {volume:g} mm3 asked for. Check --volume.",)
    caveat = f"{table.meeting} is where two connections meet. Its volume was chosen, not measured."
    verdict = replace(verdict, reasons=verdict.reasons + reasons, caveats=(*verdict.caveats, caveat))
    groups = {zone: np.array(scan.targets.names)[found.zones == zone].tolist() for zone in names}
    provenance = {"Method": "meeting", "Zones": table.name, "Groups": groups, "SmoothingMm": SMOOTHING_MM}
    labels = label_table([1], (Label(1, table.meeting, ""),))
    result = _result(scan, labels, inside.astype(int), scores[:, None], verdict, provenance)
    return replace(result, uncertainty=np.where(inside, 1 - scores, scores))


def _by_targets(scan: Profiles, verdict: Verdict) -> Result:
    require_regions(scan)
    table, shares = _numbered_labels(scan.targets.names), row_shares(np.maximum(scan.values, 0, dtype=np.float64))
    result = _result(scan, table, winners(shares), shares, verdict, {"Method": "biggest"})
    return replace(result, structures=with_streamline_shares(result.structures, scan, np.eye(len(table), dtype=bool)))


def _by_clusters(scans: Sequence[Profiles], verdicts: Sequence[Verdict], rule: Rule) -> list[Result]:
    from neuroparc.labelling.group import cluster  # needs scikit-learn

    if odd := [scan for scan in scans if scan.signed != scans[0].signed]:
        raise InputError(f"{odd[0].source}: counts and signed values cannot be clustered together. Use one kind.")
    found = cluster(scans, rule.cluster_counts, rule.method)
    table = _numbered_labels([f"cluster-{number + 1}" for number in range(found.k)])
    provenance = {"Method": rule.method, "Clusters": found.k, "ClusterValidity": found.measures}
    rows = zip(scans, found.clusters, found.shares, verdicts, strict=True)
    return [_result(scan, table, own + 1, shares, verdict, provenance) for scan, own, shares, verdict in rows]


def _numbered_labels(names: Sequence[str]) -> tuple[Label, ...]:
    return label_table(range(len(names) + 1), tuple(Label(index, name, "") for index, name in enumerate(names, 1)))


def _check_any_seed(scan: Profiles, side: str | None) -> tuple[str, ...]:
    """Clusters and the strongest target use no side, so a seed of both hemispheres is only unlikely."""
    reasons = check_scan(scan, side, bilateral=True)
    if holds_both_sides(scan.seed):
        reasons += ("The seed holds a structure of both hemispheres. Label one side's mask at a time.",)
    return reasons


def _verdict(scan: Profiles, side: str | None, reasons: tuple[str, ...], zones: np.ndarray | None = None) -> Verdict:
    """The `reasons` found so far, with those that the profiles carry and those of their layout in the seed."""
    of_layout, measures = check_topography(scan, zones, side)
    reasons = tuple(dict.fromkeys(scan.flags + reasons + of_layout))
    return Verdict(reasons, (_UNCALIBRATED,), measures, scan.caveats)


def _result(
    scan: Profiles, table: tuple[Label, ...], labels: np.ndarray, shares: np.ndarray, verdict: Verdict, provenance: dict
) -> Result:
    return Result(
        seed=scan.seed,
        table=table,
        labels=labels,
        probabilities=shares,
        uncertainty=1 - shares[np.arange(len(labels)), labels - 1],
        structures=describe(scan.seed, table, labels, None, shares),
        quality=verdict,
        provenance=provenance | {"Calibrated": False},
        source=scan.source,
    )
