"""Undo each common mix-up in turn. If that makes a scan more like the training scans, it has suffered that one.

The scan is compared with itself, so these checks need no threshold from other subjects and hold across protocols.
"""

from collections.abc import Iterator

import numpy as np

from neuroparc.checks.sketch import NODES, Sketch

AXES = ("left to right", "back to front", "bottom to top")
_ROWS = "Check the order of the matrix's rows, and the orientation of the profiles against the seed."
_COLUMNS = "Check that the table of targets lists them in the order of the volumes or columns."
FLIPPED = tuple(f"The profiles fit the training scans better when flipped {axis}. {_ROWS}" for axis in AXES)


def repairs(sketch: Sketch) -> Iterator[tuple[str, np.ndarray]]:
    """The reason to give for each mix-up, and the scan's maps with it undone."""
    maps, side = sketch.maps, NODES.max() + 1
    for axis, name in enumerate(AXES):
        yield FLIPPED[axis], np.flip(maps.reshape(side, side, side, -1), axis).reshape(maps.shape)
        if sketch.mirrored:
            reason = f"The profiles fit the training scans better with each line of voxels mirrored {name}. {_ROWS}"
            yield reason, sketch.mirrored[axis]
    yield f"The targets fit the training scans better in reverse order. {_COLUMNS}", maps[:, ::-1]
    for step in (-1, 1):
        yield f"The targets fit the training scans better when all moved by one. {_COLUMNS}", np.roll(maps, step, 1)
