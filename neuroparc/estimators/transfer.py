"""The transfer of a fitted linear estimator to data of another quality."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from neuroparc.estimators.linear import LinearClassifier
from neuroparc.models.linear.fit import MAX_ROUNDS
from neuroparc.models.linear.weights import Weights


class TransferClassifier(LinearClassifier):
    """Weights are rho times those of `source`, with their uncertainty, plus a sparse correction.

    Parameters
    ----------
    source : fitted ARDClassifier, StructuredARDClassifier, SpikeSlabClassifier or TransferClassifier
        Trained on the same columns. It is never changed, and stays fitted through `clone`.
        With None there is nothing to transfer, and the correction is the whole classifier.
    prior : "ard", "structured-ard", "spike-slab" or "ridge", optional
        The correction's prior; by default the source's. Its hyperparameters are learned anew.
    graph : as for `StructuredARDClassifier`; by default the source's
    max_rounds : as for `ARDClassifier`

    Attributes
    ----------
    classes_ : the source's, even those that `y` lacks
    rho_ : how much of the source's weights is kept
    correction_ : coef_ - rho_ * source.coef_
    relevance_, inclusion_probabilities_ : the correction's
    """

    def __init__(
        self, source: Any = None, *, prior: str | None = None, graph: Any = None, max_rounds: int = MAX_ROUNDS
    ) -> None:
        self.source = source
        self.prior = prior
        self.graph = graph
        self.max_rounds = max_rounds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of `X` to their classes `y`. If the source saw these labels too, give `sample_weight` < 1."""
        if self.source is not None:
            check_is_fitted(self.source, msg="source must be fitted first, on the high-quality data")
            if not isinstance(getattr(self.source, "weights_", None), Weights):
                raise TypeError(f"source must be one of neuroparc's linear classifiers, not {self.source!r}")
        super().fit(X, y, sample_weight)
        self.rho_ = 0.0 if self.source is None else self.weights_.rho
        self.correction_ = self.coef_ - self.rho_ * getattr(self.source, "coef_", 0)
        return self

    def __sklearn_clone__(self) -> Self:
        settings = {name: value for name, value in self.get_params(deep=False).items() if name != "source"}
        return type(self)(self.source, **clone(settings, safe=False))

    def _settings(self) -> tuple[str, Any]:
        if (source := self.source) is None:
            return self.prior or "ard", self.graph
        if source.n_features_in_ != self.n_features_in_:
            raise ValueError(f"X has {self.n_features_in_} features, but source has {source.n_features_in_}")
        names = [getattr(model, "feature_names_in_", None) for model in (self, source)]
        if names[0] is not None and names[1] is not None and list(names[0]) != list(names[1]):
            raise ValueError("X must have the columns that source was fitted on, in the same order")
        return self.prior or source.prior_, source.graph_ if self.graph is None else self.graph

    def _source(self) -> Weights | None:
        if (source := self.source) is None:
            return None
        return replace(source.weights_, centre=source.weights_.centre * source.scale_ / self.scale_)

    def _classes(self, labels: np.ndarray) -> np.ndarray:
        if self.source is None:
            return super()._classes(labels)
        if unknown := set(labels.tolist()) - set(self.source.classes_.tolist()):
            raise ValueError(f"y has classes that source was not fitted on: {sorted(unknown)}")
        return self.source.classes_

    def _scale(self, deviations: np.ndarray) -> np.ndarray:
        """The source's units, except for columns of which it knows nothing, such as those that were constant."""
        own = super()._scale(deviations)
        return own if self.source is None else np.where(self.source.weights_.spread[:-1] > 0, self.source.scale_, own)
