"""The quality verdict's share of a whole `parcellate` process, for a cohort's first subject.

python scripts/bench_verdict.py MODEL COHORT
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace

from timing import NEUROPARC, best, run

from neuroparc import load_model
from neuroparc.checks.verdict import assess
from neuroparc.data.targets import match_targets
from neuroparc.io.cohort import read_cohort
from neuroparc.io.profiles import read_profiles

REPEATS = 5
_IMPORT = """
import time, neuroparc.data.targets, neuroparc.numerics.graph
start = time.perf_counter()
import neuroparc.checks.verdict
print(time.perf_counter() - start)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("cohort")
    args = parser.parse_args()
    model, row = load_model(args.model), read_cohort(args.cohort)[0]
    quality = "low" if row.lq else "high"
    files, reference = row.inputs(quality), model.references[quality]
    scan = match_targets(read_profiles(files.profiles, files.seed), model.targets)
    judging = best(lambda: assess(reference, replace(scan, seed=replace(scan.seed))), REPEATS)  # nothing cached
    loading = min(float(subprocess.check_output([sys.executable, "-c", _IMPORT])) for _ in range(REPEATS))
    options = ["--profiles", files.profiles, "--seed", files.seed, *(["--atlas", files.atlas] if files.atlas else [])]
    with tempfile.TemporaryDirectory() as folder:
        whole = min(run([*NEUROPARC, "parcellate", args.model, *options, "-o", folder])[0] for _ in range(REPEATS))
    print(f"parcellate {whole:.3f} s; of that, the verdict {judging:.3f} s and its imports {loading:.3f} s")
    print(f"the verdict adds {(judging + loading) / (whole - judging - loading):.1%}")


if __name__ == "__main__":
    main()
