"""How often the quality verdict catches broken scans, and flags clean ones, on subjects left out of its reference.

    python scripts/quality_detection.py COHORT [--targets TABLE] [--fit low|high] [--judge low|high] [--scans N ...]

Each subject in turn is judged against the next N subjects, clean and then broken in each way. Breakages are simulated.
"""

import argparse
from dataclasses import replace

import numpy as np

from neuroparc.checks.reference import fit_reference
from neuroparc.checks.sketch import mirror_lines
from neuroparc.checks.verdict import assess
from neuroparc.data.geometry import Seed
from neuroparc.data.targets import common_targets, match_targets
from neuroparc.errors import InputError
from neuroparc.io.cohort import read_cohort, read_subject


def harmless(scan, values, rng):
    yield "clean", values
    if not scan.signed:
        yield "clean, a quarter of the streamlines", rng.binomial(np.rint(values).astype(int), 0.25)


def broken_rows(scan, values, rng):
    seed, n = scan.seed, len(values)
    yield "rows in random order", values[rng.permutation(n)]
    some, order = rng.permutation(n)[: n * 3 // 10], np.arange(n)
    order[np.sort(some)] = some
    yield "30% of rows in random order", values[order]
    yield "rows in Fortran order", values[np.lexsort(seed.lattice.T)]
    yield "rows reversed", values[::-1]
    yield "rows moved by a tenth", np.roll(values, n // 10, axis=0)
    box = np.zeros((*seed.lattice.max(axis=0) + 1, values.shape[1]), values.dtype)
    box[tuple(seed.lattice.T)] = values
    for axis, name in enumerate("xyz"):
        yield f"lines mirrored in {name}", values[mirror_lines(seed, axis)]
        yield f"volume flipped in {name}", np.flip(box, axis)[tuple(seed.lattice.T)]
    axis = rng.integers(3)
    step = round(4 / seed.grid.canonical.spacing[axis])
    yield "volume shifted by 4 mm", np.roll(box, step, axis)[tuple(seed.lattice.T)]
    yield "half of the seed in noise", np.where(np.arange(n)[:, None] < n // 2, rng.permuted(values, axis=0), values)
    for share in (0.1, 0.3):
        depth = seed.xyz @ rng.normal(size=3)
        yield f"a slab of {share:.0%} empty", values * (depth > np.quantile(depth, share))[:, None]
    yield "a random 10% empty", values * (rng.random((n, 1)) > 0.1)


def broken_targets(scan, values, rng):
    d = values.shape[1]
    yield "targets in random order", values[:, rng.permutation(d)]
    yield "targets reversed", values[:, ::-1]
    yield "targets moved by one", np.roll(values, 1, axis=1)
    for share in (0.1, 0.2, 0.5):
        pairs, order = rng.permutation(d)[: 2 * round(share * d / 2)], np.arange(d)
        order[pairs] = pairs[::-1]
        yield f"{share:.0%} of targets swapped", values[:, order]
    for share in (0.1, 0.5):
        yield f"{share:.0%} of targets lost", values * (rng.permutation(d) >= share * d)
    yield "noise", rng.poisson(np.abs(values).mean(axis=0), values.shape)
    yield "constant", np.broadcast_to(values.mean(axis=0), values.shape)


def variants(scan, rng):
    values = scan.values if isinstance(scan.values, np.ndarray) else scan.values.toarray()
    store = np.asarray if isinstance(scan.values, np.ndarray) else type(scan.values)
    for kind in (harmless, broken_rows, broken_targets):
        for name, changed in kind(scan, values, rng):
            yield name, replace(scan, values=store(changed.astype(np.float32)))
    grid = replace(scan.seed.grid, affine=np.diag([-1, 1, 1, 1]) @ scan.seed.grid.affine)
    seed = Seed.of_voxels(grid, scan.seed.index)
    rows = scan.seed.unmask(np.arange(len(seed)))[tuple(seed.index.T)]
    yield "other hemisphere", replace(scan, seed=seed, values=scan.values[rows])


def caught(reference, scan, same_protocol):
    try:
        return assess(reference, scan, same_protocol=same_protocol).flagged
    except InputError:
        return True


def detection(fitted, judged, sizes, same_protocol):
    """Variant -> (len(sizes),) the number of subjects flagged or refused."""
    rng, counts = np.random.default_rng(0), {}
    for i, scan in enumerate(judged):
        references = [fit_reference((fitted[i + 1 :] + fitted[:i])[:size]) for size in sizes]
        for name, variant in variants(scan, rng):
            counts[name] = counts.get(name, 0) + np.array([caught(r, variant, same_protocol) for r in references])
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohort")
    parser.add_argument("--targets")
    parser.add_argument("--fit", choices=["low", "high"], default="low")
    parser.add_argument("--judge", choices=["low", "high"], default="low")
    parser.add_argument("--scans", type=int, nargs="+", help="sizes of the reference; by default all other subjects")
    args = parser.parse_args()
    rows = [replace(row, labels=None, hq_labels=None, lq_labels=None) for row in read_cohort(args.cohort)]
    subjects = [read_subject(row, targets=args.targets) for row in rows]
    fitted, judged = ([getattr(s, quality).profiles for s in subjects] for quality in (args.fit, args.judge))
    targets = common_targets(fitted)
    fitted, judged = ([match_targets(scan, targets) for scan in scans] for scans in (fitted, judged))
    sizes = args.scans or [len(subjects) - 1]
    counts = detection(fitted, judged, sizes, args.fit == args.judge)
    print(f"| Flagged or refused, of {len(judged)} |", " | ".join(f"{size} in the reference" for size in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name, row in counts.items():
        print(f"| {name} |", " | ".join(map(str, row)), "|")
    broken = np.mean([row for name, row in counts.items() if not name.startswith("clean")], axis=0) / len(judged)
    print("| all broken |", " | ".join(f"{share:.1%}" for share in broken), "|")


if __name__ == "__main__":
    main()
