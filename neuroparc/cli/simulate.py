from typing import Any

import click

from neuroparc.cli.options import overwrite_option


@click.command("simulate")
@click.option("-o", "--output", required=True, metavar="DIR", help="Folder for the cohort.")
@click.option("--subjects", default=8, show_default=True, help="Labelled subjects with a high-quality scan.")
@click.option("--pairs", type=int, help="How many of them also have a low-quality scan.  [default: all]")
@click.option("--low-only", default=0, show_default=True, help="Further subjects: a low-quality scan, no labels.")
@click.option(
    "--voxel-size", default=2.0, show_default=True, help="In mm: 2 gives about 1,000 voxels, 0.54 gives 50,000."
)
@click.option("--targets", default=36, show_default=True, help="Number of cortical targets.")
@click.option(
    "--degradation", default=1.0, show_default=True, help="How poor the low-quality scan is; 0 is not at all."
)
@click.option("--side", type=click.Choice(["left", "right"], case_sensitive=False), default="left", show_default=True)
@click.option("--random-seed", default=0, show_default=True, help="The same seed gives the same cohort.")
@click.option("--fmri", is_flag=True, help="Resting fMRI runs with known sources, in place of tractography.")
@overwrite_option
def command(output: str, **options: Any) -> None:
    """Simulate a cohort with known thalamic zones."""
    from neuroparc.tools.simulate import simulate

    click.echo(f"Wrote {simulate(output, **options)}")
