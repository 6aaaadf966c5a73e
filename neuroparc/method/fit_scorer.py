"""Fit the chosen kind of classifier, and score every training subject without that subject."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from neuroparc.method.features import WIDE
from neuroparc.method.scorers import Discriminant, basis_inputs, nonlinear_design, own_patterns, scan_scores
from neuroparc.models.copula.density import Copula
from neuroparc.models.copula.fit import fit_copula
from neuroparc.models.linear.basis import learn_basis
from neuroparc.models.linear.fit import fit_linear, refit_linear
from neuroparc.models.linear.weights import Weights
from neuroparc.numerics.graph import Graph

_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Rows:
    """The training voxels of all subjects, one after another."""

    design: np.ndarray  # (m, n_targets + 7) features, then positions
    context: np.ndarray  # (m, 7 r) the main patterns, here and nearby
    classes: np.ndarray  # (m,)
    offset: np.ndarray  # (m, K) a supplied atlas's log probabilities, else 0
    weight: np.ndarray  # (m,) worth in independent voxels
    subject: np.ndarray  # (m,)
    real: np.ndarray  # (m,) False for stand-ins

    def __getitem__(self, keep: np.ndarray) -> "Rows":
        return self if keep.all() else Rows(*(getattr(self, field.name)[keep] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Method:
    kind: str
    n_classes: int
    n_targets: int
    graph: Graph | None = None

    def fit(self, rows: Rows, like: Discriminant | Copula | None = None) -> Discriminant | Copula:
        """With `like`, its basis and learned priors are kept, and only the weights are fitted."""
        if self.kind == "copula":
            patterns = own_patterns(rows.context)
            return fit_copula(
                patterns, rows.classes, self.n_classes, weight=rows.weight, groups=rows.subject, ties=False
            )
        assert not isinstance(like, Copula)
        where = rows.design[:, self.n_targets :]
        basis = like.basis if like else learn_basis(basis_inputs(rows.context, where))
        pooled = replace(rows, design=nonlinear_design(basis, rows.context, where))
        nonlinear = replace(self, kind="ridge", graph=None)._weights(pooled, None, like.nonlinear if like else None)
        return Discriminant(self._transferred(rows, like.linear if like else None), basis, nonlinear)

    def left_out_scores(self, rows: Rows, trials: Rows, fitted: Discriminant | Copula) -> np.ndarray:
        """Scores of each subject's `trials`, from a fit to the `rows` of other subjects."""
        fold = np.unique(rows.subject, return_inverse=True)[1] % _FOLDS
        scores = []
        for held in (fold == number for number in np.unique(fold)):
            features, where = np.hsplit(trials.design[held], [self.n_targets])
            scores.append(scan_scores(self.fit(rows[~held], fitted), features, trials.context[held], where))
        return np.concatenate(scores)[np.argsort(np.argsort(fold, kind="stable"))]

    def compact(self, scorer: Discriminant | Copula) -> Discriminant | Copula:
        """Without the covariances that scoring never reads: a source's, and a wide design's."""
        if isinstance(scorer, Copula):
            return scorer
        linear, source = scorer.linear, scorer.linear.source
        source = source and replace(source, basis=source.basis[:, :0])
        basis = linear.basis[:, :0] if self.n_targets > WIDE else linear.basis
        return replace(scorer, linear=replace(linear, basis=basis, source=source))

    def _transferred(self, rows: Rows, like: Weights | None) -> Weights:
        """Fit the stand-ins, and transfer to the real scans; or fit the one kind that there is."""
        if rows.real.all():
            return self._weights(rows, like and like.source, like)
        source = self._weights(rows[~rows.real], None, like and (like.source or like))
        if rows.real.any():
            return self._weights(rows[rows.real], source, like)
        rho = like.rho if like and like.source else 1.0  # this fold holds out the only real scans
        return replace(source, mean=rho * source.mean, intercept=rho * source.intercept)

    def _weights(self, rows: Rows, source: Weights | None, like: Weights | None) -> Weights:
        data: dict[str, Any] = {"weight": rows.weight, "offset": rows.offset, "source": source}
        if like is not None:
            return refit_linear(like, rows.design, rows.classes, **data)
        return fit_linear(rows.design, rows.classes, self.n_classes, prior=self.kind, graph=self.graph, **data)
