"""Move a result onto another image's grid, such as the planning T1 or a template."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from neuroparc.data.geometry import Grid
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source, companion, path_of, read_json
from neuroparc.io.limits import require_within
from neuroparc.io.nifti import open_volume
from neuroparc.io.outputs import Output, digest
from neuroparc.io.result import Result, find_results, guard_result, write_result
from neuroparc.io.transforms import Transform, TransformSource, field_grid, read_transforms
from neuroparc.method.decision import decide
from neuroparc.method.resample import Resampling, chain, find_landing, fullest, jacobians, resampling, trilinear_weights
from neuroparc.method.structures import describe
from neuroparc.subject import registration
from neuroparc.subject.sides import Results, as_results

MNI_2MM = Grid((91, 109, 91), from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72]), code=4)  # as FSL stores MNI152
_MOST_LOST = 0.005  # of the seed's voxels
_LARGEST_VOXEL_MM, _FEWEST_VOXELS = 10, 5
_NOTABLE_VOLUME_CHANGE = 0.05


def warp(
    result: Results,
    reference: Source,
    *,
    transform: TransformSource | Sequence[TransformSource] = (),
    moving: Source | Sequence[Source] = (),
    space: str | None = None,
    output: AnyPath | None = None,
    overwrite: bool = False,
) -> Result | tuple[Result, ...]:
    """Give a result on the grid of another image; for both sides, the left and the right one.

    result: a result or its folder, or a folder with both sides.
    reference: the image whose grid and space the new result takes.
    transform: files of ANTs, ITK, FSL, FreeSurfer or MRtrix3 that take the result's image to the reference. List
        several as for antsApplyTransforms, with the one nearest the reference first; "[file,1]" inverts a matrix. A 4x4
        array moves RAS points towards the reference. With none, both images must already share their world coordinates.
    moving: the input image of each FSL transform, in the same order. A lone one defaults to the result's grid.
    space: the space's name in the sidecar. By default it is taken from the reference's file name.
    output: the folder to write, if any. Both sides go into its left/ and right/.
    overwrite: also replace files that were edited, or written for another result or reference, or by another program.
    """
    results, image, transforms, movings = as_results(result), open_volume(reference), _list(transform), _list(moving)
    file = path_of(reference)
    file_name, space = file.name if file else None, space or _space_name(file)
    inputs = [reference, *transforms, *movings]
    guards = [] if output is None else _guards(Path(output), results, image.grid, space, inputs, overwrite)
    steps = _read_chain(results, image.grid, transforms, [open_volume(source).grid for source in movings])
    registration.require_named_direction(steps[0], space)
    warped = [_warped(one, image.grid, own, space, file_name) for one, own in zip(results, steps, strict=True)]
    if image.count == 1:
        registration.require_in_head(steps[0], [one.seed for one in results], [one.seed for one in warped], image)
    with ExitStack() as staged:  # neither side is replaced until both are written
        for one, guard in zip(warped, guards, strict=False):
            write_result(one, staged.enter_context(guard.writing()), **_naming(one))
    return warped[0] if len(warped) == 1 else tuple(warped)


def warp_result(
    result: Result,
    grid: Grid,
    transforms: Sequence[TransformSource] = (),
    *,
    moving: Sequence[Grid] = (),
    space: str = "template",
) -> Result:
    """`result` on `grid`, through `transforms`. These, `moving` and `space` are as for `warp`."""
    return _warped(result, grid, _read_chain([result], grid, transforms, moving)[0], space, None)


def template_grid(transforms: Sequence[TransformSource] = ()) -> Grid:
    """The grid to warp to when there is no reference: that of the field that ends `transforms`, or MNI152 at 2 mm."""
    return (field_grid(transforms[0]) if len(transforms) else None) or MNI_2MM


def _list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _space_name(reference: Path | None) -> str:
    """The space or template that a BIDS name gives, or else the file's stem."""
    if reference is None:
        return "reference"
    name = reference.name
    entity = re.search(r"(?:^|_)(?:space|tpl)-([^_.]+)", name) or re.match(r"sub-.*_(T[12]w)\.", name)
    return entity[1] if entity else companion(reference, "").name


def _naming(result: Result) -> dict[str, Any]:
    return {"subject": result.provenance.get("Subject"), "side": result.provenance.get("Side")}


def _guards(
    folder: Path, results: Sequence[Result], grid: Grid, space: str, inputs: list[Any], overwrite: bool
) -> list[Output]:
    """The guard of each result's output, which for two results is the folder of its side."""
    places = [folder / (result.identity["side"] or "") for result in results] if len(results) > 1 else [folder]
    if len(set(places)) < len(results):
        raise InputError("Several results go into one folder only as the left and the right. Warp them one by one.")
    reference, guards = digest([space, grid.shape, grid.affine.round(3).tolist()]), []
    for result, place in zip(results, places, strict=True):
        for sidecar in (*find_results(folder), *find_results(place)):
            if read_json(sidecar).get("Warps") == result.provenance.get("Warps"):
                raise InputError(f"{sidecar.parent}: it holds a result in the space being left. Choose another -o.")
        identity = {**result.identity, "reference": reference}
        guards.append(
            guard_result(place, "warp", **_naming(result), identity=identity, inputs=inputs, overwrite=overwrite)
        )
    return guards


def _read_chain(
    results: Sequence[Result], grid: Grid, transforms: Sequence[TransformSource], moving: Sequence[Grid]
) -> list[list[Transform]]:
    """Each result's chain. The files are read again only where the chain depends on a result's own grid."""
    chains: list[list[Transform]] = []
    for result in results:
        if result.seed.on_surface:
            raise InputError("The result is on a surface, and only volumes are warped. Use wb_command -cifti-resample.")
        reusable = chains and not any(step.source_assumed for step in chains[0])
        chains.append(chains[0] if reusable else read_transforms(transforms, result.seed.grid, grid, moving))
        registration.require_ants_order(chains[-1])
        registration.require_forwards(chains[-1], result.seed.grid, grid)
    return chains


def _resampling(result: Result, grid: Grid, steps: Sequence[Transform]) -> tuple[Resampling, float]:
    """The seed on the new grid, and the factor by which the chain changes its volume."""
    seed, point_map = result.seed, chain([step.point_map for step in steps])
    n_voxels = seed.sizes.sum() / abs(np.linalg.det(grid.affine))
    require_within("On the reference's grid", round(n_voxels), "seed voxels")
    if grid.spacing.max() > _LARGEST_VOXEL_MM or n_voxels < _FEWEST_VOXELS:
        raise InputError(f"The reference has {grid}, which is too coarse for the seed. Give one with smaller voxels.")
    landing = find_landing(seed, grid, point_map)
    lost = 1.0
    if len(derivatives := jacobians(point_map, landing.xyz)):
        registration.require_anatomical(steps, derivatives)
        growth = 1 / float(np.linalg.det(derivatives).mean())
        ijk, weights = trilinear_weights(seed, landing, point_map)
        if (lost := np.mean(weights.sum(axis=0) == 0)) <= _MOST_LOST:
            return resampling(grid, ijk, weights), growth
    fix = registration.DIRECTION_FIX if steps else registration.UNALIGNED_FIX
    raise InputError(f"{registration.names(steps)}: {lost:.0%} of the seed falls off the reference's grid. {fix}")


def _warped(result: Result, grid: Grid, steps: Sequence[Transform], space: str, reference: str | None) -> Result:
    moved, growth = _resampling(result, grid, steps)
    values = np.array([0, *(label.index for label in result.table)])  # the first class is the background
    before = np.column_stack([(1 - result.probabilities.sum(axis=1)).clip(0), result.probabilities])
    probabilities = moved.weights @ before
    classes = _classes(result, moved, before, np.searchsorted(values, result.labels))
    samples = None if result.samples is None else result.samples.take(moved.nearest, axis=1)
    structures = describe(moved.seed, result.table, values[classes], samples, probabilities[:, 1:])
    files = list(dict.fromkeys(os.path.basename(step.name) for step in steps))
    history = [*result.provenance.get("Warps", ()), {"Reference": reference, "Transforms": files}]
    caveats = (*result.quality.caveats, *_caveats(steps, space, growth))
    return replace(
        result,
        seed=moved.seed,
        labels=values[classes],
        probabilities=probabilities[:, 1:].astype(np.float32),
        uncertainty=(1 - probabilities[np.arange(len(classes)), classes]).clip(0).astype(np.float32),
        samples=samples,
        structures=tuple(
            replace(new, atlas_shift_mm=old.atlas_shift_mm * growth ** (1 / 3), streamline_share=old.streamline_share)
            for new, old in zip(structures, result.structures, strict=True)
        ),
        quality=replace(result.quality, caveats=tuple(dict.fromkeys(caveats))),
        provenance=result.provenance | {"Command": "warp", "Space": space, "Warps": history},
    )


def _classes(result: Result, moved: Resampling, probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The new voxels' classes, from the old ones' `probabilities` and `classes`. Class 0 is the background.

    Uncalibrated shares cannot say how large a structure is, so there the labelled part of the seed keeps its volume.
    """
    if result.provenance.get("Calibrated", True):
        first = 0 if probabilities[:, 0].max() > 1e-3 else 1
        return first + decide(moved.weights @ probabilities[:, first:], moved.seed.sizes, background=not first)
    members, labelled = np.eye(probabilities.shape[1])[classes], classes > 0
    by_largest_share = np.array_equal(1 + probabilities[labelled, 1:].argmax(axis=1), classes[labelled])
    scores = moved.weights @ (probabilities * labelled[:, None] if by_largest_share else members)
    chosen, kept = np.zeros(len(moved.seed), int), fullest(moved.seed.index, moved.weights @ labelled)
    chosen[kept] = 1 + scores[kept, 1:].argmax(axis=1)
    return chosen


def _caveats(steps: Sequence[Transform], space: str, growth: float) -> list[str]:
    if not steps:
        return [f"It was placed in {space} by position alone, which is right only if both images were aligned already."]
    caveats = [f"Its intervals leave out the error of the registration to {space}."]
    if abs(growth - 1) > _NOTABLE_VOLUME_CHANGE:
        caveats.append(f"Sizes and distances are those in {space}, where the seed has {growth:.2f} times its volume.")
    if steps[-1].source_assumed:
        caveats.append(
            f"{os.path.basename(steps[-1].name)} was read as an FSL transform from an image on the result's own grid. "
            "If it was made from another image, warp again with --moving."
        )
    return caveats
