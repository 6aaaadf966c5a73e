import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, overwrite_option, reading_options, scan_options, side_option, targets_option

MOST_NAMED = 20  # in the closing line; each failure has had its own line by then


def executor_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --jobs and --scheduler."""
    jobs = click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1),
        metavar="N",
        help="Worker processes; with --scheduler, tasks in flight. [default: every core]",
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", callback=_hush_dask, help="Run on this Dask scheduler's workers."
    )
    return jobs(scheduler(command))


def _hush_dask(_context: click.Context, _option: click.Parameter, address: str | None) -> str | None:
    """Dask logs a traceback for each task when its connection closes; the executor says the same in one line."""
    for name in ("distributed.client", "tornado.application", "asyncio") if address else ():
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)
    return address


@click.command("batch")
@click.argument("model", type=PATH)
@click.argument("cohort", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The derivative folder.")
@targets_option
@side_option
@executor_options
@overwrite_option
@reading_options
@scan_options
def command(model: Path, cohort: Path, output: Path, **options: Any) -> None:
    """Parcellate every row of a cohort table. A second run redoes only what changed."""
    from neuroparc.cohort.batch import batch

    report(batch(model, cohort, output, **options))


def report(done: Any) -> None:
    """Print what a batch did, and fail if any of its rows did."""
    click.echo(done)
    if done.failures:
        named = "; ".join(list(done.failures)[:MOST_NAMED]) + "; ..." * (len(done.failures) > MOST_NAMED)
        raise click.ClickException(f"No result for {named}. The reasons are above, and in {done.table}.")
