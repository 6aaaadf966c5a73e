"""The largest inputs that are read. Each is well above real use, and is checked before the memory is asked for."""

from neuroparc.errors import InputError

# What is counted -> how many. docs/inputs.md lists the same.
LIMITS = {
    "voxels in one volume": 2**30,  # a head at 0.25 mm has 460 million
    "bytes of image data": 2**38,  # a whole 91,282 x 91,282 dconn has 33 billion
    "seed voxels": 10**6,  # a thalamus at 0.5 mm has 70,000
    "targets": 4 * 10**6,  # every voxel of a brain at 1 mm is 1.8 million
    "values in one scan": 2**30,  # 4 GiB of float32; only non-zero values count in a dense profile
    "bytes of text": 2**26,  # tables, lists and sidecars
    "bytes of CIFTI header": 2**28,
    "bytes in a model": 2**32,
}


class TooLarge(InputError):
    """An input is past one of the limits."""


def require_within(name: object, count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise TooLarge(
            f"{name}: {count:,} {what} is more than the limit of {LIMITS[what]:,}. "
            "Check that this is the right file and is not damaged; if so, crop or split it."
        )
