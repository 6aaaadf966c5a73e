"""Which zone each target is in, however its name is spelled."""

import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from neuroparc.data.labels import Label, label_table
from neuroparc.data.sides import side_of_name
from neuroparc.data.targets import listing, plain_name
from neuroparc.errors import InputError

LATERALITIES = ("ipsilateral", "contralateral", "both")
# Words that say where a name came from, not which region it is: ctx_lh_, L_V1_ROI, 7Networks_LH_.
_FILLER_WORDS = {"lh", "rh", "l", "r", "left", "right", "ctx", "roi", "label", "7networks", "17networks"}


@dataclass(frozen=True, eq=False)
class ZoneRow:
    name: str  # * stands for any text
    zone: str  # "" for a known target that is in no zone
    color: str = ""
    codes: dict[int, str] = field(default_factory=dict)  # its value in a segmentation -> that value's side
    laterality: str = "both"  # the hemispheres in which it counts, seen from the seed: one of `LATERALITIES`
    optional: bool = False  # some versions of the atlas lack it


@dataclass(frozen=True, eq=False)
class ZoneTable:
    name: str
    rows: tuple[ZoneRow, ...]
    shipped: bool = False  # one of ours, in atlases/
    meeting: str = ""  # if set, the table has two zones, and this names the one structure where they meet

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        """The zones, numbered in the order in which the table first names them."""
        colors: dict[str, str] = {}
        for row in self.rows:
            colors[row.zone] = colors.get(row.zone) or row.color
        named = tuple(Label(i + 1, zone, colors[zone]) for i, zone in enumerate(filter(None, colors)))
        return label_table(range(len(named) + 1), named)

    @property
    def crossed(self) -> bool:
        """Whether the zones are meant to be in the other hemisphere, as for a seed in the cerebellum."""
        return all(row.laterality == "contralateral" for row in self.rows if row.zone)

    @cached_property
    def _index(self) -> dict[str | int, list[ZoneRow]]:
        index: dict[str | int, list[ZoneRow]] = {}
        for row in self.rows:
            keys: list[str | int] = [f"={plain_name(row.name).casefold()}", "_".join(_words(row.name)), *row.codes]
            for key in keys:
                index.setdefault(key, []).append(row)
        return index

    @cached_property
    def _patterns(self) -> list[tuple[str, ZoneRow]]:
        return [("_".join(_words(row.name)), row) for row in self.rows if "*" in row.name]

    def find(self, target: str) -> tuple[ZoneRow | None, str | None]:
        """A target's row, or None if none fits; and if the target is named by a code, that code's side.

        In any letter case, the name is tried whole, then without punctuation and side, then without a closing number
        (precentral_2). Failing that, it may open with a code (11129_1).
        """
        words = _words(target)
        keys = ["_".join(words), *(["_".join(words[:-1])] if len(words) > 1 and words[-1].isdigit() else [])]
        code = int(words[0]) if words and re.fullmatch(r"[0-9]{1,9}", words[0]) else -1
        # Area 4 is a name, but a bare 4 is some atlas's fourth value, and atlases number their regions differently.
        by_name = not (self.shipped and re.fullmatch(r"(label[-_]?)?[\d_-]+", target))
        found = [self._index.get(key) for key in (f"={target.casefold()}", *keys)] if by_name else []
        found += [self._index.get(code)]
        found += [[row] for pattern, row in self._patterns if any(fnmatchcase(key, pattern) for key in keys)]
        if not (rows := next(filter(None, found), None)):
            return None, None
        if len(zones := {row.zone or "no zone" for row in rows}) > 1:
            raise InputError(
                f"{self.name}: the target {target} fits rows in {listing(sorted(zones))}. "
                "Keep one row for it, with the name spelled as in the profiles."
            )
        own = next((row for row in rows if side_of_name(row.name) == side_of_name(target)), rows[0])
        return own, own.codes.get(code)


def _words(name: str) -> list[str]:
    """FreeSurfer 6 writes G&S_cingul where other releases write G_and_S_cingul."""
    words = re.findall(r"(?:[^\W_]|\*)+", plain_name(name).casefold().replace("&", " and "))
    return [word for word in words if word not in _FILLER_WORDS] or words
