"""An atlas learned from the training labels, by position in the frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from neuroparc.atlas.template import Template, blur
from neuroparc.numerics.lattice import spaced_sample

_WIDTHS = (0.05, 0.08, 0.12, 0.18, 0.27)  # in seed radii; the one that best predicts left-out subjects is used
_ONE_SUBJECT_WIDTH = 0.18
_BROAD_WIDTH, _BROAD_SUBJECTS = 0.35, 0.3  # a broad map, worth this many subjects, fills what none of them showed
_FLOOR = 0.005  # of each class's overall frequency: no label is impossible anywhere
_JUDGES = 8  # subjects on which the width is chosen


@dataclass(frozen=True, eq=False)
class Labelling:
    """One subject's labels in the frame, and the voxels at which it wants to read the atlas."""

    place: np.ndarray  # (n, 3)
    classes: np.ndarray  # (n,)
    rows: np.ndarray  # (m,) voxel numbers
    share: np.ndarray  # (m,) the part of the seed that each stands for


class AtlasLearner:
    """Kernel averages of numbered subjects' labels."""

    def __init__(self, subjects: dict[int, Labelling], n_classes: int) -> None:
        self._subjects, self._one_hot = subjects, np.eye(n_classes, dtype=np.float32)
        self._lattice = Template.around([s.place for s in subjects.values()])
        self._sums = reduce(np.add, map(self._own, subjects))
        self._frequency = self._sums.sum(axis=(0, 1, 2)) / len(subjects) + 1e-4
        self._width = _ONE_SUBJECT_WIDTH
        if len(subjects) > 1:
            judges = np.array(list(subjects))[spaced_sample(len(subjects), _JUDGES)]
            self._width = _WIDTHS[int(np.sum([self._fit_by_width(s) for s in judges], axis=0).argmax())]

    def atlas(self) -> Template:
        """Class probabilities from all subjects."""
        return Template(self._lattice.origin, self._probabilities(self._votes(self._sums, [self._width])[0].values))

    def left_out(self, subject: int, place: np.ndarray, widths: Sequence[float] = ()) -> list[np.ndarray]:
        """(m, K) probabilities at (m, 3) positions from the other subjects, at the chosen width or each given one.

        With no other subject, an atlas knows just how frequent each class is.
        """
        others = np.maximum(self._sums - self._own(subject), 0)
        return [self._probabilities(votes.at(place)) for votes in self._votes(others, widths or [self._width])]

    def _own(self, subject: int) -> np.ndarray:
        labelling = self._subjects[subject]
        return self._lattice.sums(labelling.place, self._one_hot[labelling.classes] / len(labelling.classes))

    def _votes(self, sums: np.ndarray, widths: Sequence[float]) -> list[Template]:
        broad = blur(sums, _BROAD_WIDTH) * (_BROAD_SUBJECTS / len(self._subjects))
        return [Template(self._lattice.origin, blur(sums, width) + broad) for width in widths]

    def _probabilities(self, votes: np.ndarray) -> np.ndarray:
        votes = votes + 1e-9 * self._frequency
        return (votes / votes.sum(axis=-1, keepdims=True) + _FLOOR * self._frequency) / (1 + _FLOOR)

    def _fit_by_width(self, subject: int) -> list[float]:
        s = self._subjects[subject]
        truth = np.arange(len(s.rows)), s.classes[s.rows]
        return [s.share @ np.log(p[truth]) for p in self.left_out(subject, s.place[s.rows], _WIDTHS)]
