"""The copula classifier as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from neuroparc.estimators.base import ScoringClassifier
from neuroparc.models.copula.density import log_likelihoods
from neuroparc.models.copula.fit import fit_copula


class CopulaClassifier(ScoringClassifier):
    """Generative classifier: class-wise marginals, tied by a Gaussian copula, and a tree over unordered categories.

    Parameters
    ----------
    categorical : column numbers, data frame column names or a boolean mask, optional
        The columns that hold unordered categories, as numbers or text. Counts and ordered grades are not among
        them: their ties are recognised from the data.
    dependence : "auto", "independent" or "full", or one of these for each class in sorted order
        "auto" gives each class the dependence that its own data support; "independent" is naive Bayes.
    priors : array of shape (n_classes,), optional
        Class probabilities; by default, their frequencies.

    Attributes
    ----------
    classes_, class_prior_ : arrays of shape (n_classes,)
    categorical_ : array of column numbers
    copula_ : the fitted `neuroparc.models.copula.density.Copula`
    """

    def __init__(
        self,
        *,
        categorical: ArrayLike | None = None,
        dependence: str | Sequence[str] = "auto",
        priors: ArrayLike | None = None,
    ) -> None:
        self.categorical = categorical
        self.dependence = dependence
        self.priors = priors

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> CopulaClassifier:
        """Fit the rows of `X` to their classes `y`.

        Give `groups`, each row's subject, if rows are not independent: only dependence that carries over is kept.
        """
        table, labels = validate_data(self, self._keep_types(X), y, dtype=None)
        check_classification_targets(labels)
        check_consistent_length(labels, groups)
        self.classes_, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.class_prior_ = counts / counts.sum() if self.priors is None else np.asarray(self.priors, float)
        prior = self.class_prior_
        if prior.shape != counts.shape or not (prior > 0).all() or not np.isclose(prior.sum(), 1):
            raise ValueError(f"priors must be {len(counts)} positive numbers that sum to 1")
        self.categorical_ = self._categorical_columns()
        if len(self.categorical_):
            encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
            self.encoder_ = encoder.fit(table[:, self.categorical_].astype(object))
        self.copula_ = fit_copula(
            self._encode(table),
            numbers,
            len(counts),
            categorical=list(self.categorical_),
            groups=None if groups is None else np.asarray(groups),
            dependence=self.dependence,
        )
        return self

    def predict_joint_log_proba(self, X: ArrayLike) -> np.ndarray:
        """(n, n_classes) log p(x, class). Low values in every class mark a row of `X` unlike the training data."""
        check_is_fitted(self)
        table = validate_data(self, self._keep_types(X), dtype=None, reset=False)
        return log_likelihoods(self.copula_, self._encode(table)) + np.log(self.class_prior_)

    _scores = predict_joint_log_proba

    def _keep_types(self, X: Any) -> Any:
        """numpy would turn a list of rows that mix text and numbers into text."""
        return np.array(X, object) if isinstance(X, list) and self.categorical is not None else X

    def _categorical_columns(self) -> np.ndarray:
        asked = np.atleast_1d(np.array([] if self.categorical is None else self.categorical, object)).tolist()
        d, names = self.n_features_in_, list(getattr(self, "feature_names_in_", ()))
        if len(asked) == d and all(isinstance(column, bool | np.bool_) for column in asked):
            return np.flatnonzero(asked)
        columns = [names.index(column) if column in names else column for column in asked]
        for column in columns:
            if isinstance(column, bool) or not isinstance(column, int | np.integer) or not -d <= column < d:
                raise ValueError(f"categorical holds {column!r}, which is not the name or number of one of {d} columns")
        return np.unique(np.array(columns, np.intp) % d)

    def _encode(self, table: np.ndarray) -> np.ndarray:
        if len(self.categorical_):
            table = table.astype(object)
            table[:, self.categorical_] = self.encoder_.transform(table[:, self.categorical_])
        return check_array(table, dtype=float, input_name="X")
