"""Training scans and labels that are unlike the other people's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuroparc.checks.limits import failed, limits
from neuroparc.checks.priors import misplaced
from neuroparc.checks.reference import Reference, left_out, positions_by_person
from neuroparc.checks.sizes import usual_seed_sizes
from neuroparc.checks.sketch import Sketch, mirror_lines, node_windows, unit
from neuroparc.checks.verdict import describe_fault, find_mix_up
from neuroparc.data.profiles import Profiles, Scan
from neuroparc.data.targets import listing

_MOST_EMPTY = 0.15  # of the seed, beyond the usual share: more, and the run was cut short
_MOST_SWAPPED = 0.15  # likewise beyond the usual value
_UNUSUAL = 6  # median absolute deviations, which is about 4 standard deviations
_FEWEST_FOR_SPREAD = 5  # people
_LEAST_AGREEMENT = 0.5  # of the other people's, under which labels cannot be of the same structures
_MIRROR_GAIN, _FEW_PEOPLE = 0.04, 0.08  # in agreement, on mirroring labels; the second is over the number of others
_RENUMBERING_GAIN = 0.1  # likewise, beyond what two small zones gain by lying a little to one side
_FEWEST_FOR_SWAP = 4  # other people, who show that two labels have changed places however little that gains
_MOST_UNIQUE = 0.1  # of the labelled voxels, the share that may have a label which nobody else has
_SMALL_STRUCTURE = 0.1  # of the seed; labels that cover less need not overlap between sound people
_MOST_DISTANCE = 0.8  # in seed radii, about 10 mm in a thalamus, from where the others have such a structure
_SMALL_LABEL = 0.02  # of the labelled voxels; a smaller structure's place varies too much to judge
_ELSEWHERE = "They do not lie where the other subjects' do. Check that they are this subject's, and not mirrored."
_FIX = "Check that they are whole, not mirrored, and numbered like the others."


class Sketched(NamedTuple):
    person: str
    scan: Profiles
    sketch: Sketch


@dataclass(frozen=True)
class Fault:
    reason: str
    unusable: bool  # it cannot be right; otherwise it is only unusual
    typicality: float  # the lowest is dealt with first


def set_aside(people: Sequence[str], judge: Callable[[list[int]], dict[int, Fault]]) -> dict[int, Fault]:
    """The faults that `judge` finds among these people's scans, by position.

    A broken scan makes sound ones look odd too, so the worst are set aside and the rest judged again. Nothing is
    unusable unless those who remain are a majority.
    """
    faults: dict[int, Fault] = {}
    kept = list(range(len(people)))
    while len({people[i] for i in kept}) > 1:
        if not (found := judge(kept)):
            break
        worst = sorted(found, key=lambda i: (not found[i].unusable, found[i].typicality))
        faults |= {i: found[i] for i in worst[: len(kept) // 10 + 1]}
        kept = [i for i in kept if i not in faults]
    if 2 * len(faults) >= len(people):
        return {i: replace(fault, unusable=False) for i, fault in faults.items()}
    return faults


def scan_faults(items: Sequence[Sketched], whole: Reference) -> dict[int, Fault]:
    """The scans of one quality that are unlike the others. `whole` is the reference of them all."""
    people, scans, sketches = zip(*items, strict=True)

    def judge(kept: list[int]) -> dict[int, Fault]:
        own, whose = [sketches[i] for i in kept], [people[i] for i in kept]
        rows = {k: others.measure(own[k]) for k, others in left_out(own, whose)}
        robust = _robust(whole, list(rows.values()), len(set(whose)))
        sizes, faults = usual_seed_sizes([sketch.size for sketch in own], robust.n_scans), {}
        for k, others in left_out(own, whose):
            if fault := _scan_fault(replace(robust, template=others), scans[kept[k]], own[k], rows[k], sizes):
                faults[kept[k]] = fault
        return faults

    return set_aside(people, judge)


def _robust(whole: Reference, rows: list[dict[str, float]], n_people: int) -> Reference:
    """A reference of medians, which a few broken scans do not move."""
    usual, spread = {}, {}
    for name in rows[0]:
        if values := [row[name] for row in rows if np.isfinite(row[name])]:
            usual[name] = float(np.median(values))
            if n_people >= _FEWEST_FOR_SPREAD:
                spread[name] = _UNUSUAL * float(np.median(np.abs(np.subtract(values, usual[name]))))
    return replace(whole, n_scans=n_people - 1, usual=usual, spread=spread)


def _scan_fault(
    others: Reference, scan: Profiles, sketch: Sketch, measures: dict[str, float], sizes: tuple[float, float]
) -> Fault | None:
    typicality = measures["typicality"]
    if mix_up := find_mix_up(others, sketch)[0]:
        return Fault(mix_up, True, typicality)
    gross = limits(others, sketch, measures, same_protocol=False)[0]  # what no difference of protocol explains
    gross["empty_voxels"] = max(gross["empty_voxels"], others.usual["empty_voxels"] + _MOST_EMPTY)
    gross["swapped_targets"] = max(gross["swapped_targets"], others.usual["swapped_targets"] + _MOST_SWAPPED)
    del gross["dead_targets"]
    unusual = limits(others, sketch, measures, same_protocol=True)[0]
    if not others.spread:  # against so few people, some targets always seem swapped
        del unusual["swapped_targets"]
    for worst in (gross, unusual):
        for name in failed(measures, worst):
            reason = describe_fault(name, measures[name], worst[name], others, sketch, scan)
            return Fault(reason, worst is gross, typicality)
    if not sizes[0] <= sketch.size <= sizes[1]:
        reason = (
            f"Its seed measures {sketch.size:,.0f}, where the others suggest {sizes[0]:,.0f} to {sizes[1]:,.0f}. "
            "Check that it is whole, and drawn like them."
        )
        return Fault(reason, False, typicality)
    return None


def label_faults(scans: Sequence[Scan], people: Sequence[str], values: np.ndarray) -> dict[int, Fault]:
    """The labelled scans whose labels are numbered otherwise than the other people's, or lie elsewhere."""
    variants, shares = (np.array(part) for part in zip(*(_coarse(scan, values) for scan in scans), strict=True))
    maps = variants[:, 0]
    if np.median(shares[:, values > 0].sum(axis=1)) < _SMALL_STRUCTURE:
        return _small_label_faults(scans, people, values, shares)

    def judge(kept: list[int]) -> dict[int, Fault]:
        total, holders, found = maps[kept].sum(axis=0), (shares[kept] > 0).sum(axis=0), {}
        n_others = len({people[i] for i in kept}) - 1
        for positions in positions_by_person([people[i] for i in kept]).values():
            own = [kept[k] for k in positions]
            others, unique = total - maps[own].sum(axis=0), holders == (shares[own] > 0).sum(axis=0)
            for i in own:
                agreement, *mirrored = unit(others.reshape(-1, 1))[:, 0] @ unit(variants[i].reshape(4, -1).T)
                reason = _unique_values(shares[i], unique, values)
                reason = reason or _numbering(maps[i], shares[i], others, n_others, values)
                by_chance = agreement + _MIRROR_GAIN + _FEW_PEOPLE / n_others
                if n_others > 1 and max(mirrored) > max(by_chance, _LEAST_AGREEMENT):
                    reason = "They fit the other subjects' labels better when mirrored. Check their orientation."
                found[i] = float(agreement), reason
        usual = float(np.median([agreement for agreement, _ in found.values()]))
        return {
            i: Fault(reason or _ELSEWHERE, True, agreement)
            for i, (agreement, reason) in found.items()
            if reason or agreement < _LEAST_AGREEMENT * usual
        }

    return set_aside(people, judge)


def _small_label_faults(
    scans: Sequence[Scan], people: Sequence[str], values: np.ndarray, shares: np.ndarray
) -> dict[int, Fault]:
    """The same for a structure as small as the Vim, which is judged by its voxels' distance from the usual centre."""
    places = []
    for scan in scans:
        centred = scan.profiles.seed.xyz - scan.profiles.seed.xyz.mean(axis=0)
        places.append(centred[np.asarray(scan.labels) > 0] / np.sqrt(centred.var(axis=0).sum()))

    def judge(kept: list[int]) -> dict[int, Fault]:
        centre = np.median([places[i].mean(axis=0) for i in kept], axis=0)
        distances = {i: float(np.linalg.norm(places[i] - centre, axis=1).mean()) for i in kept}
        limit = max(_MOST_DISTANCE, 2 * float(np.median(list(distances.values()))))
        faults = {i: Fault(_ELSEWHERE, True, -distance) for i, distance in distances.items() if distance > limit}
        holders = (shares[kept] > 0).sum(axis=0)
        for i in kept:
            if reason := _unique_values(shares[i], holders == 1, values):
                faults[i] = Fault(reason, True, -np.inf)
        return faults

    return set_aside(people, judge)


def _coarse(scan: Scan, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's coarse map as it is and mirrored along each axis, (4, n_nodes, K); and its share of the seed."""
    seed, member = scan.profiles.seed, np.asarray(scan.labels)[:, None] == values
    centred, windows = (member - member.mean(axis=0)) / len(seed) ** 0.5, node_windows(seed)
    mirrored = [centred if seed.on_surface else centred[mirror_lines(seed, axis)] for axis in range(3)]
    return np.array([windows @ maps for maps in (centred, *mirrored)], np.float32), member.mean(axis=0)


def _unique_values(shares: np.ndarray, unique: np.ndarray, values: np.ndarray) -> str | None:
    if shares[unique].sum() > _MOST_UNIQUE * shares[values > 0].sum():
        held = listing(values[unique & (shares > 0)])
        return f"{shares[unique].sum():.0%} of the seed has the value {held}, which no other subject has. {_FIX}"
    return None


def _numbering(
    maps: np.ndarray, shares: np.ndarray, others: np.ndarray, n_others: int, values: np.ndarray
) -> str | None:
    wrong = misplaced(maps, others, (values > 0) & (shares > _SMALL_LABEL * shares[values > 0].sum()))
    gain = sum(maps[:, k] @ (others[:, other] - others[:, k]) for k, other in wrong.items())
    exchanged = wrong and n_others >= _FEWEST_FOR_SWAP and set(wrong) == set(wrong.values())
    if exchanged or gain > _RENUMBERING_GAIN * np.linalg.norm(maps) * np.linalg.norm(others):
        places = listing(f"{values[k]} lies where the others have {values[other]}" for k, other in wrong.items())
        return f"Label {places}. {_FIX}"
    return None
