"""The colours that figures and pages share."""

from typing import NamedTuple

BACKDROP, UNLABELLED, INK, MUTED, RULE, ALERT = "#11151c", "#6c7f9c", "#1c2430", "#566070", "#d5dae2", "#b3261e"
FAINT = 0.02  # a lower probability is left transparent, or the whole seed would hide the anatomy
TINT = 0.45  # opacity of the unlabelled part of the seed
# For matplotlib. Names are text, never TeX; SVG and PDF keep them as text, and SVG comes out the same every time.
TEXT_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.size": 10,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroparc",
}


class Scale(NamedTuple):
    """A colour scale from 0 to 1. Its colours are listed so that a page can be made without loading matplotlib."""

    colours: list[str]  # evenly spaced
    calibrated_caption: str
    uncalibrated_caption: str


SCALES = {
    "uncertainty": Scale(
        ["#ffffcc", "#ffeda0", "#fed976", "#feb24c", "#fd8c3c", "#fc4d2a", "#e2191c", "#bb0026", "#800026"],  # YlOrRd
        "Chance that the label is wrong",
        "Share of other structures (not calibrated)",
    ),
    "probability": Scale(
        ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"],  # viridis
        "Chance of lying in the structure",
        "Share of the structure (not calibrated)",
    ),
}
