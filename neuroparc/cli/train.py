from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from neuroparc.cli.batch import executor_options
from neuroparc.cli.options import (
    PATH,
    label_names_option,
    label_threshold_option,
    overwrite_option,
    reading_options,
    scan_options,
    side_option,
    targets_option,
)

_model_option = click.option(
    "--model",
    type=click.Choice(["ard", "structured-ard", "spike-slab", "copula"], case_sensitive=False),
    default="ard",
    show_default=True,
    help="The classifier.",
)
_surface_option = click.option(
    "--target-surface",
    type=PATH,
    multiple=True,
    metavar="GIFTI",
    help="A mesh of target vertices, for the structured priors. Repeat it for each hemisphere.",
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of `train`, which `evaluate` shares."""
    options: tuple[Any, ...] = _model_option, targets_option, label_names_option, label_threshold_option, side_option
    for option in reversed((*options, executor_options, reading_options, scan_options, _surface_option)):
        command = option(command)
    return command


@click.command("train")
@click.argument("cohort", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="The model file, such as model.npz.")
@overwrite_option
@training_options
def command(cohort: Path, output: Path, overwrite: bool, **options: Any) -> None:
    """Learn a model from the scans and labels of a cohort table."""
    from neuroparc.cohort.train import train
    from neuroparc.io.cohort import cohort_files
    from neuroparc.io.outputs import guard_file

    inputs = [cohort, *cohort_files(cohort), *options.values()]
    guard_file(output, "train", identity={"side": options["side"]}, inputs=inputs, overwrite=overwrite)
    model = train(cohort, **options)
    model.save(output, overwrite=overwrite)
    click.echo(f"{model}\nWrote {output}")
