"""A small picture of a result, quick to make and under two kilobytes, for reports of thousands."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from PIL import Image, ImageColor

from neuroparc.io.result import Result
from neuroparc.views.scene import PLANES, focus, rows_shown, slots
from neuroparc.views.style import BACKDROP, SCALES, UNLABELLED

PIXELS = 48
UNCERTAINTY_COLOURS = SCALES["uncertainty"].colours[::2]  # a few steps compress far better than a smooth scale


def thumbnail(result: Result) -> str:
    """A base64 PNG of three rows of three slices, with the subject's left on the left.

    The first row, which the cohort report lists, is the sagittal, coronal and axial slices. Its close look adds
    the other two: the uncertainty of those slices, and axial slices a quarter, half and three quarters up the seed.
    """
    xyz, centre = result.seed.xyz, focus(result)
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    offsets = np.linspace(-0.56, 0.56, PIXELS) * max((high - low).max(), 10)
    cuts = [(plane, centre[plane.through]) for plane in PLANES.values()]
    cuts += [(PLANES["axial"], z) for z in np.linspace(low[2], high[2], 5)[1:-1]]
    points = np.empty((PIXELS, len(cuts), PIXELS, 3))
    for n, (plane, position) in enumerate(cuts):
        points[:, n, :, plane.through] = position
        points[:, n, :, plane.across] = (low + high)[plane.across] / 2 + offsets
        points[:, n, :, plane.up] = (low + high)[plane.up] / 2 - offsets[:, None]
    crossing, axial = np.hsplit(rows_shown(result.seed, points.reshape(-1, 3)).reshape(PIXELS, -1), 2)

    colours = [BACKDROP, *UNCERTAINTY_COLOURS, UNLABELLED, *(label.color for label in result.table)]
    steps = np.round(result.uncertainty * (len(UNCERTAINTY_COLOURS) - 1)).astype(int)
    uncertainty, labels = np.append(steps + 1, 0), np.append(slots(result) + len(UNCERTAINTY_COLOURS) + 1, 0)
    shown = np.vstack([labels[crossing], uncertainty[crossing], labels[axial]])
    palette = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
    png = BytesIO()
    if len(palette) <= 256:
        picture = Image.fromarray(shown.astype(np.uint8))
        picture.putpalette(palette.tobytes())
    else:
        picture = Image.fromarray(palette[shown])
    picture.save(png, "png")
    return b64encode(png.getvalue()).decode()
