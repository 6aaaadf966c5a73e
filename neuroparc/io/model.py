"""A trained model, and its file."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template
from neuroparc.checks.labels import UNTESTED
from neuroparc.checks.priors import BACKGROUND
from neuroparc.checks.reference import Reference, TypicalScan
from neuroparc.checks.side import Hemisphere
from neuroparc.checks.sizes import Sizes
from neuroparc.data.geometry import Grid
from neuroparc.data.labels import Label
from neuroparc.data.profiles import Sites, Targets
from neuroparc.io.files import AnyPath, parsing
from neuroparc.io.outputs import guard_file
from neuroparc.io.store import read_store, write_store
from neuroparc.method.blend import Blend
from neuroparc.method.classifier import Classifier
from neuroparc.method.scorers import Discriminant
from neuroparc.models.copula.density import Copula, Forest, Marginals
from neuroparc.models.field.sampling import Field
from neuroparc.models.linear.basis import Basis
from neuroparc.models.linear.weights import Weights

# The first release recorded counting by start as "passage" too.
_RELEASED_METHODS = {"passage": "start or passage", "length-weighted passage": "length-weighted start"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` learned. It holds no subject's name or path."""

    kind: str
    table: tuple[Label, ...]
    background: bool  # whether 0 is a class, and then the first
    targets: Targets
    side: str | None
    signed: bool  # trained on correlations or weights rather than counts
    method: str | None  # how the training profiles were made, if known
    needs_atlas: bool
    frame: Frame
    atlas: Template
    classifiers: dict[str, Classifier]  # by quality
    references: dict[str, Reference]  # by quality, where such scans were seen
    summary: dict[str, Any]
    sizes: Sizes | None = None  # absent from models of the first release
    bilateral: bool = False  # trained on seeds that hold both hemispheres' structures
    caveats: tuple[str, ...] = ()  # what every result repeats

    @property
    def qualities(self) -> tuple[str, ...]:
        """The qualities of scan that training saw."""
        return tuple(self.references)

    @property
    def values(self) -> np.ndarray:
        """The label value of each class."""
        return np.array([0] * self.background + [label.index for label in self.table])

    @cached_property
    def digest(self) -> str:
        """A short fingerprint of everything that decides a result."""
        digest = hashlib.sha256()
        _feed(digest, _plain(self))
        return digest.hexdigest()[:16]

    @property
    def class_names(self) -> list[str]:
        """The name of each class."""
        return [BACKGROUND] * self.background + [label.name for label in self.table]

    def save(self, path: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the model to `path`. Only an unedited model of the same side is replaced, unless `overwrite` is set."""
        with guard_file(path, "train", identity={"side": self.side}, overwrite=overwrite).writing() as staged:
            write_store(staged, _plain(self))
        return Path(path)

    def __repr__(self) -> str:
        counts = self.summary["subjects"]
        lines = [
            f"{self.kind} model of {len(self.targets)} targets, {self.side or 'side not known'}",
            "Labels: " + ", ".join(f"{label.index} {label.name}" for label in self.table),
            f"Subjects: {counts['all']}, of which {counts['labelled']} labelled; "
            f"{counts['high']} high-quality scans, {counts['low']} low-quality, {counts['paired']} pairs",
            "Atlas: " + ("supplied, so parcellate needs --atlas" if self.needs_atlas else "learned from the labels"),
        ]
        lines += [f"Caveat: {caveat}" for caveat in self.caveats]
        if not self.summary["converged"]:
            lines.append("A fit ran out of iterations.")
        return "\n".join(lines)


# The only classes that a file can name. Their names and fields are the file format: see docs/design.md.
STORED: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Model, Label, Targets, Sites, Grid, Frame, Template, Classifier, Blend, Field, Reference, Hemisphere),
        *(Discriminant, Weights, Basis, Copula, Marginals, Forest, Sizes),
    )
} | {"Typical": TypicalScan}
_NAMES = {kind: name for name, kind in STORED.items()}


def load_model(path: AnyPath) -> Model:
    """Read what `Model.save` or `neuroparc train` wrote."""
    tree = read_store(path)
    with parsing(path, "a neuroparc model", "Give a file that `neuroparc train` wrote."):
        model = _built(tree)
        if not isinstance(model, Model):
            raise ValueError("it holds something else")
        if model.sizes is None:
            caveats = (UNTESTED,) if model.summary["subjects"]["labelled"] < 2 else ()
            model = replace(model, method=_RELEASED_METHODS.get(model.method or "", model.method), caveats=caveats)
    return model


def _plain(value: Any) -> Any:
    """Nested dicts and lists of arrays and JSON values."""
    if is_dataclass(value):
        return {"@": _NAMES[type(value)], **{field.name: _plain(getattr(value, field.name)) for field in fields(value)}}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _built(tree: Any) -> Any:
    if isinstance(tree, dict):
        items = {key: _built(item) for key, item in tree.items() if key != "@"}
        return STORED[tree["@"]](**items) if "@" in tree else items
    return tuple(map(_built, tree)) if isinstance(tree, list) else tree


def _feed(digest: Any, tree: Any) -> None:
    if isinstance(tree, dict):
        for key in sorted(tree):
            _feed(digest, tree[key])
    elif isinstance(tree, list):
        for item in tree:
            _feed(digest, item)
    else:
        digest.update(tree.tobytes() if isinstance(tree, np.ndarray) else repr(tree).encode())
