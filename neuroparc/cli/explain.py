from pathlib import Path

import click

from neuroparc.cli.options import PATH, overwrite_option


@click.command("explain")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for the table and maps.")
@overwrite_option
def command(model: Path, output: Path, overwrite: bool) -> None:
    """Write each target's relevance, inclusion probability and weights."""
    from neuroparc.tools.explain import explain

    explain(model, output, overwrite=overwrite)
    click.echo(f"Wrote {output}")
