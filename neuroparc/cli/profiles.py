from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option, reading_options, seed_option

_METHODS = ["passage", "start", "endpoint", "correlation", "dual-regression", "sparse", "spatial-sparse"]


@click.command("profiles")
@click.argument("source", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .nii.gz or .dscalar.nii to write.")
@seed_option
@click.option(
    "--target-names",
    type=PATH,
    metavar="TABLE",
    help="index and name of the regions to use, or of the maps; or desikan or destrieux.",
)
@click.option("--maps", type=PATH, metavar="IMG", help="Group maps, for dual regression on a time series.")
@click.option(
    "--method",
    type=click.Choice(_METHODS, case_sensitive=False),
    help="By default passage for a tractogram, correlation for a time series, and dual-regression with --maps.",
)
@click.option("--weights", type=PATH, metavar="FILE", help="A weight for each streamline, from tcksift2.")
@click.option("--radius", type=float, metavar="MM", help="How far an end point may be from its target.  [default: 4]")
@click.option("--start-points", type=PATH, metavar="FILE", help="For --method start: tckgen's -output_seeds file.")
@click.option("--confounds", type=PATH, metavar="TABLE", help="Signals to remove, a row for each volume.")
@click.option("--confound", multiple=True, metavar="NAME", help="Use only these columns, such as 'trans_*,csf'.")
@click.option("--high-pass", type=float, metavar="HZ", help="Remove slower changes.")
@click.option("--low-pass", type=float, metavar="HZ", help="Remove faster changes.")
@click.option("--tr", type=float, metavar="SECONDS", help="The repetition time, which the filters need.")
@reading_options
@overwrite_option
def command(source: Path, output: Path, **options: Any) -> None:
    """Make profiles from a tractogram or an fMRI run.

    SOURCE is a .tck, .trk or .trx file, or a NIfTI or CIFTI time series. The targets are the regions of --target-atlas
    or, for a time series, the group maps in --maps.
    """
    from neuroparc.subject.profiles import profiles

    scan = profiles(source, output, **options)
    click.echo(f"Wrote {output}: {len(scan.seed):,} seed voxels by {len(scan.targets):,} targets, by {scan.method}.")
