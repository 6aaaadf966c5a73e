"""A result, and its folder."""

import gzip
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import date
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np

import neuroparc
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.labels import Label, label_table
from neuroparc.data.profiles import OTHER_STRUCTURE, Sites
from neuroparc.data.results import Structure, Verdict
from neuroparc.data.sides import SIDES
from neuroparc.data.summary import summary_text
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.bids import GENERATED_BY, as_on_disk, named_in, result_stem, subject_folder
from neuroparc.io.cifti import open_cifti
from neuroparc.io.cifti_writer import label_image, mesh_image, scalar_image
from neuroparc.io.files import AnyPath, parsing, read_json, write_json
from neuroparc.io.maps import image_of, read_labels, read_seed, read_values
from neuroparc.io.nifti_writer import write_volume
from neuroparc.io.outputs import Identity, Output, digest, guard_folder
from neuroparc.io.reading import Reading
from neuroparc.io.tables import Record, read_label_names, read_table, write_table
from neuroparc.io.viewers import colour_tables, slicer_points

SIDECAR = "dseg.json"
_VOLUMES = ("dseg.nii.gz", "probseg.nii.gz", "uncertainty.nii.gz")
_CIFTI = ("dseg.dlabel.nii", "probseg.dscalar.nii", "uncertainty.dscalar.nii")
_MASK, _MESH, _POINTS = "mask.nii.gz", "seed.surf.gii", "centroids.mrk.json"
_SAMPLES = "samples.npy.gz"
_TABLES = ("dseg.tsv", "probseg.json", "structures.tsv", *colour_tables(()))
_ENDINGS = (*_VOLUMES, *_CIFTI, _MASK, _MESH, _POINTS, _SAMPLES, SIDECAR, *_TABLES)
_BELOW = (*SIDES, "anat", "ses-*", "ses-*/anat")  # where the commands put one subject's results
_OWN_KEYS = ("GeneratedBy", "LabelMap", "Quality", "BrainStructure")
_STRUCTURE_COLUMNS = [column.name for column in fields(Structure)]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One labelled seed. Its images are NIfTI on the seed's own grid, or CIFTI for a seed on a surface."""

    seed: Seed
    table: tuple[Label, ...]  # ascending by index
    labels: np.ndarray  # (n_voxels,) label values; 0 is the background
    probabilities: np.ndarray  # (n_voxels, len(table)); the background has what a row lacks of 1
    uncertainty: np.ndarray  # (n_voxels,) probability that the voxel's label is wrong
    structures: tuple[Structure, ...]  # one per row of `table`
    quality: Verdict
    provenance: dict[str, Any] = field(default_factory=dict)  # JSON values for the sidecar, CamelCase keys
    samples: np.ndarray | None = None  # (n_samples, n_voxels) label values: joint draws of the whole map
    source: str = ""  # the path of the scan's profiles, which is never written out

    @property
    def labels_img(self) -> Any:
        if self.seed.on_surface:
            return label_image(Sites.of_seed(self.seed), self.labels, self.table)
        return image_of(self.seed, self.labels)

    @property
    def probabilities_img(self) -> Any:
        """One volume for each row of `table`."""
        return image_of(self.seed, self.probabilities)

    @property
    def uncertainty_img(self) -> Any:
        """The probability that each voxel's label is wrong."""
        return image_of(self.seed, self.uncertainty)

    @property
    def command(self) -> str:
        """The command that made it."""
        return self.provenance.get("Command") or ("parcellate" if "Model" in self.provenance else "label")

    @property
    def identity(self) -> Identity:
        """What it is a result of, for the guard of any output that is made from it."""
        side = self.provenance.get("Side") or self.provenance.get("Model", {}).get("Side")
        subject = self.provenance.get("Subject")
        return {
            "subject": subject and subject_folder(subject),
            "side": side if side in SIDES else None,
            "seed": seed_digest(self.seed),
        }

    def save(
        self, folder: AnyPath, subject: str | None = None, side: str | None = None, *, overwrite: bool = False
    ) -> list[Path]:
        """Write the result's files into `folder`, with the `subject` and the `side` in their names, and list them.

        They replace an unedited result of the same command, subject, side and seed; with `overwrite`, any other too.
        """
        with self.guard(folder, subject, side, overwrite=overwrite).writing() as staged:
            return [Path(folder, path.name) for path in write_result(self, staged, subject=subject, side=side)]

    def guard(
        self, folder: AnyPath, subject: str | None = None, side: str | None = None, *, overwrite: bool = False
    ) -> Output:
        """Check that `save`, given the same `folder`, `subject`, `side` and `overwrite`, may write there."""
        identity = {
            "side": side or self.identity["side"],
            "seed": self.identity["seed"],
            "scan": None if subject else self._scan_digest(folder),
        }
        return guard_result(folder, self.command, subject, side, identity=identity, overwrite=overwrite)

    def _scan_digest(self, folder: AnyPath) -> str | None:
        """What stands for a person who has no name, since people may share a seed: the scan's path, less hq or lq."""
        if not (self.source and os.path.exists(self.source)):
            return None
        return digest(re.sub(r"(?<![a-z])[hl]q(?![a-z])", "", os.path.relpath(self.source, folder)))

    @property
    def view(self) -> Callable[..., Any]:
        """`neuroparc.view` as a method: `result.view("a.pdf")` draws this result."""
        return MethodType(neuroparc.view, self)

    def _repr_html_(self) -> str:
        return neuroparc.notebook_html(self)

    def __repr__(self) -> str:
        return summary_text(self.structures, self.quality, self.seed.on_surface)


def _sibling(sidecar: Path, ending: str) -> Path:
    return sidecar.with_name(sidecar.name.removesuffix(SIDECAR) + ending)


def find_results(folder: AnyPath) -> list[Path]:
    """The sidecar of each result in a folder."""
    found = []
    for path in sorted(Path(folder).glob(f"*_{SIDECAR}")):
        with suppress(InputError, LookupError, TypeError):  # another program's
            if read_json(path)["GeneratedBy"][0]["Name"] == GENERATED_BY[0]["Name"]:
                found.append(path)
    return found


def seed_digest(seed: Seed) -> str:
    """A fingerprint of where a seed's voxels lie, whichever file or axis order they came in."""
    return hashlib.sha256(np.round(seed.xyz * 100 + 0.123).astype("<i8").tobytes()).hexdigest()  # no ties to round


def guard_result(
    folder: AnyPath,
    command: str,
    subject: str | None = None,
    side: str | None = None,
    *,
    identity: Identity | None = None,
    inputs: Iterable[Any] = (),
    overwrite: bool = False,
) -> Output:
    """Check that `command` may write this subject's and side's result into `folder`; see `guard_folder`."""
    stem = result_stem(subject, side)
    files = [f"{stem}_{ending}" for ending in _ENDINGS]
    return guard_folder(folder, command, files, name=stem, identity=identity, inputs=inputs, overwrite=overwrite)


def write_result(
    result: Result, folder: Path, *, subject: str | None = None, side: str | None = None, prefix: str = ""
) -> list[Path]:
    """Write every file of a result into a staged folder, with `prefix` before their names, and list them."""
    table, quality = result.table, result.quality
    label_map = {"LabelMap": [label.name for label in table]}
    verdict = {
        "Flagged": quality.flagged,
        "Reasons": quality.reasons,
        "Unchecked": quality.unchecked,
        "Caveats": quality.caveats,
        "Measures": quality.measures,
    }
    structure = {"BrainStructure": result.seed.structure} if result.seed.structure else {}
    named = {key: value for key, value in (("Subject", subject), ("Side", side)) if value}
    sidecar = {
        "Date": date.today().isoformat(),
        **result.provenance,
        **named,
        "GeneratedBy": GENERATED_BY,
        **structure,
        **label_map,
        "Quality": verdict,
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = {ending: folder / f"{prefix}{result_stem(subject, side)}_{ending}" for ending in _ENDINGS}
    _write_maps(result, path)
    write_json(path[SIDECAR], sidecar)
    if result.samples is not None:
        with gzip.GzipFile(path[_SAMPLES], "wb", compresslevel=1, mtime=0) as stream:
            np.save(stream, result.samples)
    write_json(path["probseg.json"], label_map)
    write_json(path[_POINTS], slicer_points(result.structures))
    write_table(path["dseg.tsv"], [asdict(label) for label in table], ("index", "name", "color"))
    write_table(path["structures.tsv"], [asdict(item) for item in result.structures], _STRUCTURE_COLUMNS)
    for ending, text in colour_tables(table).items():
        path[ending].write_text(text, encoding="utf-8")
    return sorted(filter(Path.exists, path.values()))


def _write_maps(result: Result, path: dict[str, Path]) -> None:
    seed, probabilities, uncertainty = result.seed, result.probabilities.astype(float), result.uncertainty.astype(float)
    if isinstance(seed.space, Grid):
        maps: list[np.ndarray] = [result.labels.astype(np.int64), probabilities, uncertainty, np.ones(len(seed), "u1")]
        for ending, values in zip((*_VOLUMES, _MASK), maps, strict=True):
            write_volume(path[ending], seed.space, seed.index, values, "label" if ending == _VOLUMES[0] else "none")
    else:
        mesh_image(seed.space, seed.structure or OTHER_STRUCTURE).to_filename(path[_MESH])
    if seed.structure or seed.on_surface:
        sites = Sites.of_seed(seed)
        label_image(sites, result.labels, result.table).to_filename(path[_CIFTI[0]])
        scalar_image(sites, probabilities, [label.name for label in result.table]).to_filename(path[_CIFTI[1]])
        scalar_image(sites, uncertainty, ["uncertainty"]).to_filename(path[_CIFTI[2]])


def _sidecars(path: Path) -> list[Path]:
    """The results that a folder holds, or the one that a file belongs to.

    A subject's folder stands for the results below it, and its `left` or `right` for those of that side.
    """
    if os.path.isfile(path := as_on_disk(path)):
        found = [own for own in find_results(path.parent) if path.name in (_sibling(own, end).name for end in _ENDINGS)]
    elif os.path.isdir(path):
        found = find_results(path) or [own for below in _BELOW for at in path.glob(below) for own in find_results(at)]
    elif path.name in SIDES and os.path.isdir(path.parent):
        found = [own for own in _sidecars(path.parent) if _named(own).get("Side") == path.name]
    else:
        raise InputError(f"{path}: there is no such folder. Check the path.")
    if not found:
        raise InputError(
            f"{path}: there is no result here (no readable *_{SIDECAR} from neuroparc). "
            "Give the folder that parcellate or label wrote, or one sub-* folder of a batch."
        )
    return sorted(found)


def results_under(path: AnyPath) -> list[Path]:
    """The sidecar of each result that a path stands for in `load_result`, and of those in its sub-* folders."""
    found = []
    for place in (Path(path), *sorted(Path(path).glob("sub-*/"))):
        with suppress(InputError):
            found += _sidecars(place)
    return found


def _named(sidecar: Path) -> dict[str, Any]:
    """A sidecar's content, with the subject, session and side from its path where it does not state them."""
    by_folder = {"Side": sidecar.parent.name} if sidecar.parent.name in SIDES else {}
    return by_folder | named_in(sidecar.name) | read_json(sidecar)


def load_result(folder: AnyPath) -> Result:
    """Read back the result in `folder`, or the one that a file belongs to."""
    if len(found := _sidecars(Path(folder))) > 1:
        raise InputError(f"{folder}: it holds several results. Name one: {listing(found)}.")
    return _load(found[0])


def load_results(folder: AnyPath) -> tuple[Result, ...]:
    """Read back the one result in `folder`, or both sides of one subject and session, left first."""
    named = {sidecar: _named(sidecar) for sidecar in _sidecars(Path(folder))}
    people = {(subject_folder(own.get("Subject", "")), own.get("Session")) for own in named.values()}
    by_side = {own.get("Side"): sidecar for sidecar, own in named.items()}
    if len(named) == 2 and len(people) == 1 and by_side.keys() == set(SIDES):
        return tuple(_load(by_side[side]) for side in SIDES)
    return (load_result(folder),)


def load_result_seed(sidecar: Path) -> Seed:
    """The seed of a result, without reading its maps."""
    if (mesh := _sibling(sidecar, _MESH)).exists():
        return open_cifti(_sibling(sidecar, _CIFTI[0])).seed(None, Reading(surface=mesh))[0]
    return read_seed(_sibling(sidecar, _MASK))


def _load(sidecar: Path) -> Result:
    path = {ending: _sibling(sidecar, ending) for ending in _ENDINGS}
    with parsing(sidecar, "a result's sidecar", "Run the job again."):
        content = _named(sidecar)
        verdict = content["Quality"]
        measures = {key: math.nan if value is None else float(value) for key, value in verdict["Measures"].items()}
        reasons, unchecked = tuple(map(str, verdict["Reasons"])), tuple(map(str, verdict["Unchecked"]))
        quality = Verdict(reasons, unchecked, measures, tuple(map(str, verdict.get("Caveats", ()))))
    seed = load_result_seed(sidecar)
    maps = _CIFTI if seed.on_surface else _VOLUMES
    seed = replace(seed, structure=seed.structure or content.get("BrainStructure"))
    named: tuple[Label, ...] = read_label_names(path["dseg.tsv"])
    table = label_table((label.index for label in named), named)
    labels = read_labels(path[maps[0]], seed)
    probabilities, uncertainty = (read_values(path[ending], seed) for ending in maps[1:])
    structures = tuple(_structure(record) for record in read_table(path["structures.tsv"], ("index", "pieces")))
    indices = [label.index for label in table]
    if (
        probabilities.shape[1] != len(table)
        or [s.index for s in structures] != indices
        or not np.isin(labels, [0, *indices]).all()
    ):
        raise InputError(f"{path['dseg.tsv']}: its labels are not those of the files beside it. Run the job again.")
    samples = None
    if path[_SAMPLES].exists():
        with parsing(path[_SAMPLES], "a result's samples", "Run the job again."), gzip.open(path[_SAMPLES]) as stream:
            samples = np.load(stream, allow_pickle=False).reshape(-1, len(seed))
    provenance = {key: value for key, value in content.items() if key not in _OWN_KEYS}
    return Result(seed, table, labels, probabilities, uncertainty[:, 0], structures, quality, provenance, samples)


def _structure(record: Record) -> Structure:
    """A column that an earlier release did not write is NaN."""
    cells: dict[str, Any] = {column: record.number(column) for column in _STRUCTURE_COLUMNS if column != "name"}
    cells |= {"index": record.whole("index"), "name": record["name"], "pieces": record.whole("pieces")}
    return Structure(**cells)
