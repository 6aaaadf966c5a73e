"""Whether AC-PC landmarks and planned points can belong to the head that a result is in."""

import re
from collections.abc import Sequence

import numpy as np

from neuroparc.data.targets import listing
from neuroparc.errors import InputError, warn
from neuroparc.io.points import Points
from neuroparc.io.result import Result
from neuroparc.method.planning import AcpcFrame, gaps_to_seed

_LANDMARKS = {
    "AC": ("ac", "anteriorcommissure"),
    "PC": ("pc", "posteriorcommissure"),
    "midline": ("midline", "mid", "midsagittal", "ms", "ih", "interhemispheric"),
}
_ACPC_LENGTH_MM = (15, 40)  # adults have about 25
_LOWEST_MIDLINE_MM = 10  # there, a slip of 1 mm moves a point 14 mm from the midline by 1.4 mm
_REVERSED = -0.5  # the cosine of 120 degrees: no head lies so far from what its header says
_THALAMUS = np.array([11, -7, 9])  # roughly its centroid, from the mid-commissural point
_NEAR_MM, _FAR_MM, _ELSEWHERE_MM = 10, 20, 50
_LPS = np.array([-1, -1, 1])
_SAME_SPACE = "Give them in RAS millimetres of the result's image, or first `warp` the result to their image."


def acpc_frame(landmarks: Points, results: Sequence[Result]) -> AcpcFrame:
    """The frame of the points AC, PC and midline, if it fits the results' seeds."""
    ac, pc, midline = (_landmark(landmarks, name) for name in _LANDMARKS)
    source, length = landmarks.source, np.linalg.norm(ac - pc)
    if not _ACPC_LENGTH_MM[0] <= length <= _ACPC_LENGTH_MM[1]:
        raise InputError(
            f"{source}: AC and PC are {length:.1f} mm apart, but a person's are about 25 mm apart. "
            "Check both points, and that they are in millimetres and not in voxels."
        )
    if (height := np.linalg.norm(np.cross(ac - pc, midline - pc)) / length) < _LOWEST_MIDLINE_MM:
        raise InputError(
            f"{source}: the midline point is only {height:.1f} mm from the AC-PC line, too near to fix the midline "
            "plane. Place it between the hemispheres, 30 mm or more above the line."
        )
    frame = AcpcFrame.of_landmarks(ac, pc, midline)
    if frame.forward[1] < _REVERSED:
        raise InputError(
            f"{source}: AC lies behind PC. Either their names are exchanged, or LPS and RAS are mixed up. "
            "Correct the names, or the signs of x and y."
        )
    if frame.up[2] < _REVERSED:
        raise InputError(f"{source}: the midline point lies below the AC-PC line. Place it above both commissures.")
    for result in results:
        _require_seed_fits(frame, result, source)
    return frame


def _landmark(landmarks: Points, wanted: str) -> np.ndarray:
    rows = [row for row, name in enumerate(landmarks.names) if re.sub(r"[\W_]", "", name.lower()) in _LANDMARKS[wanted]]
    if len(rows) != 1:
        raise InputError(
            f"{landmarks.source}: it needs one point called {wanted}, and has {listing(landmarks.names)}. "
            "Name three points AC, PC and midline."
        )
    return landmarks.xyz[rows[0]]


def _require_seed_fits(frame: AcpcFrame, result: Result, source: str) -> None:
    seed, side = result.seed, result.identity["side"]
    centre = frame.coordinates(seed.xyz.mean(axis=0))
    if side and (centre[0] > 0) != (side == "right"):
        raise InputError(
            f"{source}: these landmarks put the {side} seed on the other side of the midline. "
            f"Check the result's side, and that the landmarks are this head's. {_SAME_SPACE}"
        )
    if seed.on_surface:
        return
    if (gap := gaps_to_seed(seed, frame.origin[None])[0]) > _ELSEWHERE_MM:
        raise InputError(f"{source}: the landmarks lie {gap:.0f} mm from the seed, so in another space. {_SAME_SPACE}")
    if np.linalg.norm([abs(centre[0]), *centre[1:]] - _THALAMUS) > _NEAR_MM:
        warn(
            f"{source}: the seed's centre has the AC-PC coordinates ({', '.join(f'{mm:.0f}' for mm in centre)}). "
            f"If it is a whole thalamus, the landmarks are misplaced or in another space. {_SAME_SPACE}"
        )


def require_points_near(points: Points, results: Sequence[Result]) -> None:
    """Refuse points that all lie elsewhere, and warn of single ones that lie far from every seed."""
    gaps, gaps_if_lps = (
        np.min([gaps_to_seed(result.seed, xyz) for result in results], axis=0)
        for xyz in (points.xyz, points.xyz * _LPS)
    )
    nearest = f"{points.source}: the nearest point is {gaps.min():.0f} mm from the seed"
    if gaps.min() > _NEAR_MM and gaps_if_lps.min() < 2:
        raise InputError(
            f"{nearest}, but with the signs of x and y reversed the points reach it, so LPS and RAS seem to be "
            "mixed up. Reverse those signs, or head the table's columns l, p and s."
        )
    if gaps.min() > _ELSEWHERE_MM:
        raise InputError(f"{nearest}, so the points are in another space. {_SAME_SPACE}")
    if far := [name for name, gap in zip(points.names, gaps, strict=True) if gap > _FAR_MM]:
        warn(f"{points.source}: over {_FAR_MM} mm from the seed: {listing(far)}. Check their side and their space.")
