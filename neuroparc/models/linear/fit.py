"""Sparse Bayesian linear classifiers on plain arrays, and the transfer of one to scans of another quality."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from neuroparc.errors import ConvergenceWarning
from neuroparc.models.linear.ard import ARD, Ridge
from neuroparc.models.linear.engine import Engine
from neuroparc.models.linear.gaussian import Prior, SourcePosterior
from neuroparc.models.linear.structured import SpikeSlab, StructuredARD
from neuroparc.models.linear.weights import Weights
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.kernels import Modes
from neuroparc.numerics.linalg import Downdated, Matrix, one_blas_thread

PRIORS = ("ard", "structured-ard", "spike-slab", "ridge")
MAX_ROUNDS = 60
_INTERCEPT_VARIANCE = 25.0  # broad, yet it keeps the score of a class without examples finite
_FINAL_STEPS = 30


@one_blas_thread()
def fit_linear(
    X: Matrix,
    y: np.ndarray,
    n_classes: int,
    *,
    prior: str = "ard",
    graph: Graph | None = None,
    weight: np.ndarray | None = None,
    source: Weights | None = None,
    max_rounds: int = MAX_ROUNDS,
) -> Weights:
    """Fit y ~ softmax(X W + intercept), with the prior's hyperparameters chosen by the evidence.

    X is (n, d), y holds class numbers, and `weight` raises each row's likelihood to a power. `graph` joins the
    first `graph.n` columns, for the structured priors. With a `source` whose posterior is N(m, S), the prior
    describes the correction in W = rho w + correction, so that W ~ N(rho m, rho^2 S + diag(relevance)).
    """
    X = (sparse.csr_array(X) if sparse.issparse(X) else X).astype(np.result_type(X.dtype, np.float32), copy=False)
    engine = Engine(X, y[:, None] == np.arange(n_classes), np.ones(len(y)) if weight is None else weight)
    inherited = None
    if source is not None:
        if source.mean.shape != (X.shape[1], n_classes):
            raise ValueError(f"the source has weights of shape {source.mean.shape}, not {(X.shape[1], n_classes)}")
        engine.centre_near(source.centre)
        inherited = SourcePosterior(source.centred, Downdated(source.spread, source.basis.astype(float)))
    unit = 1 / (engine.column_variance.sum() or 1)  # the variance of each weight that gives scores of unit variance
    rule = _rule(prior, graph, X.shape[1], unit)
    intercept = _INTERCEPT_VARIANCE if source is None else 1.0
    variance = np.append((engine.column_variance > 0) * unit * rule.first_variance, intercept)
    first = Prior(variance, np.zeros((len(variance), n_classes)), inherited, rho=0.0 if source is None else 1.0)
    engine.begin(first)
    engine.climb(3)
    if rule.averages:
        engine.soften(3)
    else:
        engine.tune(Ridge(), 1)
    settled = engine.tune(rule, max_rounds)
    variance = np.append(rule.relevance(engine.prior.variance[:-1]), engine.prior.variance[-1])
    engine.adopt(replace(engine.prior, variance=variance, shift=first.shift))
    return _finish(engine, rule, source, settled)


def _rule(prior: str, graph: Graph | None, d: int, unit: float) -> Ridge:
    if prior not in PRIORS:
        raise ValueError(f"prior must be one of {', '.join(PRIORS)}, not {prior!r}")
    if prior in ("ridge", "ard"):
        return Ridge() if prior == "ridge" else ARD()
    if graph is None or graph.n > d:
        raise ValueError(f"the {prior} prior needs a graph of at most {d} nodes")
    return (StructuredARD if prior == "structured-ard" else SpikeSlab)(Modes.of(graph, d), unit)


def _finish(engine: Engine, rule: Ridge, source: Weights | None, settled: bool) -> Weights:
    converged = engine.climb(_FINAL_STEPS) and settled
    if not converged:
        warnings.warn("The classifier's weights were still changing at the last iteration.", ConvergenceWarning, 4)
    W, prior, covariance = engine.local.W, engine.prior, engine.gaussian().covariance()
    return Weights(
        mean=W[:-1],
        intercept=W[-1] - engine.centre @ W[:-1],
        relevance=prior.variance[:-1],
        inclusion=rule.inclusion,
        converged=converged,
        centre=engine.centre,
        spread=covariance.spread,
        basis=covariance.basis.astype(engine.dtype),
        intercept_variance=float(prior.variance[-1]),
        hyperparameters=rule.hyperparameters(),
        source=source,
        rho=prior.rho,
    )
