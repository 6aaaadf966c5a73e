"""How much of a result comes from the scan, and how much only repeats the atlas."""

import numpy as np

from neuroparc.data.results import Verdict
from neuroparc.numerics.without_scipy import log_softmax

_NO_EFFECT, _LITTLE_EFFECT = 0.001, 0.02  # sound scans give 0.01 to 0.03 for the Vim, and 0.04 to 0.3 for zones


def check_scan_share(log_p: np.ndarray, atlases: list[np.ndarray], supplied: bool) -> Verdict:
    """Judge (n, K) log probabilities against the (n, K) probabilities of each atlas that went into them.

    The measure is, of the information in the map beyond the labels' overall sizes, the part that the atlases lack.
    Making an atlas sharper or a label more frequent needs no scan, so the atlases are first recalibrated to the map.
    Repeating an atlas that was `supplied` for this very person may be the best answer, so that is only a caveat.
    """
    p = np.exp(log_p)
    candidates = [np.log(atlases[0]), _recalibrated(log_p, atlases)]
    from_scan, log_atlas = min(((np.sum(p * (log_p - log_q)), log_q) for log_q in candidates), key=lambda pair: pair[0])
    atlas = np.exp(log_atlas)
    from_atlas = np.sum(atlas * (log_atlas - np.log(atlas.mean(axis=0))))
    share = float(max(from_scan, 0) / max(from_scan + from_atlas, 1e-12))
    measures = {"scan_share": round(share, 4)}
    if share < _NO_EFFECT and not supplied:
        reason = "The scan has practically no effect on the result, which repeats the atlas."
        return Verdict((reason,), measures=measures)
    caveats = ("The scan has little effect on the result, which mostly repeats the atlas.",)
    return Verdict(measures=measures, caveats=caveats if share < _LITTLE_EFFECT else ())


def _recalibrated(log_p: np.ndarray, atlases: list[np.ndarray]) -> np.ndarray:
    """The atlases' powers and the classes' offsets that come nearest to `log_p`, by least squares weighted with p."""
    p, n = np.exp(log_p), len(atlases)
    terms = np.stack([*map(np.log, atlases), log_p])
    terms -= np.sum(p * terms, axis=2, keepdims=True)  # a voxel's probabilities ignore a constant
    weighted = p * terms
    products, with_offsets = np.tensordot(weighted, terms, ((1, 2), (1, 2))), weighted.sum(axis=1)
    normal = np.block([[products[:n, :n], with_offsets[:n]], [with_offsets[:n].T, np.diag(p.sum(axis=0)) - p.T @ p]])
    weights = np.linalg.lstsq(normal, np.concatenate([products[n, :n], with_offsets[n]]), rcond=1e-6)[0]
    return log_softmax(np.tensordot(weights[:n], terms[:n], 1) + weights[n:])
