"""Signs that a seed, an atlas and a tractogram are not in one space. No format proves it, so each sign is a flag."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from neuroparc.connectivity.streamlines import Lookup
from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Sites
from neuroparc.io.freesurfer import THALAMI

_SCANNER = 1  # the NIfTI code of a scanner's own space
_WHITE_MATTER = (2, 41)  # FreeSurfer's codes
_THALAMUS_MM3 = (3000, 13000)
_PARTLY_THALAMUS = (0.03, 0.5)  # of a seed: it touches the segmentation's thalamus, but lies mostly outside

_LEAST_TIPS = 200  # with fewer, a share is chance
_WHOLE_CORTEX_MM3, _WHOLE_CORTEX_WIDTHS_MM = 350_000, (110, 150, 85)  # an atlas that outlines the brain is larger
_MARGIN_MM = 4  # beyond that outline; a brain mask is generous, and a diffusion scan distorted
_MOST_OUTSIDE = 0.03  # of the tips; in nine tractograms of six real heads, under 0.01
_MIRROR_GAIN = 1.2  # a mirror image must bring this many times more tips to the seed and the targets
_LEAST_GAIN = 0.04  # and this share of all tips, beyond chance
_MIRROR_KEEPS = 0.7  # and keep this share of the tips in the seed


def seed_misfits(seed: Seed, sites: Sites, values: np.ndarray) -> Iterator[str]:
    """What is unlikely about a seed in an atlas that has these values at these sites."""
    if seed.on_surface or sites.grid is None or sites.surface_sizes:
        return
    grids = (seed.grid, sites.grid)
    spaces_differ = any(grid.code == _SCANNER for grid in grids) and any(grid.in_template for grid in grids)
    if spaces_differ and not seed.grid.matches(sites.grid):
        yield (
            f"By their headers, the atlas is in {sites.grid.space} and the seed in {seed.grid.space}. "
            "Warp the atlas into the seed's space or, if it is there, correct its code (fslorient -setsformcode)."
        )
    # Only in FreeSurfer's numbering is the white matter of both sides many times the size of the thalamus.
    sizes = [
        ((values == white).sum(), (values == grey).sum()) for white, grey in zip(_WHITE_MATTER, THALAMI, strict=True)
    ]
    if all(white > 10 * grey > 0 for white, grey in sizes) and _THALAMUS_MM3[0] < seed.sizes.sum() < _THALAMUS_MM3[1]:
        thalami = sites.ijk[np.isin(values, THALAMI)]
        share = np.mean(Lookup(sites.grid, thalami, np.zeros(len(thalami), int)).at(seed.xyz) == 0)
        if _PARTLY_THALAMUS[0] < share < _PARTLY_THALAMUS[1]:
            yield f"Only {share:.0%} of the seed lies in the atlas's thalamus. Check that the two are registered."


def tractogram_misfits(
    tips: np.ndarray, seed: Seed, sites: Sites, is_target: np.ndarray, own_centre: np.ndarray | None
) -> Iterator[str]:
    """What is unlikely about the (n, 3) end points of streamlines. `own_centre` is that of the tractogram's grid."""
    assert sites.grid is not None
    if len(tips) < _LEAST_TIPS:
        return
    in_seed = Lookup(seed.grid, seed.index, np.zeros(len(seed), int))
    in_target = Lookup(sites.grid, sites.ijk[is_target], np.zeros(is_target.sum(), int))
    centres = [np.zeros(3), sites.grid.centre if own_centre is None else own_centre]
    if mirrored := _mirrored(tips, in_seed, in_target, centres):
        yield mirrored
    elif (share := _share_outside(tips[in_seed.at(tips) < 0], sites.grid, sites.ijk)) > _MOST_OUTSIDE:
        yield (
            f"{share:.0%} of the streamlines' ends lie outside the brain as the atlas outlines it. "
            "Check that the atlas is registered to the diffusion scan, and that tracking kept to a brain mask."
        )


def _mirrored(tips: np.ndarray, in_seed: Lookup, in_target: Lookup, centres: list[np.ndarray]) -> str | None:
    """A wrong voxel order mirrors streamlines about their grid's centre, and LPS taken for RAS about the origin."""

    def shares(points: np.ndarray) -> tuple[float, float]:
        seeded = in_seed.at(points) == 0
        return seeded.mean(), np.mean(seeded | (in_target.at(points) == 0))

    seeded, arrived = shares(tips)
    fits = []
    for centre, signs in product(centres, product((1, -1), repeat=3)):
        seeded_then, arrived_then = shares((tips - centre) * signs + centre)
        if seeded_then >= _MIRROR_KEEPS * seeded:
            fits.append((arrived_then, signs))
    best, signs = max(fits)
    if best < max(_MIRROR_GAIN * arrived, arrived + _LEAST_GAIN + 1 / np.sqrt(len(tips))):
        return None
    axes = " and ".join(axis for axis, sign in zip("xyz", signs, strict=True) if sign < 0)
    return (
        f"The tractogram looks mirrored or misregistered: {arrived:.0%} of its ends lie in the seed or a target, but "
        f"{best:.0%} would if it were flipped in {axes}. Check its voxel order, and overlay it on the atlas."
    )


def _share_outside(tips: np.ndarray, grid: Grid, ijk: np.ndarray) -> float:
    """The share of tips beyond the upper half of an atlas's convex hull; 0 unless the atlas covers the cortex.

    The lower half proves nothing, since many atlases lack the cerebellum and the brainstem.
    """
    xyz = grid.world(ijk[:: max(1, len(ijk) // 20_000)])
    whole = len(ijk) * grid.spacing.prod() > _WHOLE_CORTEX_MM3 and (np.ptp(xyz, axis=0) > _WHOLE_CORTEX_WIDTHS_MM).all()
    if not whole or len(tips) < _LEAST_TIPS:
        return 0
    upwards = np.array([step for step in product(range(-3, 4), range(-3, 4), range(4)) if np.abs(step).max() == 3])
    upwards = upwards / np.linalg.norm(upwards, axis=1, keepdims=True)
    return (tips @ upwards.T > (xyz @ upwards.T).max(axis=0) + _MARGIN_MM).any(axis=1).mean()
