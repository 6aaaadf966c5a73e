"""Label one scan with a trained model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.verdict import assess
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.results import Quality
from neuroparc.data.targets import listing, match_targets
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source, name_of
from neuroparc.io.images import load_image
from neuroparc.io.maps import read_atlas, read_values, whole_labels
from neuroparc.io.model import Model, load_model, require_usable
from neuroparc.io.nifti import require_single
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import Reading
from neuroparc.io.result import Result
from neuroparc.method.classifier import predict
from neuroparc.method.decision import decide
from neuroparc.method.structures import describe
from neuroparc.models.field.sampling import sample_prior

KNOWN_BACKGROUND = -1  # 0 in a --known image means "not known"
_MOST_DISTORTION = 1.6  # beyond the differences between people, even from a single training subject
_FEWEST_TO_JUDGE_BY = 3  # scans of one quality; with fewer, the other quality's are the better reference


@dataclass(frozen=True, eq=False)
class Known:
    rows: np.ndarray
    classes: np.ndarray


def parcellate(
    model: Model | AnyPath,
    profiles: Source | Profiles,
    *,
    seed: Source | None = None,
    atlas: Source | None = None,
    targets: AnyPath | Targets | None = None,
    quality: str | None = None,
    known: Source | None = None,
    side: str | None = None,
    **reading: Any,
) -> Result:
    """Label a scan's seed. `quality` is "low" or "high": by default low, if the model saw such scans."""
    model = model if isinstance(model, Model) else load_model(model)
    if quality not in (None, "low", "high"):
        raise InputError(f"The quality is {quality!r}. Give low or high.")
    if side is not None and model.side not in (None, side):
        raise InputError(f"The side is {side}, but the model is for the {model.side}. Use a {side}-side model.")
    if not isinstance(profiles, Profiles):
        profiles = read_profiles(profiles, seed, targets=targets, reading=Reading(**reading))
    supplied = (
        None if atlas is None else class_probabilities(read_atlas(atlas, profiles.seed), model.values, name_of(atlas))
    )
    given = None if known is None else _read_known(known, profiles.seed, model)
    return label_scan(model, profiles, supplied, quality, given)


def label_scan(
    model: Model, profiles: Profiles, supplied: np.ndarray | None, quality: str | None, known: Known | None = None
) -> Result:
    """Profiles -> probabilities -> joint samples -> labels. `supplied` has a column for each class."""
    quality = quality or ("low" if "low" in model.qualities else "high")
    next(iter(model.references.values())).hemisphere.require(profiles)
    require_usable(profiles, model.signed, model.method)
    profiles = match_targets(profiles, model.targets)
    if model.needs_atlas and supplied is None:
        raise InputError(
            f"{profiles.source}: the model was trained with each subject's atlas, and none is given for this scan. "
            "Give it with --atlas, or in the cohort table's atlas column."
        )
    classifier, seed = model.classifiers.get(quality) or model.classifiers["low"], profiles.seed
    log_p, by_atlas = predict(classifier, model.frame, model.atlas, profiles, supplied)
    verdict = _verdict(model, profiles, quality, _scan_share(log_p, by_atlas))
    if known is None:
        posterior = sample_prior(classifier.field, seed, log_p)
    else:
        from neuroparc.models.field.known import sample_given  # needs scipy

        posterior = sample_given(classifier.field, seed, log_p, known.rows, known.classes)
    classes = decide(posterior.probabilities, seed.sizes, model.background)
    if known is not None:
        classes[known.rows] = known.classes
    values = model.values.astype(np.min_scalar_type(model.values.max()))
    return Result(
        seed=seed,
        table=model.table,
        labels=model.values[classes],
        probabilities=posterior.probabilities[:, model.background :].astype(np.float32),
        uncertainty=(1 - posterior.probabilities[np.arange(len(seed)), classes]).astype(np.float32),
        structures=describe(seed, model.table, values[classes], values[posterior.samples]),
        quality=verdict,
        samples=values[posterior.samples],
        provenance={
            "Model": {
                "Kind": model.kind,
                "Digest": model.digest,
                "Side": model.side,
                "Version": model.summary["version"],
            },
            "ScanQuality": quality,
            "Atlas": "learned" if supplied is None else "supplied",
            "KnownVoxels": 0 if known is None else len(known.rows),
            "SpatialField": classifier.field.marginals,
        },
    )


def _verdict(model: Model, profiles: Profiles, quality: str, scan_share: float) -> Quality:
    own = model.references.get(quality)
    enough = own is not None and own.n_scans >= _FEWEST_TO_JUDGE_BY
    reference = own if own and enough else max(model.references.values(), key=lambda r: (r.n_scans, r is own))
    verdict = assess(reference, profiles, same_protocol=reference is own, scan_share=scan_share)
    distortion, reasons = model.frame.distortion(profiles.seed), verdict.reasons
    if distortion > _MOST_DISTORTION:
        reasons += (
            f"The seed's extent differs from the training seeds' by a factor of {distortion:.1f} in one direction, so "
            "the atlas does not fit it. Check that it is the same structure, drawn the same way, in an upright head.",
        )
    return replace(verdict, reasons=reasons, measures=verdict.measures | {"seed_distortion": round(distortion, 4)})


def _scan_share(log_p: np.ndarray, by_atlas: np.ndarray) -> float:
    """Of what the result says beyond the labels' overall sizes, the part that the atlas does not say, in nats."""
    from_scan = np.sum(np.exp(log_p) * (log_p - np.log(by_atlas)))
    from_atlas = np.sum(by_atlas * np.log(by_atlas / by_atlas.mean(axis=0)))
    return float(from_scan / max(from_scan + from_atlas, 1e-12))


def _read_known(source: Source, seed: Seed, model: Model) -> Known:
    image, name = load_image(source), name_of(source)
    values = read_values(image, seed, partial=True)
    require_single(name, values.shape[1], "an image of known labels")
    background = np.abs(values[:, 0] - KNOWN_BACKGROUND) < 1e-3
    labels = whole_labels(np.where(background, 0, values[:, 0]), image, "Give each known voxel its label's value.")
    (rows,) = np.nonzero(background | (labels > 0))
    if not len(rows):
        raise InputError(f"{name}: it labels no voxel inside the seed. Check its side, or leave out --known.")
    if len(strange := np.setdiff1d(labels[rows], model.values)):
        raise InputError(
            f"{name}: it holds {listing(v or KNOWN_BACKGROUND for v in strange)}, which the model has no label for. "
            f"Use its values ({listing((label.index for label in model.table), 12)}), and 0 for unknown."
        )
    return Known(rows, np.searchsorted(model.values, labels[rows]))
