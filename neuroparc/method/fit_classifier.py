"""Train the classifier for one quality of scan: align, learn the atlas, fit, calibrate, and learn the field."""

import logging
from dataclasses import replace
from itertools import pairwise

import numpy as np

from neuroparc.atlas.learned import AtlasLearner, Labelling
from neuroparc.atlas.template import warped
from neuroparc.method.alignment import Alignment, learn_alignment
from neuroparc.method.calibration import calibrate, calibrate_supplied, expected_blend
from neuroparc.method.classifier import Classifier, atlas_terms
from neuroparc.method.dependence import subject_worth
from neuroparc.method.examples import Example, Site
from neuroparc.method.fit_scorer import Method, Rows
from neuroparc.method.scorers import own_patterns, positions, surroundings
from neuroparc.models.field.learn import SUBJECTS, Errors, learn_field
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.softmax import softmax

log = logging.getLogger(__name__)

_STAND_IN_SUBJECTS = 4.0  # beside one real scan, all stand-ins together count as this many in the calibration


def train_classifier(
    method: Method, examples: list[Example], by_shape: dict[int, np.ndarray], *, stage: str, sigma: float, radius: float
) -> tuple[Classifier, dict[str, float]]:
    """A classifier, and figures for the training summary.

    A subject may have two examples, its stand-in and then its real scan. `by_shape` has, by the id of each site,
    the shape atlas at its rows without its own subject.
    """
    anchors = {example.site.subject: example for example in examples}
    alignment = learn_alignment(list(anchors.values()))
    learner = AtlasLearner({s: labelling(e.site, alignment.warp(e)) for s, e in anchors.items()}, method.n_classes)
    rows, terms = _rows(examples, alignment, learner, by_shape)
    trials, trial_terms = rows, terms
    if not rows.real.all():
        trials, trial_terms = _rows([example.trial for example in examples], alignment, learner, by_shape)

    worth = _worth(examples, rows, softmax(terms[:, :, :2].mean(axis=2)))
    rows = replace(rows, weight=worth * np.concatenate([e.site.share * _part(e, examples) for e in examples]))
    calibrating = worth * np.concatenate([e.site.share * _say(e, examples) for e in examples])
    supplied = None
    if examples[0].site.supplied is not None:
        supplied = calibrate_supplied(terms[:, :, 2], rows.classes, calibrating)
        rows = replace(rows, offset=supplied.log_probabilities(terms[:, :, 2:]))

    log.info("  %s: fitting %d voxels", stage, len(rows.classes))
    scorer = method.fit(rows)
    blend, errors = expected_blend(method.kind, method.n_classes, supplied), []
    if len(anchors) > 1:
        log.info("  %s: calibrating on left-out subjects", stage)
        terms = np.dstack([trial_terms, method.left_out_scores(rows, trials, scorer)])
        blend = calibrate(terms, rows.classes, calibrating, blend)
        errors = _errors(examples, np.exp(blend.log_probabilities(terms)))
    field = learn_field(errors, radius)
    classifier = Classifier(
        sigma, None, alignment.components, alignment.patterns, learner.atlas(), method.compact(scorer), blend, field
    )
    return classifier, {"independent_voxels": worth}


def labelling(site: Site, warp: np.ndarray | None = None) -> Labelling:
    assert site.classes is not None
    return Labelling(site.place if warp is None else warped(site.place, warp), site.classes, site.rows, site.share)


def _rows(
    examples: list[Example], alignment: Alignment, learner: AtlasLearner, by_shape: dict[int, np.ndarray]
) -> tuple[Rows, np.ndarray]:
    """All examples' rows, and the (m, K, 3) atlas terms there. No subject sees its own labels in an atlas."""
    blocks, terms = [], []
    for example in examples:
        site, aligned = example.site, warped(example.place, alignment.warp(example))
        blocks.append([example.features, positions(aligned, example.place, site.depth[site.rows])])
        supplied = None if site.supplied is None else site.supplied[site.rows]
        terms.append(atlas_terms(learner.left_out(site.subject, aligned)[0], by_shape[id(site)], supplied))
    design, lengths = np.block(blocks), [len(example.features) for example in examples]
    rows = Rows(
        design=design,
        context=np.vstack([surroundings(e.place, e.features @ alignment.components, e.site.share) for e in examples]),
        classes=np.concatenate([example.classes for example in examples]),
        offset=np.zeros((len(design), terms[0].shape[1])),
        weight=np.concatenate([example.site.share for example in examples]),
        subject=np.repeat([example.site.subject for example in examples], lengths),
        real=np.repeat([example.real for example in examples], lengths),
    )
    return rows, np.concatenate(terms)


def _worth(examples: list[Example], rows: Rows, p: np.ndarray) -> float:
    """Measured on the real scans if there are enough of them, else on the stand-ins."""
    real = sum(example.real for example in examples) > 1
    parts = [part for part, example in zip(_parts(examples), examples, strict=True) if example.real == real]
    return subject_worth([(own_patterns(rows.context[i]), rows.classes[i], p[i], rows.weight[i]) for i in parts])


def _parts(examples: list[Example]) -> list[slice]:
    """Where each example's rows are."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *(len(example.features) for example in examples)]))]


def _part(example: Example, examples: list[Example]) -> float:
    """A subject's labels count once in the fit, so a pair's real scan and its stand-in divide them."""
    return 1 / sum(other.site.subject == example.site.subject for other in examples)


def _say(example: Example, examples: list[Example]) -> float:
    """How many subjects an example counts as in the calibration. Stand-ins give way as real scans accumulate."""
    real = sum(other.real for other in examples)
    return 1.0 if example.real or not real else min(1.0, _STAND_IN_SUBJECTS / real / (len(examples) - real))


def _errors(examples: list[Example], probabilities: np.ndarray) -> list[Errors]:
    """A few subjects to learn the field from, real scans first."""
    parts = [probabilities[part] for part in _parts(examples)]
    order = []
    for real in (True, False):
        group = [i for i, example in enumerate(examples) if example.real == real]
        order += [group[i] for i in spaced_sample(len(group), SUBJECTS)]
    errors = []
    for i in order[:SUBJECTS]:
        example, n_classes = examples[i], probabilities.shape[1]
        drawn, mass = (np.bincount(example.classes, w, n_classes) for w in (None, example.site.share))
        rate = np.where(drawn > 0, drawn / np.maximum(mass, 1e-12), len(example.site.seed))
        errors.append(Errors(example.site.seed.xyz, example.site.rows, example.classes, parts[i], rate))
    return errors
