from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option


@click.command("warp")
@click.argument("result", type=PATH)
@click.option("--reference", type=PATH, required=True, metavar="IMG", help="The image whose grid the result takes.")
@click.option(
    "--transform",
    multiple=True,
    metavar="FILE",
    help="From the result's image to the reference; '[FILE,1]' inverts a matrix. Repeat it as for "
    "antsApplyTransforms, the one nearest the reference first. [default: by position alone]",
)
@click.option(
    "--moving",
    type=PATH,
    multiple=True,
    metavar="IMG",
    help="The input image of each FSL transform, in the same order. [default: the result's grid]",
)
@click.option("--space", metavar="NAME", help="The space's name in the sidecar. [default: from the reference's name]")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The new result's folder.")
@overwrite_option
def command(result: Path, reference: Path, output: Path, **options: Any) -> None:
    """Move a result onto another image's grid.

    RESULT is a result's folder, or a folder with both sides. Transforms may be those of ANTs or ITK (.mat, .txt, .tfm,
    .h5, displacement fields), FSL (FLIRT matrices, FNIRT fields), FreeSurfer (.lta) or MRtrix3 (matrices).
    """
    from neuroparc.subject.warp import warp

    warped = warp(result, reference, output=output, **options)
    for one in warped if isinstance(warped, tuple) else [warped]:
        click.echo(f"{(one.identity['side'] or 'The result').capitalize()}, in {one.provenance['Space']}:\n{one}")
    click.echo(f"Wrote {output}")
