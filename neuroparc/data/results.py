"""The parts of a result."""

import math
from dataclasses import dataclass, field

import numpy as np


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
    peak_x: float = math.nan  # the point of highest probability
    peak_y: float = math.nan
    peak_z: float = math.nan
    atlas_shift_mm: float = math.nan  # from the centroid to where the atlas alone, without the scan, puts it
    seed_share: float = math.nan  # of the seed's volume
    streamline_share: float = math.nan  # of all the seed's counts, the part that goes to this zone's targets


@dataclass(frozen=True)
class Verdict:
    """Whether a scan can be trusted, in plain words."""

    reasons: tuple[str, ...] = ()  # why it is flagged
    unchecked: tuple[str, ...] = ()  # checks that could not be made, and why
    measures: dict[str, float] = field(default_factory=dict)
    caveats: tuple[str, ...] = ()  # limits of the model or the method, which hold however good the scan is

    @property
    def flagged(self) -> bool:
        return bool(self.reasons)
