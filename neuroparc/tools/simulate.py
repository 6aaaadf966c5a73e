"""Write a simulated cohort, laid out as a user's would be."""

from os import PathLike
from pathlib import Path

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Subject, Targets
from neuroparc.data.sides import Side, require_side
from neuroparc.errors import InputError
from neuroparc.io.maps import write_map
from neuroparc.io.outputs import guard_folder
from neuroparc.io.tables import write_table
from neuroparc.simulation.anatomy import anatomy_image, cortical_targets
from neuroparc.simulation.diffusion import TABLE, random_person, simulate_cohort


def simulate(
    output: str | PathLike,
    *,
    subjects: int = 8,
    pairs: int | None = None,
    low_only: int = 0,
    voxel_size: float = 2.0,
    targets: int = 36,
    degradation: float = 1.0,
    side: Side = "left",
    random_seed: int = 0,
    fmri: bool = False,
    overwrite: bool = False,
) -> Path:
    """Simulate a cohort in the folder `output`, and return the path of its table.

    Beside cohort.tsv are targets.tsv, labels.tsv and sub-XX/{seed,hq,lq,labels,anatomy}.nii.gz.

    subjects: how many have labels and a high-quality scan.
    pairs: how many of those have a low-quality scan too; by default all.
    low_only: how many more have only a low-quality scan.
    voxel_size, side: each has a thalamus of this hemisphere, in voxels of this size in millimetres.
    targets: the number of cortical targets.
    degradation: how poor the low-quality scans are; with `fmri`, how noisy the run is.
    random_seed: the same one gives the same cohort.
    fmri: give each a resting run, bold.nii.gz with confounds.tsv. Then hq.nii.gz holds its correlations with the
        cohort's regions.nii.gz, and maps.nii.gz holds the group maps.
    overwrite: replace any files of the same names, and not only an earlier simulation of that side.
    """
    _require_within("--subjects", subjects, 1, 1000)
    _require_within("--low-only", low_only, 0, 1000)
    _require_within("--voxel-size", voxel_size, 0.4, 5)
    _require_within("--targets", targets, 6, 1000)
    _require_within("--degradation", degradation, 0, 5)
    _require_within("--random-seed", random_seed, 0, 2**64)
    require_side(side)
    if fmri:
        if pairs is not None or low_only:
            raise InputError("--pairs and --low-only are for diffusion cohorts. Leave them out with --fmri.")
        _require_within("--voxel-size", voxel_size, 1, 4)
        _require_within("--targets", targets, 6, 100)
    tables = ("cohort.tsv", "labels.tsv", "targets.tsv")
    rng = np.random.default_rng(random_seed)
    with guard_folder(output, "simulate", tables, identity={"side": side}, overwrite=overwrite).writing() as folder:
        if fmri:
            _write_fmri(folder, rng, subjects, voxel_size, targets, degradation, side)
        else:
            cohort, _ = simulate_cohort(
                rng,
                subjects,
                pairs=pairs,
                low_only=low_only,
                voxel_size=voxel_size,
                n_targets=targets,
                degradation=degradation,
                side=side,
            )
            write_table(folder / "cohort.tsv", [_write_subject(folder, subject) for subject in cohort])
        write_table(folder / "labels.tsv", [vars(label) for label in TABLE])
        write_table(folder / "targets.tsv", _target_rows(cortical_targets(targets, side)))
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
    maps: dict[str, np.ndarray | None] = {
        "seed": np.ones(len(seed), np.uint8),
        "hq": subject.high.profiles.values if subject.high else None,
        "lq": subject.low.profiles.values if subject.low else None,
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


def _write_fmri(
    folder: Path, rng: np.random.Generator, subjects: int, voxel_size: float, targets: int, noise: float, side: str
) -> None:
    from neuroparc.simulation.fmri import cortex, rest
    from neuroparc.subject.profiles import profiles

    streams = rng.spawn(subjects)
    people = [random_person(own.spawn(1)[0], voxel_size, targets, side) for own in streams]
    slab, regions, maps = cortex(people[0])
    write_map(folder / "regions.nii.gz", slab, regions + 1)
    write_map(folder / "maps.nii.gz", slab, maps)
    write_table(folder / "regions.tsv", [{"index": i + 1, "name": n} for i, n in enumerate(people[0].targets.names)])
    rows = []
    for number, (own, person) in enumerate(zip(streams, people, strict=True)):
        name, run = f"sub-{number + 1:02d}", rest(own, person, noise=noise)
        paths = {column: f"{name}/{column}.nii.gz" for column in ("seed", "hq", "labels", "bold")}
        rows.append({"subject": name, "side": side, **paths})
        seed, hq, labels, bold = (folder / path for path in paths.values())
        write_map(seed, person.seed, np.ones(len(person.seed), np.uint8))
        write_map(labels, person.seed, person.labels)
        write_map(bold, run.brain, run.series.T)
        confounds = folder / name / "confounds.tsv"
        write_table(confounds, [{"drift": drift, "motion": motion} for drift, motion in run.confounds])
        profiles(bold, hq, seed=seed, target_atlas=folder / "regions.nii.gz", confounds=confounds)
    write_table(folder / "cohort.tsv", rows)
