"""Left and right, as options, tables and names spell them."""

import re
from typing import Literal

from neuroparc.errors import InputError

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")
SPELLINGS: dict[str, Side] = {"left": "left", "lh": "left", "l": "left", "right": "right", "rh": "right", "r": "right"}
OTHER_SIDE: dict[str, Side] = {"left": "right", "right": "left"}
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_DESTRIEUX = re.compile(r"(?:seeds_to_)?1([12])1[0-7]\d(?!\d)")  # FreeSurfer's codes, 11100-11175 and 12100-12175
_SIDE_WORD = re.compile(
    r"(?<![A-Za-z])(?i:left|right|lh|rh)(?![A-Za-z])"  # ctx-lh-insula
    r"|(?<![^\W_])[lrLR](?![^\W_])"  # L_V1, but not a24r
    r"|(?:Left|Right)(?![a-z])|(?<![A-Za-z])(?:left|right)(?=[A-Z])"  # ThalamusLeft, leftM1
)
_CORTICAL_CODE = re.compile(r"^(1?)([12])(0[0-3]\d|1[0-7]\d)(?!\d)")  # FreeSurfer's: 1024 and 2024, 11129 and 12129
_OPPOSITES = {"left": "right", "right": "left", "lh": "rh", "rh": "lh", "l": "r", "r": "l"}


def require_side(side: str | None) -> None:
    if side not in (None, *SIDES):
        raise InputError(f"The side is {side!r}. Give left or right.")


def side_of_name(text: str) -> Side | None:
    """The side in a name such as ctx-lh-insula, L_V1, 7Networks_RH_Vis_1, ThalamusLeft or 11101; None if unclear."""
    if code := _DESTRIEUX.match(text):
        return "left" if code[1] == "1" else "right"
    sides = {SPELLINGS[word.lower()] for word in _WORDS.findall(text) if len(word) > 1 and word.lower() in SPELLINGS}
    if not sides:  # a lone letter counts only when set apart: area 7PL and a24r have no side
        sides = {SPELLINGS[word] for word in re.split(r"[\W_]+", text.lower()) if word in SPELLINGS}
    return sides.pop() if len(sides) == 1 else None


def mirrored_name(text: str) -> str:
    """The name of the same region in the other hemisphere. A name without a side stays as it is."""

    def opposite(word: re.Match[str]) -> str:
        other = _OPPOSITES[word[0].lower()]
        return other if word[0].islower() else other.upper() if word[0].isupper() else other.title()

    return _CORTICAL_CODE.sub(lambda code: f"{code[1]}{3 - int(code[2])}{code[3]}", _SIDE_WORD.sub(opposite, text))
