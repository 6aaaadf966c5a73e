"""CIFTI-2 files as Workbench demands them: maps on axis 0, each structure in one run, and the right intent."""

from collections.abc import Sequence
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis, LabelAxis, ScalarAxis

from neuroparc.data.geometry import Mesh
from neuroparc.data.labels import Label, rgb
from neuroparc.data.profiles import Sites
from neuroparc.io.images import GIFTI_STRUCTURE, gifti_structure


def _image(sites: Sites, values: np.ndarray, maps: Any, intent: str) -> Any:
    structure = sites.structures
    order = np.lexsort((*sites.ijk.T, sites.vertex, structure, sites.vertex < 0))  # Workbench's own: i fastest
    affine, shape = (sites.grid.affine, sites.grid.shape) if sites.grid else (None, None)
    models = BrainModelAxis(
        structure[order], sites.ijk[order], sites.vertex[order], affine, shape, dict(sites.surface_sizes)
    )
    image = nib.Cifti2Image(values.reshape(len(values), -1)[order].T.astype(np.float32), (maps, models))
    image.nifti_header.set_intent(intent, name=intent)
    return image


def scalar_image(sites: Sites, values: np.ndarray, names: Sequence[str] = ()) -> Any:
    """(n,) or (n, m) values as a dscalar."""
    names = names or [f"#{number + 1}" for number in range(values.size // len(values))]
    return _image(sites, values, ScalarAxis(list(names)), "ConnDenseScalar")


def label_image(sites: Sites, labels: np.ndarray, table: Sequence[Label]) -> Any:
    """(n,) label values as a dlabel."""
    entries = {0: ("???", (1.0, 1.0, 1.0, 0.0))}
    for label in table:
        red, green, blue = (channel / 255 for channel in rgb(label))
        entries[label.index] = (label.name, (red, green, blue, 1.0))
    return _image(sites, labels, LabelAxis(["parcellation"], [entries]), "ConnDenseLabel")


def mesh_image(mesh: Mesh, structure: str) -> Any:
    """A GIFTI surface, which Workbench pairs with CIFTI data by the structure's name."""
    meta = {GIFTI_STRUCTURE: gifti_structure(structure)}
    points = nib.gifti.GiftiDataArray(mesh.xyz.astype(np.float32), "pointset", meta=meta)
    return nib.GiftiImage(darrays=[points, nib.gifti.GiftiDataArray(mesh.faces.astype(np.int32), "triangle")])
