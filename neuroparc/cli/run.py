from pathlib import Path
from typing import Any

import click

from neuroparc.cli.batch import executor_options, report
from neuroparc.cli.options import PATH, file_options, overwrite_option, side_option, targets_option
from neuroparc.cli.track import tracking_options


@click.command("run")
@click.argument("source", type=PATH)
@click.option(
    "--segmentation",
    type=PATH,
    metavar="PATH",
    help="One scan's aparc+aseg.mgz, or a study's FreeSurfer subjects folder.",
)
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
@executor_options
@targets_option
@file_options
def command(source: Path, output: Path, **options: Any) -> None:
    """Go from diffusion images to labelled thalami and a report.

    SOURCE is one 4D diffusion image, or a study: a cohort table, or a raw BIDS, QSIPrep or QSIRecon folder. A second
    run of a study redoes only what changed. No motion or distortion is corrected.
    """
    from neuroparc.cohort.run import run

    options["seed_value"] = options["seed_value"] or None
    done = run(source, output, **options)
    if not isinstance(done, tuple):
        return report(done)
    for result in done:
        click.echo(f"{result.provenance['Side'].capitalize()}: {result.provenance['ScanQualityReason']}\n{result}\n")
    return click.echo(f"Wrote {output}. Open {output / 'report.html'}")
