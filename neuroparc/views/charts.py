"""The reports' charts, each as an SVG in a data address."""

import textwrap
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from neuroparc.views.scene import ALERT, INK, MUTED, TEXT_STYLE

MOST_DOTS = 300  # per row of a chart: more only blot it and swell the page
_OWN, _BASELINES = "#1f62c4", ("#8a94a3", "#d98a1f", "#3f9b6d", "#9a6bc4", "#c2607a", "#4aa3b5")
_style = matplotlib.rc_context(
    {
        **TEXT_STYLE,
        "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#c6ccd6",
        "axes.labelcolor": MUTED,
        "axes.axisbelow": True,
        "grid.color": "#e9ecf0",
        "xtick.color": MUTED,
        "ytick.color": MUTED,
    }
)


@_style
def size_chart(series: Sequence[tuple[str, str, np.ndarray, np.ndarray]], unit: str) -> str:
    """One row per (name, colour, sizes of the unflagged, sizes of the flagged)."""
    axes = _rows([name for name, *_ in series], 11.5, 0.4)
    for row, (_, colour, sizes, flagged) in enumerate(series):
        if len(sizes):
            low, middle, high = np.percentile(sizes, [25, 50, 75])
            axes.barh(row, high - low, 0.7, low, color=colour, alpha=0.22, linewidth=0)
            axes.vlines(middle, row - 0.35, row + 0.35, INK, linewidth=1.5, zorder=3)
        share = MOST_DOTS / (len(sizes) + len(flagged))  # the same of both, so the flagged do not look commoner
        _dots(
            axes,
            sizes,
            row,
            share,
            marker="o",
            color=colour,
            markeredgewidth=0,
            alpha=0.85 if len(sizes) < 100 else 0.5,
        )
        _dots(axes, flagged, row, share, marker="x", color=ALERT)
    axes.set(xlim=(0, 1.04 * axes.get_xlim()[1]), xlabel=unit)
    axes.xaxis.set_major_formatter("{x:,g}")
    return _address(axes.figure)


@_style
def dice_chart(summary: list[dict], by_subject: np.ndarray) -> str:
    """`by_subject` is (n_subjects, n_methods)."""
    axes = _rows([row["method"] for row in summary], 7.0, 0.5)
    for row, (method, dice) in enumerate(zip(summary, by_subject.T, strict=True)):
        axes.barh(row, method["dice"], 0.68, color=_colour(row), alpha=0.28, linewidth=0)
        _dots(
            axes,
            dice[np.isfinite(dice)],
            row,
            MOST_DOTS / max(len(dice), 1),
            marker="o",
            color=_colour(row),
            markeredgewidth=0,
        )
        axes.errorbar(method["dice"], row, xerr=np.nan_to_num(method["dice_se"] or 0), color=INK, capsize=4, lw=1.2)
    axes.set(xlim=(0, 1), xlabel="Dice")
    return _address(axes.figure)


@_style
def reliability_chart(methods: list[str], reliability: list[dict]) -> str:
    """Observed frequency against stated probability, above the number of cases in each bin."""
    figure = Figure(figsize=(3.7, 4.9), layout="constrained")
    curve, counts = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    curve.plot([0, 1], [0, 1], color=MUTED, linestyle=(0, (3, 3)), linewidth=0.8)
    for number, method in enumerate(methods):
        bins = [(b["predicted"], b["observed"], b["count"]) for b in reliability if b["method"] == method]
        if filled := sorted(b for b in bins if b[2]):
            predicted, observed, count = np.array(filled).T
            style = {"color": _colour(number), "linewidth": 1 if number else 2, "zorder": 2 if number else 3}
            curve.plot(predicted, observed, marker="o", markersize=3 if number else 5, label=method, **style)
            counts.plot(predicted, count, **style)
    curve.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel="Observed frequency")
    counts.set(yscale="log", xlabel="Stated probability", ylabel="Cases")
    counts.yaxis.set_major_formatter("{x:,.0f}")
    counts.minorticks_off()
    curve.grid()
    if len(curve.lines) > 1:
        curve.legend(frameon=False, fontsize=9, loc="upper left")
    return _address(figure)


def _rows(names: list[str], width: float, pitch: float) -> Any:
    axes = Figure(figsize=(width, 0.6 + pitch * len(names)), layout="constrained").subplots()
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 34, max_lines=2) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return axes


def _dots(axes: Any, values: np.ndarray, row: int, share: float, **style: Any) -> None:
    """A share of the values, evenly spaced in rank from extreme to extreme, scattered the same way every time."""
    count = min(len(values), max(2, round(share * len(values))))
    kept = np.sort(values)[np.linspace(0, len(values) - 1, count).round().astype(int)]
    scatter = np.random.default_rng(0).uniform(-0.26, 0.26, len(kept))
    axes.plot(kept, row + scatter, linestyle="none", markersize=4.5, clip_on=False, **style)


def _colour(method: int) -> str:
    return _BASELINES[(method - 1) % len(_BASELINES)] if method else _OWN


def _address(figure: Figure) -> str:
    svg = BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
