"""The linear engine against quadrature, sampling and dense algebra that share none of its code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse, special, stats

from neuroparc.models.linear import design
from neuroparc.models.linear.fit import fit_linear
from neuroparc.models.linear.weights import score_variance, scores

SEEDS = st.integers(0, 2**32 - 1)
PRIORS = st.sampled_from(["ard", "ridge"])


def draw(W, n, seed, correlation=0.4):
    """Correlated columns with mean 0.5, and labels from softmax((x - 0.5) W)."""
    rng = np.random.default_rng(seed)
    X = (1 - correlation) ** 0.5 * rng.normal(size=(n, len(W))) + correlation**0.5 * rng.normal(size=(n, 1))
    return X + 0.5, (X @ W + rng.gumbel(size=(n, W.shape[1]))).argmax(axis=1)


def true_weights(d, classes, relevant=None, seed=0):
    W = np.random.default_rng(seed).normal(size=(d, classes))
    return (W - W.mean(axis=1, keepdims=True)) * (np.arange(d) < (relevant or d))[:, None]


def covariance_of(weights):
    return np.diag(weights.spread) - weights.basis.astype(float) @ weights.basis.T


class Exact:
    """The model written out, in V = W C for K - 1 orthonormal contrasts C; the last row of V is the intercept."""

    def __init__(self, weights, X, y, weight=1.0):
        self.C, self.centre = linalg.null_space(np.ones((1, len(weights.intercept)))), weights.centre
        self.X, self.y, self.weight = self.design(X), y, weight * np.ones(len(y))
        self.mode, self.variance = weights.centred @ self.C, np.append(weights.relevance, weights.intercept_variance)

    def design(self, X):
        return np.column_stack([X - self.centre, np.ones(len(X))])

    def log_likelihood(self, V):
        log_p = special.log_softmax(self.X @ V @ self.C.T, axis=-1)
        return log_p[..., np.arange(len(self.y)), self.y] @ self.weight

    def log_posterior(self, V):
        return self.log_likelihood(V) - (V**2 / self.variance[:, None]).sum(axis=(-2, -1)) / 2

    def laplace(self, mean, covariance):
        """The mode, its covariance and the log evidence under V ~ N(mean, covariance), by a general optimiser."""
        values, vectors = linalg.eigh(covariance)
        root, m = vectors * np.sqrt(values.clip(0)), self.C.shape[1]
        basis, truth = self.X @ root, self.y[:, None] == np.arange(m + 1)

        def probabilities(z):
            return special.softmax(self.X @ (mean + root @ z) @ self.C.T, axis=1)

        def loss(z):
            z = z.reshape(-1, m)
            slope = z - basis.T @ (self.weight[:, None] * (truth - probabilities(z))) @ self.C
            return np.sum(z**2) / 2 - self.log_likelihood(mean + root @ z), slope.ravel()

        best = optimize.minimize(loss, np.zeros(len(root) * m), jac=True)
        p = probabilities(z := best.x.reshape(-1, m))
        local = self.C.T @ (p[:, :, None] * (np.eye(m + 1) - p[:, None])) @ self.C
        hessian = np.eye(z.size) + np.einsum("n,ni,nj,nab->iajb", self.weight, basis, basis, local).reshape(z.size, -1)
        lift = np.kron(root, np.eye(m))
        return mean + root @ z, lift @ linalg.solve(hessian, lift.T), -best.fun - np.linalg.slogdet(hessian)[1] / 2


def moments(points, log_weight):
    share = special.softmax(log_weight)
    return share, np.tensordot(share, points, 1), np.cov(points.reshape(len(share), -1).T, aweights=share)


def test_two_classes_agree_with_quadrature():
    X, y = draw(np.array([[-0.7, 0.7], [0.4, -0.4]]), 150, 0)
    weights = fit_linear(X, y, 2)
    exact, steps = Exact(weights, X, y), np.linspace(-1.2, 1.2, 27)
    grid = exact.mode + np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3, 1)
    share, mean, covariance = moments(grid, exact.log_posterior(grid))
    assert np.abs((exact.mode - mean)[:, 0] / np.sqrt(covariance.diagonal())).max() < 0.2  # the mode is not the mean
    assert_allclose(covariance_of(weights), covariance, atol=0.06 * covariance.max())
    new = 3 * np.random.default_rng(1).normal(size=(50, 2))
    averaged = np.tensordot(share, special.softmax(exact.design(new) @ grid @ exact.C.T, axis=-1), 1)
    assert_allclose(special.softmax(scores(weights, new), axis=1), averaged, atol=0.02)


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_posterior_agrees_with_metropolis_sampling(classes):
    X, y = draw(0.8 * true_weights(4, classes), 200, 1)
    weights, rng = fit_linear(X, y, classes, prior="ridge"), np.random.default_rng(0)
    exact = Exact(weights, X, y)
    V, kept = np.zeros((100, *exact.mode.shape)), []
    value = exact.log_posterior(V)
    for step in range(700):
        proposal = V + 0.45 / V[0].size ** 0.5 * rng.normal(size=V.shape)
        new = exact.log_posterior(proposal)
        accept = np.log(rng.random(len(V))) < new - value
        V, value = np.where(accept[:, None, None], proposal, V), np.where(accept, new, value)
        kept += [V] * (step >= 300 and step % 10 == 0)
    samples = np.concatenate(kept)
    assert np.abs((exact.mode - samples.mean(axis=0)) / samples.std(axis=0)).max() < 0.35
    # One covariance serves every contrast between classes.
    assert_allclose(np.sqrt(covariance_of(weights).diagonal()), np.sqrt(samples.var(axis=0).mean(axis=1)), rtol=0.2)
    new = draw(np.zeros((4, classes)), 50, 2)[0]
    averaged = special.softmax(exact.design(new) @ samples @ exact.C.T, axis=-1).mean(axis=0)
    assert_allclose(special.softmax(scores(weights, new), axis=1), averaged, atol=0.03)


@given(SEEDS, st.integers(2, 4), st.sampled_from([(60, 5), (15, 25)]), PRIORS)
def test_weights_are_the_mode_under_their_prior_with_row_weights(seed, classes, shape, prior):
    (X, y), rng = draw(true_weights(shape[1], classes, 3, seed), shape[0], seed), np.random.default_rng(seed)
    extras = {"weight": rng.uniform(0, 2, len(y))}
    weights = fit_linear(X, y, classes, prior=prior, **extras)
    exact = Exact(weights, X, y, **extras)
    mode, covariance, _ = exact.laplace(0, np.diag(exact.variance))
    assert_allclose(exact.mode, mode, atol=0.02)
    assert_allclose(weights.mean.sum(axis=1), 0, atol=1e-8)
    if classes == 2:
        assert_allclose(covariance_of(weights), covariance, atol=0.02 * covariance.max())
        difference = 2 * np.einsum("ni,ij,nj->n", exact.X, covariance, exact.X)
        assert_allclose(score_variance(weights, X), difference, rtol=0.02)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ridge_variance_is_at_the_peak_of_the_evidence(classes):
    X, y = draw(0.4 * true_weights(15, classes), 300, 2)
    exact = Exact(fit_linear(X, y, classes, prior="ridge"), X, y)
    evidence = [exact.laplace(0, np.diag(exact.variance * np.append([factor] * 15, 1)))[2] for factor in (0.6, 1, 1.6)]
    assert np.argmax(evidence) == 1


@pytest.mark.parametrize("classes", [2, 4])
def test_ard_prunes_useless_columns_and_raises_the_evidence(classes):
    X, y = draw(1.5 * true_weights(40, classes, 4, seed=3), 600, 3)
    X[:, -1] = 7.3
    weights, ridge = (fit_linear(X, y, classes, prior=prior) for prior in ("ard", "ridge"))
    pruned = weights.relevance == 0
    assert pruned[-1]
    assert pruned[4:].mean() > 0.4
    assert set(np.argsort(weights.relevance)[-3:]) <= set(range(4))
    assert not weights.mean[pruned].any()
    assert_allclose(scores(weights, np.where(pruned, 99, X)), scores(weights, X))
    ours, plain = (e.laplace(0, np.diag(e.variance))[2] for e in (Exact(weights, X, y), Exact(ridge, X, y)))
    assert ours > plain + 10


@pytest.fixture(scope="module")
def transfer():
    """A source with a pruned column, so that its covariance is singular, and new rows in which that column matters."""
    X, y = draw(np.array([[-0.8, 0.8], [0.5, -0.5], [0, 0]]), 80, 4)
    source = fit_linear(X * (1, 1, 0), y, 2)
    X, y = draw(np.array([[-0.6, 0.6], [0.4, -0.4], [-0.6, 0.6]]), 120, 5)
    return source, fit_linear(X, y, 2, source=source), X, y


def test_the_closed_form_transfer_equals_the_integral_over_samples_of_the_source(transfer):
    source, weights, X, y = transfer
    exact, rng = Exact(weights, X, y), np.random.default_rng(0)
    assert source.relevance[2] == 0 < weights.relevance[2]
    w = rng.multivariate_normal((source.centred @ exact.C)[:, 0], covariance_of(source), 60_000, check_valid="ignore")
    V = (weights.rho * w + np.sqrt(exact.variance) * rng.normal(size=w.shape))[..., None]
    share, mean, covariance = moments(V, exact.log_likelihood(V))
    assert 1 / np.sum(share**2) > 2000
    assert np.abs((exact.mode - mean)[:, 0] / np.sqrt(covariance.diagonal())).max() < 0.2
    assert_allclose(covariance_of(weights), covariance, atol=0.08 * covariance.max())


def test_rho_is_at_the_peak_of_its_posterior(transfer):
    source, weights, X, y = transfer
    exact = Exact(weights, X, y)

    def loss(rho):
        prior = rho * source.centred @ exact.C, rho**2 * covariance_of(source) + np.diag(exact.variance)
        return -exact.laplace(*prior)[2] - stats.norm.logpdf(rho, 1)

    assert weights.rho == pytest.approx(optimize.minimize_scalar(loss, bounds=(0, 3)).x, abs=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rho", [0, 0.4, 1, 1.6])
def test_rho_recovers_the_true_ratio_of_weights(rho, classes):
    W = 0.7 * true_weights(12, classes)
    source = fit_linear(*draw(W, 4000, 0), classes)
    assert fit_linear(*draw(rho * W, 2000, 1), classes, source=source).rho == pytest.approx(rho, abs=0.1 + 0.05 * rho)


def test_a_misleading_source_does_no_harm():
    W = true_weights(10, 2, 4)
    rows, (X, y) = draw(W, 200, 0), draw(W, 3000, 1)
    misled, alone = fit_linear(*rows, 2, source=fit_linear(*draw(-W, 1000, 2), 2)), fit_linear(*rows, 2)
    assert misled.rho < 0.2
    assert np.mean(scores(misled, X).argmax(axis=1) == y) > np.mean(scores(alone, X).argmax(axis=1) == y) - 0.02


@pytest.mark.parametrize("sketched", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_sparse_equals_dense_and_a_sketched_hessian_still_gives_the_mode(classes, sketched, monkeypatch):
    if sketched:
        monkeypatch.setattr(design, "EXACT_RANK", 10)
        monkeypatch.setattr(design, "SKETCH_RANK", 10)
    X, y = draw(true_weights(30, classes, 5), 200, 6)
    X[X < 1] = 0
    dense, stored = (fit_linear(rows, y, classes) for rows in (X, sparse.csr_array(X)))
    assert_allclose(scores(stored, sparse.csr_array(X)), scores(dense, X), atol=1e-4)
    exact = Exact(dense, X, y)
    mode, covariance, _ = exact.laplace(0, np.diag(exact.variance))
    assert_allclose(exact.mode, mode, atol=0.01)
    deviation = np.sqrt(covariance.diagonal().reshape(31, -1).mean(axis=1))
    assert_allclose(np.sqrt(covariance_of(dense).diagonal()), deviation, rtol=0.3, atol=1e-6)


@given(SEEDS, st.integers(2, 4), PRIORS, st.integers(-6, 6))
def test_order_origin_common_unit_and_repeated_rows_change_nothing(seed, classes, prior, exponent):
    (X, y), rng = draw(true_weights(6, classes, 3, seed), 50, seed), np.random.default_rng(seed)
    count, columns, names = rng.integers(1, 4, 50), rng.permutation(6), rng.permutation(classes)
    rows, other = rng.permutation(np.repeat(np.arange(50), count)), (X[:, columns] + 30) * 10.0**exponent
    expected = scores(fit_linear(X, y, classes, prior=prior, weight=count), X)
    found = scores(fit_linear(other[rows], names[y[rows]], classes, prior=prior), other)
    assert_allclose(found[:, names], expected, atol=1e-3)


@given(SEEDS, PRIORS, st.sampled_from([np.float32, np.float64]))
def test_separable_collinear_data_and_an_absent_class_give_finite_honest_answers(seed, prior, dtype):
    x = np.random.default_rng(seed).normal(size=(40, 2))
    X, y = np.column_stack([x + np.sign(x), -x - np.sign(x), np.ones(40)]).astype(dtype), (x[:, 0] > 0).astype(int)
    weights = fit_linear(X, y, 3, prior=prior)
    p = special.softmax(scores(weights, X), axis=1)
    assert weights.converged
    assert (p.argmax(axis=1) == y).all()
    assert p.min() > 0
