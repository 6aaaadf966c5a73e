"""What a model learned about each target."""

from typing import Any

import numpy as np

from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath
from neuroparc.io.maps import write_site_maps
from neuroparc.io.model import Model, load_model
from neuroparc.io.outputs import guard_folder
from neuroparc.io.tables import write_table


def explain(model: Model | AnyPath, output: AnyPath | None = None, *, overwrite: bool = False) -> list[dict[str, Any]]:
    """A row for each quality of scan and each target: its relevance, inclusion probability and weights.

    model: a trained model, or its file.
    output: a folder for relevance.tsv and, for dense profiles, for maps with a volume for each of its columns.
    overwrite: also replace files that were edited, or that something else wrote.
    """
    model = model if isinstance(model, Model) else load_model(model)
    columns = {quality: _columns(model, quality) for quality in model.classifiers}
    rows = [
        {"quality": quality, "target": target, **{name: float(values[j]) for name, values in table.items()}}
        for quality, table in columns.items()
        for j, target in enumerate(model.targets.names)
    ]
    if output is not None:
        with guard_folder(output, "explain", identity={"side": model.side}, overwrite=overwrite).writing() as folder:
            write_table(folder / "relevance.tsv", rows)
            for quality, table in columns.items():
                if model.targets.sites is not None:
                    maps = np.column_stack(list(table.values())).astype(np.float32)
                    write_site_maps(folder / f"relevance-{quality}", model.targets.sites, maps, list(table))
    return rows


def _columns(model: Model, quality: str) -> dict[str, np.ndarray]:
    evidence, n_targets = model.classifiers[quality].evidence, len(model.targets)
    if (linear := evidence.linear) is None:
        raise InputError("A copula model has no weight for each target. Train with another --model to see them.")
    inclusion = (linear.relevance > 0) * 1.0 if linear.inclusion is None else linear.inclusion
    columns = {"relevance": linear.relevance[:n_targets], "inclusion": inclusion[:n_targets]}
    pooled = evidence.pooling.weights if evidence.pooling else None
    for prefix, weights in (("weight", linear.mean), ("pooled", pooled)):
        if weights is not None:
            by_label = zip(model.table, weights[:n_targets, model.background :].T, strict=True)
            columns |= {f"{prefix}_{label.name}": column for label, column in by_label}
    return columns
