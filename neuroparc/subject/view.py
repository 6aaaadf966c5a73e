"""Draw a result: as a figure, as an interactive page, or in a notebook."""

from __future__ import annotations

import warnings
from html import escape
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np

from neuroparc.data.geometry import Grid, Mesh
from neuroparc.errors import InputError, InputWarning
from neuroparc.io.atomic import staged_file
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.nifti import Volume, open_volume
from neuroparc.io.result import Result, load_result
from neuroparc.views.scene import Scene

if TYPE_CHECKING:
    from neuroparc.views.layout import Displays

FORMATS = (".png", ".svg", ".pdf", ".html")
MARGIN_MM, ANATOMY_MARGIN_MM = 5, 14  # anatomy needs room for landmarks: the ventricles and the internal capsule
DPI = 150


def view(
    result: Result | AnyPath,
    output: AnyPath | None = None,
    *,
    background: Source | None = None,
    title: str | None = None,
) -> Displays | None:
    """Slices around the seed with labels, uncertainty and probabilities, over `background` or else the seed itself.

    Returns the figure's nilearn displays. `output` saves it as .png, .svg or .pdf; .html writes the interactive
    viewer instead, and returns nothing.
    """
    ending = None if output is None else Path(output).suffix.lower()
    if ending not in (None, *FORMATS):
        raise InputError(f"{output}: the name must say what to write. End it in one of {', '.join(FORMATS)}.")
    if not isinstance(result, Result):
        title, result = title or _title(Path(result)), load_result(result)
    title = title or "Parcellation"
    if output is not None and ending == ".html":
        with staged_file(output) as staged:
            staged.write_text(_page(result, background, title), encoding="utf-8")
        return None

    import matplotlib

    from neuroparc.views.scene import TEXT_STYLE
    from neuroparc.views.slices import slice_figure
    from neuroparc.views.surface import surface_figure

    found = result
    with matplotlib.rc_context(TEXT_STYLE):
        if isinstance(found.seed.space, Mesh) and background is None:
            displays = surface_figure(found, found.seed.space, title, pyplot=output is None)
        else:
            displays = slice_figure(found, *_scene(result, background), title, pyplot=output is None)
        if output is not None:
            with staged_file(output) as staged:
                displays.figure.savefig(staged, dpi=DPI)
    return displays


def notebook_html(result: Result) -> str:
    """The interactive viewer in a frame, which keeps its styles and script apart from the notebook's."""
    height = 700 + 36 * min(max(len(result.table), 4), 12) + 90 * result.quality.flagged
    page = escape(_page(result, None, "Parcellation"))
    return f'<iframe sandbox="allow-scripts" width="100%" height="{height}" style="border: 0" srcdoc="{page}"></iframe>'


def _page(result: Result, background: Source | None, title: str) -> str:
    from neuroparc.views.viewer import viewer_html

    return viewer_html(result, *_scene(result, background), title)


def _title(path: Path) -> str:
    """A result's folder, with its subject's where that is only the side."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return f"{folder.parent.name}, {folder.name}" if folder.name in ("left", "right") else folder.name


def _scene(result: Result, background: Source | None) -> tuple[Scene, np.ndarray]:
    scene = Scene(result.seed, MARGIN_MM)
    if background is None:
        return scene, scene.anatomy(None)
    volume = open_volume(background)
    shown, image = _corners(scene.grid), _corners(volume.grid)
    room = MARGIN_MM + min(*(shown.min(axis=0) - image.min(axis=0)), *(image.max(axis=0) - shown.max(axis=0))) - 1
    # Stop at the edge of an image that was cropped round the seed, rather than frame it in black.
    scene = Scene(scene.seed, room if MARGIN_MM <= room < ANATOMY_MARGIN_MM else ANATOMY_MARGIN_MM)
    return scene, scene.anatomy(_anatomy(volume, scene))


def _corners(grid: Grid) -> np.ndarray:
    return grid.world(np.array(list(product(*((0, size - 1) for size in grid.shape)))))


def _anatomy(volume: Volume, scene: Scene) -> nib.Nifti1Image:
    """The part of an image that the scene shows. It may have any grid, but must share the result's world space."""
    grid, shape = volume.grid, np.array(volume.grid.shape)
    volume.require_single("the background")
    under = grid.voxel(scene.seed.xyz)
    covered = ((under >= 0) & (under < shape)).all(axis=1)
    if not covered.any():
        raise InputError(
            f"{volume.name}: the seed lies outside this image ({grid}). "
            "Give this subject's own anatomy, registered to the space of the seed."
        )
    if not covered.all():
        text = f"{volume.name}: it covers only {covered.mean():.0%} of the seed. Check that it is in the seed's space."
        warnings.warn(text, InputWarning, stacklevel=2)
    corners = grid.voxel(_corners(scene.grid))
    low, high = np.maximum(corners.min(axis=0) - 1, 0), np.minimum(corners.max(axis=0) + 2, shape)
    ijk = np.indices(high - low).reshape(3, -1).T + low
    values = np.nan_to_num(volume.take(volume.offsets(grid, ijk), np.float32), posinf=0, neginf=0)
    affine = grid.affine.copy()
    affine[:3, 3] = grid.world(low)
    return nib.Nifti1Image(values.reshape(high - low), affine)
