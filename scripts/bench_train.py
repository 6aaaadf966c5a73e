"""Time a whole `train` process beside one cross-validated Lasso on the features of the cohort's low-quality scans.

Usage: python scripts/bench_train.py COHORT [MODEL ...]

The Lasso is scikit-learn's: saga, 5 penalties, 3 folds, 2 jobs. Only its fit is timed, and it is stopped at 150 s.
"""

import multiprocessing
import sys
import tempfile
import warnings

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from timing import NEUROPARC, best, run

from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.scans import ScanReader
from neuroparc.method.features import Features
from neuroparc.settings import FEATURE_SMOOTHING_MM, SETTINGS

PATIENCE = 150


def main(cohort: str, *models: str) -> None:
    scans = [subject.low for subject in read_subjects(cohort, ScanReader(), jobs=1) if subject.low]
    X = np.vstack([Features.of(scan.profiles, FEATURE_SMOOTHING_MM, SETTINGS).matrix for scan in scans])
    y = np.concatenate([scan.labels for scan in scans])

    def fit_lasso() -> None:
        with warnings.catch_warnings(action="ignore"):
            LogisticRegressionCV(Cs=5, cv=3, l1_ratios=[1.0], solver="saga", n_jobs=2).fit(X, y)

    child = multiprocessing.get_context("fork").Process(target=fit_lasso)
    lasso = best(lambda: (child.start(), child.join(PATIENCE)), 1)
    print(f"Lasso on {X.shape[0]} x {X.shape[1]}: {'over ' * child.is_alive()}{lasso:.1f} s")
    child.kill()
    for model in models or ("ard",):
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = run([*NEUROPARC, "train", cohort, "--model", model, "-o", f"{folder}/model.npz"])
        print(f"train --model {model}: {seconds:.1f} s, {peak:.0f} MB; Lasso takes {lasso / seconds:.1f}x as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
