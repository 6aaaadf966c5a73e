"""A parcellation as Python users meet it: images for nilearn, tables, and a summary."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroparc.data import Label, Parcellation, Quality, Structure
from neuroparc.io.cifti_writer import label_image, seed_sites
from neuroparc.io.files import AnyPath
from neuroparc.io.maps import image_of
from neuroparc.io.result import read_result, write_result


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One labelled seed. Its images are NIfTI on the seed's own grid, or CIFTI for a seed on a surface."""

    parcellation: Parcellation

    @property
    def labels_img(self) -> Any:
        seed, labels = self.parcellation.seed, self.parcellation.labels
        return label_image(seed_sites(seed), labels, self.table) if seed.on_surface else image_of(seed, labels)

    @property
    def probabilities_img(self) -> Any:
        """One volume for each row of `table`."""
        return image_of(self.parcellation.seed, self.parcellation.probabilities)

    @property
    def uncertainty_img(self) -> Any:
        """The probability that each voxel's label is wrong."""
        return image_of(self.parcellation.seed, self.parcellation.uncertainty)

    @property
    def table(self) -> tuple[Label, ...]:
        return self.parcellation.table

    @property
    def structures(self) -> tuple[Structure, ...]:
        return self.parcellation.structures

    @property
    def quality(self) -> Quality:
        return self.parcellation.quality

    def save(self, folder: AnyPath, subject: str | None = None, side: str | None = None) -> list[Path]:
        """Write the result's files, with the subject and side in their names, and list them."""
        return write_result(self.parcellation, folder, subject=subject, side=side)

    def view(self, *args: Any, **options: Any) -> Any:
        """Draw the result; see `neuroparc.view`."""
        from neuroparc.pipeline.view import view

        return view(self, *args, **options)

    def _repr_html_(self) -> str:
        from neuroparc.pipeline.view import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        size = "area mm2" if self.parcellation.seed.on_surface else "volume mm3"
        rows = [
            ("label", "name", size, "90% interval", "centroid, RAS mm", "90% radius mm", ""),
            *map(_cells, self.structures),
        ]
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        lines.append("Quality: FLAGGED" if self.quality.flagged else "Quality: not flagged")
        lines += [f"  {reason}" for reason in self.quality.reasons]
        lines += [f"  Not checked: {reason}" for reason in self.quality.unchecked]
        return "\n".join(lines)


def _cells(item: Structure) -> tuple[str, ...]:
    return (
        str(item.index),
        item.name,
        f"{item.volume_mm3:.0f}",
        "" if math.isnan(item.volume_lo) else f"{item.volume_lo:.0f} to {item.volume_hi:.0f}",
        "" if math.isnan(item.x) else f"{item.x:.1f}, {item.y:.1f}, {item.z:.1f}",
        "" if math.isnan(item.radius_mm) else f"{item.radius_mm:.1f}",
        {0: "empty", 1: ""}.get(item.pieces, f"in {item.pieces} pieces"),
    )


def load_result(folder: AnyPath) -> Result:
    """Read back what `parcellate`, `label` or `batch` wrote."""
    return Result(read_result(folder))
