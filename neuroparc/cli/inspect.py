from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import (
    PATH,
    label_threshold_option,
    reading_options,
    scan_options,
    seed_option,
    side_option,
    targets_option,
)


@click.command("inspect")
@click.argument("path", type=PATH)
@seed_option
@targets_option
@click.option("--model", type=PATH, metavar="MODEL", help="Also show what this model would refuse or flag.")
@click.option("--atlas", type=PATH, metavar="IMG", help="The scan's atlas, if that model needs one.")
@label_threshold_option
@side_option
@reading_options
@scan_options
def command(path: Path, **options: Any) -> None:
    """Describe profiles, a model, a result or a cohort table.

    Lists every problem at once, and exits with status 1 if there is any.
    """
    from neuroparc.tools.inspect import inspect

    report = inspect(path, **options)
    click.echo(report)
    if report.problems:
        raise SystemExit(1)
