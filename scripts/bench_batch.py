"""Memory and throughput of `batch` or `run`, and the cost of one row, on a cohort whose rows are repeated.

    python scripts/bench_batch.py MODEL COHORT [--rows 1000] [--targets TABLE]
    python scripts/bench_batch.py starter COHORT --run [--rows 8]

Each run is a whole process writing to a new folder. Repeated rows are read from the file cache, and share their
grids, so group maps are part of the cost. With --run, the command is `run` and the rows have diffusion images; each
stands for both sides, and is tracked anew.
"""

import argparse
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import NEUROPARC, run

from neuroparc import load_model
from neuroparc.io.cohort import read_cohort
from neuroparc.io.tables import write_table
from neuroparc.subject.sides import served_side

SIZED_FOR = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("cohort")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--run", action="store_true")
    parser.add_argument("--targets")
    args = parser.parse_args()
    many = args.rows or (8 if args.run else 1000)
    rows, few = read_cohort(args.cohort, served_side(load_model(args.model).side, None)), max(many // 10, 2)
    options = ["--targets", args.targets] if args.targets else []

    with TemporaryDirectory() as scratch:

        def measure(count: int, jobs: int, note: str = "") -> tuple[float, float]:
            table, output = Path(scratch, f"{count}.tsv"), Path(scratch, f"{count}-{jobs}")
            repeated = enumerate(islice(cycle(rows), count))
            write_table(table, [row.cells() | {"subject": f"{number:05d}"} for number, row in repeated])
            command = ["run", table, "--model", args.model] if args.run else ["batch", args.model, table]
            seconds, peak = run([*NEUROPARC, *command, "-o", output, "--jobs", jobs, *options])
            print(f"{count:6,} rows, {jobs} job(s){note}: {seconds:.1f} s, largest process {peak:.0f} MB", flush=True)
            return seconds, peak

        (short, small), (one, large), (two, _) = measure(few, 1), measure(many, 1), measure(many, 2)
        measure(many, 2, ", nothing to do")
        output = Path(scratch, f"{many}-2")
        files = [path.stat() for path in output.rglob("*") if path.is_file()]
        disk, page = sum(512 * file.st_blocks for file in files), (output / "report.html").stat().st_size

    each = (one - short) / (many - few)
    print(f"Throughput from one job to two: {one / two:.2f}x")
    print(f"Peak memory from {few:,} to {many:,} rows: {large / small:.2f}x")
    print(f"One row: {each:.3f} s, {disk / many / 1e3:.0f} kB in {len(files) / many:.0f} files")
    print(
        f"{SIZED_FOR:,} rows, extrapolated: {SIZED_FOR * each / 3600:.1f} core-hours, "
        f"{SIZED_FOR * disk / many / 1e9:.1f} GB, a report of at most {SIZED_FOR * page / many / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
