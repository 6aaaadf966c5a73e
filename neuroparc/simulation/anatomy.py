"""A schematic thalamus, its cortical targets and its surroundings, at roughly their MNI positions."""

from collections.abc import Callable

import numpy as np

from neuroparc.data.geometry import Grid, Seed
from neuroparc.data.profiles import Targets
from neuroparc.numerics.smoothing import convolve_box, gaussian_matrix

# Everything is described on the left, in millimetres; the right is its mirror image.
CENTRE = np.array([-11.5, -16.5, 7.0])
SEMI_AXES = np.array([10.0, 18.5, 10.5])  # about 8,000 cubic millimetres
TILT = np.radians(22)  # the front end points towards the midline
TAPER = 0.22  # and is the narrow end of the egg
_FIELD_OF_VIEW = np.array([[-34.0, -48.0, -12.0], [6.0, 12.0, 26.0]])

# Zone -> where it lies in the egg (medial, front, top; the surface is at 1), from front to back.
ZONES = {
    "prefrontal": (0.32, 0.55, 0.12),
    "premotor": (-0.45, 0.47, 0.05),
    "motor": (-0.52, 0.12, -0.02),
    "sensory": (-0.45, -0.2, -0.25),
    "parietal": (-0.28, -0.55, 0.22),
    "occipitotemporal": (0.40, -0.58, -0.05),
}
# Zone -> Desikan region -> the two ends of a line through it.
_CORTEX = {
    "prefrontal": {
        "superiorfrontal": ((-10, 58, 20), (-14, 25, 52)),
        "rostralmiddlefrontal": ((-28, 55, 5), (-38, 32, 32)),
        "lateralorbitofrontal": ((-18, 48, -16), (-32, 22, -14)),
    },
    "premotor": {
        "caudalmiddlefrontal": ((-28, 4, 58), (-42, 16, 38)),
        "parsopercularis": ((-48, 12, 24), (-50, 16, 4)),
    },
    "motor": {"precentral": ((-18, -20, 70), (-56, 0, 20)), "paracentral": ((-7, -20, 52), (-7, -36, 68))},
    "sensory": {"postcentral": ((-18, -38, 70), (-60, -14, 20))},
    "parietal": {
        "superiorparietal": ((-26, -48, 62), (-20, -76, 42)),
        "supramarginal": ((-48, -40, 46), (-58, -36, 24)),
        "precuneus": ((-8, -50, 56), (-9, -62, 26)),
    },
    "occipitotemporal": {
        "middletemporal": ((-56, -8, -22), (-58, -52, 0)),
        "lateraloccipital": ((-42, -78, -4), (-20, -96, 8)),
        "lingual": ((-18, -54, -4), (-10, -84, -10)),
    },
}
# Centre, semi-axes and T1 intensity (white matter is 1): lateral and third ventricle, caudate, putamen.
_SURROUNDINGS = (
    ((-9, -8, 22), (6, 30, 5), 0.15),
    ((0, -14, 2), (1.8, 14, 9), 0.15),
    ((-13, 12, 11), (5, 10, 9), 0.62),
    ((-28, 0, 2), (5, 16, 10), 0.66),
)
_THALAMUS_INTENSITY = 0.76
_WAVES = 24  # enough for a sum of waves to look Gaussian


def mirror(side: str) -> np.ndarray:
    """What to multiply positions by, to go between the left and this side."""
    return np.array([1.0 if side == "left" else -1.0, 1.0, 1.0])


def field_of_view(voxel_size: float, side: str) -> Grid:
    """A box around one thalamus, the same for every subject."""
    low, high = np.sort(_FIELD_OF_VIEW * mirror(side), axis=0)
    return _box(low, high, voxel_size)


def random_field(rng: np.random.Generator, m: int, length: float) -> Callable[[np.ndarray], np.ndarray]:
    """m smooth functions of (n, 3) position, of unit variance and correlation exp(-d^2 / 2 length^2).

    Sums of random waves, so that a subject is the same at every voxel size.
    """
    frequencies, phases = rng.normal(size=(3, _WAVES)) / length, rng.uniform(0, 2 * np.pi, _WAVES)
    weights = rng.normal(size=(_WAVES, m)) * np.sqrt(2 / _WAVES)
    return lambda xyz: np.cos(xyz @ frequencies + phases) @ weights


def random_thalamus(rng: np.random.Generator, grid: Grid, side: str) -> tuple[Seed, Callable[[np.ndarray], np.ndarray]]:
    """One person's seed, and the map from world positions to those in their egg, whose surface is at radius 1."""
    centre, tilt = CENTRE + rng.normal(0, [0.5, 1.2, 0.8]), TILT + np.radians(rng.normal(0, 3))
    axes = SEMI_AXES * np.exp(rng.normal(0, 0.025) + rng.normal(0, 0.035, 3))
    turn = np.array([[np.cos(tilt), np.sin(tilt), 0], [-np.sin(tilt), np.cos(tilt), 0], [0, 0, 1]])
    bumps = random_field(rng, 3, 9.0)

    def in_egg(xyz: np.ndarray) -> np.ndarray:
        left = xyz * mirror(side)
        u = (left - centre + 0.7 * bumps(left)) @ turn / axes
        u[:, ::2] /= 1 - TAPER * np.clip(u[:, 1:2], -1, 1)
        return u

    ijk = np.indices(grid.shape).reshape(3, -1).T
    xyz = grid.world(ijk)
    beside_ventricle = xyz[:, 0] * mirror(side)[0] < -1
    return Seed.of_voxels(grid, ijk[beside_ventricle & (np.linalg.norm(in_egg(xyz), axis=1) < 1)]), in_egg


def cortical_targets(n: int, side: str) -> Targets:
    """n targets shared evenly among the zones, each a numbered part of a Desikan region."""
    names, zones, centres = [], [], []
    for z, (zone, regions) in enumerate(_CORTEX.items()):
        in_zone = len(range(z, n, len(_CORTEX)))
        for r, (region, (start, end)) in enumerate(regions.items()):
            parts = len(range(r, in_zone, len(regions)))
            for part in range(parts):
                names.append(f"{region}_{part + 1}")
                zones.append(zone)
                centres.append(np.add(start, (part + 0.5) / parts * np.subtract(end, start)))
    return Targets(tuple(names), ordered=True, zones=tuple(zones), xyz=np.round(centres, 1) * mirror(side))


def anatomy_image(seed: Seed) -> tuple[Grid, np.ndarray]:
    """A schematic T1 image around the seed and its mirror image, to draw results on."""
    grid = _box(np.array([-42.0, -54.0, -18.0]), np.array([42.0, 27.0, 36.0]), 1.5)
    xyz = grid.world(np.indices(grid.shape).reshape(3, -1).T)
    xyz[:, 0] = -np.abs(xyz[:, 0])
    image = np.ones(len(xyz), np.float32)
    for centre, axes, intensity in _SURROUNDINGS:
        image[np.linalg.norm((xyz - centre) / axes, axis=1) < 1] = intensity
    side = "left" if seed.xyz[:, 0].mean() < 0 else "right"
    image[seed.rows_at(xyz * mirror(side)) >= 0] = _THALAMUS_INTENSITY
    kernels = [gaussian_matrix(np.arange(n), np.arange(n), 0.8) for n in grid.shape]
    blurred = convolve_box(image.reshape(*grid.shape, 1), [k / k.sum(axis=1, keepdims=True) for k in kernels])
    return grid, np.round(200 * blurred[..., 0]).astype(np.uint8)


def _box(low: np.ndarray, high: np.ndarray, voxel_size: float) -> Grid:
    affine = np.diag([voxel_size, voxel_size, voxel_size, 1.0])
    affine[:3, 3] = low
    return Grid(tuple(int(n) + 1 for n in (high - low) / voxel_size), affine, code=2)
