"""The main job from end to end, on a simulated cohort."""

import logging
from dataclasses import replace

from neuroparc.cohort.evaluate import score_model
from neuroparc.cohort.evaluation import Evaluation
from neuroparc.cohort.reading import read_subjects
from neuroparc.cohort.train import fit_model, recipe_of
from neuroparc.io.files import AnyPath
from neuroparc.io.outputs import guard_folder
from neuroparc.io.reading import PLAIN
from neuroparc.io.result import Result
from neuroparc.subject.parcellate import parcellate
from neuroparc.subject.view import view
from neuroparc.tools.simulate import simulate

log = logging.getLogger(__name__)

_TRAINING, _PAIRS, _UNSEEN = 8, 2, 6


def demo(output: AnyPath) -> tuple[Evaluation, Result]:
    """Write cohort/, model.npz, evaluation/, result/ and result.png, and return the comparison and the result."""
    with guard_folder(output, "demo").writing() as folder:
        log.info("Simulating %d subjects to train on, %d with both scans, and %d to test", _TRAINING, _PAIRS, _UNSEEN)
        cohort = folder / "cohort"
        table = simulate(cohort, subjects=_TRAINING + _UNSEEN)
        subjects = read_subjects(table, cohort / "targets.tsv", None, None, 1, None, vars(PLAIN))
        recipe = recipe_of(table, "ard", cohort / "labels.tsv", None)
        training = subjects[:_PAIRS] + [replace(subject, low=None) for subject in subjects[_PAIRS:_TRAINING]]
        model = fit_model(training, recipe)
        model.save(folder / "model.npz")
        log.info("Comparing with simpler methods")
        evaluation = Evaluation.of(score_model(model, training, subjects[_TRAINING:], recipe, "low"), "low")
        evaluation.save(folder / "evaluation")
        name = subjects[-1].name
        result = parcellate(model, cohort / name / "lq.nii.gz", seed=cohort / name / "seed.nii.gz")
        result.save(folder / "result", name)
        view(result, folder / "result.png", background=cohort / name / "anatomy.nii.gz", title=f"{name}, simulated")
    return evaluation, result
