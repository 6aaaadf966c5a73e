"""The sparse Bayesian linear classifiers as scikit-learn estimators."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, check_scalar, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from neuroparc.estimators.base import ScoringClassifier
from neuroparc.models.linear.fit import MAX_ROUNDS, fit_linear
from neuroparc.models.linear.weights import Weights, scores
from neuroparc.numerics.coactivation import coactivation_graph
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.graph_edges import from_adjacency, from_networkx
from neuroparc.numerics.linalg import Matrix
from neuroparc.numerics.moments import column_moments

_FORMAT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_LARGE = 1 << 17  # values: from here on, products with X are most of a fit, and single precision halves them
_STRUCTURED = ("structured-ard", "spike-slab")


class LinearClassifier(ScoringClassifier):
    """What the linear estimators share. Priors apply to standardised columns, so no result depends on their units."""

    max_rounds: int

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the rows of `X`, dense or sparse, to their classes `y`.

        A `sample_weight` of 2 counts a row twice. Give rows that are not independent weights below 1.
        """
        check_scalar(self.max_rounds, "max_rounds", Integral, min_val=1)
        rows, labels = validate_data(self, X, y, **_FORMAT)
        check_classification_targets(labels)
        rows = sparse.csr_array(rows) if sparse.issparse(rows) else rows
        weight = _row_weights(sample_weight, len(labels))
        self.classes_ = self._classes(labels)
        if not weight.all():
            rows, labels, weight = rows[weight > 0], labels[weight > 0], weight[weight > 0]
        self.prior_, graph = self._settings()
        mean, deviation = column_moments(rows, weight)
        self.scale_ = self._scale(deviation)
        rows, shift = self._design(rows, mean, deviation > 0)
        neighbours = _neighbours(graph, rows, weight) if self.prior_ in _STRUCTURED else None
        self.graph_ = None if neighbours is None else neighbours.adjacency(neighbours.lengths**-2.0)
        fitted = fit_linear(
            rows,
            self.classes_.searchsorted(labels),
            len(self.classes_),
            prior=self.prior_,
            graph=neighbours,
            weight=weight,
            source=_shifted(source, -shift) if (source := self._source()) else None,
            max_rounds=self.max_rounds,
        )
        self.weights_ = replace(_shifted(fitted, shift), source=source)
        self.coef_ = (self._contrasted(self.weights_.mean) / self.scale_[:, None]).T
        self.intercept_ = self._contrasted(self.weights_.intercept)
        self.relevance_, self.hyperparameters_ = self.weights_.relevance, self.weights_.hyperparameters
        self.converged_ = self.weights_.converged
        return self

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        check_is_fitted(self)
        if self.weights_.inclusion is None:
            raise AttributeError("only the spike-and-slab prior has inclusion probabilities")
        return self.weights_.inclusion

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """`X` coef_^T + intercept_, shrunk towards 0 in rows where the weights' uncertainty matters."""
        result = self._contrasted(self._scores(X))
        return result[:, 0] if len(self.classes_) == 2 else result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _settings(self) -> tuple[str, Any]:
        """The prior's name, and the user's graph."""
        raise NotImplementedError

    def _source(self) -> Weights | None:
        """The posterior to transfer, for the scaled columns."""
        return None

    def _classes(self, labels: np.ndarray) -> np.ndarray:
        if len(classes := np.unique(labels)) < 2:
            raise ValueError(f"y has one class, {classes[0]}; a classifier needs at least two")
        return classes

    def _scale(self, deviations: np.ndarray) -> np.ndarray:
        return np.where(deviations > 0, deviations, 1)

    def _design(self, rows: Matrix, mean: np.ndarray, varying: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The scaled rows less a shift, and that shift. Centred, a large matrix loses nothing in single precision."""
        if not isinstance(rows, np.ndarray) or rows.size < _LARGE:
            return self._scaled(rows), np.zeros_like(mean)
        design, factor = np.empty(rows.shape, np.float32), varying / self.scale_
        for block in gen_batches(len(rows), max(1, _LARGE // rows.shape[1])):
            design[block] = (rows[block] - mean) * factor
        return design, mean / self.scale_

    def _scaled(self, rows: Any) -> Matrix:
        factor = (1 / self.scale_).astype(rows.dtype)
        return sparse.csr_array(sparse.csr_array(rows) * factor) if sparse.issparse(rows) else rows * factor

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return scores(self.weights_, self._scaled(validate_data(self, X, reset=False, **_FORMAT)))

    def _contrasted(self, values: np.ndarray) -> np.ndarray:
        """scikit-learn's convention: two classes have one score, the log odds of the second."""
        return np.diff(values) if len(self.classes_) == 2 else values


class ARDClassifier(LinearClassifier):
    """Logistic or softmax regression that learns each column's prior variance, and prunes the useless ones.

    Parameters
    ----------
    max_rounds : int
        The most rounds of tuning the prior. If they run out there is a warning, and `converged_` is False.

    Attributes
    ----------
    coef_, intercept_ : posterior means, of shape (1, d) and (1,) for two classes, else (K, d) and (K,)
    relevance_ : (d,) prior variance of each standardised column's weights; 0 if pruned
    scale_ : (d,) what each column is divided by
    weights_ : the posterior for the scaled columns, a `neuroparc.models.linear.weights.Weights`
    """

    def __init__(self, *, max_rounds: int = MAX_ROUNDS) -> None:
        self.max_rounds = max_rounds

    def _settings(self) -> tuple[str, Any]:
        return "ard", None


class StructuredARDClassifier(LinearClassifier):
    """`ARDClassifier` with a Gaussian process over the log variances: neighbouring columns are relevant together.

    Parameters
    ----------
    graph : networkx graph whose nodes are column numbers, or a (d, d) adjacency matrix, optional
        By default each column is joined to those that it correlates with most.
    max_rounds : as for `ARDClassifier`

    Attributes
    ----------
    graph_ : the (d, d) sparse adjacency that was used
    hyperparameters_ : the learned mean, scale and range of the process
    """

    def __init__(self, graph: Any = None, *, max_rounds: int = MAX_ROUNDS) -> None:
        self.graph = graph
        self.max_rounds = max_rounds

    def _settings(self) -> tuple[str, Any]:
        return "structured-ard", self.graph


class SpikeSlabClassifier(StructuredARDClassifier):
    """Each column is in the model or not, and a Gaussian process on `graph` makes neighbours enter together.

    `graph`, `max_rounds` and the attributes are as for `StructuredARDClassifier`. It also has
    `inclusion_probabilities_`, of shape (d,).
    """

    def _settings(self) -> tuple[str, Any]:
        return "spike-slab", self.graph


def _row_weights(sample_weight: ArrayLike | None, n: int) -> np.ndarray:
    given = 1 if sample_weight is None else sample_weight
    weight = check_array(
        np.full(n, given) if np.isscalar(given) else given, ensure_2d=False, input_name="sample_weight"
    )
    if weight.shape != (n,) or (weight < 0).any():
        raise ValueError(f"sample_weight must be {n} numbers, one for each row, of which none is negative")
    if not weight.any():
        raise ValueError("sample_weight is zero for every row")
    return weight.astype(float)


def _shifted(weights: Weights, shift: np.ndarray) -> Weights:
    """The same classifier, for rows to which `shift` has been added."""
    return replace(weights, centre=weights.centre + shift, intercept=weights.intercept - shift @ weights.mean)


def _neighbours(graph: Any, rows: Matrix, weight: np.ndarray) -> Graph:
    if graph is None:
        return coactivation_graph(rows, weight=weight)
    d = rows.shape[1]
    given = from_networkx(graph, range(d)) if isinstance(graph, nx.Graph) else from_adjacency(graph)
    if given.n != d:
        raise ValueError(f"graph has {given.n} nodes, but X has {d} columns")
    return given
