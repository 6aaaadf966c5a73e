import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import average_precision_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from neuroparc.estimators.copula import CopulaClassifier


@parametrize_with_checks([CopulaClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 400))
    columns = {"size": rng.normal(size=400), "a": np.array(["x", "y"])[a], "b": pd.Categorical(np.array(["u", "v"])[b])}
    return pd.DataFrame(columns), np.where(a == b, "same", "other")


@pytest.mark.parametrize("categorical", [["a", "b"], [1, 2], np.array([-1, 1]), [False, True, True], range(1, 3)])
def test_categories_are_text_and_are_named_in_any_usual_way(table, categorical):
    assert CopulaClassifier(categorical=categorical).fit(*table).score(*table) == 1


def test_lists_of_rows_work_and_an_unseen_category_favours_no_class(table):
    model = CopulaClassifier(categorical=[1, 2]).fit(table[0].to_numpy().tolist(), table[1])
    assert model.predict([[0.1, "x", "u"]]) == "same"
    assert_allclose(model.predict_proba([[0.1, "new", "u"], [0.1, "x", "new"]]), 0.5, atol=0.1)


@pytest.mark.parametrize(
    ("name", "value"), [("categorical", ["c"]), ("categorical", [3]), ("dependence", "rich"), ("priors", [1, 1])]
)
def test_bad_settings_are_named(table, name, value):
    with pytest.raises(ValueError, match=name):
        CopulaClassifier(**{"categorical": [1, 2], name: value}).fit(*table)


def test_the_class_prior_counts_once():
    X, y = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) < 300
    usual, even = (CopulaClassifier(priors=p).fit(X, y).predict_log_proba(X) @ [-1, 1] for p in (None, [0.5, 0.5]))
    assert_allclose(usual - even, np.log(1 / 9))
    assert abs(np.median(even)) < 0.1


def test_dependence_alone_finds_a_rare_class():
    rng = np.random.default_rng(0)
    y = np.arange(8000) % 33 == 0
    z = np.where(y[:, None], 1, 0.6) * rng.normal(size=(8000, 8)) + 0.8 * ~y[:, None] * rng.normal(size=(8000, 1))
    X = np.column_stack([np.exp(z[:, :4]), np.floor(3 * z[:, 4:].clip(0))])
    ours, naive, quadratic = (
        average_precision_score(y[4000:], model.fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1])
        for model in (CopulaClassifier(), CopulaClassifier(dependence="independent"), QuadraticDiscriminantAnalysis())
    )
    assert ours > max(2 * naive, quadratic)
