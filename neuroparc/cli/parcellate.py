from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import (
    PATH,
    overwrite_option,
    profiles_option,
    reading_options,
    seed_option,
    side_option,
    targets_option,
)


@click.command("parcellate")
@click.argument("model", type=PATH)
@profiles_option
@seed_option
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The result folder.")
@click.option("--atlas", type=PATH, metavar="IMG", help="Prior probabilities on the seed's grid, a volume per label.")
@targets_option
@click.option(
    "--quality",
    type=click.Choice(["low", "high"], case_sensitive=False),
    help="The scan's quality. [default: that of the training scans it resembles; low if in doubt]",
)
@click.option("--known", type=PATH, metavar="IMG", help="Labels known at some voxels: 0 unknown, -1 background.")
@click.option("--subject", metavar="NAME", help="Put this name in the result's file names.")
@side_option
@overwrite_option
@reading_options
def command(
    model: Path, profiles: Path, output: Path, subject: str | None, side: str | None, overwrite: bool, **options: Any
) -> None:
    """Label one scan's seed with a trained model."""
    from neuroparc.io.result import guard_result
    from neuroparc.subject.parcellate import parcellate

    guard_result(output, "parcellate", subject, side, inputs=[model, profiles, *options.values()], overwrite=overwrite)
    result = parcellate(model, profiles, side=side, **options)
    result.save(output, subject, side, overwrite=overwrite)
    click.echo(f"{result.provenance['ScanQualityReason']}\n{result}\nWrote {output}")
