"""What can be said of a file or folder when no seed is given. Volumes and FSL's matrices are read to their end."""

from collections import Counter
from pathlib import Path

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Grid
from neuroparc.data.targets import listing
from neuroparc.io.cifti import CiftiFile, column_names, open_cifti
from neuroparc.io.cifti_sites import short
from neuroparc.io.files import Source, collecting
from neuroparc.io.fsl_matrix import dot_matrix, text_matrix
from neuroparc.io.images import load_image
from neuroparc.io.nifti import open_volume, warn_of_forms
from neuroparc.io.profiles import probtrackx_files

_FIRST_VOXEL = np.zeros(1, int)  # taking any voxel inflates the whole file and verifies its checksum


def grid_text(grid: Grid) -> str:
    return f"{grid}, stored as {''.join(nib.aff2axcodes(grid.affine))}"


def survey(source: Source, problems: list[str]) -> dict[str, str]:
    """Facts about profiles or any other image. Faults that do not stop the survey go into `problems`."""
    place = probtrackx_files(source)
    if isinstance(place, dict):
        return _target_volumes(place, problems)
    if place is not None:
        rows, columns = (dot_matrix(place)[0] if ".dot" in place.suffixes else text_matrix(place)).shape
        return {"Format": f"probtrackx2 {place.name}", "Size": f"{rows} seed voxels by {columns} targets"}
    image = load_image(source)
    if isinstance(image, nib.Cifti2Image):
        return _cifti(open_cifti(image))
    volume = open_volume(image)
    volume.take(_FIRST_VOXEL)
    return {"Format": f"{volume.count} volume(s) of {image.dataobj.dtype.name}", "Grid": grid_text(volume.grid)}


def _target_volumes(files: dict[str, list[Path]], problems: list[str]) -> dict[str, str]:
    facts, volumes = {"Format": "probtrackx2 seeds_to_* volumes", "Targets": f"{len(files)}: {listing(files)}"}, []
    for path in (path for paths in files.values() for path in paths):
        with collecting(problems):
            volumes.append(volume := open_volume(path, check_forms=False))
            volume.require_single("a target's file")
            volume.take(_FIRST_VOXEL)
    if not volumes:
        return facts
    warn_of_forms(volumes)
    uses = Counter(str(volume.grid) for volume in volumes)
    usual = max(volumes, key=lambda volume: uses[str(volume.grid)]).grid
    for volume in volumes:
        with collecting(problems):
            volume.require_grid(usual, "the other targets")
    return facts | {"Grid": grid_text(usual)}


def _cifti(cifti: CiftiFile) -> dict[str, str]:
    facts = {"Format": "CIFTI-2"}
    for number, axis in enumerate(cifti.axes):
        if sites := cifti.sites.get(number):
            sizes = Counter(sites.structures.tolist())
            kind, items = "voxels or vertices", [f"{short(name)} ({size})" for name, size in sizes.items()]
            facts[f"Axis {number}"] = f"{len(axis)} {kind}: {', '.join(items)}"
            if sites.grid is not None:
                facts[f"Grid of axis {number}"] = grid_text(sites.grid)
        else:
            kind = "parcels" if isinstance(axis, nib.cifti2.ParcelsAxis) else "maps"
            facts[f"Axis {number}"] = f"{len(axis)} {kind}: {listing(column_names(axis) or ['no names'])}"
    return facts
