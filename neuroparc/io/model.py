"""A trained model, saved and loaded."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template
from neuroparc.checks.priors import BACKGROUND
from neuroparc.checks.reference import Reference
from neuroparc.checks.sizes import Sizes
from neuroparc.data.labels import Label
from neuroparc.data.profiles import Targets
from neuroparc.io.files import SHIPPED, AnyPath, parsing
from neuroparc.io.model_format import MODEL_PARTS
from neuroparc.io.model_migration import from_format_1
from neuroparc.io.outputs import guard_file
from neuroparc.io.schema import record
from neuroparc.io.store import members, read_store, write_store
from neuroparc.method.classifier import Classifier

STARTER = "starter"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` learned. It holds no subject's name or path."""

    kind: str
    table: tuple[Label, ...]
    background: bool  # whether 0 is a class, and then the first
    targets: Targets
    side: str | None  # "left", "right", or "both": then all below is of the left, and a right scan is mirrored to fit
    signed: bool  # trained on correlations or weights rather than counts
    method: str | None  # how the training profiles were made, if known
    frame: Frame
    atlas: Template  # class probabilities by the seed's shape alone
    classifiers: dict[str, Classifier]  # by quality
    references: dict[str, Reference]  # by quality, where such scans were seen
    summary: dict[str, Any]  # "version" of neuroparc, counts of "subjects", and whether the fits "converged"
    sizes: Sizes | None  # absent from models of format 1
    bilateral: bool  # trained on seeds that hold both hemispheres' structures
    caveats: tuple[str, ...]  # what every result repeats
    name: str | None = None  # of a model that is shipped
    target_groups: dict[str, str] = field(default_factory=dict)  # a scan's target -> the model's that it is added to

    @property
    def qualities(self) -> tuple[str, ...]:
        """The qualities of scan that training saw."""
        return tuple(self.references)

    @property
    def values(self) -> np.ndarray:
        """The label value of each class."""
        return np.array([0] * self.background + [label.index for label in self.table])

    @property
    def class_names(self) -> list[str]:
        return [BACKGROUND] * self.background + [label.name for label in self.table]

    @property
    def needs_atlas(self) -> bool:
        return any("supplied_atlas" in classifier.blend.weights for classifier in self.classifiers.values())

    @cached_property
    def digest(self) -> str:
        """A short fingerprint of everything that decides a result."""
        return hashlib.sha256(b"".join(members(_LAYOUT.stored(self)).values())).hexdigest()[:16]

    def save(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the model to `path`. Only an unedited model of the same side is replaced, unless `overwrite` is set."""
        with guard_file(path, "train", identity={"side": self.side}, overwrite=overwrite).writing() as staged:
            write_store(staged, _LAYOUT.stored(self))
        return Path(path)

    def __repr__(self) -> str:
        counts, side = (
            self.summary["subjects"],
            {"both": "both sides", None: "side not known"}.get(self.side, self.side),
        )
        lines = [
            f"{self.kind} model of {len(self.targets)} targets, {side}",
            "Labels: " + ", ".join(f"{label.index} {label.name}" for label in self.table),
            f"Subjects: {counts['all']}, of which {counts['labelled']} labelled; "
            f"{counts['high']} high-quality scans, {counts['low']} low-quality, {counts['paired']} pairs",
            "Atlas: " + ("supplied, so parcellate needs --atlas" if self.needs_atlas else "learned from the labels"),
        ]
        for quality, classifier in self.classifiers.items():
            weights = (f"{name.replace('_', ' ')} {weight:.2f}" for name, weight in classifier.blend.weights.items())
            lines.append(f"Weights for {quality}-quality scans: {', '.join(weights)}")
        lines += [f"Caveat: {caveat}" for caveat in self.caveats]
        if not self.summary["converged"]:
            lines.append("A fit ran out of iterations.")
        return "\n".join(lines)


_LAYOUT = record(Model, **MODEL_PARTS)


def load_model(path: AnyPath) -> Model:
    """Read the model at `path`, which `Model.save` or `neuroparc train` wrote; "starter" is the one that is shipped."""
    if str(path) == STARTER and not os.path.isfile(path):
        path = SHIPPED / f"{STARTER}.npz"
    version, tree = read_store(path)
    with parsing(path, "a neuroparc model", "Give a file that `neuroparc train` wrote."):
        tree = from_format_1(tree) if version == 1 else tree
        labels = len(tree["table"])
        sizes = {"targets": len(tree["targets"]["names"]), "labels": labels, "classes": labels + tree["background"]}
        return _LAYOUT.loaded(tree, sizes, "model")
