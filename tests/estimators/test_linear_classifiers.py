import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from neuroparc.errors import ConvergenceWarning
from neuroparc.estimators import ARDClassifier, SpikeSlabClassifier, StructuredARDClassifier, TransferClassifier

KINDS = [ARDClassifier, StructuredARDClassifier, SpikeSlabClassifier]
D = 30


def problem(n, classes=2, seed=0, noise=0.0):
    """Columns 5 to 10 carry the signal, with the same weights whatever the seed."""
    rng, W = np.random.default_rng(seed), np.zeros((D, classes))
    W[5:11] = 1.5 * np.cos(np.arange(6)[:, None] * 2.5 + 2 * np.pi * np.arange(classes) / classes)
    X = rng.normal(size=(n, D))
    y = (X @ W + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return X + noise * rng.normal(size=X.shape), y


@parametrize_with_checks([kind() for kind in (*KINDS, TransferClassifier)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
def test_with_many_rows_the_weights_are_those_of_plain_logistic_regression(classes):
    X, y = problem(5000, classes)
    X = 3 * X + 2
    ours, plain = ARDClassifier().fit(X, y), LogisticRegression(C=1e4, tol=1e-8, max_iter=500).fit(X, y)
    assert_allclose(ours.coef_, plain.coef_, atol=0.04, rtol=0.03)
    assert_allclose(ours.intercept_, plain.intercept_, atol=0.25)
    linear = (X @ ours.coef_.T + ours.intercept_).squeeze()
    assert_allclose(ours.decision_function(X), linear, rtol=0.1)
    assert (np.abs(ours.decision_function(X)) < np.abs(linear)).all()
    assert set(np.argsort(ours.relevance_)[-6:]) == set(range(5, 11))


@pytest.mark.parametrize("kind", KINDS)
def test_units_offsets_constant_columns_and_storage_change_nothing(kind):
    X, y = problem(150, 3)
    X[:, 0], X[np.abs(X) < 0.5] = 0.7, 0
    unit = np.random.default_rng(1).permutation(np.logspace(-9, 9, D))
    plain = kind().fit(X, y)
    for other in ((X + 100) * unit, sparse.csc_matrix(X * unit), (X * unit).astype(np.float32)):
        model = kind().fit(other, y)
        assert_allclose(model.predict_proba(other), plain.predict_proba(X), atol=5e-3)
        assert_allclose(model.coef_ * unit, plain.coef_, atol=0.02)
        assert not model.coef_[:, 0].any()


def test_a_large_matrix_far_from_the_origin_loses_nothing_to_single_precision():
    X, y = problem(6000, 3)
    X[:, 0] = 0.1
    shifted, plain = ARDClassifier().fit(X + 1e7, y), ARDClassifier().fit(sparse.csr_array(X), y)
    assert_allclose(shifted.predict_proba(X + 1e7), plain.predict_proba(X), atol=2e-3)
    assert not shifted.coef_[:, 0].any()
    new, labels = problem(6000, 3, 1, 0.5)
    expected = TransferClassifier(plain).fit(sparse.csr_array(new), labels).predict_proba(new)
    assert_allclose(TransferClassifier(shifted).fit(new + 1e7, labels).predict_proba(new + 1e7), expected, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_graph_is_the_same_in_any_form(kind):
    X, y = problem(100)
    path = nx.path_graph(D)
    backwards, matrix = nx.DiGraph([(a, b) for b, a in path.edges][::-1]), nx.to_scipy_sparse_array(path)
    expected = kind(graph=path).fit(X, y)
    for graph in (backwards, matrix, sparse.triu(matrix).astype(bool), matrix.toarray() + np.eye(D)):
        assert_allclose(kind(graph=graph).fit(X, y).coef_, expected.coef_)
    assert_array_equal(expected.graph_.toarray(), matrix.toarray())
    assert kind(graph=nx.Graph()).fit(X, y).score(*problem(500, seed=1)) > 0.8


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (nx.path_graph(D + 1), "column numbers"),
        (nx.grid_2d_graph(5, 6), "column numbers"),
        (sparse.eye_array(D - 1), "29 nodes"),
        (np.ones((D, 2)), "square"),
        (nx.laplacian_matrix(nx.path_graph(D)), "Laplacian"),
    ],
)
def test_a_wrong_graph_is_named(graph, cause):
    with pytest.raises(ValueError, match=cause):
        StructuredARDClassifier(graph=graph).fit(*problem(20))


def test_only_spike_and_slab_has_inclusion_probabilities():
    X, y = problem(400)
    inclusion = SpikeSlabClassifier(graph=nx.path_graph(D)).fit(X, y).inclusion_probabilities_
    assert inclusion[5:11].mean() > 0.85
    assert np.delete(inclusion, range(5, 11)).mean() < 0.2
    assert not hasattr(ARDClassifier().fit(X, y), "inclusion_probabilities_")


@pytest.mark.parametrize("kind", KINDS)
def test_nearly_separable_classes_get_confident_probabilities(kind):
    X, y = load_digits(return_X_y=True)
    model = kind().fit(X[::2], y[::2])
    assert model.converged_
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.35


def test_ard_is_not_confident_about_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 200)), rng.random(1300) < 0.5
    assert log_loss(y[300:], ARDClassifier().fit(X[:300], y[:300]).predict_proba(X[300:])) < 0.73


def test_running_out_of_rounds_is_reported():
    with pytest.warns(ConvergenceWarning):
        assert not ARDClassifier(max_rounds=1).fit(*problem(40)).converged_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_transfer_beats_the_few_rows_alone_and_inherits_the_prior(kind, classes):
    source = kind().fit(*problem(600, classes))
    before, few, test = source.coef_.copy(), problem(24, classes, 1, 0.5), problem(2000, classes, 2, 0.5)
    model = TransferClassifier(source=source).fit(*few)
    assert model.score(*test) > max(kind().fit(*few).score(*test) + 0.03, source.score(*test) - 0.06)
    assert model.prior_ == source.prior_
    assert source.graph_ is None or abs(model.graph_ - source.graph_).max() < 1e-9
    assert_array_equal(source.coef_, before)


def test_transfer_keeps_its_source_through_model_selection():
    source, (X, y) = ARDClassifier().fit(*problem(600)), problem(60, seed=1, noise=0.3)
    assert clone(TransferClassifier(source)).source is source
    for given in (source, FrozenEstimator(source)):
        assert cross_val_score(TransferClassifier(given), X, y, cv=3, error_score="raise").mean() > 0.75
    assert GridSearchCV(TransferClassifier(source), {"prior": ["ard", "ridge"]}, cv=2).fit(X, y).best_score_ > 0.75


def test_transfer_predicts_a_class_that_its_rows_lack():
    names, (X, y), (few, seen), (test, truth) = np.array(["c", "a", "b"]), *(problem(n, 3, n) for n in (600, 9, 500))
    model = TransferClassifier(ARDClassifier().fit(X, names[y])).fit(few[seen > 0], names[seen[seen > 0]])
    assert list(model.classes_) == ["a", "b", "c"]
    assert np.mean(model.predict(test[truth == 0]) == "c") > 0.4


def test_transfer_corrects_a_column_that_the_source_never_saw_vary():
    (X, y), (new, labels) = problem(600), problem(600, seed=1)
    unit, hidden = np.where(np.arange(D) == 5, 1e-6, 1), np.arange(D) != 5
    model = TransferClassifier(ARDClassifier().fit(X * hidden, y)).fit(new * unit, labels)
    assert_allclose(model.correction_[0, 5] * 1e-6, -3, rtol=0.3)


def test_a_source_that_does_not_fit_the_data_is_refused():
    X, y = problem(40)
    table = pd.DataFrame(X).add_prefix("x")
    source = ARDClassifier().fit(table, y)
    for given, data, labels, error, cause in [
        (ARDClassifier(), X, y, NotFittedError, "fitted first"),
        (LogisticRegression().fit(X, y), X, y, TypeError, "linear classifiers"),
        (source, X[:, 1:], y, ValueError, "29 features"),
        (source, table.iloc[:, ::-1], y, ValueError, "same order"),
        (source, table, y + 1, ValueError, r"not fitted on: \[2\]"),
    ]:
        with pytest.raises(error, match=cause):
            TransferClassifier(given).fit(data, labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", [ARDClassifier, StructuredARDClassifier])
def test_a_fit_that_is_at_its_mode_to_within_rounding_has_converged(kind, n_classes):
    y = np.arange(10) % n_classes
    for seed in range(3):
        X = np.random.RandomState(seed).uniform(size=(10, 10))
        fitted = kind().fit(X, y, sample_weight=y == 1)
        assert fitted.converged_ and (fitted.predict(X) == 1).all()
