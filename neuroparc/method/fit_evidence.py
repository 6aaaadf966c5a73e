"""Fit the sources of the terms: alignment and its atlas, pooling, the protocol's bias, and the chosen classifier."""

from dataclasses import dataclass, replace

import numpy as np

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.learned import learn_atlas
from neuroparc.atlas.template import Template, average
from neuroparc.method.alignment import learn_alignment
from neuroparc.method.classifier import Evidence
from neuroparc.method.examples import Example, labelled
from neuroparc.method.fit_pooling import learn_pooling
from neuroparc.method.pooling import Pooling
from neuroparc.models.copula.density import Copula
from neuroparc.models.copula.fit import fit_copula
from neuroparc.models.linear.fit import fit_linear
from neuroparc.models.linear.weights import Weights
from neuroparc.numerics.graph import Graph
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.settings import BIAS_WIDTH, MOST_SMOOTHING, POOLING_SMOOTHING_MM

_BIAS_SCANS = 16  # of each quality


@dataclass(frozen=True, eq=False)
class Task:
    """What is to be learned, whichever scans it is learned from."""

    kind: str  # the linear classifier's prior, or "copula"
    n_classes: int
    background: bool  # whether class 0 is no structure
    graph: Graph | None = None  # of the targets, for a structured prior


def fit_evidence(
    task: Task, frame: Frame, atlas: Template, high: list[Example], low: list[Example]
) -> dict[str, Evidence]:
    """The evidence for each quality of scan; only for "low" if no high-quality scan has labels.

    All that needs labels is learned from the high-quality scans. The linear classifier is then transferred to the
    labelled low-quality ones.
    """
    settings, teachers, pupils = frame.settings, labelled(high), labelled(low)
    # Each seed is aligned by its low-quality scan where it has one, as a new subject's will be.
    anchors = list({(e.position, e.classes is None): e for e in high + low}.values())
    components, patterns, places = learn_alignment(anchors, settings)
    seen = [(place, e.classes) for place, e in zip(places, anchors, strict=True) if e.classes is not None]
    aligned_atlas = learn_atlas(
        [place for place, _ in seen], [classes for _, classes in seen], task.n_classes, settings
    )
    weights = learn_pooling(teachers or pupils, task.n_classes, settings)
    shared = Evidence(anchors[0].sigma, components, patterns, aligned_atlas)
    pooling = {q: Pooling(weights, min(mm, MOST_SMOOTHING * frame.radius)) for q, mm in POOLING_SMOOTHING_MM.items()}
    found = {"high": replace(shared, pooling=pooling["high"])} if teachers else {}
    found["low"] = replace(shared, pooling=pooling["low"], bias=_bias(pooling["low"], frame, atlas, high, low))
    source = None
    for quality, examples in (("high", teachers), ("low", pupils)):
        if examples and task.kind == "copula":
            found[quality] = replace(found[quality], copula=_copula(task, examples, components))
        elif examples:
            source = _linear(task, examples, source)
            found[quality] = replace(found[quality], linear=source)
    if not pupils:
        found["low"] = replace(found["low"], linear=source, copula=found["high"].copula)
    return found


def _labels_and_weights(examples: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([e.row_classes for e in examples]), np.concatenate([e.weight for e in examples])


def _linear(task: Task, examples: list[Example], source: Weights | None) -> Weights:
    X, (classes, weight) = np.vstack([e.features for e in examples]), _labels_and_weights(examples)
    return fit_linear(X, classes, task.n_classes, prior=task.kind, graph=task.graph, weight=weight, source=source)


def _copula(task: Task, examples: list[Example], components: np.ndarray) -> Copula:
    X, (classes, weight) = np.vstack([e.features @ components for e in examples]), _labels_and_weights(examples)
    people = np.repeat(np.unique([e.person for e in examples], return_inverse=True)[1], [len(e.rows) for e in examples])
    return fit_copula(X, classes, task.n_classes, weight=weight, groups=people, ties=False)


def _bias(pooling: Pooling, frame: Frame, atlas: Template, high: list[Example], low: list[Example]) -> Template | None:
    """The mean of high-quality less low-quality pooled scores, by position. It needs no labels and no pairs.

    One person's scans would show their own peculiarities, and the model would then hold those.
    """
    if not high or len({example.person for example in low}) < 2:
        return None

    def scores(example: Example) -> np.ndarray:
        guide = atlas.at(example.position.place) if example.supplied is None else example.supplied
        return pooling.scores(example.profiles, guide, frame.settings)

    def mean_of(examples: list[Example], values: list[np.ndarray]) -> Template:
        rows = [own[example.rows] for example, own in zip(examples, values, strict=True)]
        return average([e.row_places for e in examples], rows, BIAS_WIDTH, frame.settings, [e.weight for e in examples])

    twins = {example.position: example for example in high}
    high, low = ([group[i] for i in spaced_sample(len(group), _BIAS_SCANS)] for group in (high, low))
    usual = None if all(e.position in twins for e in low) else mean_of(high, [scores(e) for e in high])
    gaps = [
        (usual.at(e.position.place) if usual and e.position not in twins else scores(twins[e.position])) - scores(e)
        for e in low
    ]
    return mean_of(low, [gap * len(low) / (len(low) + 1) for gap in gaps]).rounded()
