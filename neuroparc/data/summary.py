"""A result as a few lines of text."""

import math

from neuroparc.data.results import Quality, Structure


def summary_text(structures: tuple[Structure, ...], quality: Quality, on_surface: bool) -> str:
    """A table of the structures, without the columns that are empty, and then the verdict."""
    size = "area mm2" if on_surface else "volume mm3"
    header = ("label", "name", size, "90% interval", "centroid, RAS mm", "90% radius mm", "from atlas mm", "")
    columns = [column for column in zip(header, *map(_cells, structures), strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    if "scan_share" in quality.measures:
        share = quality.measures["scan_share"]
        lines.append(f"The scan gives {share:.0%} of this map's information; the rest is the atlas.")
    lines.append("Quality: FLAGGED" if quality.flagged else "Quality: not flagged")
    lines += [f"  {reason}" for reason in quality.reasons]
    lines += [f"  Not checked: {reason}" for reason in quality.unchecked]
    lines += [f"  Caveat: {caveat}" for caveat in quality.caveats]
    return "\n".join(lines)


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
