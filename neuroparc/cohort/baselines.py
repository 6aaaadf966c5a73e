"""What `evaluate` compares a model with. Each baseline gives class probabilities, and shares the decision rule."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GroupKFold, KFold

from neuroparc.atlas.learned import AtlasLearner
from neuroparc.data.profiles import Scan, Subject
from neuroparc.io.model import Model
from neuroparc.method.classifier import predict
from neuroparc.method.examples import rows_per_subject
from neuroparc.method.features import Features
from neuroparc.method.fit_classifier import labelling
from neuroparc.method.fit_cohort import SMOOTHING_MM, locate

Predictor = Callable[[Scan], np.ndarray]  # a prepared scan -> (n, K)
_LASSO_PENALTIES = np.logspace(-3, -1, 4)  # inverse strengths
_TREES = 100


def classifier_of(model: Model, quality: str) -> Predictor:
    classifier = model.classifiers[quality]
    return lambda scan: np.exp(predict(classifier, model.frame, model.atlas, scan.profiles, scan.atlas)[0])


def atlas_of(model: Model) -> Predictor:
    return lambda scan: model.atlas.at(model.frame.locate(scan.profiles.seed)[0]) if scan.atlas is None else scan.atlas


def generic_classifiers(model: Model, subjects: list[Subject], quality: str) -> dict[str, Predictor]:
    """Lasso on the smoothed profiles; extra trees on those, their zone sums, position and the model's atlas."""
    sigma, n_classes, zones = SMOOTHING_MM[quality], len(model.values), model.targets.zones or ()
    members = np.array([[zone == name for zone in zones] for name in sorted(set(zones) - {""})], np.float32).T
    best = {i: scan for i, s in enumerate(subjects) if (scan := s.high or s.low) and scan.labels is not None}
    scans = {i: scan for i in best if (scan := getattr(subjects[i], quality))} or best
    most = rows_per_subject(len(scans), len(model.targets))
    everyone = {i: locate(i, scan, model.frame, most) for i, scan in best.items()}
    sites = {i: everyone[i] if scan is best[i] else locate(i, scan, model.frame, most) for i, scan in scans.items()}

    def context(features: np.ndarray, place: np.ndarray, atlas: np.ndarray) -> np.ndarray:
        return np.hstack([features, features @ members if members.size else features[:, :0], place, atlas])

    learner = AtlasLearner({i: labelling(site) for i, site in everyone.items()}, n_classes)
    rows, classes, weight, groups = [], [], [], []
    for i, site in sites.items():
        place, features = site.place[site.rows], Features.of(scans[i].profiles, sigma).rows(site.rows)
        atlas = learner.left_out(i, place)[0] if site.supplied is None else site.supplied[site.rows]
        rows.append(context(features, place, atlas))
        classes.append(np.asarray(site.classes)[site.rows])
        weight.append(site.share * len(site.rows))
        groups.append(np.full(len(site.rows), i))
    X, y, w, group = map(np.concatenate, (rows, classes, weight, groups))
    lasso = _lasso(X[:, : len(model.targets)], y, w, group)
    trees = ExtraTreesClassifier(_TREES, min_samples_leaf=3, random_state=0).fit(X, y, w)

    def by_lasso(scan: Scan) -> np.ndarray:
        return lasso.predict_proba(Features.of(scan.profiles, sigma).matrix) @ np.eye(n_classes)[lasso.classes_]

    def by_trees(scan: Scan) -> np.ndarray:
        place = model.frame.locate(scan.profiles.seed)[0]
        inputs = context(Features.of(scan.profiles, sigma).matrix, place, atlas_of(model)(scan))
        return trees.predict_proba(inputs) @ np.eye(n_classes)[trees.classes_]

    return {"lasso": by_lasso, "extra-trees": by_trees}


def _lasso(X: np.ndarray, y: np.ndarray, weight: np.ndarray, group: np.ndarray) -> LogisticRegressionCV:
    """The penalty is chosen between subjects where there are several."""
    n_groups = len(np.unique(group))
    folds = (
        GroupKFold(min(3, n_groups)).split(X, y, group)
        if n_groups > 1
        else KFold(3, shuffle=True, random_state=0).split(X)
    )
    lasso = LogisticRegressionCV(
        Cs=_LASSO_PENALTIES, cv=list(folds), l1_ratios=[1.0], solver="saga", tol=1e-2, max_iter=30, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return lasso.fit(X, y, weight)
