"""The scores of `evaluate`, summed up and saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuroparc.io.atomic import staged_folder
from neuroparc.io.files import AnyPath
from neuroparc.io.tables import write_table
from neuroparc.method.metrics import calibration_error

OURS = "neuroparc"
_COVERAGE = ("volume_covered", "centroid_covered")
Table = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Trial:
    """One method on one subject."""

    method: str
    subject: str
    rows: Table  # one for each label
    reliability: np.ndarray  # (labels, 3, bins)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Three tables, each a list of dicts that `pandas.DataFrame` takes as it is."""

    quality: str  # of the scans that were scored
    summary: Table  # a row for each method
    scores: Table  # a row for each method, subject and label
    reliability: Table  # a row for each method and bin of probability

    @classmethod
    def of(cls, trials: list[Trial], quality: str) -> "Evaluation":
        summary, scores, bins = [], [], []
        for method in dict.fromkeys(trial.method for trial in trials):
            own = [trial for trial in trials if trial.method == method]
            rows = [
                {"method": method, "subject": trial.subject, **row, "ece": calibration_error(table)}
                | {name: row.get(name, np.nan) for name in _COVERAGE}
                for trial in own
                for row, table in zip(trial.rows, trial.reliability, strict=True)
            ]
            pooled = np.sum([trial.reliability.sum(axis=0) for trial in own], axis=0)
            dice = [_mean(trial.rows, "dice") for trial in own]
            summary.append(
                {
                    "method": method,
                    "subjects": len(own),
                    "dice": float(np.mean(dice)),
                    "dice_se": float(np.std(dice, ddof=1) / np.sqrt(len(dice))) if len(dice) > 1 else np.nan,
                    "centroid_mm": _mean(rows, "centroid_mm"),
                    "ece": calibration_error(pooled),
                    **{name: _mean(rows, name) for name in _COVERAGE},
                }
            )
            scores += rows
            bins += [
                {"method": method, "predicted": total / count, "observed": hits / count, "count": int(count)}
                for count, total, hits in pooled.T.tolist()
                if count
            ]
        return cls(quality, summary, scores, bins)

    def save(self, folder: AnyPath) -> Path:
        """Write summary.tsv, scores.tsv, reliability.tsv and report.html."""
        from neuroparc.views.reports import evaluation_html

        with staged_folder(folder) as staged:
            for name in ("summary", "scores", "reliability"):
                write_table(staged / f"{name}.tsv", getattr(self, name))
            page = evaluation_html(self.summary, self.scores, self.reliability)
            (staged / "report.html").write_text(page, encoding="utf-8")
        return Path(folder)

    def __repr__(self) -> str:
        ours = self.summary[0]
        return "\n".join(
            [
                f"{ours['subjects']} {self.quality}-quality scan(s) of subjects left out of training",
                f"{'method':<16}{'Dice':>7}{'centroid mm':>13}{'calibration error':>19}",
                *(
                    f"{r['method']:<16}{r['dice']:>7.3f}{r['centroid_mm']:>13.1f}{r['ece']:>19.3f}"
                    for r in self.summary
                ),
                f"The 90% ranges held {ours['volume_covered']:.0%} of volumes"
                f" and {ours['centroid_covered']:.0%} of centroids.",
            ]
        )


def _mean(rows: Table, column: str) -> float:
    values = [row[column] for row in rows if np.isfinite(row[column])]
    return float(np.mean(values)) if values else np.nan
