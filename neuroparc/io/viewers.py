"""Colour tables and points, each as one viewer reads them."""

import math
from collections.abc import Sequence
from typing import Any

from neuroparc.data.labels import Label, rgb
from neuroparc.data.results import Structure

# Slicer recognises the file by this identifier, and does not fetch it.
_SLICER_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.0.json#"
)


def colour_tables(table: Sequence[Label]) -> dict[str, str]:
    """File ending -> text. Alpha 0 is opaque to FreeSurfer and clear to Workbench, and FSLeyes counts to 1."""
    freesurfer, itksnap = ["0 Unknown 0 0 0 0"], ['0 0 0 0 0 0 0 "Clear Label"']
    fsleyes, workbench = [], []
    for label in table:
        words, colour = label.name.split(), " ".join(map(str, rgb(label)))
        name = " ".join(words)
        unquoted = name.replace('"', "'")
        freesurfer.append(f"{label.index} {'_'.join(words)} {colour} 0")
        itksnap.append(f'{label.index} {colour} 1 1 1 "{unquoted}"')
        fsleyes.append(f"{label.index} {' '.join(f'{c / 255:.5f}' for c in rgb(label))} {name}")
        workbench.append(f"{name}\n{label.index} {colour} 255")
    tables = {"freesurfer.txt": freesurfer, "itksnap.txt": itksnap, "fsleyes.lut": fsleyes, "workbench.txt": workbench}
    return {ending: "".join(f"{line}\n" for line in lines) for ending, lines in tables.items()}


def slicer_points(structures: Sequence[Structure]) -> dict[str, Any]:
    """The centroids as 3D Slicer markups, in its default system, LPS: x and y are minus those of NIfTI's RAS."""
    points = [
        {"label": item.name, "position": [-item.x, -item.y, item.z], "locked": True}
        for item in structures
        if math.isfinite(item.x + item.y + item.z)
    ]
    return {
        "@schema": _SLICER_SCHEMA,
        "markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}],
    }
