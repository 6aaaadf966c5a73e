from pathlib import Path

import click

from neuroparc.cli.options import PATH


@click.command("view")
@click.argument("result", type=PATH, metavar="RESULT_DIR")
@click.option("--background", type=PATH, metavar="IMG", help="The subject's own anatomy, in the seed's world space.")
@click.option("--title", help="The heading. [default: the folder's name]")
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .png, .svg, .pdf or .html file.")
def command(result: Path, background: Path | None, title: str | None, output: Path) -> None:
    """Draw a result, as a figure or an interactive page."""
    from neuroparc.subject.view import view

    view(result, output, background=background, title=title)
    click.echo(f"Wrote {output}")
