from pathlib import Path

import click

from neuroparc.cli.options import PATH, overwrite_option


@click.command("measure")
@click.argument("result", type=PATH)
@click.option(
    "--points", type=PATH, metavar="FILE", help="A table of name, x, y, z in the result's RAS mm, or Slicer markups."
)
@click.option("--acpc", type=PATH, metavar="FILE", help="Such a file with AC, PC and midline, a point above both.")
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE.tsv", help="The table to write.")
@overwrite_option
def command(result: Path, points: Path | None, acpc: Path | None, output: Path, overwrite: bool) -> None:
    """Give AC-PC coordinates, and distances from planned points.

    RESULT is a result's folder, or a folder with both sides. Distances come with 90% credible intervals, and the
    distance to a structure's border is negative inside it.
    """
    from neuroparc.subject.measure import measure

    click.echo(f"{measure(result, points=points, acpc=acpc, output=output, overwrite=overwrite)}\nWrote {output}")
