"""The command line. It parses and prints; each command imports its job only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from neuroparc import __version__
from neuroparc.errors import NeuroparcError

COMMANDS = (
    *("demo", "run", "track", "train", "parcellate", "batch", "evaluate", "label", "view", "measure", "warp"),
    *("inspect", "explain", "profiles", "simulate"),
)


class Commands(click.Group):
    """Finds each command in the module of its name, and turns failures into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"neuroparc.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NeuroparcError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="neuroparc")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def main(quiet: bool) -> None:
    """Connectivity-based parcellation of low-quality scans, with calibrated uncertainty."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads use the cores; idle BLAS threads spin on them
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the console cannot show is escaped
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting garbage during the imports, and on the way out, would add a seventh to `parcellate`.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("neuroparc").setLevel(logging.WARNING if quiet else logging.INFO)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
