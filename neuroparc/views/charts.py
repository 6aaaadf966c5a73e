"""The evaluation's reliability diagram."""

from base64 import b64encode
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from neuroparc.views.style import MUTED, TEXT_STYLE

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
def reliability_chart(methods: list[str], reliability: list[dict]) -> str:
    """Observed frequency against stated probability, above the number of cases in each bin, as a data address."""
    figure = Figure(figsize=(3.7, 4.9), layout="constrained")
    curve, counts = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    curve.plot([0, 1], [0, 1], color=MUTED, linestyle=(0, (3, 3)), linewidth=0.8)
    for number, method in enumerate(methods):
        bins = [(b["predicted"], b["observed"], b["count"]) for b in reliability if b["method"] == method]
        if filled := sorted(b for b in bins if b[2]):
            predicted, observed, count = np.array(filled).T
            style = {"color": method_colour(number), "linewidth": 1 if number else 2, "zorder": 2 if number else 3}
            curve.plot(predicted, observed, marker="o", markersize=3 if number else 5, label=method, **style)
            counts.plot(predicted, count, **style)
    curve.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel="Observed frequency")
    counts.set(yscale="log", xlabel="Stated probability", ylabel="Cases")
    counts.yaxis.set_major_formatter("{x:,.0f}")
    counts.minorticks_off()
    curve.grid()
    if len(curve.lines) > 1:
        curve.legend(frameon=False, fontsize=9, loc="upper left")
    svg = BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()


def method_colour(method: int) -> str:
    return _BASELINES[(method - 1) % len(_BASELINES)] if method else _OWN
