"""From a time series to signed profiles: clean it, find the targets' time courses, and relate the seed to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nilearn import signal
from scipy import sparse

from neuroparc.connectivity import dualreg
from neuroparc.data.profiles import Sites, Targets
from neuroparc.data.targets import listing
from neuroparc.errors import InputError, warn
from neuroparc.io.files import AnyPath
from neuroparc.io.probtrackx import not_finite
from neuroparc.io.series import Series, read_confounds
from neuroparc.numerics.graph import seed_graph

_SPARE_VOLUMES = 10  # beyond one for each regressor; with fewer, every correlation is near 1 or -1 by chance
_FILTER_VOLUMES = 34  # nilearn's Butterworth filter pads each end with 33
_ROUNDING = 1e-6  # of a series' size: what is left under this after cleaning is float32 rounding, not signal


@dataclass(frozen=True)
class Cleaning:
    """What is removed before connectivity is measured, beside the mean and a linear trend."""

    confounds: AnyPath | None = None
    columns: Sequence[str] = ()
    high_pass: float | None = None  # Hz
    low_pass: float | None = None
    tr: float | None = None  # seconds; never taken from the header, where tools often leave 1 or milliseconds

    def __post_init__(self) -> None:
        if self.columns and self.confounds is None:
            raise InputError("--confound names columns of a table. Give that table with --confounds.")
        if cutoffs := [f for f in (self.high_pass, self.low_pass) if f is not None]:
            if not self.tr or not self.tr > 0:
                raise InputError("A filter needs the repetition time. Give it in seconds with --tr.")
            if not (np.diff([0, *cutoffs, 0.5 / self.tr]) > 0).all():
                raise InputError(
                    f"The filter's cut-offs are {listing(cutoffs)} Hz. Give them between 0 and {0.5 / self.tr:.3g} Hz, "
                    "with --high-pass below --low-pass."
                )


def connectivity(
    series: Series, sites: Sites, columns: np.ndarray, targets: Targets, owner: str, method: str, cleaning: Cleaning
) -> np.ndarray:
    """(n_voxels, n_targets) values. `columns` is each site's region number, or the (n_sites, n_targets) group maps."""
    name, regress = series.file.name, method != "correlation"
    confounds = _confounds(series, cleaning, len(targets) if regress else 0)
    inside, outside = series.read(sites, owner)
    if (broken := ~np.isfinite(inside).all(axis=1)).any():
        raise not_finite(name, broken, series.seed)
    with np.errstate(invalid="ignore"):
        live = np.isfinite(span := np.ptp(outside, axis=1)) & (span > 0)
    outside[~live] = 0
    if regress:
        if np.linalg.matrix_rank(columns[live].astype(np.float64), rtol=_ROUNDING) < len(targets):
            raise InputError(
                f"{owner}: where {name} has signal, a map is empty or is a mix of the others. "
                "Remove that map, or check that both files are in the same space."
            )
        mixing = np.zeros(columns.shape, np.float32)
        mixing[live] = dualreg.spatial_regression(columns[live])
    else:
        (used,) = np.nonzero(live & (columns >= 0))
        mixing = sparse.csr_array((np.ones(len(used), np.float32), (used, columns[used])), (len(live), len(targets)))
    outside -= outside.mean(axis=1, keepdims=True)  # in place, and before float32 sums would lose the signal
    courses, voxels = (_clean(part.T, confounds, cleaning) for part in (mixing.T @ outside, inside))
    if not (voxels.any() and courses.any()):
        where = f"the regions of {owner}" if voxels.any() else "the seed"
        raise InputError(f"{name}: it has no signal in {where}. Check that the files are in the same space.")
    if flat := [target for target, course in zip(targets.names, courses.T, strict=True) if not course.any()]:
        warn(f"{name} has no signal in {listing(flat)}, whose values are 0.")
    if dead := int((~voxels.any(axis=0)).sum()):
        warn(f"{name} has no signal in {dead} seed voxels, whose values are 0.")
    if not regress:
        return dualreg.correlations(courses, voxels)
    if method == "dual-regression":
        return dualreg.least_squares_maps(courses, voxels)
    return dualreg.sparse_maps(courses, voxels, seed_graph(series.seed), spatial=method == "spatial-sparse")


def _confounds(series: Series, cleaning: Cleaning, n_maps: int) -> np.ndarray | None:
    """The confounds, once the run is known to be long enough for all that is fitted to it."""
    confounds = None if cleaning.confounds is None else read_confounds(cleaning.confounds, cleaning.columns)
    if confounds is not None and len(confounds) != len(series):
        raise InputError(
            f"{cleaning.confounds}: it has {len(confounds)} rows, but {series.file.name} has {len(series)} volumes. "
            "Give the confounds of that run, without the rows of any volumes that were dropped."
        )
    n_confounds = 0 if confounds is None else confounds.shape[1]
    needed = max(n_confounds + n_maps + _SPARE_VOLUMES, _FILTER_VOLUMES * bool(cleaning.high_pass or cleaning.low_pass))
    if len(series) < needed:
        raise InputError(
            f"{series.file.name}: it has {len(series)} volumes, and with {n_confounds} confounds and {n_maps} maps it "
            f"needs {needed}. Give a longer time series, fewer maps, or choose among the confounds with --confound."
        )
    return confounds


def _clean(series: np.ndarray, confounds: np.ndarray | None, cleaning: Cleaning) -> np.ndarray:
    """Standardised (t, n) series, and zero where nothing is left."""
    filters = {"high_pass": cleaning.high_pass, "low_pass": cleaning.low_pass, "t_r": cleaning.tr or 1.0}
    cleaned = signal.clean(series.astype(np.float64), detrend=True, standardize=None, confounds=confounds, **filters)
    return dualreg.standardise(cleaned * (cleaned.std(axis=0) > _ROUNDING * np.abs(series).max(axis=0)))
