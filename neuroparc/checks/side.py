"""Which hemisphere a scan is of, where that can be known, and the refusal of the other one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from neuroparc.checks.scan import majority_side, side_in_template, side_of_midline, target_sides
from neuroparc.checks.sketch import unit
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import OTHER_SIDE, Side, side_of_name
from neuroparc.errors import InputError

CLEAR_SLANT = 0.15  # a correlation of x with y or z; a thalamus has about 0.5, and a turned head changes it by 0.1

_CUES = {
    "structure": "its CIFTI structure",
    "position": "its seed's position in template space",
    "names": "its targets' names",
}


class WrongSide(InputError):
    """A scan is of the other hemisphere than a model's."""

    evidence = ""  # how that is known


def side_of(profiles: Profiles, crossed: bool = False) -> Side | None:
    """The scan's hemisphere, from its CIFTI structure, else its position in a template, else its targets' names.

    `crossed` says that the targets are in the other hemisphere than the seed.
    """
    sides = (OTHER_SIDE[side] if crossed and cue == "names" else side for cue, side in _cues(profiles).items())
    return next(sides, None)


def _cues(profiles: Profiles) -> dict[str, Side]:
    seed = profiles.seed
    cues = {
        "structure": side_of_name(seed.structure or ""),
        "position": side_in_template(seed),
        "names": majority_side(target_sides(profiles.targets)),
    }
    return {cue: side for cue, side in cues.items() if side}


def _slant(seed: Seed) -> np.ndarray:
    """The correlations of x with y and z over the seed. A mirror negates them; a translation keeps them."""
    columns = unit(seed.xyz - seed.xyz.mean(axis=0))
    return columns[:, 0] @ columns[:, 1:]


def mirrors(seed: Seed, others: Sequence[Seed]) -> bool:
    """Whether a seed is shaped like the mirror image of the others."""
    usual = np.mean([_slant(other) for other in others], axis=0)
    return bool(_slant(seed) @ usual < -CLEAR_SLANT * np.linalg.norm(usual))


@dataclass(frozen=True, eq=False)
class Hemisphere:
    """What the training scans showed of their side. An empty string is "unknown"."""

    side: str
    cues: dict[str, str]  # cue -> the side that it gave in training
    midline: str  # the side of x = 0 on which every seed lay, whatever its space
    slant: np.ndarray  # (2,) the direction in which every seed slanted; zero if they did not

    @classmethod
    def of(cls, scans: Sequence[Profiles], side: str | None) -> Hemisphere:
        cues: dict[str, str] = {}
        for scan in scans:
            for cue, found in _cues(scan).items():
                expected = cues.setdefault(cue, found if cue == "names" else side or found)
                if found != expected:
                    raise InputError(
                        f"{scan.source}: by {_CUES[cue]} it is of the {found} hemisphere, but the model is being "
                        f"trained for the {expected}. Correct the cohort's side column, and choose one with --side."
                    )
        midlines = {side_of_midline(scan.seed) or "" for scan in scans}
        slants = np.array([_slant(scan.seed) for scan in scans])
        direction = slants.mean(axis=0) / max(float(np.linalg.norm(slants.mean(axis=0))), 1e-9)
        return cls(
            side or next((cues[cue] for cue in _CUES if cue in cues), ""),
            cues,
            midlines.pop() if len(midlines) == 1 else "",
            direction * ((slants @ direction).min() >= CLEAR_SLANT),
        )

    @property
    def crossed(self) -> bool:
        """Whether the targets were named for the other hemisphere than the seed's."""
        return self.cues.get("names", self.side) != self.side

    def require(self, profiles: Profiles, *, mirrored_profiles: bool = False) -> None:
        """Refuse the other hemisphere. Call it before matching targets too, since that replaces their names.

        Outside a template space position proves nothing, so the seed must also be shaped like a mirror image.
        """
        for cue, found in _cues(profiles).items():
            if self.cues.get(cue, self.side) not in ("", found):
                self._refuse(profiles, _CUES[cue], self.side or self.cues[cue])
        if _slant(profiles.seed) @ self.slant <= -CLEAR_SLANT:
            x = profiles.seed.xyz[:, 0].mean()
            if self.midline == ("left" if x > 0 else "right"):
                self._refuse(profiles, "its seed's mirrored position and shape", self.side or self.midline)
            if mirrored_profiles and (self.side or self.midline):
                self._refuse(profiles, "its seed's mirrored shape and connections", self.side or self.midline)

    @staticmethod
    def _refuse(profiles: Profiles, evidence: str, trained: str) -> NoReturn:
        other = OTHER_SIDE[trained]
        error = WrongSide(
            f"{profiles.source}: by {evidence} this is the {other} hemisphere, but the model is for the {trained}. "
            f"Use a model trained with --side {other}. If it is the {trained} hemisphere, check the files' orientation."
        )
        error.evidence = evidence
        raise error
