from pathlib import Path

import click

from neuroparc.cli.options import PATH


@click.command("demo")
@click.option("-o", "--output", type=PATH, default="neuroparc-demo", show_default=True, metavar="DIR")
def command(output: Path) -> None:
    """Simulate a cohort, train, label an unseen low-quality scan and draw it."""
    from neuroparc.tools.demo import demo

    evaluation, result = demo(output)
    click.echo(
        f"Simulated data.\n\n{evaluation}\n\nOne of them:\n{result}\n\nWrote {output}; see {output / 'result.png'}"
    )
