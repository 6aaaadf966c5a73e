from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option, side_option
from neuroparc.cli.track import tracking_options


@click.command("run")
@click.argument("source", type=PATH)
@click.option("--segmentation", type=PATH, metavar="PATH", help="Such as FreeSurfer's aparc+aseg.mgz.")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder to write.")
@click.option("--model", default="starter", show_default=True, metavar="MODEL", help="A model that train wrote.")
@click.option("--subject", metavar="NAME", help="Put this name in one scan's results.")
@click.option(
    "--quality",
    type=click.Choice(["low", "high"], case_sensitive=False),
    help="The scan's quality. [default: that of the training scans it resembles; low if in doubt]",
)
@side_option
@tracking_options
@overwrite_option
def command(source: Path, output: Path, **options: Any) -> None:
    """Go from diffusion images to labelled thalami."""
    from neuroparc.cohort.run import run

    for result in run(source, output, **options):
        click.echo(f"{result.provenance['Side'].capitalize()}: {result.provenance['ScanQualityReason']}\n{result}\n")
    click.echo(f"Wrote {output}. Open {output / 'report.html'}")
