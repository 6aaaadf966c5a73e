"""The optional settings that say how to find the seed and the targets in a user's files."""

from collections.abc import Sequence
from dataclasses import dataclass

from neuroparc.errors import InputError
from neuroparc.io.files import Source


@dataclass(frozen=True)
class Reading:
    seed_value: int | Sequence[int] | None = None  # the seed is these labels of a segmentation
    seed_threshold: float | None = None  # the seed is what lies above this
    structure: str | None = None  # the seed is in this CIFTI brain structure
    seed_axis: int | None = None  # which axis of a dconn holds the seed, as nibabel numbers them
    surface: Source | None = None  # the GIFTI mesh of a seed on surface vertices
    target_atlas: Source | None = None  # pool dense columns into this atlas's regions

    def __post_init__(self) -> None:
        if self.seed_value is not None and self.seed_threshold is not None:
            raise InputError("--seed-value and --seed-threshold both choose the seed. Give only one.")
        if self.seed_axis not in (None, 0, 1):
            raise InputError(f"--seed-axis is {self.seed_axis!r}, but a CIFTI matrix has two axes. Give 0 or 1.")


PLAIN = Reading()
