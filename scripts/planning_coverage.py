"""How often the 90% intervals of `measure` hold the distance to the reference labels: the figures in docs/planning.md.

Usage: python scripts/planning_coverage.py COHORT_FOLDER [CACHE_FOLDER]

COHORT_FOLDER has cohort.tsv and targets.tsv, with one row for each person. Four folds of people are left out in turn,
and their low-quality scans are labelled. Points are drawn around each labelled structure's centroid, as a planner
would place them, with no knowledge of the reference. CACHE_FOLDER keeps each fold's model for the next run.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np

import neuroparc
from neuroparc.io.result import Result
from neuroparc.method.planning import border_distances

FOLDS, POINTS, SPREAD_MM = 4, 12, 3.0


def left_out(folder: Path, cache: Path) -> Iterator[tuple[Result, np.ndarray]]:
    """Each person's result, from a model that has not seen them, and their reference labels."""
    with (folder / "cohort.tsv").open() as stream:
        rows = [
            {column: cell if column == "subject" else folder / cell for column, cell in row.items()}
            for row in csv.DictReader(stream, delimiter="\t")
        ]
    targets = folder / "targets.tsv"
    for fold in range(FOLDS):
        model = cache / f"fold-{fold}.npz"
        if not model.exists():
            training = [row for number, row in enumerate(rows) if number % FOLDS != fold]
            neuroparc.train(training, targets=targets, jobs=1).save(model)
        for row in rows[fold::FOLDS]:
            result = neuroparc.parcellate(model, row["lq"], seed=row["seed"], targets=targets, quality="low")
            yield result, np.asarray(nib.load(row["labels"]).dataobj)[tuple(result.seed.index.T)]


def trials(result: Result, reference: np.ndarray, rng: np.random.Generator) -> Iterator[dict[str, float]]:
    """The row of `measure` for each point and the structure that it is near, with the reference's distances."""
    for structure in result.structures:
        if not (structure.pieces and (member := reference == structure.index).any()):
            continue
        xyz = rng.normal([structure.x, structure.y, structure.z], SPREAD_MM, (POINTS, 3))
        rows = neuroparc.measure(result, points=dict(enumerate(xyz))).rows
        centroid = np.linalg.norm(xyz - result.seed.xyz[member].mean(axis=0), axis=1)
        border = border_distances(result.seed, reference[None], [structure.index], xyz)[0, 0]
        for number, row in enumerate(row for row in rows if row["name"] == structure.name):
            yield row | {"centroid": centroid[number], "border": border[number]}


def main(folder: Path, cache: Path) -> None:
    rng = np.random.default_rng(0)
    people = [list(trials(result, reference, rng)) for result, reference in left_out(folder, cache)]
    rows = [row for person in people for row in person]
    print(f"{len(people)} people, {len(rows)} points")
    for name in ("centroid", "border"):

        def coverage(rows: list[dict[str, float]], name: str = name) -> float:
            return sum(row[f"{name}_lo"] - 1e-6 <= row[name] <= row[f"{name}_hi"] + 1e-6 for row in rows) / len(rows)

        each = [coverage(person) for person in people]
        width = np.median([row[f"{name}_hi"] - row[f"{name}_lo"] for row in rows])
        error = np.median([abs(row[f"{name}_mm"] - row[name]) for row in rows])
        inside, outside = (coverage([row for row in rows if (row["border_mm"] < 0) == side]) for side in (True, False))
        print(
            f"{name}: {coverage(rows):.1%} covered (standard error over people {np.std(each) / len(each) ** 0.5:.1%}; "
            f"{inside:.1%} inside the labelled structure, {outside:.1%} outside), "
            f"median width {width:.1f} mm, median error {error:.1f} mm"
        )
    chance, hit = np.array([(row["p_inside"], row["border"] < 0) for row in rows]).T
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1.01)):
        chosen = (low <= chance) & (chance < high)
        print(f"p_inside {chance[chosen].mean():.2f}: {hit[chosen].mean():.2f} of {chosen.sum()} points are inside")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2] if sys.argv[2:] else scratch))
