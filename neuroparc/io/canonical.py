"""Whole volumes in one voxel order, so that a result cannot depend on how its files were stored."""

from collections.abc import Iterator

import numpy as np

from neuroparc.io.nifti import Volume


def canonical_volumes(stack: Volume) -> Iterator[np.ndarray]:
    """Each volume in turn, with its axes flipped and exchanged to those of `stack.grid.canonical`."""
    reorder = np.rint(np.linalg.solve(stack.grid.affine, stack.grid.canonical.affine)[:3, :3]).astype(int)
    order, flipped = np.abs(reorder).argmax(axis=0), tuple(np.flatnonzero(reorder.sum(axis=0) < 0).tolist())
    for volume in stack.volumes():
        yield np.flip(volume.transpose(order), flipped)
