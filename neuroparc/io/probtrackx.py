"""probtrackx2's per-target volumes (--os2t), and what its log says about a run."""

import logging
import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Targets
from neuroparc.data.targets import listing, plain_name
from neuroparc.errors import InputError, warn
from neuroparc.io.files import collecting, read_text, refuse
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import Volume, open_volume, warn_of_forms
from neuroparc.numerics.threads import threads

_VOLUME = re.compile(r"seeds_(?:(\d+)_)?to_(.+)\.nii(?:\.gz)?")
LAST_LINE = "FSL drops the last line of a list if it does not end in a newline."
_THREADS = 4  # inflating releases the interpreter; more threads than this only queue for it


def target_files(folder: Path) -> dict[str, list[Path]]:
    """Target name -> its volume for each seed mask, without the path lengths that --ompl writes beside them."""
    found: dict[str, dict[str | None, Path]] = defaultdict(dict)
    for path in sorted(folder.iterdir()):
        if match := _VOLUME.fullmatch(path.name):
            mask, name = match[1], plain_name(match[2])
            if mask in found[name]:
                raise InputError(f"{path}: {found[name][mask].name} holds the same target. Remove the stale one.")
            found[name][mask] = path
    lengths = [n for n in found if n.endswith("_lengths") and plain_name(n.removesuffix("_lengths")) in found]
    if lengths:
        logging.getLogger(__name__).info("%s: skipped %d _lengths files, which are not targets.", folder, len(lengths))
    for name in lengths:
        del found[name]
    masks = {mask for files in found.values() for mask in files}
    if None in masks and len(masks) > 1:
        raise InputError(f"{folder}: it mixes seeds_to_* and seeds_<i>_to_* files of two runs. Remove the stale ones.")
    if absent := [f"seeds_{mask}_to_{name}" for name, files in found.items() for mask in masks - set(files)]:
        raise InputError(f"{folder}: missing targets: {listing(sorted(absent))}. Run probtrackx2 again, to the end.")
    return {name: list(found[name].values()) for name in sorted(found)}


def read_target_volumes(files: dict[str, list[Path]], seed: Seed) -> tuple[np.ndarray, Targets]:
    """(n, n_targets) values. Each mask of a seed list has its own volume, which is zero outside that mask."""
    require_within(next(iter(files.values()))[0].parent, len(seed) * len(files), "values in one scan")
    problems: list[str] = []
    offsets: dict[tuple[tuple[int, ...], bytes], np.ndarray] = {}  # the volumes nearly always share one header

    def read(volume: Volume, where: np.ndarray) -> np.ndarray:
        values = volume.take(where, np.float32)[:, 0]
        if not np.isfinite(values).all():
            raise not_finite(volume.name, ~np.isfinite(values), seed)
        return values

    volumes, jobs = [], []
    values = np.full((len(seed), len(files)), -np.inf, np.float32)
    with ThreadPoolExecutor(threads(_THREADS)) as pool:
        for column, paths in enumerate(files.values()):
            for path in paths:
                with collecting(problems):
                    volumes.append(volume := open_volume(path, check_forms=False))
                    volume.require_single("a target's file")
                    if (key := (volume.grid.shape, volume.grid.affine.tobytes())) not in offsets:
                        volume.require_grid(seed.grid)
                        offsets[key] = volume.offsets(seed.grid, seed.index)
                    jobs.append((column, pool.submit(read, volume, offsets[key])))
        for column, job in jobs:
            with collecting(problems):
                np.maximum(values[:, column], job.result(), out=values[:, column])
    refuse(problems)
    warn_of_forms(volumes)
    return values, Targets(tuple(files))


def not_finite(name: str, rows: np.ndarray, seed: Seed) -> InputError:
    """The error for a profile with NaN or infinity in the (n,) marked rows."""
    where = ", ".join(f"{x:.1f}" for x in seed.xyz[np.argmax(rows)])
    return InputError(
        f"{name}: it holds NaN or infinity inside the seed, at {rows.sum()} of {len(seed)} voxels, the first at "
        f"({where}) mm. Make the profiles again, or leave those voxels out of the seed."
    )


def logged_options(folder: Path) -> list[str] | None:
    """The words of the last command in the folder's log, to which --forcedir appends; None without a log."""
    if not (log := folder / "probtrackx.log").is_file():
        return None
    commands = [line.split() for line in read_text(log).splitlines() if re.search(r"\s--?[a-zA-Z]", line)]
    return commands[-1] if commands else None


def counting_method(folder: Path, values: np.ndarray) -> str | None:
    """What the values count. Only the log records --pd; without one, fractions leave it unknown."""
    if os.path.isdir(rerun := f"{folder.absolute()}+"):
        warn(f"{folder}: {rerun} exists too. A rerun of probtrackx2 writes there, so these results may be stale.")
    if options := logged_options(folder):
        return "length-weighted start" if "--pd" in options else "start"
    return "start" if (values == np.rint(values)).all() else None
