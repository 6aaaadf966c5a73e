"""The graph of targets for a structured prior, from a cohort's scans and the user's meshes or atlas."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuroparc.data.geometry import Mesh
from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.data.sides import side_of_name
from neuroparc.data.targets import find, listing
from neuroparc.errors import InputError, warn
from neuroparc.io.cifti_sites import short
from neuroparc.io.files import Source, name_of
from neuroparc.io.images import gifti_structure, read_gifti
from neuroparc.io.regions import read_target_atlas
from neuroparc.method.features import Features
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.target_graph import target_graph
from neuroparc.settings import FEATURE_SMOOTHING_MM, SETTINGS

log = logging.getLogger(__name__)

_SCANS, _ROWS = 4, 256  # scans, and voxels of each, that co-activation is measured on


def cohort_graph(scans: list[Profiles], surfaces: Sequence[Source], atlas: Source | None) -> Graph:
    """The scans have the same columns."""
    targets = scans[0].targets
    regions = None if atlas is None or targets.sites is not None else _regions(atlas, targets)
    meshes = read_meshes(surfaces, regions[0] if regions else targets.sites)

    def values() -> np.ndarray:
        log.info("Joining targets of unknown position by co-activation")
        chosen = (scans[number] for number in spaced_sample(len(scans), _SCANS))
        return np.vstack(
            [Features.of(s, FEATURE_SMOOTHING_MM, SETTINGS).rows(spaced_sample(len(s.seed), _ROWS)) for s in chosen]
        )

    return target_graph(targets, values, meshes=meshes, atlas=regions)


def _regions(atlas: Source, targets: Targets) -> tuple[Sites, np.ndarray]:
    """The atlas's sites, and the target that each belongs to, or -1."""
    sites, values, names = read_target_atlas(atlas)
    present = np.unique(values[values > 0])
    called = [names.get(value, str(value)) for value in present.tolist()]
    columns = find(called, targets.names)
    if (columns < 0).all():
        columns = find([str(value) for value in present], targets.names)
    if not targets.named and len(present) == len(targets):
        columns = np.arange(len(targets))
    if (columns < 0).all():
        raise InputError(
            f"{name_of(atlas)}: none of its regions ({listing(called, 3)}) is a target ({listing(targets.names, 3)}). "
            "Name them in a .tsv of the same stem, with the columns index and name, or leave out --target-atlas."
        )
    if absent := [targets.names[c] for c in np.setdiff1d(np.arange(len(targets)), columns)]:
        message = f"{name_of(atlas)}: it has no region for {listing(absent)}, whose neighbours come from the data."
        warn(message)
    return sites, np.where(values > 0, columns[present.searchsorted(values)], -1)


def read_meshes(surfaces: Sequence[Source], sites: Sites | None) -> dict[str, Mesh]:
    """Each mesh's CIFTI structure, from its metadata, else from its number of vertices and its file's name."""
    sizes, meshes = sites.surface_sizes if sites else {}, {}
    for source in surfaces:
        name, (mesh, declared) = name_of(source), read_gifti(source)
        if not sizes:
            raise InputError(
                f"{name}: the targets are not surface vertices. Leave out --target-surface, or for parcels "
                "also give their dlabel with --target-atlas."
            )
        side = declared if declared.endswith(("Left", "Right")) else (side_of_name(Path(name).name) or "").title()
        fitting = [part for part in sizes if gifti_structure(part) == declared] or [
            part for part in sizes if gifti_structure(part).endswith(side)
        ]
        if not fitting:
            continue  # both hemispheres were given, and the targets lie in one
        fitting = [part for part in fitting if sizes[part] == len(mesh.xyz)]
        if not fitting:
            have = listing(f"{size} in {short(part)}" for part, size in sizes.items())
            raise InputError(f"{name}: it has {len(mesh.xyz)} vertices, and the targets' mesh {have}. Give that mesh.")
        if len(fitting) > 1:
            raise InputError(
                f"{name}: it does not say whether it is {' or '.join(map(short, fitting))}. "
                "Set that with wb_command -set-structure, or put hemi-L or hemi-R in its name."
            )
        if fitting[0] in meshes:
            raise InputError(f"{name}: it is the second mesh of {short(fitting[0])}. Give one for each structure.")
        meshes[fitting[0]] = mesh
    if surfaces and (bare := [short(part) for part in sizes if part not in meshes]):
        message = f"No --target-surface is a mesh of {listing(bare)}, whose neighbours come from the data."
        warn(message)
    return meshes
