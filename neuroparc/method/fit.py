"""Fit the method to whatever a cohort has: labelled or not, paired or not, one quality or both.

The terms are fitted to everyone, and again, from nothing, without each group of people in turn. What they give for
the people left out calibrates the blend and the spatial field.
"""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool

import numpy as np

from neuroparc import settings as chosen
from neuroparc.atlas.frame import Frame, Position, learn_frame
from neuroparc.atlas.learned import learn_atlas
from neuroparc.atlas.supplied import class_probabilities
from neuroparc.atlas.template import Template
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Scan, Subject
from neuroparc.method.calibration import blend_prior, fit_blend
from neuroparc.method.classifier import Blend, Classifier, Evidence, Terms, terms
from neuroparc.method.examples import Example, draw_rows, labelled, rows_per_scan
from neuroparc.method.fit_evidence import Task, fit_evidence
from neuroparc.models.field.learn import Errors, learn_field
from neuroparc.numerics.lattice import spaced_sample
from neuroparc.numerics.linalg import one_blas_thread
from neuroparc.numerics.threads import threads

log = logging.getLogger(__name__)

_MOST_TARGETS_AT_ONCE = 10_000  # with more, the fits take turns, to save memory
Trial = tuple[Example, Terms]  # a scan, and the terms at its drawn rows


@dataclass(frozen=True, eq=False)
class Fitted:
    frame: Frame
    atlas: Template  # class probabilities by the seed's shape alone
    classifiers: dict[str, Classifier]  # by quality of scan


@one_blas_thread()
def fit_cohort(subjects: list[Subject], values: np.ndarray, task: Task) -> Fitted:
    """The scans have the same targets and side. `values` holds the label value of each class, ascending."""
    frame = learn_frame([scan.profiles.seed for s in subjects if (scan := s.high or s.low)], chosen.SETTINGS)
    cohort = Cohort(task, frame, **examples_of(subjects, values, frame))
    n_targets = len(cohort.everyone[0].profiles.targets)
    people = list(dict.fromkeys(e.person for e in labelled(cohort.sample("low") + cohort.sample("high"))))
    n_folds = min(len(people), chosen.FOLDS // (2 if n_targets > frame.settings.wide_targets else 1))
    folds = [set(people[fold::n_folds]) for fold in range(n_folds)] if n_folds > 1 else []
    log.info("Fitting %d high-quality and %d low-quality scans", len(cohort.high), len(cohort.low))
    # Unlike an executor's, these threads do not hold the process up after Ctrl-C.
    with ThreadPool(threads(1 if n_targets > _MOST_TARGETS_AT_ONCE else len(folds) + 1)) as pool:
        whole, left_out = pool.apply_async(cohort.fit), pool.map_async(cohort.trials_without, folds, chunksize=1)
        atlas, evidence = whole.get()
        log.info("Calibrating on left-out people")
        trials = {quality: [t for fold in left_out.get() for t in fold.get(quality, ())] for quality in evidence}
        found = pool.starmap(cohort.calibrated, [(q, atlas, evidence[q], trials) for q in evidence])
    return Fitted(frame, atlas, dict(zip(evidence, found, strict=True)))


def examples_of(subjects: list[Subject], values: np.ndarray, frame: Frame) -> dict[str, list[Example]]:
    """The scans of each quality. Several of one person and side count as one between them."""
    sigma = min(chosen.FEATURE_SMOOTHING_MM, chosen.MOST_SMOOTHING * frame.radius)
    repeats, positions = Counter((s.name, s.side) for s in subjects), dict[Seed, Position]()

    def example(subject: Subject, scan: Scan, quality: str) -> Example:
        profiles, seed = scan.profiles, scan.profiles.seed
        positions[seed] = positions.get(seed) or frame.locate(seed)
        classes = None if scan.labels is None else np.searchsorted(values, scan.labels)
        supplied = scan.atlas
        if supplied is not None:
            supplied = class_probabilities(supplied, values, f"The atlas of {profiles.source}", frame.settings)
        most = rows_per_scan(min(len(subjects), chosen.MOST_SCANS), len(profiles.targets))
        rows, share = draw_rows(seed.sizes, classes, most)
        weight = share * chosen.INDEPENDENT_VOXELS / repeats[subject.name, subject.side]
        return Example(
            subject.name, profiles, positions[seed], classes, supplied, rows, weight, sigma, frame.settings, quality
        )

    return {q: [example(s, scan, q) for s in subjects if (scan := getattr(s, q))] for q in ("high", "low")}


@dataclass(frozen=True, eq=False)
class Cohort:
    task: Task
    frame: Frame
    high: list[Example]
    low: list[Example]

    @property
    def everyone(self) -> list[Example]:
        return self.low + self.high

    def sample(self, quality: str) -> list[Example]:
        """The scans of one quality that the fits use, labelled ones first."""
        examples = getattr(self, quality)
        groups = labelled(examples), [example for example in examples if example.classes is None]
        return [group[i] for group in groups for i in spaced_sample(len(group), chosen.MOST_SCANS)][: chosen.MOST_SCANS]

    def atlas(self, without: set[str]) -> Template:
        seeds = {e.position: e.classes for e in self.everyone if e.classes is not None and e.person not in without}
        return learn_atlas([p.place for p in seeds], list(seeds.values()), self.task.n_classes, self.frame.settings)

    def fit(self, without: set[str] | None = None) -> tuple[Template, dict[str, Evidence]]:
        without = without or set()
        atlas = self.atlas(without)
        high, low = ([e for e in self.sample(quality) if e.person not in without] for quality in ("high", "low"))
        return atlas, fit_evidence(self.task, self.frame, atlas, high, low)

    def trials_without(self, people: set[str]) -> dict[str, list[Trial]]:
        """These people's labelled scans, as seen by terms that were fitted to the others."""
        atlas, evidence = self.fit(people)
        return {
            quality: [self._trial(e, atlas, own) for e in labelled(self.sample(quality)) if e.person in people]
            for quality, own in evidence.items()
        }

    def calibrated(
        self, quality: str, atlas: Template, evidence: Evidence, trials: dict[str, list[Trial]]
    ) -> Classifier:
        """With no left-out scan of this quality, the weights keep their prior means and the field its prior."""
        own = trials[quality]
        stand_ins = own or trials.get("high") or [self._trial(labelled(self.everyone)[0], atlas, evidence)]
        names = self._trial(stand_ins[0][0], atlas, evidence)[1]
        focal = self.task.background and float(np.mean(stand_ins[0][0].classes == 0)) > 0.5
        wide = len(evidence.components) > self.frame.settings.wide_targets
        prior = {
            name: (mean, deviation if own else 0)
            for name, (mean, deviation) in blend_prior(quality, names, focal, wide).items()
        }
        shifts = np.full(self.task.n_classes, chosen.SHIFT_DEVIATION)
        shifts[0] = chosen.FREE_SHIFT_DEVIATION if self.task.background else shifts[0]
        # A fold may lack a term, such as the bias when it holds out the low-quality scans.
        stacked = {name: np.vstack([t.get(name, 0 * t["pooled"]) for _, t in stand_ins]) for name in names}
        classes = np.concatenate([example.row_classes for example, _ in stand_ins])
        blend = fit_blend(stacked, classes, np.concatenate([e.weight for e, _ in stand_ins]), prior, shifts)
        errors = [_errors(*own[i], blend) for i in spaced_sample(len(own), chosen.FIELD_SUBJECTS)]
        linear = evidence.linear and evidence.linear.compact(wide)
        return Classifier(replace(evidence, linear=linear), blend, learn_field(errors, self.frame.radius))

    def _trial(self, example: Example, atlas: Template, evidence: Evidence) -> Trial:
        by_shape = atlas.at(example.position.place)
        found = terms(evidence, example.profiles, example.position, by_shape, example.supplied, self.frame.settings)
        return example, {name: term[example.rows] for name, term in found.items()}


def _errors(example: Example, found: Terms, blend: Blend) -> Errors:
    seed, classes, n_classes = example.profiles.seed, example.row_classes, len(blend.shift)
    drawn, share = np.bincount(classes, minlength=n_classes), np.bincount(classes, example.weight, n_classes)
    rate = np.where(drawn > 0, drawn * share.sum() / np.maximum(share, 1e-12), len(seed))
    return Errors(seed.xyz, example.rows, classes, np.exp(blend.log_probabilities(found)), rate)
