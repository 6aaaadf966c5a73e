"""Write a simulated cohort, laid out as a user's would be."""

from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np

from neuroparc.data import Subject, Targets
from neuroparc.errors import InputError
from neuroparc.geometry import Seed
from neuroparc.io.atomic import staged_folder
from neuroparc.io.maps import write_map
from neuroparc.io.tables import write_table
from neuroparc.simulation.anatomy import anatomy_image
from neuroparc.simulation.diffusion import simulate_cohort


def simulate(
    output: str | PathLike,
    *,
    subjects: int = 8,
    pairs: int | None = None,
    low_only: int = 0,
    voxel_size: float = 2.0,
    targets: int = 36,
    degradation: float = 1.0,
    side: Literal["left", "right"] = "left",
    random_seed: int = 0,
) -> Path:
    """Simulate a cohort in the folder `output`, and return the path of its table.

    Beside cohort.tsv are targets.tsv, labels.tsv and sub-XX/{seed,hq,lq,labels,anatomy}.nii.gz.
    """
    _require_within("--subjects", subjects, 1, 1000)
    _require_within("--low-only", low_only, 0, 1000)
    _require_within("--voxel-size", voxel_size, 0.4, 5)
    _require_within("--targets", targets, 6, 1000)
    _require_within("--degradation", degradation, 0, 5)
    _require_within("--random-seed", random_seed, 0, 2**64)
    cohort, table = simulate_cohort(
        np.random.default_rng(random_seed),
        subjects,
        pairs=pairs,
        low_only=low_only,
        voxel_size=voxel_size,
        n_targets=targets,
        degradation=degradation,
        side=side,
    )
    with staged_folder(output) as folder:
        write_table(folder / "cohort.tsv", [_write_subject(folder, subject) for subject in cohort])
        write_table(folder / "labels.tsv", [vars(label) for label in table])
        assert cohort[0].high
        write_table(folder / "targets.tsv", _target_rows(cohort[0].high.profiles.targets))
    return Path(output) / "cohort.tsv"


def _require_within(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{option} {value} cannot be simulated. Give a value from {low} to {high}.")


def _target_rows(targets: Targets) -> list[dict]:
    assert targets.zones is not None and targets.xyz is not None
    rows = zip(targets.names, targets.zones, targets.xyz.tolist(), strict=True)
    return [{"name": name, "zone": zone, "x": x, "y": y, "z": z} for name, zone, (x, y, z) in rows]


def _write_subject(folder: Path, subject: Subject) -> dict:
    scan = subject.high or subject.low
    assert scan
    seed = scan.profiles.seed
    maps = {
        "seed": np.ones(len(seed), np.uint8),
        "hq": subject.high and subject.high.profiles.values,
        "lq": subject.low and subject.low.profiles.values,
        "labels": scan.labels,
    }
    (folder / subject.name).mkdir()
    row = {"subject": subject.name, "side": subject.side}
    for column, values in maps.items():
        row[column] = path = "" if values is None else f"{subject.name}/{column}.nii.gz"
        if values is not None:
            write_map(folder / path, seed, values)
    grid, image = anatomy_image(seed)
    everywhere = Seed.of_mask(grid, np.ones(grid.shape, bool))
    write_map(folder / subject.name / "anatomy.nii.gz", everywhere, image[tuple(everywhere.index.T)])
    return row
