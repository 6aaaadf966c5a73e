"""Time `train` on simulated paired cohorts of growing size.

Usage: python scripts/bench_cohort_size.py [SUBJECTS ...]
"""

import sys
import tempfile
from pathlib import Path

from timing import NEUROPARC, run

import neuroparc

if __name__ == "__main__":
    sizes, first = [int(size) for size in sys.argv[1:]] or [40, 400, 1000], None
    with tempfile.TemporaryDirectory() as folder:
        lines = neuroparc.simulate(folder, subjects=max(sizes)).read_text().splitlines(keepends=True)
        for size in sizes:
            table, model = Path(folder, f"{size}.tsv"), Path(folder, f"{size}.npz")
            table.write_text("".join(lines[: size + 1]))
            seconds, peak = run([*NEUROPARC, "train", table, "-o", model])
            first, converged = first or seconds, neuroparc.load_model(model).summary["converged"]
            print(f"{size} subjects: {seconds:.1f} s ({seconds / first:.1f}x), {peak:.0f} MB, converged: {converged}")
