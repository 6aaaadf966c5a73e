"""The pages of `evaluate` and `batch`."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import nan
from typing import Any

import numpy as np

from neuroparc.data.labels import Label
from neuroparc.views import wording
from neuroparc.views.page import render
from neuroparc.views.spread import MOST_DOTS, Spread, ticks
from neuroparc.views.thumbnail import UNCERTAINTY_COLOURS

STATUSES = ("failed", "flagged", "edited", "ok")  # in the order that the cohort report lists them
MOST_STRUCTURES = 40  # charted and tabulated in the cohort report; the cohort's table has them all
METHODS = {
    "neuroparc": "The model, exactly as parcellate applies it.",
    "atlas": "The supplied atlas, or else the learned one, placed by the seed's shape. It never sees the scan, so a "
    "method is of use only by as much as it beats this.",
    "low-only": "The same model, trained without the high-quality scans. It shows what those scans add.",
    "high-unchanged": "The model's high-quality classifier, given the low-quality scan. It shows what adapting adds.",
    "lasso": "An off-the-shelf L1 logistic regression on the smoothed profiles, with no atlas.",
    "extra-trees": "Off-the-shelf randomised trees on the profiles, their zone sums, position and the atlas.",
}


def evaluation_html(
    summary: list[dict], scores: list[dict], reliability: list[dict], structures: Sequence[dict] = ()
) -> str:
    """The page of an `Evaluation`, from its four tables. The first method of `summary` is the one evaluated."""
    from neuroparc.views import charts  # loads matplotlib, which a batch does without

    methods = [row["method"] for row in summary]
    by_subject = _mean_dice(scores, methods, _scan_name)
    by_subject.sort(key=lambda row: np.nan_to_num(row[1][0], nan=np.inf))
    spreads = [
        Spread.of(method, charts.method_colour(n), [dice[n] for _, dice, _ in by_subject if np.isfinite(dice[n])], [])
        for n, method in enumerate(methods)
    ]
    page = render(
        "evaluation.html",
        title="Evaluation",
        summary=summary,
        explanations={method: METHODS[method] for method in methods if method in METHODS},
        people=len({row["subject"] for row in scores}),
        by_subject=by_subject,
        by_structure=_mean_dice(scores, methods, lambda row: row["name"]),
        sizes=[row for row in structures if row["method"] == methods[0]],
        spreads=spreads,
        reliability_chart=charts.reliability_chart(methods, reliability),
    )
    return "".join(page)


def _scan_name(row: dict) -> str:
    return ", ".join(filter(None, (row["subject"], row.get("session"), row.get("side"))))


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

    `read(entry)` has subject, side, status, reasons, thumbnail, unit and structures, each with the fields of
    `Structure` and a color. It may also have session, folder, report, caveats and unchecked.
    """
    labels: dict[str, Label] = {}
    sizes: dict[tuple[str, str], tuple[list, list]] = defaultdict(lambda: ([], []))
    remarks: dict[str, int] = {}  # most rows have the same ones, so the page holds each once
    statuses, units, caveats = [], set(), Counter[str]()
    for row in map(read, entries):
        statuses.append(STATUSES.index(row["status"]))
        caveats.update(row.get("caveats", ()))
        for remark in _remarks(row):
            remarks.setdefault(remark, len(remarks))
        for found in row["structures"]:
            if found["name"] in labels or len(labels) < MOST_STRUCTURES:
                labels.setdefault(found["name"], Label(found["index"], found["name"], found["color"]))
                sizes[found["name"], row["side"] or ""][row["status"] == "flagged"].append(found["volume_mm3"])
                units.add(row["unit"])
    sides, unit = sorted({side for _, side in sizes}), " or ".join(sorted(units))
    spreads = [
        Spread.of(f"{name}, {side}" if side and len(sides) > 1 else name, label.color, *pair)
        for name, label in labels.items()
        for side in sides
        if (pair := sizes.get((name, side)))
    ]
    counts = Counter(STATUSES[status] for status in statuses)
    return render(
        "cohort.html",
        title="Cohort report",
        counts=counts,
        shared_caveats=[text for text, rows in caveats.items() if rows >= counts.total() - counts["failed"]],
        spreads=spreads,
        ticks=ticks(max((max(ok + flagged) for ok, flagged in sizes.values()), default=0)),
        thinned=any(len(ok) + len(flagged) > MOST_DOTS for ok, flagged in sizes.values()),
        labels=list(labels.values()),
        unit=unit,
        notes=notes,
        remarks=list(remarks),
        uncertainty_colours=UNCERTAINTY_COLOURS,
        rows=(_line(read(entries[number]), labels, remarks) for number in np.argsort(statuses, kind="stable")),
    )


def _remarks(row: dict) -> list[str]:
    caveats, unchecked = row.get("caveats", ()), row.get("unchecked", ())
    return [*(f"Caveat: {text}" for text in caveats), *(f"Not checked: {text}" for text in unchecked)]


def _line(row: dict, names: Iterable[str], remarks: dict[str, int]) -> dict[str, Any]:
    """What the page keeps of one row."""
    by_name, folder = {found["name"]: found for found in row["structures"]}, row.get("folder")
    structures = [by_name.get(name) for name in names]
    return {
        **{key: row.get(key) or "" for key in ("subject", "session", "side", "status", "folder", "report")},
        "reasons": row["reasons"],
        "remarks": [remarks[remark] for remark in _remarks(row)],
        "sizes": [found and round(round(found["volume_mm3"], 3)) for found in structures],
        "details": [_details(found or {}) for found in structures],
        "picture": row["thumbnail"],
        "command": shlex.join(["neuroparc", "view", folder, "-o", f"{folder.replace('/', '_')}.html"])
        if folder
        else "",
    }


def _details(structure: dict) -> list[str]:
    """The cells that the close look adds to a structure's size. A stored record has None for NaN."""
    known = defaultdict(lambda: nan, {key: value for key, value in structure.items() if value is not None})
    return [
        wording.interval(known["volume_lo"], known["volume_hi"], 0),
        wording.position(known[axis] for axis in "xyz"),
        wording.number(known["radius_mm"], 1),
        wording.number(known["atlas_shift_mm"], 1),
    ]
