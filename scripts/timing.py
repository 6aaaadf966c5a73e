"""What the benchmarks share: time a whole process, or a call."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence

# A child's peak memory starts from its parent's, so a bare interpreter stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
NEUROPARC = [sys.executable, "-m", "neuroparc", "--quiet"]


def run(command: Sequence[object]) -> tuple[float, float]:
    """Seconds and peak megabytes of a process."""
    done = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def best(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
