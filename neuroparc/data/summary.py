"""A result as a few lines of text."""

import math
from collections.abc import Iterable, Iterator, Sequence

from neuroparc.data.results import Structure, Verdict


def summary_text(structures: tuple[Structure, ...], quality: Verdict, on_surface: bool) -> str:
    """A table of the structures, and then the verdict."""
    size = "area mm2" if on_surface else "volume mm3"
    header = ("label", "name", size, "90% interval", "centroid, RAS mm", "90% radius mm", "from atlas mm", "")
    lines = table_lines(header, map(_cells, structures))
    if "scan_share" in quality.measures:
        share = quality.measures["scan_share"]
        lines.append(f"The scan gives {share:.0%} of this map's information; the rest is the atlas.")
    return "\n".join([*lines, *verdict_lines(quality)])


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Aligned columns, without those that are empty."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]


def verdict_lines(quality: Verdict, side: str | None = None) -> Iterator[str]:
    heading = f"Quality ({side})" if side else "Quality"
    yield f"{heading}: FLAGGED" if quality.flagged else f"{heading}: not flagged"
    yield from (f"  {reason}" for reason in quality.reasons)
    yield from (f"  Not checked: {reason}" for reason in quality.unchecked)
    yield from (f"  Caveat: {caveat}" for caveat in quality.caveats)


def _cells(item: Structure) -> tuple[str, ...]:
    return (
        str(item.index),
        item.name,
        f"{item.volume_mm3:.0f}",
        "" if math.isnan(item.volume_lo) else f"{item.volume_lo:.0f} to {item.volume_hi:.0f}",
        "" if math.isnan(item.x) else f"{item.x:.1f}, {item.y:.1f}, {item.z:.1f}",
        "" if math.isnan(item.radius_mm) else f"{item.radius_mm:.1f}",
        "" if math.isnan(item.atlas_shift_mm) else f"{item.atlas_shift_mm:.1f}",
        {0: "empty", 1: ""}.get(item.pieces, f"in {item.pieces} pieces"),
    )
