"""A result folder, written and read back."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.data import Label, Parcellation, Quality, Structure
from neuroparc.errors import InputError
from neuroparc.geometry import Grid
from neuroparc.io.atomic import staged_folder
from neuroparc.io.bids import GENERATED_BY, may_be_same_seed, result_stem
from neuroparc.io.cifti import open_matrix
from neuroparc.io.cifti_places import OTHER
from neuroparc.io.cifti_writer import label_image, mesh_image, scalar_image, seed_sites
from neuroparc.io.files import AnyPath, parsing, read_json, write_json
from neuroparc.io.maps import read_labels, read_seed, read_values
from neuroparc.io.nifti_writer import write_volume
from neuroparc.io.reading import Reading
from neuroparc.io.tables import Record, read_label_names, read_table, write_table
from neuroparc.io.viewers import colour_tables, slicer_points
from neuroparc.labels import label_table
from neuroparc.targets import listing

SIDECAR = "dseg.json"
_VOLUMES = ("dseg.nii.gz", "probseg.nii.gz", "uncertainty.nii.gz")
_CIFTI = ("dseg.dlabel.nii", "probseg.dscalar.nii", "uncertainty.dscalar.nii")
_MASK, _MESH, _POINTS = "mask.nii.gz", "seed.surf.gii", "centroids.mrk.json"
_ENDINGS = (
    *_VOLUMES,
    *_CIFTI,
    _MASK,
    _MESH,
    _POINTS,
    SIDECAR,
    "dseg.tsv",
    "probseg.json",
    "structures.tsv",
    *colour_tables(()),
)
_OWN_KEYS = ("GeneratedBy", "LabelMap", "Quality", "BrainStructure")
_STRUCTURE_COLUMNS = [field.name for field in fields(Structure)]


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


def write_result(
    parcellation: Parcellation, folder: AnyPath, *, subject: str | None = None, side: str | None = None
) -> list[Path]:
    """Write every file of a result, in place of any earlier result for the same seed, and list them."""
    folder, stem, table, quality = Path(folder), result_stem(subject, side), parcellation.table, parcellation.quality
    label_map = {"LabelMap": [label.name for label in table]}
    verdict = {
        "Flagged": quality.flagged,
        "Reasons": quality.reasons,
        "Unchecked": quality.unchecked,
        "Measures": quality.measures,
    }
    structure = {"BrainStructure": parcellation.seed.structure} if parcellation.seed.structure else {}
    sidecar = {**parcellation.provenance, "GeneratedBy": GENERATED_BY, **structure, **label_map, "Quality": verdict}
    with staged_folder(folder, obsolete=_superseded(folder, stem)) as staged:
        path = {ending: staged / f"{stem}_{ending}" for ending in _ENDINGS}
        _write_maps(parcellation, path)
        write_json(path[SIDECAR], sidecar)
        write_json(path["probseg.json"], label_map)
        write_json(path[_POINTS], slicer_points(parcellation.structures))
        write_table(path["dseg.tsv"], [asdict(label) for label in table], ("index", "name", "color"))
        write_table(path["structures.tsv"], [asdict(item) for item in parcellation.structures], _STRUCTURE_COLUMNS)
        for ending, text in colour_tables(table).items():
            path[ending].write_text(text, encoding="utf-8")
        return [folder / name for name in sorted(os.listdir(staged))]


def _write_maps(result: Parcellation, path: dict[str, Path]) -> None:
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


def read_result(folder: AnyPath) -> Parcellation:
    sidecar = _sidecar(Path(folder))
    path = {ending: _sibling(sidecar, ending) for ending in _ENDINGS}
    with parsing(sidecar, "a result's sidecar", "Run the job again."):
        content = read_json(sidecar)
        verdict = content["Quality"]
        measures = {key: math.nan if value is None else float(value) for key, value in verdict["Measures"].items()}
        quality = Quality(tuple(map(str, verdict["Reasons"])), tuple(map(str, verdict["Unchecked"])), measures)
    if path[_MESH].exists():
        maps, (seed, _) = _CIFTI, open_matrix(path[_CIFTI[0]]).own_seed(Reading(surface=path[_MESH]))
    else:
        maps, seed = _VOLUMES, replace(read_seed(path[_MASK]), structure=content.get("BrainStructure"))
    named: tuple[Label, ...] = read_label_names(path["dseg.tsv"])
    table = label_table((label.index for label in named), named)
    labels = read_labels(path[maps[0]], seed)
    probabilities, uncertainty = (read_values(path[ending], seed) for ending in maps[1:])
    structures = tuple(_structure(record) for record in read_table(path["structures.tsv"], _STRUCTURE_COLUMNS))
    indices = [label.index for label in table]
    if (
        probabilities.shape[1] != len(table)
        or [s.index for s in structures] != indices
        or not np.isin(labels, [0, *indices]).all()
    ):
        raise InputError(f"{path['dseg.tsv']}: its labels are not those of the files beside it. Run the job again.")
    provenance = {key: value for key, value in content.items() if key not in _OWN_KEYS}
    return Parcellation(seed, table, labels, probabilities, uncertainty[:, 0], structures, quality, provenance)


def _structure(record: Record) -> Structure:
    measures: dict[str, Any] = {column: record.number(column) for column in _STRUCTURE_COLUMNS[2:-1]}
    return Structure(record.whole("index"), record["name"], **measures, pieces=record.whole("pieces"))
