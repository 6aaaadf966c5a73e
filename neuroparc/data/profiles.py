"""What is read of a scan. Rows are always in `Seed` order."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from neuroparc.data.geometry import Grid, Seed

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
    flags: tuple[str, ...] = ()  # what looked wrong when it was made or read; each flags any result from it
    caveats: tuple[str, ...] = ()  # limits of the way it was made, which any result repeats

    def __post_init__(self) -> None:
        expected = (len(self.seed), len(self.targets))
        if self.values.shape != expected:
            raise ValueError(f"values has shape {self.values.shape}; seed and targets need {expected}")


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
