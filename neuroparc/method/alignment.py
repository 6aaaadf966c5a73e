"""Bring the training subjects' profiles into register, so that their labels make a sharper atlas."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from neuroparc.atlas.template import Template, average, fit_warp, warped
from neuroparc.method.examples import Example
from neuroparc.settings import ALIGNMENT_ROUNDS, PATTERN_WIDTH, PATTERNS, Settings


def learn_alignment(examples: list[Example], settings: Settings) -> tuple[np.ndarray, Template, list[np.ndarray]]:
    """Alternate between averaging the scans' main patterns and warping each scan to that average.

    Returns the (n_targets, r) principal components, the average, and where the warp puts each scan's voxels.
    """
    features = np.vstack([example.features[::3] for example in examples])
    components = randomized_svd(features, min(PATTERNS, *features.shape), n_iter=3, random_state=0)[2].T
    patterns, weights = [e.features @ components for e in examples], [e.weight for e in examples]
    warps = np.zeros((len(examples), 10, 3))
    for _ in range(ALIGNMENT_ROUNDS + 1):
        places = [warped(e.row_places, warp) for e, warp in zip(examples, warps - warps.mean(axis=0), strict=True)]
        mean = average(places, patterns, PATTERN_WIDTH, settings, weights).rounded()
        warps = np.array(
            [
                fit_warp(mean, e.row_places, own, e.weight, settings.alignment_stiffness, settings)
                for e, own in zip(examples, patterns, strict=True)
            ]
        )
    return components, mean, [warped(e.position.place, warp) for e, warp in zip(examples, warps, strict=True)]
