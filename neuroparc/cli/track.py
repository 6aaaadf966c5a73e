from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option, scan_options, several

tracking_options = several(  # the command receives them as keyword arguments of `track`
    click.option(
        "--seed-value",
        type=int,
        multiple=True,
        metavar="N",
        help="Seed from label N of the segmentation. May be repeated.  [default: both thalami, 10 and 49]",
    ),
    scan_options,
    click.option("--bval", type=PATH, metavar="FILE", help="FSL's b-values.  [default: beside the image]"),
    click.option("--bvec", type=PATH, metavar="FILE", help="FSL's gradient vectors.  [default: beside the image]"),
    click.option("--grad", type=PATH, metavar="FILE", help="MRtrix3's gradient table, in place of those two."),
)


@click.command("track")
@click.argument("dwi", type=PATH)
@click.option("--segmentation", type=PATH, required=True, metavar="IMG", help="Such as FreeSurfer's aparc+aseg.mgz.")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder to write.")
@tracking_options
@overwrite_option
def command(dwi: Path, output: Path, **options: Any) -> None:
    """Make profiles from a diffusion scan.

    Counts probabilistic streamlines from each voxel of both thalami to the regions of the segmentation. DWI is a 4D
    image with a b = 0 volume and at least 10 directions. No motion or distortion is corrected.
    """
    from neuroparc.subject.track import track

    sides = track(dwi, output, **options).profiles
    for side, scan in sides.items():
        click.echo(f"Wrote {output / side}: {len(scan.seed):,} seed voxels by {len(scan.targets)} targets.")
    for flag in dict.fromkeys(flag for scan in sides.values() for flag in scan.flags):
        click.echo(f"Flagged: {flag}", err=True)
    click.echo("No motion or distortion was corrected.")
