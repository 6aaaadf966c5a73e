"""What `evaluate` compares a model with. Each baseline gives class probabilities, and shares the decision rule."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold

from neuroparc.data.profiles import Profiles, Subject
from neuroparc.io.model import Model
from neuroparc.method.examples import Example, labelled
from neuroparc.method.features import Features
from neuroparc.method.fit import examples_of
from neuroparc.method.predict import predict
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.settings import MOST_SCANS

Predictor = Callable[[Profiles, np.ndarray | None], np.ndarray]  # a scan and its supplied atlas -> (n, K)
_LASSO_PATH = np.logspace(-3, 2, 11)  # inverse penalties, from no weight at all to hardly any penalty
_TREES = 100


def classifier_of(model: Model, quality: str) -> Predictor:
    classifier = model.classifiers[quality]
    return lambda scan, supplied: np.exp(
        predict(classifier, model.frame, model.atlas, scan, supplied).log_probabilities
    )


def atlas_of(model: Model) -> Predictor:
    return lambda scan, supplied: model.atlas.at(model.frame.locate(scan.seed).place) if supplied is None else supplied


def generic_classifiers(model: Model, subjects: list[Subject], quality: str) -> dict[str, Predictor]:
    """Lasso on the smoothed profiles; extra trees on those, their zone sums, position and any supplied atlas."""
    found = examples_of(subjects, model.values, model.frame)
    examples: list[Example] = labelled(found[quality]) or labelled(found["high"] + found["low"])
    examples = [examples[i] for i in spaced_sample(len(examples), MOST_SCANS)]
    zones, one_hot = model.targets.zones or [""] * len(model.targets), np.eye(len(model.values))
    members = np.equal.outer(zones, np.setdiff1d(zones, [""])).astype(np.float32)

    def features_of(scan: Profiles) -> np.ndarray:
        return Features.of(scan, examples[0].sigma, model.frame.settings).matrix

    def tree_inputs(features: np.ndarray, place: np.ndarray, supplied: np.ndarray | None) -> np.ndarray:
        return np.hstack(
            [features, features @ members, place, *([supplied] if supplied is not None and model.needs_atlas else [])]
        )

    inputs = [
        tree_inputs(e.features, e.row_places, e.supplied if e.supplied is None else e.supplied[e.rows])
        for e in examples
    ]
    X, y = np.vstack(inputs), np.concatenate([e.row_classes for e in examples])
    weight = np.concatenate([e.weight for e in examples])
    weight /= weight.mean()
    people = np.repeat([e.person for e in examples], [len(e.rows) for e in examples])
    lasso = _lasso(X[:, : len(model.targets)], y, weight, people)
    trees = ExtraTreesClassifier(_TREES, min_samples_leaf=3, random_state=0).fit(X, y, weight)

    def by_lasso(scan: Profiles, _supplied: np.ndarray | None) -> np.ndarray:
        return lasso.predict_proba(features_of(scan)) @ one_hot[lasso.classes_]

    def by_trees(scan: Profiles, supplied: np.ndarray | None) -> np.ndarray:
        own = tree_inputs(features_of(scan), model.frame.locate(scan.seed).place, supplied)
        return trees.predict_proba(own) @ one_hot[trees.classes_]

    return {"lasso": by_lasso, "extra-trees": by_trees}


def _lasso(X: np.ndarray, y: np.ndarray, weight: np.ndarray, people: np.ndarray) -> LogisticRegression:
    """Follow the path from the strongest penalty until the loss on left-out people has risen twice in a row."""
    n_people = len(set(people))
    splitter = GroupKFold(min(3, n_people)) if n_people > 1 else KFold(3, shuffle=True, random_state=0)
    splits = [(fit, held) for fit, held in splitter.split(X, y, people if n_people > 1 else None) if np.ptp(y[fit])]
    settings = {"l1_ratio": 1.0, "solver": "saga", "tol": 3e-3, "max_iter": 5000, "warm_start": True, "random_state": 0}
    models, losses = [LogisticRegression(**settings) for _ in splits], []
    for C in _LASSO_PATH:
        losses.append(0.0)
        for model, (fit, held) in zip(models, splits, strict=True):
            model.set_params(C=C).fit(X[fit], y[fit], weight[fit])
            seen = held[np.isin(y[held], model.classes_)]
            losses[-1] += log_loss(
                y[seen], model.predict_proba(X[seen]), sample_weight=weight[seen], labels=model.classes_
            )
        if len(losses) > 2 and losses[-3] < losses[-2] < losses[-1]:
            break
    return LogisticRegression(C=_LASSO_PATH[np.argmin(losses)], **settings).fit(X, y, weight)
