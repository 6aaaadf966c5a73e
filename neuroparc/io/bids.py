"""Names and metadata of BIDS derivatives."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import unquote

from neuroparc import __version__
from neuroparc.data.sides import require_side
from neuroparc.io.atomic import safe_name, staged_file
from neuroparc.io.files import AnyPath, write_json

GENERATED_BY = [{"Name": "neuroparc", "Version": __version__}]
_STEM = re.compile(r"(?:sub-(.*)_)?seg-neuroparc(?:_desc-(left|right))?")  # subject and side


def subject_folder(subject: str) -> str:
    """`sub-<subject>`, with the prefix never doubled."""
    return "sub-" + safe_name(subject[4:] if subject.lower().startswith("sub-") else subject)


def result_stem(subject: str | None, side: str | None) -> str:
    """What a result's file names start with. BIDS allows no `hemi-` on volumes, so the side goes in `desc-`."""
    require_side(side)
    return "_".join(filter(None, (subject and subject_folder(subject), "seg-neuroparc", side and f"desc-{side}")))


def named_in(file_name: str) -> dict[str, str]:
    """The subject and the side that a result's file name gives, under the sidecar's keys."""
    found = _STEM.match(file_name)
    parts = zip(("Subject", "Side"), found.groups() if found else (), strict=False)
    return {key: unquote(value) for key, value in parts if value}


def write_dataset_description(folder: AnyPath) -> None:
    """Mark a folder of subjects' results as a derivative data set, unless it is described already."""
    path = Path(folder) / "dataset_description.json"
    if not path.exists():
        content = {"Name": "neuroparc", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
        with staged_file(path) as staged:
            write_json(staged, content | {"GeneratedBy": GENERATED_BY})
