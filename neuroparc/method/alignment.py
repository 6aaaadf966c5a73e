"""Bring the training subjects' profiles into register, so that their labels make a sharper atlas."""

from dataclasses import dataclass

import numpy as np

from neuroparc.atlas.template import Template, average, fit_warp, warped
from neuroparc.method.classifier import ALIGNMENT_STIFFNESS
from neuroparc.method.examples import Example
from neuroparc.numerics.lattice import spaced_sample

_COMPONENTS = 12
_WIDTH = 0.11  # of the template's kernel, in seed radii
_ROUNDS = 2
_ROWS = 3000  # from which the components are found


@dataclass(frozen=True, eq=False)
class Alignment:
    components: np.ndarray  # (n_targets, r)
    patterns: Template

    def warp(self, example: Example) -> np.ndarray:
        values = example.features @ self.components
        return fit_warp(self.patterns, example.place, values, example.site.share, ALIGNMENT_STIFFNESS)


def learn_alignment(examples: list[Example]) -> Alignment:
    """Alternate between averaging the subjects' main patterns and warping each subject to that average."""
    components = _components(examples)
    values, shares = [e.features @ components for e in examples], [e.site.share for e in examples]
    alignment = Alignment(components, average([e.place for e in examples], values, shares, _WIDTH))
    for _ in range(_ROUNDS):
        warps = np.array([alignment.warp(example) for example in examples])
        places = [warped(e.place, warp) for e, warp in zip(examples, warps - warps.mean(axis=0), strict=True)]
        alignment = Alignment(components, average(places, values, shares, _WIDTH))
    return alignment


def _components(examples: list[Example]) -> np.ndarray:
    """The leading principal axes, by subspace iteration from some of the rows themselves."""
    each = max(_ROWS // len(examples), 10)
    rows = np.vstack([e.features[spaced_sample(len(e.features), each)] for e in examples])
    basis = rows[spaced_sample(len(rows), 3 * _COMPONENTS)].T
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return basis @ np.linalg.svd(rows @ basis, full_matrices=False)[2][:_COMPONENTS].T
