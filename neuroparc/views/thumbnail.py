"""A picture of a result in a few hundred bytes and about a millisecond, for reports of thousands."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from PIL import Image, ImageColor

from neuroparc.io.result import Result
from neuroparc.views.scene import PANEL, UNLABELLED, focus, rows_at, slots

PIXELS = 48
_PLANES = ((1, 2), (0, 2), (0, 1))  # the world axes across and up the sagittal, coronal and axial slices


def thumbnail(result: Result) -> str:
    """A base64 PNG of the three slices side by side, with the subject's left on the left."""
    xyz = result.seed.xyz
    middle = (xyz.min(axis=0) + xyz.max(axis=0)) / 2
    offsets = np.linspace(-0.56, 0.56, PIXELS) * max(np.ptp(xyz, axis=0).max(), 10)
    points = np.tile(focus(result), (PIXELS, 3, PIXELS, 1))
    for panel, (across, up) in enumerate(_PLANES):
        points[:, panel, :, across] = middle[across] + offsets
        points[:, panel, :, up] = middle[up] - offsets[:, None]
    shown = np.append(slots(result) + 1, 0)[rows_at(result.seed, points.reshape(-1, 3))]
    used, pixels = np.unique(shown, return_inverse=True)
    colours = [PANEL, UNLABELLED, *(label.color for label in result.table)]
    palette = np.array([ImageColor.getrgb(colours[slot]) for slot in used], np.uint8)
    picture, png = Image.fromarray(palette[pixels].reshape(PIXELS, -1, 3)), BytesIO()
    picture.quantize(min(len(used), 256), Image.Quantize.MAXCOVERAGE).save(png, "png")
    return b64encode(png.getvalue()).decode()
