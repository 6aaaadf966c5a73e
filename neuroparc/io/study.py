"""The rows of a study that lies in a raw BIDS, QSIPrep or QSIRecon folder, with FreeSurfer's segmentations."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.bids import bids_gradients, entities
from neuroparc.io.cohort import Row
from neuroparc.io.files import AnyPath, companion, parsing, read_json, read_text

_SEGMENTATIONS = (
    "aparc+aseg.mgz",
    "aparc.DKTatlas+aseg.mgz",
    "aparc.DKTatlas+aseg.deep.mgz",
)  # the last is FastSurfer's
_SUBJECTS_FOLDERS = ("derivatives/freesurfer", "sourcedata/freesurfer", "../freesurfer", "../derivatives/freesurfer")
_OWN_SPACES = (None, "ACPC", "T1w")  # QSIPrep called ACPC T1w before its version 1.0
_SCANS = ("_dwi.nii", "_dwi.nii.gz")
_TRACTOGRAMS = tuple(f"_streamlines.{ending}" for ending in ("tck", "tck.gz", "trk", "trk.gz", "trx"))
_MOST_NAMED = 20

Visit = tuple[str, str | None]  # a subject and a session, without their prefixes

log = logging.getLogger(__name__)


def read_study(folder: AnyPath, subjects_folder: AnyPath | None = None, *, aligned: bool = False) -> list[Row]:
    """A row for each subject and session with a scan. It logs what was found, and what was left out.

    A tractogram needs its scan, to which the segmentation is registered, unless the two are `aligned` already.
    """
    root = Path(os.path.abspath(folder))
    with parsing(root, "a BIDS folder"):
        tractograms = _find([root, *sorted(root.glob("derivatives/qsirecon*"))], _TRACTOGRAMS)
        scans = _find([root], _SCANS)
        if not scans and (preprocessed := _qsiprep_folder(root, bool(tractograms))):
            scans = _find([preprocessed], _SCANS)
        subjects = {path.name.removeprefix("sub-") for path in root.glob("sub-*/")}
    if tractograms and not (scans or aligned):
        raise InputError(
            f"{root}: QSIPrep's scans, which place a segmentation on these streamlines, were not found. Keep them in a "
            "folder called qsiprep beside this one, or give --aligned if the segmentations are in their space."
        )
    if not (
        visits := sorted({*scans, *(tractograms if aligned else ())}, key=lambda visit: (visit[0], visit[1] or ""))
    ):
        raise InputError(
            f"{root}: it has no sub-*/dwi/*_dwi.nii.gz or sub-*/ses-*/dwi/*_dwi.nii.gz. Give the top of a raw BIDS, "
            "QSIPrep or QSIRecon folder, a cohort table, or one diffusion image."
        )
    rows, unused = [], []
    for subject, session in visits:
        choices = _longest_first(scans.get((subject, session), [])), tractograms.get((subject, session), [])
        dwi, tractogram = (paths[0] if paths else None for paths in choices)
        unused += [path.name for paths in choices for path in paths[1:]]
        transform = _to_template(dwi) if dwi else None
        rows.append(Row(subject, session=session, lq_dwi=dwi, tractogram=tractogram, scan_transform=transform))
    places = (root / name for name in _SUBJECTS_FOLDERS)
    if (subjects_folder := subjects_folder or next(filter(os.path.isdir, places), None)) is None:
        raise InputError(f"{root}: no FreeSurfer subjects folder is in or beside it. Give one with --segmentation.")
    rows = with_segmentations(rows, subjects_folder)
    counts = {
        "subjects": len({row.subject for row in rows}),
        "scans": sum(bool(row.lq_dwi) for row in rows),
        "tractograms": sum(bool(row.tractogram) for row in rows),
        "segmentations": sum(bool(row.segmentation) for row in rows),
        "transforms to a template": sum(bool(row.scan_transform) for row in rows),
    }
    log.info("Found in %s: %s", folder, ", ".join(f"{what} {count:,}" for what, count in counts.items() if count))
    _tell("Subjects with no diffusion scan", sorted(subjects - {row.subject for row in rows}))
    _tell("Tractograms with no scan", [paths[0].name for visit, paths in tractograms.items() if visit not in visits])
    _tell("Not used, since one file is taken from each session", unused)
    return rows


def with_segmentations(rows: Sequence[Row], subjects_folder: AnyPath) -> list[Row]:
    """The rows, with each segmentation that one lacks taken from a FreeSurfer subjects folder, if it is there."""
    root = Path(os.path.abspath(subjects_folder))
    if not root.is_dir():
        raise InputError(f"{root}: for a study, --segmentation is a folder. Give FreeSurfer's subjects folder.")
    with parsing(root, "a FreeSurfer subjects folder"):
        folders = defaultdict(list)  # by subject
        for name in sorted(os.listdir(root)):
            folders[name.removeprefix("sub-").partition("_ses-")[0]].append(name)
    paired, unpaired = [], []
    for row in rows:
        if row.segmentation is None and (row.lq_dwi or row.hq_dwi or row.tractogram):
            names = _freesurfer_names(row, folders[row.subject.removeprefix("sub-")])
            files = (root / name / "mri" / file for name in names for file in _SEGMENTATIONS)
            row = replace(row, segmentation=next(filter(os.path.isfile, files), None))
            unpaired += [row.name] * (row.segmentation is None)
        paired.append(row)
    if unpaired and not any(row.segmentation or row.hq or row.lq for row in paired):
        raise InputError(
            f"{root}: it has no mri/{_SEGMENTATIONS[0]} in a folder named after any subject, such as "
            f"sub-{rows[0].subject.removeprefix('sub-')}. Give FreeSurfer's subjects folder with --segmentation."
        )
    _tell(f"No segmentation in {subjects_folder}", [f"({name})" if "," in name else name for name in unpaired])
    return paired


def _freesurfer_names(row: Row, names: list[str]) -> list[str]:
    """Of a subject's folders, those that may serve this row: the session's longitudinal one, its own, the subject's."""
    whole = [name for name in names if "_ses-" not in name]
    if row.session is None:
        return whole + (names if len(names) == 1 else [])
    session = "ses-" + row.session.removeprefix("ses-")
    own = [name for name in names if name.partition(".long.")[0].endswith(f"_{session}")]
    return [*sorted(own, key=lambda name: ".long." not in name), *(f"{name}/{session}" for name in whole), *whole]


def _find(roots: Iterable[Path], endings: tuple[str, ...]) -> dict[Visit, list[Path]]:
    """Each visit's whole-brain files in the subject's own space, without images of phase."""
    found = defaultdict[Visit, list[Path]](list)
    for root in roots:
        for path in sorted([*root.glob("sub-*/dwi/sub-*"), *root.glob("sub-*/ses-*/dwi/sub-*")]):
            named = entities(path) if path.name.endswith(endings) else None
            if named and named.get("space") in _OWN_SPACES and named.get("part", "mag") == "mag":
                subject, *session = (part[4:] for part in path.relative_to(root).parts[:-2])
                found[subject, session[0] if session else None] += [path] * ("bundle" not in named)
    return {visit: paths for visit, paths in found.items() if paths}


def _qsiprep_folder(root: Path, has_tractograms: bool) -> Path | None:
    """The input of a QSIRecon folder: where its description says, or else a folder called qsiprep beside it."""
    if not (has_tractograms or root.name.startswith("qsirecon") or any(root.glob("derivatives/qsirecon*"))):
        return None
    places = [above / "qsiprep" for above in (root / "derivatives", *root.parents[:3])]
    with suppress(InputError, LookupError, TypeError):
        places.insert(0, root / read_json(root / "dataset_description.json")["DatasetLinks"]["preprocessed"])
    return next(filter(os.path.isdir, places), None)


def _longest_first(scans: list[Path]) -> list[Path]:
    """Runs cannot be joined without correcting motion and distortion, so one is chosen."""

    def volumes(scan: Path) -> int:
        with suppress(InputError, OSError):
            return len(read_text(bids_gradients(scan).get("bval") or companion(scan, ".bval")).split())
        return 0

    return sorted(scans, key=volumes, reverse=True) if len(scans) > 1 else scans


def _to_template(dwi: Path) -> Path | None:
    """QSIPrep's warp from a scan's space to MNI's, in the session's anat folder or else in the subject's."""
    named = entities(dwi)
    if "space" not in named:
        return None
    folders = dwi.parents[1 : 3 if "ses" in named else 2]
    pattern = f"anat/sub-*_from-{named['space']}_to-MNI*_xfm.*"
    return next((path for at in folders for path in sorted(at.glob(pattern)) if path.suffix != ".json"), None)


def _tell(what: str, names: Sequence[str]) -> None:
    if names:
        log.warning("%s: %s", what, listing(names, _MOST_NAMED))
