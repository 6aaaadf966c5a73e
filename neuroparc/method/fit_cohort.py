"""Train on whatever a cohort has: labelled or not, paired or not, one quality or both."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from neuroparc.atlas.frame import Frame, learn_frame
from neuroparc.atlas.learned import AtlasLearner
from neuroparc.atlas.template import Template
from neuroparc.data.profiles import Scan, Subject
from neuroparc.method.classifier import Classifier
from neuroparc.method.examples import Example, Site, draw_rows, rows_per_subject
from neuroparc.method.features import Features, matching_sigma
from neuroparc.method.fit_classifier import labelling, train_classifier
from neuroparc.method.fit_scorer import Method
from neuroparc.method.protocol import stand_ins
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.linalg import one_blas_thread
from neuroparc.numerics.threads import threads

log = logging.getLogger(__name__)

Fitted = tuple[Classifier, dict[str, float]]  # with figures for the summary
SMOOTHING_MM = {"high": 1.2, "low": 2.0}
_MOST_SMOOTHING = 0.25  # of the seed's radius, for seeds much smaller than a thalamus
_UNSEEN_BLUR = 1.4  # with no low-quality scan to measure, one is taken to be this much smoother
_MOST_TARGETS_AT_ONCE = 10_000  # with more, the two classifiers take turns, to save memory
_MEASURED = 6  # scans of each quality on which roughness is measured


@dataclass(frozen=True, eq=False)
class Trained:
    frame: Frame
    atlas: Template  # class probabilities by the seed's shape alone
    classifiers: dict[str, Classifier]
    figures: dict[str, dict[str, Any]]


def train_cohort(subjects: list[Subject], method: Method, qualities: tuple[str, ...] = ("high", "low")) -> Trained:
    """Scans' `labels` are class numbers here, and their `atlas` has a column for each class."""
    frame = learn_frame([scan.profiles.seed for s in subjects if (scan := s.high or s.low)])
    most = rows_per_subject(len(subjects), method.n_targets)
    high, low = [], []
    for number, subject in enumerate(subjects):
        if subject.high:
            high.append((locate(number, subject.high, frame, most), subject.high))
        if subject.low:
            shared = subject.high is not None and _same_site(subject.high, subject.low)
            low.append((high[-1][0] if shared else locate(number, subject.low, frame, most), subject.low))

    labelled = {id(site): site for site, _ in low + high if site.classes is not None}
    learner = AtlasLearner({site.subject: labelling(site) for site in labelled.values()}, method.n_classes)
    by_shape = {key: learner.left_out(s.subject, s.place[s.rows])[0] for key, s in labelled.items()}

    sigma = {quality: min(mm, _MOST_SMOOTHING * frame.radius) for quality, mm in SMOOTHING_MM.items()}
    if "low" not in qualities and all(site.classes is None for site, _ in high):
        qualities = ("low",)
    jobs = {"low": partial(_train_low, method, high, low, by_shape, sigma["low"], frame.radius)}
    if labelled_high := [(site, scan) for site, scan in high if site.classes is not None]:
        jobs["high"] = partial(_train_high, method, labelled_high, by_shape, sigma["high"], frame.radius)
    # The two classifiers on a core each are faster than one at a time on both.
    with ThreadPoolExecutor(threads(1 if method.n_targets > _MOST_TARGETS_AT_ONCE else 2)) as pool:
        running = {quality: pool.submit(job) for quality, job in jobs.items() if quality in qualities}
    classifiers = {quality: job.result()[0] for quality, job in running.items()}
    return Trained(frame, learner.atlas(), classifiers, {quality: job.result()[1] for quality, job in running.items()})


@one_blas_thread()
def _train_high(
    method: Method, high: list[tuple[Site, Scan]], by_shape: dict[int, np.ndarray], sigma: float, radius: float
) -> Fitted:
    log.info("Training on %d high-quality scans", len(high))
    return train_classifier(method, _examples(high, sigma), by_shape, stage="high quality", sigma=sigma, radius=radius)


@one_blas_thread()
def _train_low(
    method: Method,
    high: list[tuple[Site, Scan]],
    low: list[tuple[Site, Scan]],
    by_shape: dict[int, np.ndarray],
    sigma: float,
    radius: float,
) -> Fitted:
    seen = _examples(low, sigma)
    real, degraded, figures, roughness = _labelled(seen), [], {}, None
    if any(site.classes is not None for site, _ in high):
        sharp = _some_features(high, sigma)
        if low:
            blurred = matching_sigma(sharp, float(np.mean([f.roughness(sigma) for f in _some_features(low, sigma)])))
            blurred = max(blurred, sigma)
        else:
            blurred = _UNSEEN_BLUR * sigma
            roughness = float(np.mean([features.roughness(blurred) for features in sharp]))
        degraded = _labelled(stand_ins(_examples(high, blurred), seen))
        figures = {"blur_mm": float(np.sqrt(blurred**2 - sigma**2))}
    log.info("Training for low quality on %d such scans and %d degraded high-quality ones", len(real), len(degraded))
    classifier, more = train_classifier(
        method, degraded + real, by_shape, stage="low quality", sigma=sigma, radius=radius
    )
    return replace(classifier, roughness=roughness), figures | more


def locate(number: int, scan: Scan, frame: Frame, most: int) -> Site:
    """Place a subject's scan in the frame, and draw about `most` of its voxels."""
    seed = scan.profiles.seed
    return Site(number, seed, *frame.locate(seed), scan.labels, scan.atlas, *draw_rows(seed.sizes, scan.labels, most))


def _same_site(a: Scan, b: Scan) -> bool:
    same = [np.array_equal(np.asarray(x), np.asarray(y)) for x, y in ((a.labels, b.labels), (a.atlas, b.atlas))]
    return a.profiles.seed is b.profiles.seed and all(same)


def _examples(scans: list[tuple[Site, Scan]], sigma: float) -> list[Example]:
    return [Example.of(site, Features.of(scan.profiles, sigma)) for site, scan in scans]


def _labelled(examples: list[Example]) -> list[Example]:
    return [example for example in examples if example.site.classes is not None]


def _some_features(scans: list[tuple[Site, Scan]], sigma: float) -> list[Features]:
    return [Features.of(scans[i][1].profiles, sigma) for i in spaced_sample(len(scans), _MEASURED)]
