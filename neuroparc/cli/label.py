from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from neuroparc.cli.batch import executor_options
from neuroparc.cli.options import (
    PATH,
    overwrite_option,
    reading_options,
    scan_options,
    seed_option,
    side_option,
    targets_option,
)

if TYPE_CHECKING:
    from neuroparc.io.result import Result

_OF_COHORTS = {"aligned", "streamlines", "voxel_size", "jobs", "scheduler"}


@click.command("label")
@click.option("--profiles", type=PATH, help="One scan: a probtrackx2 folder or matrix, a 4D stack, or a CIFTI file.")
@click.option("--cohort", type=PATH, metavar="TABLE", help="Or a cohort table; the output is then ready for train.")
@seed_option
@targets_option
@click.option(
    "--zones", metavar="TABLE_OR_NAME", help="destrieux, desikan, schaefer, hcp-mmp, vim, or a name,zone table."
)
@click.option("--clusters", metavar="K", help="The number of clusters, or a range to choose from, such as 2-8.")
@click.option(
    "--method",
    type=click.Choice(["scaled", "biggest", "kmeans", "spectral", "ward"], case_sensitive=False),
    help="For zones: scaled (the default), or biggest, which is FSL's find_the_biggest and needs no zones. "
    "For clusters: kmeans (the default), spectral, or ward, which keeps each in one piece.",
)
@click.option(
    "--meet", nargs=2, metavar="ZONE ZONE", help="Make one structure, where these two zones' connections meet."
)
@click.option("--name", metavar="NAME", help="That structure's name.")
@click.option("--volume", type=float, metavar="MM3", help="That structure's size, or the Vim's.  [default: 100]")
@click.option("--subject", metavar="NAME", help="Put this name in the result's file names.")
@side_option
@reading_options
@scan_options
@executor_options
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder for the result.")
@overwrite_option
def command(profiles: Path | None, cohort: Path | None, seed: Path | None, subject: str | None, **options: Any) -> None:
    """Label a seed by zones or clusters, with no model."""
    if profiles and not cohort:
        _label_one(profiles, seed, subject, **{name: options[name] for name in options.keys() - _OF_COHORTS})
    elif cohort and not (profiles or seed or subject):
        _label_cohort(cohort, **options)
    else:
        raise click.UsageError("Give either --profiles (with --seed and --subject) or --cohort.")


def _label_one(
    profiles: Path, seed: Path | None, subject: str | None, output: Path, overwrite: bool, **options: Any
) -> None:
    from neuroparc.io.result import guard_result, write_result
    from neuroparc.subject.label import label, write_validity

    side, inputs = options["side"], [profiles, seed, options["targets"], options["zones"], options["target_atlas"]]
    guard_result(output, "label", subject, side, inputs=inputs, overwrite=overwrite)
    result = label(profiles, seed=seed, **options)
    with result.guard(output, subject, side, overwrite=overwrite).writing() as folder:
        write_result(result, folder, subject=subject, side=side)
        write_validity(result, folder, subject, side)
    _echo_validity(result)
    click.echo(f"{result}\nWrote {output}")


def _label_cohort(cohort: Path, output: Path, **options: Any) -> None:
    from neuroparc.cohort.label import label_cohort

    results = label_cohort(cohort, output, **options)
    _echo_validity(next(iter(results.values())))
    for name, result in results.items():
        if result.quality.flagged:
            click.echo(f"{name} is FLAGGED: {' '.join(result.quality.reasons)}")
    click.echo(f"Labelled {len(results)} seeds. Train on {output / 'cohort.tsv'}, with labels.tsv as --label-names.")


def _echo_validity(result: Result) -> None:
    if measures := result.provenance.get("ClusterValidity"):
        click.echo("  K  silhouette  stability")
        for row in measures:
            chosen = "  chosen" if len(measures) > 1 and row["k"] == len(result.table) else ""
            click.echo(f"{row['k']:3}  {row['silhouette']:10.2f}  {row['stability']:9.2f}{chosen}")
