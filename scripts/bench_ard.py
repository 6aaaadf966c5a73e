"""ARDClassifier.fit beside cross-validated Lasso and two relevance vector machines, on simulated problems.

python scripts/bench_ard.py [--problems small usual ...] [--methods lasso fastrvm sklearn-rvm] [--seeds N] [--cpu]

Both RVM packages (pip install fastrvm sklearn-rvm; skipped if absent) normally expand rows into a kernel matrix.
Here their solvers get the features themselves as basis functions, so that every method fits the same design, and
more than two classes are fitted one against the rest, as both packages do.
"""

import argparse
import multiprocessing
import time
import warnings
from importlib.util import find_spec

import numpy as np
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier

from neuroparc.estimators import ARDClassifier

# rows, columns, columns that matter, classes
PROBLEMS = {
    "small": (300, 30, 5, 2),
    "small-4": (300, 30, 5, 4),
    "usual": (5000, 100, 15, 2),
    "usual-6": (5000, 100, 15, 6),
    "wide": (300, 3000, 10, 2),
    "wide-4": (300, 3000, 10, 4),
    "square": (2000, 1000, 30, 2),
    "large": (50_000, 200, 30, 2),
    "large-6": (50_000, 200, 30, 6),
}
TEST_ROWS = 4000
MOST_EM_ROWS = 5000  # sklearn-rvm forms an n-by-n matrix in every Newton step
REPEAT_SECONDS = 1.0  # a quicker fit is repeated, and its best time kept


def simulate(n, d, relevant, classes, seed):
    """Standard normal columns, each correlated 0.5 with the last; labels from a softmax with scores of spread 3."""
    rng = np.random.default_rng(seed)
    X = lfilter([0.75**0.5], [1, -0.5], rng.standard_normal((n + TEST_ROWS, d)))
    scores = X[:, rng.choice(d, relevant, replace=False)] @ rng.standard_normal((relevant, classes))
    scores *= 3 / np.sqrt(2 * scores.var(axis=1, ddof=1).mean())
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return (X[:n], y[:n]), (X[n:], y[n:])


class BasisRVM(ClassifierMixin, BaseEstimator):
    """A binary RVM whose basis is the columns of X and a constant."""

    def __init__(self, solver):
        self.solver = solver

    def fit(self, X, y):
        self.classes_, self.weights_ = np.unique(y), np.zeros(X.shape[1] + 1)
        kept, weights = self.solver(X, y)
        self.weights_[kept] = weights
        return self

    def decision_function(self, X):
        return X @ self.weights_[:-1] + self.weights_[-1]


def solve_fastrvm(X, y):
    """The call that RVC.fit makes with its kernel matrix, with RVC's defaults."""
    from fastrvm import RVC
    from fastrvm._sparsebayes_bindings import Likelihood, SparseBayes

    usual = RVC()
    solver = SparseBayes(
        Likelihood.Bernoulli, usual.max_iter, True, False, usual.prioritize_addition, usual.prioritize_deletion
    )
    result = solver.inference(X, y)
    return result["relevant_idx"].ravel(), result["mean"].ravel()


def solve_sklearn_rvm(X, y):
    """EMRVC.fit with the design in its kernel's place."""
    from sklearn_rvm import EMRVC

    class Plain(EMRVC):
        def _get_kernel(self, X, Y=None):
            return np.ones((len(X), len(X)))  # only its sum is used, as a scale

        def _posterior(self):
            if self.Sigma_ is None:
                self.Phi_ = np.column_stack([X, np.ones(len(X))])
                self.relevance_ = self.relevance_vectors_ = np.arange(self.Phi_.shape[1])
                self.mu_, self.alpha_ = np.zeros(self.Phi_.shape[1]), np.full(self.Phi_.shape[1], X.shape[1] ** -2.0)
                self._alpha_old = self.alpha_.copy()
            super()._posterior()

    model = Plain(kernel="linear", gamma="auto", bias_used=False)
    model.Sigma_ = None
    model.fit(X, y)
    return model.relevance_, model.mu_


def lasso(jobs):
    options = {"l1_ratios": (1,), "solver": "saga", "scoring": "accuracy", "use_legacy_attributes": False}
    return LogisticRegressionCV(Cs=5, cv=3, n_jobs=jobs, random_state=0, **options)


def measure(model, problem, seed, clock):
    warnings.simplefilter("ignore")  # saga runs out of iterations at the weakest penalties
    (train, test), times = simulate(*PROBLEMS[problem], seed), []
    while len(times) < 5 and sum(times) < REPEAT_SECONDS:
        start = clock()
        model.fit(*train)
        times.append(clock() - start)
    return min(times), model.score(*test)


def mean_over_seeds(model, problem, args):
    """Seconds and accuracy, or None if an RVM passes the limit. Only a separate process can be stopped in C++."""
    clock = time.process_time if args.cpu else time.perf_counter
    if not isinstance(model, OneVsRestClassifier):
        return np.mean([measure(model, problem, i, clock) for i in range(args.seeds)], axis=0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(measure, (model, "small", 0, clock))  # imports
        try:
            runs = [pool.apply_async(measure, (model, problem, i, clock)).get(args.limit) for i in range(args.seeds)]
        except multiprocessing.TimeoutError:
            return None
    return np.mean(runs, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--methods", nargs="*", choices=["lasso", "fastrvm", "sklearn-rvm"])
    parser.add_argument("--seeds", type=int, default=3, help="data sets for each problem")
    parser.add_argument("--limit", type=float, default=30, help="seconds after which an RVM is stopped")
    parser.add_argument("--cpu", action="store_true", help="processor time and one job, for a busy machine")
    args = parser.parse_args()
    rivals = {"lasso": lasso(1 if args.cpu else 2)}
    for name, solver in (("fastrvm", solve_fastrvm), ("sklearn-rvm", solve_sklearn_rvm)):
        if find_spec(name.replace("-", "_")):
            rivals[name] = OneVsRestClassifier(BasisRVM(solver))
    models = {"ard": ARDClassifier()} | {k: v for k, v in rivals.items() if args.methods is None or k in args.methods}
    print(f"{'problem':9}{'rows x columns':>16}  {'method':12}{'seconds':>9}{'over ard':>10}{'accuracy':>10}")
    for problem in args.problems:
        n, d, *_ = PROBLEMS[problem]
        for name, model in models.items():
            if name == "sklearn-rvm" and n > MOST_EM_ROWS:
                continue
            print(f"{problem:9}{f'{n} x {d}':>16}  {name:12}", end="")
            if (result := mean_over_seeds(model, problem, args)) is None:
                print(f"  stopped after {args.limit:g} s", flush=True)
                continue
            seconds, accuracy = result
            if name == "ard":
                ours = seconds
            print(f"{seconds:9.4f}{seconds / ours:10.1f}{accuracy:10.3f}", flush=True)


if __name__ == "__main__":
    main()
