"""The scores of `evaluate`, summed up and saved."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.io.files import AnyPath
from neuroparc.io.outputs import Output, guard_folder
from neuroparc.io.tables import write_table
from neuroparc.method.metrics import calibration_error

OURS = "neuroparc"
_COVERAGE = ("volume_covered", "centroid_covered")
_SHARES = ("share", "reference_share")
_TABLES = ("summary", "scores", "reliability", "structures")
_FEWEST_FOR_SLOPE = 3  # people
Table = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one subject."""

    method: str
    subject: str
    rows: Table  # one for each label
    reliability: np.ndarray  # (labels, 3, bins)
    side: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Four tables, each a list of dicts that `pandas.DataFrame` takes as it is."""

    quality: str  # of the scans that were scored
    summary: Table  # a row for each method
    scores: Table  # a row for each method, subject and label
    reliability: Table  # a row for each method and bin of probability
    structures: Table  # a row for each method and label: how its share of the seed follows the reference's

    @classmethod
    def of(cls, trials: list[Trial], quality: str) -> "Evaluation":
        summary, scores, bins, structures = [], [], [], []
        by_atlas = _dice_by_person(trial for trial in trials if trial.method == "atlas")
        for method in dict.fromkeys(trial.method for trial in trials):
            own = [trial for trial in trials if trial.method == method]
            rows = [
                {"method": method, "subject": trial.subject}
                | {name: value for name, value in row.items() if name not in _SHARES}
                | {"ece": calibration_error(table)}
                | {name: row.get(name, np.nan) for name in (*_COVERAGE, *_SHARES)}
                | {"side": trial.side}
                for trial in own
                for row, table in zip(trial.rows, trial.reliability, strict=True)
            ]
            pooled = np.sum([trial.reliability.sum(axis=0) for trial in own], axis=0)
            by_person, worst = _dice_by_person(own), min(own, key=lambda trial: _mean(trial.rows, "dice"))
            dice = list(by_person.values())
            summary.append(
                {
                    "method": method,
                    "subjects": len(own),
                    "dice": float(np.mean(dice)),
                    "dice_se": _standard_error(dice),
                    "centroid_mm": _mean(rows, "centroid_mm"),
                    "ece": calibration_error(pooled),
                    **{name: _mean(rows, name) for name in _COVERAGE},
                    "people": len(dice),
                    **_gain([by_person[name] - by_atlas[name] for name in by_atlas if method != "atlas"]),
                    "worst_subject": f"{worst.subject} {worst.side}".strip(),
                    "worst_dice": _mean(worst.rows, "dice"),
                }
            )
            scores += rows
            structures += _slopes(rows)
            bins += [
                {"method": method, "predicted": total / count, "observed": hits / count, "count": int(count)}
                for count, total, hits in pooled.T.tolist()
                if count
            ]
        return cls(quality, summary, scores, bins, structures)

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Write each table and report.html into `folder`. `overwrite` also replaces edited or foreign files."""
        from neuroparc.views.reports import evaluation_html

        sides = {row["side"] for row in self.scores}
        side = sides.pop() or None if len(sides) == 1 else "both"
        with guard_evaluation(folder, side, overwrite=overwrite).writing() as staged:
            for name in _TABLES:
                write_table(staged / f"{name}.tsv", getattr(self, name))
            page = evaluation_html(self.summary, self.scores, self.reliability, self.structures)
            (staged / "report.html").write_text(page, encoding="utf-8")
        return Path(folder)

    def __repr__(self) -> str:
        ours = self.summary[0]
        lines = [
            f"{ours['subjects']} {self.quality}-quality scan(s) of subjects left out of training",
            f"{'method':<16}{'Dice':>7}{'centroid mm':>13}{'calibration error':>19}",
            *(f"{r['method']:<16}{r['dice']:>7.3f}{r['centroid_mm']:>13.1f}{r['ece']:>19.3f}" for r in self.summary),
            f"The 90% ranges held {ours['volume_covered']:.0%} of volumes"
            f" and {ours['centroid_covered']:.0%} of centroids.",
        ]
        if np.isfinite(ours["gain_lo"]):
            lines.append(
                f"The gain in Dice over the atlas is {ours['gain']:+.3f} (90% interval {ours['gain_lo']:+.3f} to "
                f"{ours['gain_hi']:+.3f}). The worst subject is {ours['worst_subject']}, with {ours['worst_dice']:.3f}."
            )
        if slopes := [r for r in self.structures if r["method"] == ours["method"] and np.isfinite(r["slope"])]:
            width = max(len("structure"), *(len(row["name"]) for row in slopes))
            lines.append("Each structure's share of the seed against the reference's; a slope of 1 keeps differences:")
            lines.append(f"{'structure':<{width}}{'slope':>8}{'correlation':>13}")
            lines += [f"{r['name']:<{width}}{r['slope']:>8.2f}{r['correlation']:>13.2f}" for r in slopes]
        return "\n".join(lines)


def guard_evaluation(
    folder: AnyPath, side: str | None, *, inputs: Iterable[Any] = (), overwrite: bool = False
) -> Output:
    """Check that an evaluation may be written into `folder`."""
    files = ["report.html", *(f"{name}.tsv" for name in _TABLES)]
    return guard_folder(folder, "evaluate", files, identity={"side": side}, inputs=inputs, overwrite=overwrite)


def _dice_by_person(trials: Iterable[Trial]) -> dict[str, float]:
    """A person's sides and sessions are not independent, so they count once."""
    found = defaultdict(list)
    for trial in trials:
        found[trial.subject].append(_mean(trial.rows, "dice"))
    return {name: float(np.mean(values)) for name, values in found.items()}


def _standard_error(values: list[float]) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def _gain(differences: list[float]) -> dict[str, float]:
    """The mean of paired differences, with its 90% t interval."""
    from scipy.special import stdtrit

    mean = float(np.mean(differences)) if differences else np.nan
    half = float(stdtrit(len(differences) - 1, 0.95)) * _standard_error(differences)
    return {"gain": mean, "gain_lo": mean - half, "gain_hi": mean + half}


def _slopes(scores: Table) -> Table:
    """For each label, the regression of one method's shares of the seed on the reference's."""
    table = []
    for index in sorted({row["index"] for row in scores}):
        rows = [row for row in scores if row["index"] == index]
        true, found = (np.array([row[column] for row in rows]) for column in ("reference_share", "share"))
        slope = correlation = np.nan
        if len({row["subject"] for row in rows}) >= _FEWEST_FOR_SLOPE and np.ptp(true) > 0:
            slope = float(np.cov(true, found)[0, 1] / true.var(ddof=1))
            correlation = float(slope * true.std() / found.std()) if np.ptp(found) > 0 else np.nan
        named = {column: rows[0][column] for column in ("method", "index", "name")}
        table.append(named | {"slope": slope, "correlation": correlation})
    return table


def _mean(rows: Table, column: str) -> float:
    values = [row[column] for row in rows if np.isfinite(row[column])]
    return float(np.mean(values)) if values else np.nan
