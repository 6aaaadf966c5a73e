"""Names and metadata of BIDS derivatives."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from neuroparc import __version__
from neuroparc.data.sides import require_side
from neuroparc.io.files import AnyPath, Source, companion, path_of, write_json

GENERATED_BY = [{"Name": "neuroparc", "Version": __version__}]
_STEM = re.compile(r"(?:sub-(.*?)_)?(?:ses-[^_]*_)?seg-neuroparc(?:_desc-(left|right))?")  # subject and side
# Files that BIDS has no name for. A subject's labels, probabilities and their sidecars are not among them.
_NOT_BIDS = """\
/volumes*.tsv
/report*.html
/cohort.tsv
/labels.tsv
/cluster_validity.tsv
/group
template
profiles-*
report.html
anatomy.nii.gz
*.stale
*_mask.nii.gz
*_uncertainty.*
*_probseg.dscalar.nii
*_seed.surf.gii
*_samples.npy.gz
*_structures.tsv
*_centroids.mrk.json
*_freesurfer.txt
*_fsleyes.lut
*_itksnap.txt
*_workbench.txt
"""


def safe_name(text: str) -> str:
    """`text` as one harmless part of a path. Other characters become %XX, so different texts stay different."""
    return re.sub(r"[^\w.+-]|^[.-]|\.\Z", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), text)


def bids_label(name: str, prefix: str) -> str:
    """A subject's or session's name without its prefix, in the letters, digits and plus signs that BIDS allows.

    Between letters or digits, - becomes + and _ becomes ++. Any other character becomes +++XX, so names stay different.
    """

    def spell(found: re.Match[str]) -> str:
        return {"-": "+", "_": "++"}.get(found[1]) or "".join(f"+++{byte:02X}" for byte in found[0].encode())

    bare = name[len(prefix) :] if name.lower().startswith(prefix) else name
    return re.sub(r"(?<=[^\W_])([-_])(?=[^\W_])|[\W_]", spell, bare, flags=re.ASCII)


def as_on_disk(path: Path) -> Path:
    """A path whose sub- and ses- folders are respelt as BIDS labels where they do not exist as given."""
    if os.path.exists(path) or path == path.parent:
        return path
    place, prefix = as_on_disk(path.parent) / path.name, path.name[:4]
    if os.path.exists(place) or prefix not in ("sub-", "ses-"):
        return place
    return respelt if os.path.exists(respelt := place.with_name(prefix + bids_label(path.name, prefix))) else place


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


def entities(path: Path) -> dict[str, str]:
    """The keys and values in a BIDS name, such as {"sub": "01", "dir": "AP"}."""
    return dict(re.findall(r"([a-z]+)-([^_.]+)", path.name))


def bids_gradients(dwi: Source) -> dict[str, Path]:
    """The `grad`, or the `bval` and `bvec`, of a scan with a BIDS name; none for another scan.

    QSIPrep's .bvec does not follow FSL's axes, so its .b is taken. Raw data may inherit a table from a folder above.
    """
    path = path_of(dwi)
    if path is None or not re.fullmatch(r"sub-.*_dwi\.nii(\.gz)?", path.name):
        return {}
    path, named, found = Path(os.path.abspath(path)), entities(path), dict[str, Path]()
    if named.get("desc") == "preproc" and os.path.isfile(table := companion(path, ".b")):
        return {"grad": table}
    folders = path.parents[: 3 + ("ses" in named)] if path.parent.name == "dwi" else ()
    for kind in ("bval", "bvec"):
        nearest_first = (
            table
            for folder in folders
            for table in sorted(folder.glob(f"*dwi.{kind}"), key=lambda table: -len(entities(table)))
            if entities(table).items() <= named.items() and not table.name.startswith(".")
        )
        if inherited := next(nearest_first, None):
            found[kind] = inherited
    return found


def write_dataset_description(folder: AnyPath) -> None:
    """Mark a folder of subjects' results as a derivative data set, unless it is described already."""
    description, ignored = Path(folder, "dataset_description.json"), Path(folder, ".bidsignore")
    if not (description.exists() and description.stat().st_size):
        content = {"Name": "neuroparc", "BIDSVersion": "1.10.1", "DatasetType": "derivative"}
        write_json(description, content | {"GeneratedBy": GENERATED_BY})
    if not (ignored.exists() and ignored.stat().st_size):
        ignored.write_text(_NOT_BIDS, encoding="utf-8")
