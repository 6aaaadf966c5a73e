"""Whether a scan holds any evidence, and the kind of values that a model reads."""

import numpy as np

from neuroparc.data.profiles import Profiles
from neuroparc.errors import InputError

MIN_SEED = 20  # voxels
LEAST_EVIDENCE = 0.05  # the share of the seed that must hold streamlines


def require_evidence(profiles: Profiles) -> np.ndarray:
    """Refuse a scan that says nothing, or give the number of targets that each voxel reaches."""
    values, what = profiles.values, "signal" if profiles.signed else "streamlines"
    reached = (values != 0).sum(axis=1)
    if not reached.any():
        cause = "every value inside the seed is zero"
    elif np.mean(reached > 0) < LEAST_EVIDENCE:
        cause = f"only {np.count_nonzero(reached)} of the seed's {len(reached)} voxels have any {what}"
    elif (values.max(axis=0) - values.min(axis=0)).max() <= 1e-6 * abs(values[[0]]).max():
        cause = "every voxel of the seed has the same profile"
    else:
        return reached
    raise InputError(
        f"{profiles.source}: {cause}, so it holds no evidence and a result would only repeat the atlas. "
        "Check that the run which made it finished, and that it used this seed and these targets."
    )


def require_usable(profiles: Profiles, signed: bool, method: str | None) -> None:
    """Refuse a seed too small to have a shape, and values of another kind than a model's."""
    if len(profiles.seed) < MIN_SEED:
        raise InputError(
            f"{profiles.source}: its seed has {len(profiles.seed)} voxels, and at least {MIN_SEED} are needed. "
            "Check the seed mask."
        )
    if profiles.signed != signed:
        kinds = {True: "signed values, such as correlations", False: "counts, which are never negative"}
        raise InputError(
            f"{profiles.source}: it holds {kinds[profiles.signed]}, but the training scans hold {kinds[signed]}. "
            "Make all profiles the same way, and resample counts with linear interpolation."
        )
    if method and profiles.method and profiles.method not in method.split(" or "):
        raise InputError(
            f"{profiles.source}: it was made by {profiles.method}, but the training scans by {method}. "
            "Make all profiles the same way."
        )
