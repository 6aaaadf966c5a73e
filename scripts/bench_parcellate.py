"""Time `parcellate` on one probtrackx2 folder, beside a plain nibabel loop and beside the floor.

Usage: python scripts/bench_parcellate.py MODEL FOLDER SEED [ATLAS]

The floor is a process that only imports the dependencies and inflates the files on every core.
"""

import compileall
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from timing import NEUROPARC, run

import neuroparc
from neuroparc.subject import parcellate as job

LOOP = """
import sys, time, pathlib, nibabel
mask = nibabel.load(sys.argv[2]).get_fdata() > 0
start = time.perf_counter()
columns = [nibabel.load(f).get_fdata()[mask] for f in pathlib.Path(sys.argv[1]).glob("seeds_to_*")]
pathlib.Path(sys.argv[3]).write_text(str(time.perf_counter() - start))
"""
FLOOR = """
import sys, pathlib, click, nibabel
from concurrent.futures import ThreadPoolExecutor
from zlib_ng import zlib_ng
def inflate(path):
    stream, data = zlib_ng.decompressobj(31), path.read_bytes()
    while not stream.eof:
        stream.decompress(data, 1 << 18)
        data = stream.unconsumed_tail
list(ThreadPoolExecutor(2).map(inflate, pathlib.Path(sys.argv[1]).glob("seeds_to_*")))
"""
STAGES = ("load_model", "read_profiles", "read_atlas", "predict", "assess", "sample_prior", "decide", "describe")


def stages(call) -> dict[str, float]:
    """Median seconds in each stage, in a warm process."""
    spent: dict[str, list[float]] = {}

    def timed(name, function):
        def wrapper(*arguments, **options):
            start = time.perf_counter()
            value = function(*arguments, **options)
            spent.setdefault(name, []).append(time.perf_counter() - start)
            return value

        return wrapper

    with patch.multiple(job, **{name: timed(name, getattr(job, name)) for name in STAGES}):
        for _ in range(7):
            with tempfile.TemporaryDirectory() as folder:
                timed("write", call().save)(folder)
    return {name: float(np.median(times)) for name, times in spent.items()}


def main(model: str, folder: str, seed: str, atlas: str | None = None) -> None:
    compileall.compile_dir(Path(neuroparc.__file__).parent, quiet=1)  # as an installation does
    command = [
        *NEUROPARC,
        "parcellate",
        model,
        "--profiles",
        folder,
        "--seed",
        seed,
        *(["--atlas", atlas] * bool(atlas)),
    ]
    loops, ours, floors = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(3):
            run([sys.executable, "-c", LOOP, folder, seed, f"{scratch}/seconds"])
            loops.append(float(Path(scratch, "seconds").read_text()))
            ours += [run([*command, "-o", f"{scratch}/{len(loops)}-{i}"]) for i in range(5)]
            floors += [run([sys.executable, "-c", FLOOR, folder])[0] for _ in range(5)]
    loop, (seconds, peak), floor = np.median(loops), np.median(ours, axis=0), np.median(floors)
    print(f"nibabel loop alone {loop:.2f} s")
    print(f"parcellate, whole process {seconds:.3f} s ({loop / seconds:.1f}x), {peak:.0f} MB")
    print(f"floor {floor:.3f} s ({loop / floor:.1f}x)")
    for name, spent in stages(lambda: neuroparc.parcellate(model, folder, seed=seed, atlas=atlas)).items():
        print(f"  {name:<14}{1000 * spent:>5.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
