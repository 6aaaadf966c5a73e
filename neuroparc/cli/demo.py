from pathlib import Path

import click

from neuroparc.cli.options import PATH, overwrite_option


@click.command("demo")
@click.option("-o", "--output", type=PATH, default="neuroparc-demo", show_default=True, metavar="DIR")
@overwrite_option
def command(output: Path, overwrite: bool) -> None:
    """Simulate a few heads, and go from their diffusion scans to a report on one."""
    from neuroparc.tools.demo import demo

    for result in demo(output, overwrite):
        click.echo(f"Simulated {result.provenance['Side']} thalamus\n{result}\n")
    click.echo(f"Wrote {output}; open {output / 'result' / 'report.html'}")
