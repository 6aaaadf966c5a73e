"""A trained model, and its file."""

from __future__ import annotations

import hashlib
import os
import zipfile
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template
from neuroparc.checks import reference
from neuroparc.checks.reference import Reference
from neuroparc.checks.side import Hemisphere
from neuroparc.data.geometry import Grid
from neuroparc.data.labels import Label
from neuroparc.data.profiles import Profiles, Sites, Targets
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, parsing
from neuroparc.io.store import read_store, write_store
from neuroparc.method.blend import Blend
from neuroparc.method.classifier import Classifier
from neuroparc.method.scorers import Discriminant
from neuroparc.models.copula.density import Copula, Forest, Marginals
from neuroparc.models.field.sampling import Field
from neuroparc.models.linear.basis import Basis
from neuroparc.models.linear.weights import Weights

MIN_SEED = 20  # voxels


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

    def save(self, path: AnyPath) -> Path:
        require_model_path(path)
        write_store(path, _plain(self))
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
        if counts["labelled"] < 2:
            lines.append("One labelled subject leaves none to calibrate on: probabilities and intervals are untested.")
        if not self.summary["converged"]:
            lines.append("A fit ran out of iterations.")
        return "\n".join(lines)


def require_usable(profiles: Profiles, signed: bool, method: str | None) -> None:
    """Refuse a seed too small to have a shape, and values of another kind than a model's."""
    if len(profiles.seed) < MIN_SEED:
        raise InputError(
            f"{profiles.source}: its seed has {len(profiles.seed)} voxels, and at least {MIN_SEED} are needed. "
            "Check the seed mask."
        )
    if profiles.signed != signed:
        kinds = {True: "signed values, such as correlations", False: "counts, which are never negative"}
        raise InputError(
            f"{profiles.source}: it holds {kinds[profiles.signed]}, but the training scans hold {kinds[signed]}. "
            "Make all profiles the same way, and resample counts with linear interpolation."
        )
    if method and profiles.method and profiles.method != method:
        raise InputError(
            f"{profiles.source}: it was made by {profiles.method}, but the training scans by {method}. "
            "Make all profiles the same way."
        )


# The only classes that a file can name. Their names and fields are the file format: see docs/design.md.
STORED: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Model, Label, Targets, Sites, Grid, Frame, Template, Classifier, Blend, Field, Reference, Hemisphere),
        *(Discriminant, Weights, Basis, Copula, Marginals, Forest),
    )
} | {"Typical": reference.Template}
_NAMES = {kind: name for name, kind in STORED.items()}


def require_model_path(path: AnyPath) -> None:
    """A model may replace another model, but not the table or image that a slip of the hand named."""
    if os.path.exists(path) and (os.path.isdir(path) or (os.path.getsize(path) and not zipfile.is_zipfile(path))):
        raise InputError(f"{path}: it exists and is not a model, so it is left alone. Choose another name.")


def load_model(path: AnyPath) -> Model:
    """Read what `Model.save` or `neuroparc train` wrote."""
    tree = read_store(path)
    with parsing(path, "a neuroparc model", "Give a file that `neuroparc train` wrote."):
        model = _built(tree)
        if not isinstance(model, Model):
            raise ValueError("it holds something else")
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
