"""The tables of docs/copula.md: where a rich majority with a simple minority helps, and where it does not.

    python scripts/copula_study.py [--repeats 5] [--cohort COHORT]

The cohort, if given, needs high-quality scans and one small structure; each subject is left out in turn.
"""

import argparse
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from neuroparc.data.targets import common_targets, match_targets
from neuroparc.estimators.copula import CopulaClassifier
from neuroparc.io.cohort import read_cohort, read_subject
from neuroparc.method.features import Features
from neuroparc.settings import SETTINGS

TRAINING_ROWS, TEST_ROWS = 4000, 20000
COPULAS = {
    "Default": "auto",
    "Rich majority, simple minority": ("full", "independent"),
    "Both rich": "full",
    "Naive Bayes": "independent",
}


def chain(rng, n, length, symbols, stay, step=0):
    """Uniform symbols; each is, with probability `stay`, the one before plus `step`."""
    x = rng.integers(symbols, size=(n, length))
    for j in range(1, length):
        x[:, j] = np.where(rng.random(n) < stay, (x[:, j - 1] + step) % symbols, x[:, j])
    return x


def latent(rng, n, r, shift):
    return rng.multivariate_normal(shift * (np.arange(10) % 3 == 0), r ** np.abs(np.arange(10)[:, None] - range(10)), n)


def mixed(rng, n, r=0.0, shift=0.0):
    """Five skewed numbers and five counts that are zero in 40% of rows, interleaved, then three categories."""
    x = latent(rng, n, r, shift)
    x[:, ::2] = np.exp(0.7 * x[:, ::2])
    x[:, 1::2] = np.maximum(stats.nbinom.ppf((ndtr(x[:, 1::2]) - 0.35).clip(0) / 0.65, 1, 0.08), 0)
    return np.column_stack([x, chain(rng, n, 3, 4, abs(r) / 2)])


def gaussian(rng, n, r):
    return latent(rng, n, r, 0)


def sequences(rng, n, stay, step=0):
    return chain(rng, n, 15, 4, stay, step)


# Name -> the generator, its settings for the majority and for the rare class, and the categorical columns.
CASES = {
    "Mixed, only the majority dependent": (mixed, {"r": 0.7}, {}, range(10, 13)),
    "Mixed, opposite dependence": (mixed, {"r": 0.4}, {"r": -0.4}, range(10, 13)),
    "Mixed, same dependence, shifted": (mixed, {"r": 0.7}, {"r": 0.7, "shift": 0.7}, range(10, 13)),
    "Mixed, no dependence, shifted": (mixed, {}, {"shift": 1.0}, range(10, 13)),
    "Gaussian, opposite dependence": (gaussian, {"r": 0.4}, {"r": -0.4}, ()),
    "Sequences, only the majority dependent": (sequences, {"stay": 0.5}, {"stay": 0}, range(15)),
    "Sequences, different dependence": (sequences, {"stay": 0.25}, {"stay": 0.4, "step": 1}, range(15)),
}


def draw(rng, n, share, generator, common, rare):
    y = np.arange(n) < share * n
    return np.vstack([generator(rng, y.sum(), **rare), generator(rng, n - y.sum(), **common)]), y


def classifiers(categorical):
    """The peers get one-hot categories, standardised numbers, and regularisation chosen by cross-validation."""
    models = {name: CopulaClassifier(categorical=categorical, dependence=kind) for name, kind in COPULAS.items()}
    encode = partial(make_column_transformer, remainder=StandardScaler(), sparse_threshold=0)
    quadratic = GridSearchCV(
        QuadraticDiscriminantAnalysis(solver="eigen"),
        {"shrinkage": [0.001, 0.03, 0.1, 0.3, 0.6]},
        scoring="neg_log_loss",
    )
    logistic = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 5), l1_ratios=[0], scoring="neg_log_loss", max_iter=1000, use_legacy_attributes=False
    )
    for name, model in (("Quadratic discriminants", quadratic), ("Logistic regression", logistic)):
        models[name] = make_pipeline(encode((OneHotEncoder(drop="first"), categorical)), model)
    return models


def scores(train, test, categorical=(), groups=None):
    """(n_methods, 2) average precision and log loss."""
    default, *others = classifiers(list(categorical)).values()
    models = [default.fit(*train, groups=groups), *(model.fit(*train) for model in others)]
    return [(average_precision_score(test[1], s), log_loss(test[1], expit(s))) for s in log_odds(models, test[0])]


def log_odds(models, X):
    """Not from probabilities, whose rounding to 0 and 1 would tie the ranks."""
    for model in models:
        yield (
            model.decision_function(X) if hasattr(model, "decision_function") else model.predict_log_proba(X) @ [-1, 1]
        )


def simulated(repeats):
    for name, (*source, categorical) in CASES.items():
        for share in (0.01, 0.05):
            rngs = map(np.random.default_rng, range(repeats))
            sets = ([draw(rng, n, share, *source) for n in (TRAINING_ROWS, TEST_ROWS)] for rng in rngs)
            yield f"{name}, {share:.0%}", np.mean([scores(*pair, categorical) for pair in sets], axis=0)


def real(cohort):
    scans = [read_subject(row, label_threshold=0).high for row in read_cohort(cohort)]
    targets = common_targets([scan.profiles for scan in scans])
    profiles, y = [match_targets(scan.profiles, targets) for scan in scans], [scan.labels > 0 for scan in scans]
    raw = [np.sqrt(p.values / p.values.mean()) for p in profiles]
    smoothed = [Features.of(p, 2.0, SETTINGS).matrix for p in profiles]
    cases = [("Roots of counts", raw, 0, True), ("Smoothed, 12 components", smoothed, 12, True)]
    for name, X, components, grouped in [*cases, ("The same without `groups`", smoothed, 12, False)]:
        folds = []
        for i in range(len(scans)):
            train, test = np.vstack(X[:i] + X[i + 1 :]).astype(float), X[i].astype(float)
            if components:
                train, test = map(PCA(components, random_state=0).fit(train).transform, (train, test))
            groups = np.hstack([np.full(len(x), j) for j, x in enumerate(X) if j != i]) if grouped else None
            folds.append(scores((train, np.hstack(y[:i] + y[i + 1 :])), (test, y[i]), groups=groups))
        yield f"{name}, {np.hstack(y).mean():.1%}", np.mean(folds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5, help="simulated data sets for each case; 0 for none")
    parser.add_argument("--cohort")
    args, names = parser.parse_args(), list(classifiers([]))
    print("| Case, rare share |", " | ".join(names), "|\n" + "|---" * (len(names) + 1) + "|")
    for rows in (simulated(args.repeats) if args.repeats else (), real(args.cohort) if args.cohort else ()):
        for case, table in rows:
            print(f"| {case} |", " | ".join(f"{ap:.2f} / {loss:.3f}" for ap, loss in table), "|", flush=True)


if __name__ == "__main__":
    main()
