"""The frozen values that pass between stages. Rows are always in `Seed` order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from neuroparc.geometry import Grid, Seed

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True, eq=False)
class Sites:
    """Where the columns of a dense profile lie: each is one voxel or one surface vertex."""

    grid: Grid | None  # canonical, so that `ijk` means the same in every file; None without voxel columns
    ijk: np.ndarray  # (n_targets, 3); -1 for a vertex
    vertex: np.ndarray  # (n_targets,); -1 for a voxel
    structure: np.ndarray | None = None  # (n_targets,) CIFTI structure names; None for probtrackx2 matrices
    surface_sizes: dict[str, int] = field(default_factory=dict)  # CIFTI structure -> vertices in its mesh


@dataclass(frozen=True, eq=False)
class Targets:
    """The columns of a profile. A model matches them by name, never by position."""

    names: tuple[str, ...]  # a dense column's name states its site
    named: bool = True  # False for a stack read without a table, whose names are only its volume numbers
    ordered: bool = False  # True when the columns are a stack's volumes, in order
    zones: tuple[str, ...] | None = None  # "" for a target in no zone
    xyz: np.ndarray | None = None  # (n_targets, 3) centres in millimetres
    sites: Sites | None = None  # set for dense profiles

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True, eq=False)
class Profiles:
    """One scan's connectivity from each seed voxel to each target."""

    values: np.ndarray | sparse.csr_array  # (n_voxels, n_targets) float32; sparse only for dense profiles
    seed: Seed
    targets: Targets
    signed: bool = False  # correlations or regression weights rather than streamline counts
    method: str | None = None  # how the values were made ("passage", "endpoint", "correlation", ...), if known
    source: str = "profiles"  # how a message names this input

    def __post_init__(self) -> None:
        expected = (len(self.seed), len(self.targets))
        if self.values.shape != expected:
            raise ValueError(f"values has shape {self.values.shape}; seed and targets need {expected}")


@dataclass(frozen=True)
class Label:
    """One row of a label table. The background, value 0, has no row."""

    index: int
    name: str
    color: str  # "#rrggbb"


@dataclass(frozen=True, eq=False)
class Scan:
    """One scan of one subject, with what the cohort table gives on that scan's seed."""

    profiles: Profiles
    labels: np.ndarray | None = None  # (n_voxels,) the user's integer values
    atlas: np.ndarray | None = None  # (n_voxels, n_maps) supplied prior probabilities


@dataclass(frozen=True, eq=False)
class Subject:
    """One row of a cohort table, read."""

    name: str
    side: Literal["left", "right"] | None = None
    high: Scan | None = None
    low: Scan | None = None


@dataclass(frozen=True, eq=False)
class Posterior:
    """Belief about one seed's labels. Classes are numbered from 0, in ascending order of label value."""

    probabilities: np.ndarray  # (n_voxels, n_classes), rows summing to 1
    samples: np.ndarray  # (n_samples, n_voxels) class numbers: joint draws of the whole map


@dataclass(frozen=True)
class Structure:
    """Size and position of one label. The interval and the radius are 90% credible; NaN where undefined."""

    index: int
    name: str
    volume_mm3: float
    volume_lo: float
    volume_hi: float
    x: float
    y: float
    z: float
    radius_mm: float
    pieces: int  # connected components; 0 when the structure came out empty


@dataclass(frozen=True)
class Quality:
    """Whether a scan can be trusted, in plain words."""

    reasons: tuple[str, ...] = ()  # why it is flagged
    unchecked: tuple[str, ...] = ()  # checks that could not be made, and why
    measures: dict[str, float] = field(default_factory=dict)

    @property
    def flagged(self) -> bool:
        return bool(self.reasons)


@dataclass(frozen=True, eq=False)
class Parcellation:
    """A labelled seed: everything that a result folder holds."""

    seed: Seed
    table: tuple[Label, ...]  # ascending by index
    labels: np.ndarray  # (n_voxels,) label values; 0 is the background
    probabilities: np.ndarray  # (n_voxels, len(table)); the background has what a row lacks of 1
    uncertainty: np.ndarray  # (n_voxels,) probability that the voxel's label is wrong
    structures: tuple[Structure, ...]  # one per row of `table`
    quality: Quality
    provenance: dict[str, Any] = field(default_factory=dict)  # JSON values for the sidecar, CamelCase keys
