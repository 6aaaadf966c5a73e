"""The interactive page of one result.

nilearn's `view_img` shows one map, cannot read out a voxel, and its page fetches an icon from the network. So
this page draws the scene itself, from the row numbers and per-voxel values that it carries.
"""

import zlib
from base64 import b64encode

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from neuroparc.io.result import Result
from neuroparc.views.page import render
from neuroparc.views.scene import (
    FAINT,
    PROBABILITY_MAP,
    TINT,
    UNCERTAINTY_MAP,
    UNLABELLED,
    Scene,
    centre_of,
    focus,
    is_calibrated,
    slots,
    unit_of,
)


def viewer_html(found: Result, scene: Scene, grey: np.ndarray, title: str) -> str:
    """A self-contained page; `grey` is the anatomy on the scene."""
    grid = scene.grid
    data = {
        "size": grid.shape[0],
        "step": grid.affine[0, 0],
        "origin": grid.affine[:3, 3].tolist(),
        "start": grid.voxel(focus(found)).tolist(),
        "calibrated": is_calibrated(found),
        "faint": round(100 * FAINT),
        "unlabelled": {"color": UNLABELLED, "opacity": TINT},
        "labels": [
            {"name": label.name, "color": label.color, "centre": grid.voxel(centre_of(found, column)).tolist()}
            for column, label in enumerate(found.table)
        ],
        "ramps": {"probability": _ramp(PROBABILITY_MAP), "uncertainty": _ramp(UNCERTAINTY_MAP)},
        "arrays": {
            "rows": _pack(scene.rows, "<i4"),
            "slots": _pack(slots(found), "<i4"),
            "grey": _pack(grey, "u1"),
            "probabilities": _pack(np.round(100 * found.probabilities), "u1"),
            "uncertainty": _pack(np.round(100 * found.uncertainty), "u1"),
        },
    }
    return "".join(render("viewer.html", title=title, found=found, unit=unit_of(found.seed), data=data))


def _ramp(name: str) -> list[str]:
    """The colour of each whole percentage."""
    return [to_hex(colour) for colour in colormaps[name](np.linspace(0, 1, 101))]


def _pack(values: np.ndarray, dtype: str) -> str:
    return b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()
