"""What a model learned about each target."""

from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.errors import InputError
from neuroparc.io.atomic import staged_folder
from neuroparc.io.files import AnyPath
from neuroparc.io.maps import write_site_maps
from neuroparc.io.model import Model, load_model
from neuroparc.io.tables import write_table
from neuroparc.method.scorers import Discriminant


def explain(model: Model | AnyPath, output: AnyPath | None = None) -> list[dict[str, Any]]:
    """A row for each quality of scan and each target: its relevance, inclusion probability and weights.

    With `output`, writes them there as relevance.tsv and, for dense profiles, as maps with a volume for each column.
    """
    model = model if isinstance(model, Model) else load_model(model)
    columns = {quality: _columns(model, quality) for quality in model.classifiers}
    rows = [
        {"quality": quality, "target": target, **{name: float(values[j]) for name, values in table.items()}}
        for quality, table in columns.items()
        for j, target in enumerate(model.targets.names)
    ]
    if output is not None:
        with staged_folder(output) as folder:
            write_table(folder / "relevance.tsv", rows)
            for quality, table in columns.items() if model.targets.sites else ():
                _write_maps(folder / f"relevance-{quality}", model, table)
    return rows


def _columns(model: Model, quality: str) -> dict[str, np.ndarray]:
    scorer, d = model.classifiers[quality].scorer, len(model.targets)
    if not isinstance(scorer, Discriminant):
        raise InputError("A copula model has no weight for each target. Train with another --model to see them.")
    weights, source = scorer.linear, scorer.linear.source
    # After a transfer, a target matters through the source or through its correction.
    relevance = weights.relevance + (weights.rho**2 * source.relevance if source else 0)
    inclusion = (relevance > 0) * 1.0 if weights.inclusion is None else weights.inclusion
    if source is not None and source.inclusion is not None:
        inclusion = 1 - (1 - inclusion) * (1 - source.inclusion)
    by_label = zip(model.table, weights.mean[:d, model.background :].T, strict=True)
    return {"relevance": relevance[:d], "inclusion": inclusion[:d]} | {f"weight_{k.name}": w for k, w in by_label}


def _write_maps(stem: Path, model: Model, table: dict[str, np.ndarray]) -> None:
    assert model.targets.sites is not None
    write_site_maps(stem, model.targets.sites, np.column_stack(list(table.values())).astype(np.float32), list(table))
