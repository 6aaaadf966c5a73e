"""`run`: from diffusion images to maps, for one scan or for a study."""

from __future__ import annotations

from collections.abc import Sequence

from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source
from neuroparc.io.model import Model, load_model
from neuroparc.io.result import Result
from neuroparc.subject.run import run_scan
from neuroparc.subject.track import STREAMLINES


def run(
    source: Source,
    output: AnyPath | None = None,
    *,
    segmentation: Source | None = None,
    model: Model | AnyPath = "starter",
    subject: str | None = None,
    quality: str | None = None,
    side: str | None = None,
    seed_value: int | Sequence[int] | None = None,
    aligned: bool = False,
    streamlines: int = STREAMLINES,
    voxel_size: float = 2.0,
    bval: AnyPath | None = None,
    bvec: AnyPath | None = None,
    grad: AnyPath | None = None,
    overwrite: bool = False,
) -> tuple[Result, ...]:
    """Track from both thalami, label them with a model, and write a report."""
    model = model if isinstance(model, Model) else load_model(model)
    if segmentation is None:
        raise InputError("A scan needs its segmentation. Give one such as aparc+aseg.mgz with --segmentation.")
    tracking: dict = {"aligned": aligned, "streamlines": streamlines, "voxel_size": voxel_size}
    tracking |= {"seed_value": seed_value, "bval": bval, "bvec": bvec, "grad": grad}
    return run_scan(
        source, output, segmentation, model, tracking, subject=subject, quality=quality, side=side, overwrite=overwrite
    )
