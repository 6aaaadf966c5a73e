from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option
from neuroparc.cli.train import training_options


@click.command("evaluate")
@click.argument("cohort", type=PATH)
@click.option("--test", type=PATH, metavar="COHORT", help="Score these subjects instead of cross-validating.")
@click.option("--folds", type=click.IntRange(2), default=4, show_default=True, help="Groups of subjects left out.")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder for tables and the report.")
@overwrite_option
@training_options
def command(cohort: Path, output: Path, overwrite: bool, **options: Any) -> None:
    """Measure accuracy and calibration on left-out subjects, beside simpler methods."""
    from neuroparc.cohort.evaluate import evaluate
    from neuroparc.cohort.evaluation import guard_evaluation

    guard_evaluation(output, options["side"], inputs=[cohort, *options.values()], overwrite=overwrite)
    evaluation = evaluate(cohort, **options)
    evaluation.save(output, overwrite=overwrite)
    click.echo(f"{evaluation}\nWrote {output}")
