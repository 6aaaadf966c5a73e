"""What is read of a scan. Rows are always in `Seed` order."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.sides import Side

if TYPE_CHECKING:
    from scipy import sparse

OTHER_STRUCTURE = "CIFTI_STRUCTURE_OTHER"


@dataclass(frozen=True, eq=False)
class Sites:
    """Voxels and surface vertices in some order: the columns of a dense profile, or an axis of a CIFTI file."""

    grid: Grid | None  # None without voxels
    ijk: np.ndarray  # (n, 3); -1 for a vertex
    vertex: np.ndarray  # (n,); -1 for a voxel
    structure: np.ndarray | None = None  # (n,) CIFTI structure names; None for sites that did not come from CIFTI
    surface_sizes: dict[str, int] = field(default_factory=dict)  # CIFTI structure -> vertices in its mesh

    @classmethod
    def of_voxels(cls, grid: Grid, ijk: np.ndarray) -> Sites:
        return cls(grid, ijk, np.full(len(ijk), -1)).canonical()

    @classmethod
    def of_seed(cls, seed: Seed) -> Sites:
        structure, none = seed.structure or OTHER_STRUCTURE, np.full(len(seed), -1)
        names = np.full(len(seed), structure)
        if isinstance(seed.space, Grid):
            return cls(seed.space, seed.index, none, names)
        return cls(None, np.full((len(seed), 3), -1), seed.index, names, {structure: len(seed.space.xyz)})

    @property
    def structures(self) -> np.ndarray:
        """(n,) each site's CIFTI structure, which is "other" where none is known."""
        return np.full(len(self.vertex), OTHER_STRUCTURE) if self.structure is None else self.structure

    def canonical(self) -> Sites:
        """The same sites on the canonical grid, where `ijk` means the same however a file was stored."""
        if self.grid is None:
            return self
        ijk = np.where(self.vertex[:, None] < 0, self.grid.reindex(self.ijk, self.grid.canonical), -1)
        return replace(self, grid=self.grid.canonical, ijk=ijk)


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
    directions: float = np.nan  # the diffusion scan's weighted volumes, if `track` made the profiles
    scan_voxel_mm: float = np.nan  # the cube root of its voxels' volume, likewise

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
    side: Side | None = None
    high: Scan | None = None
    low: Scan | None = None
