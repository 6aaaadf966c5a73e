"""A result, and its folder."""

from __future__ import annotations

import gzip
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

import neuroparc
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.labels import Label, label_table
from neuroparc.data.results import Quality, Structure
from neuroparc.data.summary import summary_text
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.atomic import staged_folder
from neuroparc.io.bids import GENERATED_BY, may_be_same_seed, named_in, result_stem
from neuroparc.io.cifti import open_matrix
from neuroparc.io.cifti_places import OTHER
from neuroparc.io.cifti_writer import label_image, mesh_image, scalar_image, seed_sites
from neuroparc.io.files import AnyPath, parsing, read_json, write_json
from neuroparc.io.maps import image_of, read_labels, read_seed, read_values
from neuroparc.io.nifti_writer import write_volume
from neuroparc.io.reading import Reading
from neuroparc.io.tables import Record, read_label_names, read_table, write_table
from neuroparc.io.viewers import colour_tables, slicer_points

SIDECAR = "dseg.json"
_VOLUMES = ("dseg.nii.gz", "probseg.nii.gz", "uncertainty.nii.gz")
_CIFTI = ("dseg.dlabel.nii", "probseg.dscalar.nii", "uncertainty.dscalar.nii")
_MASK, _MESH, _POINTS = "mask.nii.gz", "seed.surf.gii", "centroids.mrk.json"
_SAMPLES = "samples.npy.gz"
_ENDINGS = (
    *_VOLUMES,
    *_CIFTI,
    _MASK,
    _MESH,
    _POINTS,
    _SAMPLES,
    SIDECAR,
    "dseg.tsv",
    "probseg.json",
    "structures.tsv",
    *colour_tables(()),
)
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
    quality: Quality
    provenance: dict[str, Any] = field(default_factory=dict)  # JSON values for the sidecar, CamelCase keys
    samples: np.ndarray | None = None  # (n_samples, n_voxels) label values: joint draws of the whole map

    @property
    def labels_img(self) -> Any:
        if self.seed.on_surface:
            return label_image(seed_sites(self.seed), self.labels, self.table)
        return image_of(self.seed, self.labels)

    @property
    def probabilities_img(self) -> Any:
        """One volume for each row of `table`."""
        return image_of(self.seed, self.probabilities)

    @property
    def uncertainty_img(self) -> Any:
        """The probability that each voxel's label is wrong."""
        return image_of(self.seed, self.uncertainty)

    def save(self, folder: AnyPath, subject: str | None = None, side: str | None = None) -> list[Path]:
        """Write the result's files, with the subject and side in their names, and list them."""
        return write_result(self, folder, subject=subject, side=side)

    def view(self, *args: Any, **options: Any) -> Any:
        """Draw the result; see `neuroparc.view`."""
        return neuroparc.view(self, *args, **options)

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


def _superseded(folder: Path, stem: str) -> Iterator[Path]:
    """The files of the earlier result that this one repeats. One of another subject or side is not repeated."""
    stems = [sidecar.name.removesuffix(f"_{SIDECAR}") for sidecar in find_results(folder)]
    alike = [stem] if stem in stems else [other for other in stems if may_be_same_seed(stem, other)]
    if len(alike) == 1:
        yield from (folder / f"{alike[0]}_{ending}" for ending in _ENDINGS)


def write_result(result: Result, folder: AnyPath, *, subject: str | None = None, side: str | None = None) -> list[Path]:
    """Write every file of a result, in place of any earlier result for the same seed, and list them."""
    folder, stem, table, quality = Path(folder), result_stem(subject, side), result.table, result.quality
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
    with staged_folder(folder, obsolete=_superseded(folder, stem)) as staged:
        path = {ending: staged / f"{stem}_{ending}" for ending in _ENDINGS}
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
        return [folder / name for name in sorted(os.listdir(staged))]


def _write_maps(result: Result, path: dict[str, Path]) -> None:
    seed, probabilities, uncertainty = result.seed, result.probabilities.astype(float), result.uncertainty.astype(float)
    if isinstance(seed.space, Grid):
        maps: list[np.ndarray] = [result.labels.astype(np.int64), probabilities, uncertainty, np.ones(len(seed), "u1")]
        for ending, values in zip((*_VOLUMES, _MASK), maps, strict=True):
            write_volume(path[ending], seed.space, seed.index, values, "label" if ending == _VOLUMES[0] else "none")
    else:
        mesh_image(seed.space, seed.structure or OTHER).to_filename(path[_MESH])
    if seed.structure or seed.on_surface:
        sites = seed_sites(seed)
        label_image(sites, result.labels, result.table).to_filename(path[_CIFTI[0]])
        scalar_image(sites, probabilities, [label.name for label in result.table]).to_filename(path[_CIFTI[1]])
        scalar_image(sites, uncertainty, ["uncertainty"]).to_filename(path[_CIFTI[2]])


def _sidecar(path: Path) -> Path:
    """The result that a folder holds, or that one of its files belongs to."""
    if not os.path.exists(path):
        raise InputError(f"{path}: there is no such folder. Check the path.")
    found = find_results(path if path.is_dir() else path.parent)
    if not path.is_dir():
        found = [sidecar for sidecar in found if path.name in (_sibling(sidecar, end).name for end in _ENDINGS)]
    elif not found:  # a batch gives each side its own folder
        found = find_results(path / "left") + find_results(path / "right")
    if not found:
        raise InputError(
            f"{path}: there is no result here (no readable *_{SIDECAR} from neuroparc). "
            "Give the folder that parcellate or label wrote, or one sub-* folder of a batch."
        )
    if len(found) > 1:
        raise InputError(f"{path}: it holds several results. Name one: {listing(found)}.")
    return found[0]


def load_result(folder: AnyPath) -> Result:
    """Read back what `parcellate`, `label` or `batch` wrote."""
    sidecar = _sidecar(Path(folder))
    path = {ending: _sibling(sidecar, ending) for ending in _ENDINGS}
    with parsing(sidecar, "a result's sidecar", "Run the job again."):
        content = read_json(sidecar)
        verdict = content["Quality"]
        measures = {key: math.nan if value is None else float(value) for key, value in verdict["Measures"].items()}
        reasons, unchecked = tuple(map(str, verdict["Reasons"])), tuple(map(str, verdict["Unchecked"]))
        quality = Quality(reasons, unchecked, measures, tuple(map(str, verdict.get("Caveats", ()))))
    if path[_MESH].exists():
        maps, (seed, _) = _CIFTI, open_matrix(path[_CIFTI[0]]).own_seed(Reading(surface=path[_MESH]))
    else:
        maps, seed = _VOLUMES, replace(read_seed(path[_MASK]), structure=content.get("BrainStructure"))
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
    provenance = named_in(sidecar.name) | {key: value for key, value in content.items() if key not in _OWN_KEYS}
    return Result(seed, table, labels, probabilities, uncertainty[:, 0], structures, quality, provenance, samples)


def _structure(record: Record) -> Structure:
    """A column that an earlier release did not write is NaN."""
    cells: dict[str, Any] = {column: record.number(column) for column in _STRUCTURE_COLUMNS if column != "name"}
    cells |= {"index": record.whole("index"), "name": record["name"], "pieces": record.whole("pieces")}
    return Structure(**cells)
