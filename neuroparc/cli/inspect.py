from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import (
    PATH,
    label_threshold_option,
    reading_options,
    seed_option,
    side_option,
    targets_option,
)


@click.command("inspect")
@click.argument("path", type=PATH)
@seed_option
@targets_option
@click.option("--model", type=PATH, metavar="MODEL", help="Also check the scans against this model's targets and side.")
@label_threshold_option
@side_option
@reading_options
def command(path: Path, **options: Any) -> None:
    """Describe profiles, a model, a result or a cohort table.

    Lists every problem at once, and exits with status 1 if there is any.
    """
    from neuroparc.pipeline.inspect import inspect

    report = inspect(path, **options)
    click.echo(report)
    if report.problems:
        raise SystemExit(1)
