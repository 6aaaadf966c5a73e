"""What every estimator shares."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from neuroparc.numerics.without_scipy import log_softmax


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose probabilities are the softmax of its scores."""

    classes_: np.ndarray

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """(n, n_classes) log probabilities for the rows of `X`, in the order of `classes_`."""
        return log_softmax(self._scores(X))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(n, n_classes) probabilities for the rows of `X`, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row of `X`."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: ArrayLike) -> np.ndarray:
        raise NotImplementedError
