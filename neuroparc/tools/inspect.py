"""What a file or folder holds, and everything that is wrong with it, before a long run."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np

from neuroparc.checks.side import side_of
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.targets import listing
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.cifti import UnclearSeed
from neuroparc.io.files import AnyPath, Source, collecting, name_of, parsing, refuse_foreign
from neuroparc.io.images import load_image
from neuroparc.io.maps import read_seed
from neuroparc.io.model import STARTER, Model, load_model
from neuroparc.io.profiles import probtrackx_files, read_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.result import SIDECAR, load_result, results_under
from neuroparc.io.survey import grid_text, survey
from neuroparc.io.tables import read_label_names, read_table, read_targets
from neuroparc.io.tractogram import is_tractogram
from neuroparc.settings import STREAMLINES, VOXEL_SIZE
from neuroparc.tools.inspect_cohort import inspect_cohort, inspect_scan

_ZIP = b"PK\x03\x04"


@dataclass(repr=False)
class Inspection:
    name: str
    kind: str = "unreadable"  # or profiles, model, result, cohort table, targets table, label table
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # each would stop a run
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.kind}"]
        for name, text in self.facts.items():
            lines.append(f"  {name}: {text}" if "\n" not in text else "\n    ".join([f"  {name}:", *text.splitlines()]))
        lines += [f"Warning: {text}" for text in self.warnings] + [f"Problem: {text}" for text in self.problems]
        count = len(self.problems)
        return "\n".join([*lines, f"{count or 'No'} problem{'' if count == 1 else 's'} found."])


def inspect(
    path: Source,
    *,
    seed: Source | None = None,
    targets: AnyPath | None = None,
    model: Model | AnyPath | None = None,
    atlas: Source | None = None,
    label_threshold: float | None = None,
    side: str | None = None,
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = VOXEL_SIZE,
) -> Inspection:
    """Describe profiles, a model, a result or a cohort table. Faults of the input are listed, not raised.

    path: the file or folder, or an image in memory.
    seed: the seed mask of profiles, without which their values are not checked.
    targets: a table that names a stack's volumes, in order.
    model: also show what this model would refuse or flag, and which of its classifiers it would use.
    atlas: the scan's atlas, to be checked against that model.
    label_threshold: a cohort's labels are one structure, of everything above this value.
    side: the seed's hemisphere, or that of the cohort's rows to check.
    seed_value, seed_threshold: the seed is these labels of a segmentation, or what lies above this value.
    structure, seed_axis: the seed's brain structure in a CIFTI file, and its axis in a dconn where both hold it.
    surface: the GIFTI mesh of a seed on surface vertices.
    target_atlas: pool dense columns into this atlas's regions.
    aligned, streamlines, voxel_size: how a cohort's diffusion images are tracked, as in `track`.
    """
    tracking = {"aligned": aligned, "streamlines": streamlines, "voxel_size": voxel_size}
    report = Inspection(name_of(path))
    settings = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    with warnings.catch_warnings(record=True) as caught, collecting(report.problems):
        warnings.simplefilter("always", InputWarning)
        against = load_model(model) if isinstance(model, str | os.PathLike) else model
        report.kind = _kind(path) if isinstance(path, str | os.PathLike) else "profiles"
        if report.kind == "model":
            report.facts["Summary"] = str(load_model(report.name))
        elif report.kind == "result":
            _results(Path(report.name), report)
        elif report.kind == "cohort table":
            report.facts = inspect_cohort(
                report.name, report.problems, targets, against, label_threshold, side, settings, tracking
            )
        elif report.kind == "label table":
            report.facts["Labels"] = listing((f"{x.index} {x.name}" for x in read_label_names(report.name)), 20)
        elif report.kind == "targets table":
            report.facts = _target_facts(read_targets(report.name))
        elif scan := _scan(path, seed, targets, settings, report):
            report.facts |= _scan_facts(scan)
            report.facts |= inspect_scan(scan, against, side, report.problems, atlas=atlas)
    report.warnings = list(dict.fromkeys([*report.warnings, *(str(warning.message) for warning in caught)]))
    report.problems = list(dict.fromkeys(report.problems))
    return report


def _kind(source: AnyPath) -> str:
    path = Path(source)
    if str(source) == STARTER and not path.exists():
        return "model"
    if results_under(path):
        return "result"
    with parsing(path, "a readable file"):
        if path.is_dir() or is_tractogram(path):  # a .trx is a zip, as a model is
            return "profiles"
        refuse_foreign(path)
        with path.open("rb") as stream:
            if path.suffix == ".npz" or stream.read(len(_ZIP)) == _ZIP:
                return "model"
    if path.name.endswith(SIDECAR):
        return "result"
    return _table_kind(path) if path.suffix.lower() in (".tsv", ".csv", ".txt") else "profiles"


def _table_kind(path: Path) -> str:
    with suppress(InputError):
        columns = set(read_table(path, required=("name",))[0])
        if not columns & {"subject", "hq", "lq"}:
            return "label table" if "index" in columns else "targets table"
    return "cohort table"


def _results(path: Path, report: Inspection) -> None:
    sidecars = results_under(path) or [path]
    report.facts["Results"] = str(len(sidecars))
    for sidecar in sidecars:
        with collecting(report.problems):
            result = load_result(sidecar)
            report.warnings += [f"{sidecar.parent} is flagged: {reason}" for reason in result.quality.reasons]
            if len(sidecars) == 1:
                provenance = result.provenance
                report.facts = {
                    key: str(value) for key, value in provenance.items() if isinstance(value, str | float | int)
                }
                report.facts["Structures"] = str(result)


def _scan(
    path: Source, seed: Source | None, targets: AnyPath | None, reading: Reading, report: Inspection
) -> Profiles | None:
    """The profiles, if their seed is known and they can be read; else whatever can be learned without them."""
    unclear = "No --seed was given, so values were not checked."
    with collecting(report.problems):
        if seed is not None:
            loaded = read_seed(seed, reading)
            return read_profiles(path, seed, targets=targets, reading=reading, loaded=loaded)
        if probtrackx_files(path) is None and isinstance(load_image(path), nib.Cifti2Image):
            try:
                return read_profiles(path, targets=targets, reading=reading)
            except UnclearSeed:
                unclear = "No --seed or --structure was given, so values were not checked."
        report.warnings.append(unclear)
    known = {problem.partition(": ")[0] for problem in report.problems}
    further: list[str] = []
    with collecting(further):
        report.facts = survey(path, further)
    report.problems += [problem for problem in further if problem.partition(": ")[0] not in known]
    return None


def _target_facts(targets: Targets) -> dict[str, str]:
    names = "one for each voxel or vertex" if targets.sites else listing(targets.names) if targets.named else "unnamed"
    zones = {"Zones": listing(dict.fromkeys(filter(None, targets.zones)), 12)} if targets.zones else {}
    return {"Targets": f"{len(targets)}: {names}", **zones}


def _scan_facts(scan: Profiles) -> dict[str, str]:
    seed, values, reached = scan.seed, scan.values, scan.values != 0
    centre = ", ".join(f"{x:.1f}" for x in seed.xyz.mean(axis=0))
    unit, share = "vertices" if seed.on_surface else "voxels", reached.sum() / np.prod(values.shape)
    return {
        **({} if seed.on_surface else {"Grid": grid_text(seed.grid)}),
        "Seed": f"{len(seed)} {unit}, centred at ({centre}) mm; side {side_of(scan) or 'not known'}",
        **_target_facts(scan.targets),
        "Values": f"{values.min():.6g} to {values.max():.6g}; {share:.0%} are not zero",
        "Method": scan.method or "not recorded",
        "All zero": f"{np.sum(reached.sum(axis=1) == 0)} seed {unit}, {np.sum(reached.sum(axis=0) == 0)} targets",
    }
