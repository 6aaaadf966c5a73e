from pathlib import Path

import click

from neuroparc.cli.options import PATH


@click.command("explain")
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for the table and maps.")
def command(model: Path, output: Path) -> None:
    """Write each target's relevance, inclusion probability and weights."""
    from neuroparc.tools.explain import explain

    explain(model, output)
    click.echo(f"Wrote {output}")
