"""What a user adds to a scan, an atlas or known labels, against what the model expects without it.

Every map here is (n_voxels, n_classes), in the order of `names`, with the background first if there is one.
"""

from collections.abc import Sequence

import numpy as np

from neuroparc.checks.sketch import unit
from neuroparc.data.geometry import Seed
from neuroparc.data.targets import listing
from neuroparc.errors import InputError

BACKGROUND = "the background"
_MOST_OF_SEED = 0.5  # a structure expected to take under half of this share cannot take more than this
_BETTER_MATCH = 0.3  # in correlation, by which a map must prefer another label's place to be called misplaced
_CLEAR_MATCH = 0.5  # and the correlation that it must reach there
_MOST_SHIFT = 0.25  # in seed radii: about 3 mm in a thalamus, where sound atlases were within 1.5 mm
_MOST_UNCOVERED = 0.2  # of the seed
_LEAST_STRENGTH = 0.5  # of the training labels' probability where they lie; the real Vim atlas has over 2
_FADED = 0.2  # of an atlas's peak; at its own outline a blurred atlas has about 0.5
_WHOLE_SEED = 0.9  # labels that take this share of the seed should cover it
_UNLIKELY_ODDS = 0.12  # of a known label against the model's own, under which it contradicts the model
_FEW_CORRECTIONS = 12  # voxels that may contradict the model, unless they do so for several labels, or flatly
_FLATLY = 0.25  # of those odds; hardly any true label is this unlikely


def misplaced(maps: np.ndarray, expected: np.ndarray, judged: np.ndarray) -> dict[int, int]:
    """Each `judged` column of `maps` that clearly lies where another is expected, with that other."""
    alike = unit(maps - maps.mean(axis=0)).T @ unit(expected - expected.mean(axis=0))
    best = alike.max(axis=1)
    wrong = judged & (best > _CLEAR_MATCH) & (best - np.diag(alike) > _BETTER_MATCH)
    # One zone may well spread into its neighbour's place. A wrong order also puts another in the place that it left.
    partner = {int(k): int(alike[k].argmax()) for k in np.flatnonzero(wrong)}
    return {k: other for k, other in partner.items() if other in partner or k in partner.values()}


def require_atlas(supplied: np.ndarray, expected: np.ndarray, names: Sequence[str], source: str) -> None:
    """Refuse an atlas that is a mask, or whose volumes are out of order."""
    is_label = np.array(names) != BACKGROUND
    share, usual = supplied.mean(axis=0), expected.mean(axis=0)
    swollen = is_label & (np.mean(supplied > 0.9, axis=0) > _MOST_OF_SEED) & (usual < _MOST_OF_SEED / 2)
    if swollen.any() or np.ptp(supplied, axis=0).max() < 1e-3:
        k = int(np.argmax((share - usual) * is_label))
        raise InputError(
            f"{source}: it gives {names[k]} {share[k]:.0%} of the seed, where about {usual[k]:.0%} is expected, so it "
            "looks like a mask of the seed. Give each structure's own probability map."
        )
    if wrong := misplaced(supplied, expected, is_label):
        places = listing(f"that of {names[k]} lies where {names[other]} is expected" for k, other in wrong.items())
        raise InputError(
            f"{source}: its volumes are out of order, or it is mirrored or far out of place: {places}. "
            "Give one volume for each label, in ascending order of their values."
        )


def check_atlas(
    supplied: np.ndarray, total: np.ndarray, expected: np.ndarray, seed: Seed, names: Sequence[str], source: str
) -> tuple[str, ...]:
    """Refuse an atlas that cannot be right, and give the reasons to flag one that is badly registered.

    `total` is (n_voxels,), the sum of the atlas's volumes as they were given, which fades where the atlas ends.
    """
    is_label = np.array(names) != BACKGROUND
    fix = "Check its registration to this scan, and its side."
    uncovered, usual = np.mean(total < _FADED * min(total.max(), 1)), expected[:, is_label].sum(axis=1)
    if usual.mean() > _WHOLE_SEED and uncovered > _MOST_UNCOVERED:
        return (f"The supplied atlas leaves out {uncovered:.0%} of the seed. {fix}",)
    require_atlas(supplied, expected, names, source)
    shift = atlas_shift(supplied[:, is_label], expected[:, is_label], seed)
    if shift > _MOST_SHIFT * np.sqrt(seed.xyz.var(axis=0).sum()):
        return (f"The supplied atlas lies {shift:.1f} mm from where the training labels put its structures. {fix}",)
    # An atlas that has slid out of the seed leaves only its skirt there, whose centre need not have moved.
    if (strength := total @ usual / (usual @ usual)) < _LEAST_STRENGTH:
        return (
            f"Where the training labels lie, the supplied atlas has only {strength:.0%} of their probability. {fix}",
        )
    return ()


def atlas_shift(supplied: np.ndarray, expected: np.ndarray, seed: Seed) -> float:
    """The length in millimetres of the structures' mean displacement.

    Differences between people point every way and cancel, whereas a bad registration moves all structures alike.
    """

    def centres(maps: np.ndarray) -> np.ndarray:
        cores = np.maximum(maps - maps.min(axis=0), 1e-6) ** 2  # squared, so that a broad, faint skirt counts little
        return cores.T @ seed.xyz / cores.sum(axis=0)[:, None]

    shift = np.average(centres(supplied) - centres(expected), axis=0, weights=expected.sum(axis=0))
    return float(np.linalg.norm(shift))


def check_known(
    rows: np.ndarray, classes: np.ndarray, probabilities: np.ndarray, names: Sequence[str], source: str
) -> tuple[str, ...]:
    """Refuse known labels that are a mask of the seed, and give the reasons to flag ones that are numbered otherwise.

    A correction disagrees with the model, but mostly where the model was unsure. Other numbering contradicts it
    where it is sure.
    """
    usual, counts = probabilities.mean(axis=0), np.bincount(classes, minlength=len(names))
    k = int(counts.argmax())
    if counts[k] == len(rows) and counts[k] / len(probabilities) > max(0.8, 1.5 * usual[k]):
        raise InputError(
            f"{source}: it marks {counts[k] / len(probabilities):.0%} of the seed as {names[k]}, so it looks like a "
            "mask of the seed. Give each known voxel its label's value, and the others 0."
        )
    odds = probabilities[rows, classes] / probabilities[rows].max(axis=1)
    least = np.minimum(_UNLIKELY_ODDS, usual[classes])  # a small structure is unlikely almost everywhere
    against, flatly = odds < least, odds < _FLATLY * least
    contradicted = np.bincount(classes[against], minlength=len(names))
    many = against.sum() > _FEW_CORRECTIONS or (np.count_nonzero(contradicted) > 2 and against.mean() > 0.8)
    mostly = (many and against.mean() > 0.5) or flatly.sum() >= max(3, len(rows) / 2)
    if mostly or np.sum(odds < 1) > 0.7 * len(probabilities):
        suspects = np.flatnonzero(contradicted)
    else:
        suspects = np.flatnonzero((contradicted > 0.7 * counts) & (contradicted > _FEW_CORRECTIONS))
    if not len(suspects):
        return ()
    places = listing(
        f"{names[k]} in {names[probabilities[rows[classes == k]].sum(axis=0).argmax()]}" for k in suspects.tolist()
    )
    return (
        f"{against.sum()} of the {len(rows)} known voxels have a label that the model finds very unlikely there "
        f"({places}). Check that they use the model's label values, and are not a binary mask or another atlas's.",
    )
