"""Time every command and its Python twin on simulated subjects of three sizes.

Usage: python scripts/bench_commands.py [commands|scans|formats|limits ...]

A cell is the seconds of a whole process, its peak megabytes and, in brackets, the seconds of the same call in a
Python process that has its imports loaded.
"""

import compileall
import gzip
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import sparse
from timing import NEUROPARC, best, run

import neuroparc
from neuroparc.io.maps import write_map
from neuroparc.io.profiles import read_profiles, write_profiles
from neuroparc.simulation.head import Head, Protocol

VOXEL_MM = {"small": 2.4, "usual": 1.12, "large": 0.518}  # about 500, 5,000 and 50,000 seed voxels
MODELS = ("ard", "structured-ard", "spike-slab", "copula")
FIT_SPARSE = """
import sys, numpy as np, networkx as nx
from scipy import sparse
from neuroparc import estimators
rng = np.random.default_rng(0)
X = sparse.random_array((24_000, 30_000), density=0.01, rng=rng, dtype=np.float32).tocsr()
w = np.zeros((150, 200))
for i, j in rng.integers(140, size=(6, 2)):
    w[i : i + 10, j : j + 10] = 4 * rng.normal(size=(10, 10))
y = X @ w.ravel() + rng.logistic(size=24_000) > 0
graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(150, 200))
model = getattr(estimators, sys.argv[1])(graph=graph).fit(X[:20_000], y[:20_000])
best = np.mean((X[20_000:] @ w.ravel() > 0) == y[20_000:])
open(sys.argv[2], "w").write(f"accuracy {model.score(X[20_000:], y[20_000:]):.3f}, true weights {best:.3f}")
"""


def cell(name: str, arguments: list, options: dict, output: Path | None = None) -> str:
    flags = [part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", value)]
    seconds, peak = run([*NEUROPARC, name, *arguments, *flags, *(["-o", output] if output else [])])
    function, copies = getattr(neuroparc, name), iter("ab")

    def twin() -> None:
        again = output and output.with_name(next(copies) + output.name)
        if name in ("batch", "view", "explain", "simulate", "profiles", "track", "run"):
            function(*arguments, again, **options)
        elif name in ("measure", "warp"):
            function(*arguments, output=again, **options)
        elif (value := function(*arguments, **options)) and output:
            value.save(again)

    return f"{seconds:.2f} s, {peak:.0f} MB ({best(twin, 1 + (seconds < 3)):.2f})"


def commands(root: Path) -> None:
    table: dict[str, list[str]] = {}
    for size, voxel in VOXEL_MM.items():
        at = root / size
        cohort, subject, model = at / "cohort.tsv", at / "sub-01", at / "ard.npz"
        scan, names = (
            {"profiles": subject / "lq.nii.gz", "seed": subject / "seed.nii.gz"},
            {"targets": at / "targets.tsv"},
        )
        cells = {"simulate": cell("simulate", [], {"subjects": 6, "voxel_size": voxel, "random_seed": 11}, at)}
        labels = nib.load(subject / "labels.nii.gz")
        some = np.asanyarray(labels.dataobj) * (np.random.default_rng(0).random(labels.shape) < 0.01)
        nib.Nifti1Image(some, labels.affine).to_filename(at / "known.nii.gz")
        contacts = (f"{n}\t{-12 - n}\t-18\t{2 * n}\n" for n in range(8))
        (at / "points.tsv").write_text("name\tx\ty\tz\n" + "".join(contacts))
        planning = nib.affines.from_matvec(np.eye(3), (-128, -128, -128))
        nib.Nifti1Image(np.ones((256, 256, 256), np.uint8), planning).to_filename(at / "t1.nii.gz")
        jobs = {
            **{f"train, {k}": ("train", [cohort], {"model": k, **names}, at / f"{k}.npz") for k in MODELS},
            **{f"parcellate, {k}": ("parcellate", [at / f"{k}.npz"], scan, at / k) for k in MODELS},
            "parcellate --known": ("parcellate", [model], {**scan, "known": at / "known.nii.gz"}, at / "told"),
            "batch": ("batch", [model, cohort], {}, at / "batch"),
            "evaluate": ("evaluate", [cohort], names, at / "evaluation"),
            "label --zones": ("label", [], {**scan, **names, "zones": at / "targets.tsv"}, at / "zones"),
            "label --clusters": ("label", [], {**scan, "clusters": 6}, at / "clusters"),
            "view, png": ("view", [at / "ard"], {}, at / "view.png"),
            "view, html": ("view", [at / "ard"], {}, at / "view.html"),
            "measure": ("measure", [at / "ard"], {"points": at / "points.tsv"}, at / "measured.tsv"),
            "warp": ("warp", [at / "ard"], {"reference": at / "t1.nii.gz"}, at / "warped"),
            "inspect": ("inspect", [cohort], {}),
            "explain": ("explain", [model], {}, at / "explained"),
        }
        for name, text in (cells | {name: cell(*job) for name, job in jobs.items()}).items():
            table.setdefault(name, []).append(text)
        print(size, np.count_nonzero(labels.dataobj), "voxels", flush=True)
    print(*(" | ".join([name, *cells]) for name, cells in table.items()), sep="\n")
    times = [min(run(command)[0] for _ in range(9)) for command in ([*NEUROPARC, "--help"], [sys.executable, "-c", ""])]
    print("--help {:.3f} s, python {:.3f} s".format(*times))


def scans(root: Path) -> None:
    head = Head(13)
    head.segmentation.to_filename(segmentation := root / "aparc+aseg.nii.gz")
    for protocol in (Protocol(3.0, 12, 18), Protocol(2.0, 32, 20), Protocol(1.5, 96, 20)):
        dwi = head.scan(protocol).save(root / f"dwi{protocol.directions}")
        for name in ("track", "run"):
            output = root / f"{name}{protocol.directions}"
            print(name, protocol, cell(name, [dwi], {"segmentation": segmentation}, output), flush=True)


def write_matrix(folder: Path, values: sparse.coo_array, seed: Path, side: int) -> Path:
    """An --omatrix2 folder for any seed, with targets on a grid `side` wide."""
    image, columns = nib.load(seed), values.shape[1]
    ijk = np.argwhere(np.asanyarray(image.dataobj))
    direction = -np.sign(np.linalg.det(image.affine))
    order = np.lexsort((direction * ijk[:, 0], ijk[:, 1], ijk[:, 2]))
    values, sites = (
        values.tocsr()[order].tocoo(),
        np.column_stack(np.unravel_index(np.arange(columns), (side,) * 3, "F")),
    )
    lookup = np.zeros((side,) * 3, np.int32)
    lookup[tuple(sites.T)] = np.arange(columns) + 1
    folder.mkdir()
    nib.Nifti1Image(lookup, np.diag([-4.0, 4, 4, 1])).to_filename(folder / "lookup_tractspace_fdt_matrix2.nii.gz")
    np.savetxt(folder / "tract_space_coords_for_fdt_matrix2", sites, "%d")
    np.savetxt(folder / "coords_for_fdt_matrix2", np.c_[ijk[order], 0 * order, np.arange(len(ijk))], "%d")
    entries = np.vstack([np.c_[values.row + 1, values.col + 1, values.data], [*values.shape, 0]]).astype(int)
    with gzip.open(folder / "fdt_matrix2.dot.gz", "wt", compresslevel=1) as file:
        file.write("%d %d %d\n" * len(entries) % tuple(entries.ravel().tolist()))
    return folder


def dense_cohort(at: Path, subjects: int, voxel: float, columns: int) -> Path:
    """Each simulated target's streamlines land at random in its own run of columns."""
    neuroparc.simulate(at, subjects=subjects, voxel_size=voxel, random_seed=12)
    rng, lines = np.random.default_rng(0), ["subject\tseed\thq\tlq\tlabels"]
    for subject in sorted(at.glob("sub-*")):
        for quality in ("hq", "lq"):
            counts = nib.load(subject / f"{quality}.nii.gz").get_fdata()[
                nib.load(subject / "seed.nii.gz").get_fdata() > 0
            ]
            counts = rng.poisson(200 * counts / counts.sum(axis=1).mean())
            row, target = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
            column = ((target + rng.random(len(row))) * columns / counts.shape[1]).astype(int)
            values = sparse.coo_array((np.ones(len(row)), (row, column)), shape=(len(counts), columns))
            write_matrix(subject / quality, values, subject / "seed.nii.gz", int(np.ceil(columns ** (1 / 3))))
        lines.append(
            "\t".join([subject.name, *(f"{subject}/{n}" for n in ("seed.nii.gz", "hq", "lq", "labels.nii.gz"))])
        )
    (at / "cohort.tsv").write_text("\n".join(lines))
    return at / "cohort.tsv"


def formats(root: Path) -> None:
    for size, voxel in VOXEL_MM.items():
        at = root / f"formats-{size}"
        model = neuroparc.train(neuroparc.simulate(at, subjects=2, voxel_size=voxel), targets=at / "targets.tsv").save(
            at / "m"
        )
        seed = at / "sub-01" / "seed.nii.gz"
        scan = read_profiles(at / "sub-01" / "lq.nii.gz", seed, targets=at / "targets.tsv")
        write_profiles(scan, at / "scan.dscalar.nii")
        for name, column in zip(scan.targets.names, scan.values.T, strict=True):
            write_map(at / "volumes" / f"seeds_to_{name}.nii.gz", scan.seed, column)
        dense = neuroparc.train(dense_cohort(at / "dense", 2, voxel, 3000)).save(at / "d")
        inputs = {
            "seeds_to": (model, at / "volumes", seed),
            "dscalar": (model, at / "scan.dscalar.nii", seed),
            "omatrix2": (dense, at / "dense/sub-01/lq", at / "dense/sub-01/seed.nii.gz"),
        }
        for name, (fitted, path, mask) in inputs.items():
            print(size, name, cell("parcellate", [fitted], {"profiles": path, "seed": mask}, at / name), flush=True)
        rest = neuroparc.simulate(at / "rest", subjects=1, voxel_size=min(2 * voxel, 4), fmri=True).parent
        options = {"seed": rest / "sub-01/seed.nii.gz", "target_atlas": rest / "regions.nii.gz"}
        print(size, "profiles, fMRI", cell("profiles", [rest / "sub-01/bold.nii.gz"], options, at / "r.nii.gz"))


def limits(root: Path) -> None:
    cohort = dense_cohort(root / "wide", 16, 1.9, 30_000)
    print(sum(np.count_nonzero(nib.load(p).dataobj) for p in cohort.parent.glob("*/seed.nii.gz")), "voxels")
    for kind, estimator in (("structured-ard", "StructuredARDClassifier"), ("spike-slab", "SpikeSlabClassifier")):
        cost = run([*NEUROPARC, "train", cohort, "--model", kind, "-o", root / "wide.npz"])
        print("train --model {}, 30,000 columns: {:.0f} s, {:.0f} MB".format(kind, *cost), flush=True)
        cost = run([sys.executable, "-c", FIT_SPARSE, estimator, root / "score"])
        print(
            "{}, 20,000 x 30,000: {:.0f} s, {:.0f} MB;".format(estimator, *cost),
            (root / "score").read_text(),
            flush=True,
        )


if __name__ == "__main__":
    compileall.compile_dir(Path(neuroparc.__file__).parent, quiet=1)  # as an installation does
    with tempfile.TemporaryDirectory() as scratch:
        parts = {part.__name__: part for part in (commands, scans, formats, limits)}
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
