from pathlib import Path
from typing import Any

import click

from neuroparc.cli.options import PATH, reading_options, seed_option, side_option, targets_option


@click.command("label")
@click.option("--profiles", type=PATH, help="One scan: a probtrackx2 folder or matrix, a 4D stack, or a CIFTI file.")
@click.option("--cohort", type=PATH, metavar="TABLE", help="Or a cohort table; the output is then ready for train.")
@seed_option
@targets_option
@click.option("--zones", metavar="TABLE_OR_NAME", help="destrieux, desikan, schaefer, hcp-mmp, or a name,zone table.")
@click.option("--clusters", metavar="K", help="The number of clusters, or a range to choose from, such as 2-8.")
@click.option(
    "--method",
    type=click.Choice(["kmeans", "spectral", "ward"], case_sensitive=False),
    help="How to cluster; ward keeps each cluster in one piece.  [default: kmeans]",
)
@side_option
@reading_options
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder for the result.")
def command(profiles: Path | None, cohort: Path | None, seed: Path | None, output: Path, **options: Any) -> None:
    """Label a seed by zones or clusters, with no model."""
    if (profiles is None) == (cohort is None) or (cohort and seed):
        raise click.UsageError("Give either --profiles (with --seed) or --cohort.")
    from neuroparc.subject.label import label, label_cohort, save_validity

    if cohort is None:
        result = label(profiles, seed=seed, **options)
        result.save(output, side=options["side"])
        save_validity(result, output)
        lines = [str(result), f"Wrote {output}"]
    else:
        results = label_cohort(cohort, output, **options)
        result = next(iter(results.values()))
        lines = [
            f"{name} is FLAGGED: {' '.join(r.quality.reasons)}" for name, r in results.items() if r.quality.flagged
        ]
        lines.append(
            f"Labelled {len(results)} subjects. Train on {output / 'cohort.tsv'}, with labels.tsv as --label-names."
        )
    if measures := result.provenance.get("ClusterValidity"):
        click.echo("  K  silhouette  stability")
        for row in measures:
            chosen = "  chosen" if len(measures) > 1 and row["k"] == len(result.table) else ""
            click.echo(f"{row['k']:3}  {row['silhouette']:10.2f}  {row['stability']:9.2f}{chosen}")
    click.echo("\n".join(lines))
