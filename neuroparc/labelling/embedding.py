"""Profiles as points, near one another where voxels connect alike."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from neuroparc.data.profiles import Profiles
from neuroparc.labelling.winner import divide
from neuroparc.numerics.smoothing import smooth

DIMENSIONS = 32  # more than any useful number of clusters, and few enough for dense profiles to be smoothed
SMOOTHING_MM = 1.5


def embed(scans: Sequence[Profiles], columns: np.ndarray | slice = slice(None)) -> list[np.ndarray]:
    """For each scan, (n_voxels, d) unit vectors in a space that they all share, from these columns of its profiles."""
    rows = [_directions(scan.values[:, columns], scan.signed) for scan in scans]
    if rows[0].shape[1] > DIMENSIONS:
        sample = [part[:: len(rows)] for part in rows]  # one subject's worth of voxels in all
        stacked = sparse.vstack(sample) if sparse.issparse(rows[0]) else np.vstack(sample)
        axes = randomized_svd(stacked, DIMENSIONS, random_state=0)[2].T
        rows = [part @ axes for part in rows]
    dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in rows]
    return [normalize(smooth(scan.seed, part, SMOOTHING_MM)) for scan, part in zip(scans, dense, strict=True)]


def _directions(values: np.ndarray | sparse.csr_array, signed: bool) -> np.ndarray | sparse.csr_array:
    """Rows of unit length. Between those of counts, the distance is Hellinger's.

    Counts are first divided by the root of their target's mean, as in correspondence analysis: halfway between
    letting the nearest targets decide everything and trusting a target that ten streamlines reached.
    """
    if signed:
        return normalize(values)
    means = np.asarray(values.mean(axis=0), np.float64)
    scales = divide(np.ones_like(means), np.sqrt(means * means.mean())).astype(np.float32)
    return normalize((values @ sparse.diags_array(scales)) ** 0.5)
