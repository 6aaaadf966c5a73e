"""Whether a segmentation's labels are laid out like a brain, and where its midplane is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neuroparc.data.sides import SIDES
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.freesurfer import Segmentation, regions

_MOST_UNKNOWN = 0.08
_WHOLE_BRAIN = "Give a whole brain with Desikan, DKT or Destrieux codes, such as FreeSurfer's aparc+aseg.mgz."


@dataclass(frozen=True, eq=False)
class Layout:
    """The plane between the hemispheres, in the segmentation's world."""

    middle: np.ndarray  # (3,) a point on it
    rightward: np.ndarray  # (3,) its unit normal
    flags: tuple[str, ...] = ()  # not empty for less than a whole brain, whose plane is then a guess


def layout_of(segmentation: Segmentation) -> Layout:
    """Refuses a mirrored brain, and labels that are not FreeSurfer's."""
    name = segmentation.name
    zones = sorted({region.zone for region in regions().values()} - {""})
    centres = {(side, zone): segmentation.centre(side=side, zone=zone) for side in SIDES for zone in zones}
    found = {key: centre for key, centre in centres.items() if centre is not None}
    if not found:
        raise InputError(f"{name}: it has none of FreeSurfer's cortical regions. {_WHOLE_BRAIN}")
    if (share := segmentation.unknown_share) > _MOST_UNKNOWN:
        raise InputError(f"{name}: {share:.0%} of its voxels have codes of another atlas, or of none. {_WHOLE_BRAIN}")
    if segmentation.centre(tissue="white") is None:
        raise InputError(f"{name}: it has no white matter for streamlines to run in. {_WHOLE_BRAIN}")
    left, right = (segmentation.centre(side=side) for side in SIDES)
    if left is None or right is None:
        return Layout(np.mean(list(found.values()), axis=0), np.eye(3)[0], ("The segmentation has one side only.",))
    width, flags = np.linalg.norm(right - left), tuple[str, ...]()
    if absent := [" ".join(key) for key in centres if key not in found]:
        flags, rightward = (f"The segmentation has no {listing(absent)} cortex.",), np.eye(3)[0]
    else:  # the labels say which way is forward and up, however the head lay
        forward = np.mean([found[side, "prefrontal"] - found[side, "occipital"] for side in SIDES], axis=0)
        upward = np.mean([found[side, "motor"] - found[side, "temporal"] for side in SIDES], axis=0)
        rightward = np.cross(forward, upward)
        askew = abs((right - left) @ rightward) <= 0.8 * width * np.linalg.norm(rightward)
        if askew or not (20 < width < 150 and 40 < np.linalg.norm(forward) < 220):
            raise InputError(
                f"{name}: read as FreeSurfer's codes, its labels do not have the size and layout of a human brain. "
                "Give a segmentation such as aparc+aseg.mgz, and check the voxel size in its header."
            )
    if (right - left) @ rightward <= 0:
        raise InputError(
            f"{name}: it is mirrored, with the left hemisphere's labels on the right. An axis was flipped without its "
            "header, or the sides' codes were exchanged. Give the file as the segmentation program wrote it."
        )
    return Layout((left + right) / 2, rightward if flags else (right - left) / width, flags)
