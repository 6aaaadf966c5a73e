"""The evaluation's charts, each as an SVG in a data address."""

from base64 import b64encode
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from neuroparc.views.spread import MOST_DOTS, dots
from neuroparc.views.style import INK, MUTED, TEXT_STYLE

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
def dice_chart(summary: list[dict], by_subject: np.ndarray) -> str:
    """`by_subject` is (n_subjects, n_methods)."""
    figure = Figure(figsize=(7, 0.6 + 0.65 * len(summary)), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks(range(len(summary)), [row["method"] for row in summary], color=INK)
    axes.set_ylim(len(summary) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    for row, (method, dice) in enumerate(zip(summary, by_subject.T, strict=True)):
        axes.barh(row, method["dice"], 0.68, color=_colour(row), alpha=0.28, linewidth=0)
        values, heights = dots(dice[np.isfinite(dice)], MOST_DOTS / max(len(dice), 1))
        axes.plot(values, row + heights, "o", color=_colour(row), markersize=4.5, markeredgewidth=0, clip_on=False)
        axes.errorbar(method["dice"], row, xerr=np.nan_to_num(method["dice_se"] or 0), color=INK, capsize=4, lw=1.2)
    axes.set(xlim=(0, 1), xlabel="Dice")
    return _address(figure)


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


def _colour(method: int) -> str:
    return _BASELINES[(method - 1) % len(_BASELINES)] if method else _OWN


def _address(figure: Figure) -> str:
    svg = BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
