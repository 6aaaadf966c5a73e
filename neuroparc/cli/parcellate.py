from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, profiles_option, reading_options, seed_option, side_option, targets_option
from neuroparc.errors import InputError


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
    help="The scan's quality. [default: low if the model saw such scans]",
)
@click.option("--known", type=PATH, metavar="IMG", help="Labels known at some voxels: 0 unknown, -1 background.")
@click.option("--subject", metavar="NAME", help="Put this name in the result's file names.")
@side_option
@reading_options
def command(model: Path, profiles: Path, output: Path, subject: str | None, side: str | None, **options: Any) -> None:
    """Label one scan's seed with a trained model."""
    from neuroparc.subject.parcellate import parcellate

    known = options["known"]
    if known and known.resolve().parent == output.resolve() and "_dseg." in known.name:
        raise InputError(f"{known}: the new result would replace these edits. Rename the file, or choose another -o.")
    result = parcellate(model, profiles, side=side, **options)
    result.save(output, subject, side)
    click.echo(f"{result}\nWrote {output}")
