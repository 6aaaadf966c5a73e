from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option


@click.command("view")
@click.argument("result", type=PATH, metavar="RESULT_DIR")
@click.option(
    "--background",
    type=PATH,
    metavar="IMG",
    help="The subject's own anatomy, in the seed's world space.  [default: anatomy.nii.gz beside left/ and right/]",
)
@click.option("--points", type=PATH, metavar="FILE", help="The table that `measure` wrote, or points to measure.")
@click.option(
    "--through",
    multiple=True,
    metavar="NAME|X,Y,Z",
    help="Slice through this structure, point or position in mm. Repeat it for more rows of slices.",
)
@click.option("--slices", default="sagittal,coronal,axial", show_default=True, metavar="LIST", help="Slices to draw.")
@click.option(
    "--panels", default="labels,uncertainty,probability", show_default=True, metavar="LIST", help="Panels to draw."
)
@click.option("--title", help="The heading.  [default: the subject, or the folder's name]")
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="A .pdf, .png, .svg or .html file.")
@overwrite_option
def command(result: Path, output: Path, **options: Any) -> None:
    """Draw one side or both as a report, on paper or interactive."""
    from neuroparc.subject.view import view

    view(result, output, **options)
    click.echo(f"Wrote {output}")
