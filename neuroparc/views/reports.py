"""The pages of `evaluate` and `batch`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from neuroparc.data.labels import Label
from neuroparc.views import charts
from neuroparc.views.page import render

STATUSES = ("failed", "flagged", "edited", "ok")  # in the order that the cohort report lists them
MOST_STRUCTURES = 40  # charted and tabulated in the cohort report; the cohort's table has them all


def evaluation_html(summary: list[dict], scores: list[dict], reliability: list[dict]) -> str:
    """Dice beside the baselines, and a reliability diagram. The first method of `summary` is the one evaluated.

    summary: method, dice, dice_se, centroid_mm, ece. scores: method, subject, index, name, dice, and side if any.
    reliability: method, predicted, observed, count.
    """
    methods = [row["method"] for row in summary]
    by_subject = _mean_dice(scores, methods, lambda row: f"{row['subject']} {row.get('side') or ''}".strip())
    by_subject.sort(key=lambda row: np.nan_to_num(row[1][0], nan=np.inf))
    rivals = [row for row in summary[1:] if np.isfinite(row["dice"])]
    page = render(
        "evaluation.html",
        title="Evaluation",
        summary=summary,
        rival=max(rivals, key=lambda row: row["dice"], default=None),
        subjects=len({row["subject"] for row in scores}),
        by_subject=by_subject,
        by_structure=_mean_dice(scores, methods, lambda row: row["name"]),
        dice_chart=charts.dice_chart(summary, np.reshape([row[1] for row in by_subject], (-1, len(methods)))),
        reliability_chart=charts.reliability_chart(methods, reliability),
    )
    return "".join(page)


def _mean_dice(scores: list[dict], methods: list[str], key: Callable[[dict], str]) -> list[tuple[str, list, float]]:
    """For each value of `key`: it, each method's mean Dice where defined, and the best of those."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in scores:
        if np.isfinite(row["dice"]):
            found[key(row)][row["method"]].append(row["dice"])
    means = {name: [np.mean(dice[m]) if dice[m] else np.nan for m in methods] for name, dice in found.items()}
    return [(name, values, float(np.nanmax(np.array(values)))) for name, values in means.items()]


def cohort_html(entries: Sequence[Any], read: Callable[[Any], dict], notes: Sequence[str] = ()) -> Iterator[str]:
    """The cohort report, in pieces. Each entry is read twice and never kept, so memory holds only its sizes.

    `read(entry)` has subject, side, status, reasons, thumbnail, unit and structures: index, name, color, volume_mm3.
    """
    labels: dict[str, Label] = {}
    sizes: dict[tuple[str, str], tuple[list, list]] = defaultdict(lambda: ([], []))
    statuses, units = [], set()
    for row in map(read, entries):
        statuses.append(STATUSES.index(row["status"]))
        for found in row["structures"]:
            if found["name"] in labels or len(labels) < MOST_STRUCTURES:
                labels.setdefault(found["name"], Label(found["index"], found["name"], found["color"]))
                sizes[found["name"], row["side"] or ""][row["status"] == "flagged"].append(found["volume_mm3"])
                units.add(row["unit"])
    sides, unit = sorted({side for _, side in sizes}), " or ".join(sorted(units))
    series = [
        (f"{name}, {side}" if side and len(sides) > 1 else name, label.color, np.array(pair[0]), np.array(pair[1]))
        for name, label in labels.items()
        for side in sides
        if (pair := sizes.get((name, side)))
    ]
    return render(
        "cohort.html",
        title="Cohort report",
        counts=Counter(STATUSES[status] for status in statuses),
        chart=series and charts.size_chart(series, unit),
        thinned=any(len(ok) + len(flagged) > charts.MOST_DOTS for ok, flagged in sizes.values()),
        labels=labels.values(),
        unit=unit,
        notes=notes,
        rows=(_line(read(entries[number]), labels) for number in np.argsort(statuses, kind="stable")),
    )


def _line(row: dict, names: Iterable[str]) -> list:
    size = {found["name"]: round(round(found["volume_mm3"], 3)) for found in row["structures"]}
    return [row["subject"], row["side"] or "", row["status"], row["reasons"], [*map(size.get, names)], row["thumbnail"]]
