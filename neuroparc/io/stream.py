"""Whole volumes, one at a time, so that a long diffusion series is never held in memory."""

from collections.abc import Iterator

import numpy as np

from neuroparc.io.files import parsing
from neuroparc.io.nifti import Volume


def read_volumes(stack: Volume) -> Iterator[np.ndarray]:
    """Each volume's real values, in the shape of the grid."""
    with parsing(stack.name, "an image"):
        pieces = []
        for _, start, piece in stack._pieces():
            pieces.append(np.array(stack._scaled(piece)))
            if start + len(piece) == np.prod(stack.grid.shape):
                yield np.concatenate(pieces).reshape(stack.grid.shape, order="F")
                pieces = []
