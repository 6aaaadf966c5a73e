"""Vet a cohort before training: set aside what cannot be right, and learn the verdict's limits from what is sound."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.labels import UNTESTED, label_values, labelled, stray_values, without_values
from neuroparc.checks.outliers import Sketched, label_faults, scan_faults
from neuroparc.checks.people import identify, scans_of
from neuroparc.checks.priors import BACKGROUND, require_atlas
from neuroparc.checks.reference import Reference, fit_reference
from neuroparc.checks.repairs import FLIPPED
from neuroparc.checks.scan import check_scan, holds_both_sides
from neuroparc.checks.side import Hemisphere, mirrors
from neuroparc.checks.sizes import Sizes, label_shares
from neuroparc.checks.sketch import Sketch, target_groups
from neuroparc.checks.usable import require_usable
from neuroparc.data.profiles import Profiles, Scan, Subject, Targets
from neuroparc.data.targets import common_targets, listing, match_targets
from neuroparc.errors import InputError
from neuroparc.settings import SETTINGS

_FEWEST_TO_HIDE_IN = 3  # people; the mean of fewer is not stored if the other quality has more
_MOST_CAVEATS = 8  # of the training scans' own, the most frequent first
_OTHER_HEMISPHERE = (
    "By its seed's mirrored shape and connections it is of the other hemisphere. "
    "Give each row's true side in the cohort's side column, or check the files' orientation."
)
_PATH = re.compile(r"\S*[/\\]\S*\w|\S+\.(?:nii|gz|mgz|dot|tck|trk|trx)\b")  # it may hold a patient's name


@dataclass(frozen=True, eq=False)
class Vetted:
    """A cohort that is fit to train on. Only `findings` names anyone, and a model does not keep those."""

    subjects: list[Subject]  # with one name for each person, and the columns of `targets`
    targets: Targets
    values: np.ndarray  # the label value of each class
    side: str | None
    bilateral: bool  # every seed holds both hemispheres' structures
    references: dict[str, Reference]  # by quality
    sizes: Sizes
    findings: tuple[str, ...]  # for whoever trains
    caveats: tuple[str, ...]  # for every result of the model


@dataclass
class _Notes:
    findings: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


def vet(subjects: Sequence[Subject], source: str, side: str | None = None, targets: Targets | None = None) -> Vetted:
    """Refuse a cohort that cannot be trained on, or give what is left of it without copies and broken scans.

    `source` names the cohort in messages. `side` and `targets` are those that the model must have, if any.
    """
    notes = _Notes()
    label_values(subjects, source)
    subjects = _without_strays(_without_copies(subjects, notes), notes)
    scans = [scan.profiles for subject in subjects for scan in scans_of(subject).values()]
    hemisphere = Hemisphere.of(scans, side or next((s.side for s in subjects if s.side), None))
    first = next((scan for scan in scans if scan.method), scans[0])
    for scan in scans:
        require_usable(scan, first.signed, first.method)
    bilateral = all(holds_both_sides(scan.seed) for scan in scans)
    _repeat_flags(subjects, hemisphere, bilateral, notes)
    columns = targets or common_targets(scans)
    subjects = _with_scans(subjects, lambda scan: replace(scan, profiles=match_targets(scan.profiles, columns)))
    subjects, references, seeds = _sound_scans(subjects, hemisphere.side or None, target_groups(columns), notes)
    subjects = _sound_labels(subjects, label_values(subjects, source), notes)
    values, with_labels = label_values(subjects, source), labelled(subjects)
    _require_atlases(with_labels, values)
    if len({name for name, _ in with_labels}) == 1:
        notes.caveats.append(UNTESTED)
    shares = [label_shares(scan.profiles.seed, np.asarray(scan.labels), values[values > 0]) for _, scan in with_labels]
    return Vetted(
        subjects=subjects,
        targets=columns,
        values=values,
        side=hemisphere.side or None,
        bilateral=bilateral and not hemisphere.side,
        references=references,
        sizes=Sizes.of(seeds, len({subject.name for subject in subjects}), np.array(shares)),
        findings=tuple(dict.fromkeys(notes.findings)),
        caveats=tuple(dict.fromkeys(_PATH.sub("a file", caveat) for caveat in notes.caveats)),
    )


def _with_scans(subjects: Sequence[Subject], change: Callable[[Scan], Scan | None]) -> list[Subject]:
    """The subjects with each scan changed. A subject is dropped when no scan is left."""
    changed = (replace(s, high=s.high and change(s.high), low=s.low and change(s.low)) for s in subjects)
    return [subject for subject in changed if subject.high or subject.low]


def _row_names(subjects: Sequence[Subject]) -> dict[Profiles, str]:
    """Whose each scan is, with its side if the cohort has both."""
    both = len({subject.side for subject in subjects}) > 1
    return {
        scan.profiles: f"{subject.name} ({subject.side})" if both and subject.side else subject.name
        for subject in subjects
        for scan in scans_of(subject).values()
    }


def _without_copies(subjects: Sequence[Subject], notes: _Notes) -> list[Subject]:
    named, copies = identify(subjects)
    for i, (given, subject) in enumerate(zip(subjects, named, strict=True)):
        if i in copies:
            notes.findings.append(f"{given.name} has the same scans as {subjects[copies[i]].name}, and is left out.")
        elif given.name != subject.name:
            notes.findings.append(f"{given.name} and {subject.name} share a name or a scan, and count as one person.")
    return [subject for i, subject in enumerate(named) if i not in copies]


def _without_strays(subjects: list[Subject], notes: _Notes) -> list[Subject]:
    strays = stray_values(subjects)
    for value, people in strays.items():
        notes.findings.append(
            f"Label {value} has only a few voxels, in {listing(people)}. They take their neighbours' label."
        )
    return _with_scans(subjects, lambda scan: without_values(scan, list(strays)))


def _repeat_flags(subjects: list[Subject], hemisphere: Hemisphere, bilateral: bool, notes: _Notes) -> None:
    """What was said of the training scans and their labels is said of every result, without anyone's name."""
    flagged, caveats = Counter[str](), Counter[str]()
    for subject in subjects:
        reasons: dict[str, None] = {}
        for scan in (scan.profiles for scan in scans_of(subject).values()):
            found = check_scan(scan, hemisphere.side or None, bilateral=bilateral, crossed=hemisphere.crossed)
            reasons |= dict.fromkeys((*scan.flags, *found))
            caveats.update(scan.caveats)
        notes.findings += [f"{subject.name} is flagged: {reason}" for reason in reasons]
        flagged.update(list(reasons))
    for reason, count in flagged.most_common(_MOST_CAVEATS):
        notes.caveats.append(f"In training, {count} of {len(subjects)} subjects were flagged: {reason}")
    n_scans = sum(len(scans_of(subject)) for subject in subjects)
    for caveat, count in caveats.most_common(_MOST_CAVEATS):
        notes.caveats.append(caveat if count == n_scans else f"In training, for {count} of {n_scans} scans: {caveat}")


def _sound_scans(
    subjects: list[Subject], side: str | None, groups: np.ndarray, notes: _Notes
) -> tuple[list[Subject], dict[str, Reference], list[float]]:
    """The subjects without their unusable scans; and the references and seed sizes of the scans without a fault."""
    sound: dict[str, list[Sketched]] = {}
    unusable: set[Profiles] = set()
    names = _row_names(subjects)
    for quality in ("high", "low"):
        scans = [(subject.name, scan.profiles) for subject in subjects if (scan := scans_of(subject).get(quality))]
        if not (found := [Sketched(name, scan, Sketch.of(scan, groups)) for name, scan in scans]):
            continue
        faults = scan_faults(found, _reference(found, side))
        faultless = [item.scan.seed for i, item in enumerate(found) if i not in faults]
        for i, fault in faults.items():
            which, reason = f"The {quality}-quality scan of {names[found[i].scan]}", fault.reason
            if reason == FLIPPED[0] and mirrors(found[i].scan.seed, faultless):
                reason = _OTHER_HEMISPHERE
                if not fault.unusable:  # no side has a majority, so the model would be of neither
                    raise InputError(f"{which} cannot be trained on with the rest. {reason}")
            outcome = "is left out" if fault.unusable else "is unlike the others, but is kept"
            notes.findings.append(f"{which} {outcome}. {reason}")
        unusable |= {found[i].scan for i, fault in faults.items() if fault.unusable}
        if kept := sum(not fault.unusable for fault in faults.values()):
            notes.caveats.append(f"In training, {kept} of {len(found)} {quality}-quality scans were unlike the others.")
        minority = 2 * len(faults) < len(found)
        sound[quality] = [item for i, item in enumerate(found) if i not in faults or not minority]
    seeds = [item.sketch.size for items in sound.values() for item in items]
    subjects = _with_scans(subjects, lambda scan: None if scan.profiles in unusable else scan)
    return subjects, _references(sound, side), seeds


def _reference(items: list[Sketched], side: str | None) -> Reference:
    people, scans, sketches = zip(*items, strict=True)
    return fit_reference(scans, side, people=people, sketches=sketches)


def _references(sound: dict[str, list[Sketched]], side: str | None) -> dict[str, Reference]:
    """A reference for each quality. None describes only one or two people if it could describe more."""
    references = {quality: _reference(items, side) for quality, items in sound.items()}
    largest = max(references.values(), key=lambda reference: reference.n_scans)
    if largest.n_scans == 1:
        largest = _reference([item for items in sound.values() for item in items], side)
    return {
        quality: replace(largest, borrowed=True) if own.n_scans < min(largest.n_scans, _FEWEST_TO_HIDE_IN) else own
        for quality, own in references.items()
    }


def _sound_labels(subjects: list[Subject], values: np.ndarray, notes: _Notes) -> list[Subject]:
    people, scans = zip(*labelled(subjects), strict=True)
    faults, names = label_faults(scans, people, values), _row_names(subjects)
    for i, fault in faults.items():
        outcome = "are left out" if fault.unusable else "disagree with the others', but are kept"
        notes.findings.append(f"The labels of {names[scans[i].profiles]} {outcome}. {fault.reason}")
        if not fault.unusable:
            notes.caveats.append("The training subjects' labels disagree with each other in their numbering or place.")
    unusable = {scans[i] for i, fault in faults.items() if fault.unusable}
    return _with_scans(subjects, lambda scan: Scan(scan.profiles) if scan in unusable else scan)


def _require_atlases(scans: list[tuple[str, Scan]], values: np.ndarray) -> None:
    """Refuse atlases that contradict most subjects' labels. One person's labels may well differ from a sound atlas."""
    names, errors = [f"label {value}" if value else BACKGROUND for value in values], []
    for name, scan in scans:
        if scan.atlas is not None:
            source, member = f"The atlas of {name}", np.asarray(scan.labels)[:, None] == values
            supplied = class_probabilities(scan.atlas, values, source, SETTINGS)
            try:
                require_atlas(supplied, member.astype(float), names, source)
            except InputError as error:
                errors.append(error)
    if 2 * len(errors) > len(scans):
        raise errors[0]
