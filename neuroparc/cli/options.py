"""Options that several commands share, so that each is spelled and explained once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from neuroparc.settings import STREAMLINES, VOXEL_SIZE

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # the readers say what is wrong with a file

profiles_option = click.option(
    "--profiles", type=PATH, required=True, help="A probtrackx2 folder or matrix, a 4D stack, or a CIFTI file."
)
seed_option = click.option(
    "--seed", type=PATH, metavar="MASK", help="The voxels to label. CIFTI profiles may use --structure instead."
)
targets_option = click.option(
    "--targets", type=PATH, metavar="TABLE", help="Names of a stack's volumes, in order; optional zone, x, y, z."
)
side_option = click.option(
    "--side",
    type=click.Choice(["left", "right"], case_sensitive=False),
    help="The seed's hemisphere; picks a cohort's rows.",
)
label_names_option = click.option(
    "--label-names", type=PATH, metavar="TABLE", help="The labels' index, name and optional color."
)
label_threshold_option = click.option(
    "--label-threshold", type=float, metavar="T", help="Make one structure, label 1, of everything above T."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Also replace files that were edited, or that another run or program wrote."
)

_SEED_VALUE = click.option(
    "--seed-value",
    type=int,
    multiple=True,
    metavar="N",
    callback=lambda _context, _option, values: values or None,
    help="The seed is label N of a segmentation. May be repeated.",
)
_READING = (
    click.option("--seed-threshold", type=float, metavar="T", help="The seed is everything above T."),
    click.option("--structure", metavar="NAME", help="The seed's CIFTI structure, such as thalamus_left."),
    click.option(
        "--seed-axis", type=click.IntRange(0, 1), metavar="0|1", help="The seed's axis in a dconn where both hold it."
    ),
    click.option("--surface", type=PATH, metavar="GIFTI", help="The mesh of a seed on surface vertices."),
    click.option(
        "--target-atlas",
        type=PATH,
        metavar="IMG",
        help="Pool dense columns into this atlas's regions. In training, it also says which regions touch.",
    ),
)


_SCAN = (
    click.option("--aligned", is_flag=True, help="The segmentation already lies on the scan; do not register them."),
    click.option(
        "--streamlines",
        type=int,
        default=STREAMLINES,
        show_default=True,
        metavar="N",
        help="Tracked from each seed voxel.",
    ),
    click.option(
        "--voxel-size",
        type=float,
        default=VOXEL_SIZE,
        show_default=True,
        metavar="MM",
        help="Of a seed that is tracked from.",
    ),
)


def several(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that adds these options, in order."""

    def add(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return add


file_options = several(*_READING)
reading_options = several(_SEED_VALUE, *_READING)  # one for each field of `Reading`
scan_options = several(*_SCAN)  # how a row's diffusion images are tracked
