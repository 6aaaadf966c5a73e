"""Label one scan with a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuroparc.atlas.supplied import class_probabilities
from neuroparc.checks.evidence import check_scan_share
from neuroparc.checks.priors import check_atlas, check_known
from neuroparc.checks.resemblance import choose_quality, require_quality
from neuroparc.checks.scan import check_scan
from neuroparc.checks.side import WrongSide
from neuroparc.checks.sizes import check_sizes
from neuroparc.checks.sketch import Sketch
from neuroparc.checks.streamlines import starved_zones, with_streamline_shares
from neuroparc.checks.verdict import assess, combined, reference_for
from neuroparc.data.geometry import Seed
from neuroparc.data.profiles import Profiles, Targets
from neuroparc.data.results import Verdict
from neuroparc.data.sides import require_side
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.files import AnyPath, Source, name_of
from neuroparc.io.images import load_image
from neuroparc.io.maps import read_atlas, read_values, whole_labels
from neuroparc.io.model import Model, load_model
from neuroparc.io.nifti import require_single
from neuroparc.io.profiles import read_profiles
from neuroparc.io.reading import PLAIN, Reading
from neuroparc.io.result import Result
from neuroparc.method.decision import decide
from neuroparc.method.predict import predict
from neuroparc.method.structures import describe, with_atlas_shifts
from neuroparc.models.field.sampling import sample_prior
from neuroparc.subject.orientation import as_trained, not_of_side, side_for

KNOWN_BACKGROUND = -1  # 0 in a --known image means "not known"


@dataclass(frozen=True, eq=False)
class Known:
    """The voxels whose labels the user gives."""

    rows: np.ndarray
    classes: np.ndarray
    source: str = "The known labels"  # how a message names them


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
    seed_value: int | Sequence[int] | None = None,
    seed_threshold: float | None = None,
    structure: str | None = None,
    seed_axis: int | None = None,
    surface: Source | None = None,
    target_atlas: Source | None = None,
) -> Result:
    """Label a scan's seed, and say whether the result can be trusted.

    model: a trained model, or its file.
    profiles: a probtrackx2 folder or matrix, a 4D stack, a CIFTI file, or profiles in memory.
    seed: the mask of the voxels to label.
    atlas: prior probabilities, with a volume for each label.
    targets: a table that names a stack's volumes, in order.
    quality: "low" or "high". By default it is that of the training scans which the scan resembles, and low if in doubt.
    known: an image of labels known at some voxels, with 0 for unknown and -1 for the background.
    side: the seed's hemisphere, "left" or "right". A model of both sides needs it, unless the files show it.
    seed_value, seed_threshold: the seed is these labels of a segmentation, or what lies above this value.
    structure, seed_axis: the seed's brain structure in a CIFTI file, and its axis in a dconn where both hold it.
    surface: the GIFTI mesh of a seed on surface vertices.
    target_atlas: pool dense columns into this atlas's regions.
    """
    model = model if isinstance(model, Model) else load_model(model)
    reading = Reading(seed_value, seed_threshold, structure, seed_axis, surface, target_atlas)
    require_side(side)
    require_quality(quality)
    if not isinstance(profiles, Profiles):
        profiles = read_profiles(profiles, seed, targets=targets, reading=reading)
    elif seed is not None or targets is not None or reading != PLAIN:
        raise InputError(
            "The profiles are in memory, and already have their seed and targets. "
            "Leave out seed, targets and the other options that say how to read a file."
        )
    maps, atlas_name = (None, "") if atlas is None else (read_atlas(atlas, profiles.seed), name_of(atlas))
    given = None if known is None else _read_known(known, profiles.seed, model)
    return label_scan(model, profiles, maps, quality, given, side=side, atlas_name=atlas_name)


def label_scan(
    model: Model,
    profiles: Profiles,
    atlas: np.ndarray | None,
    quality: str | None,
    known: Known | None = None,
    *,
    side: str | None = None,
    atlas_name: str = "The supplied atlas",
) -> Result:
    """Profiles -> probabilities -> joint samples -> labels. `atlas` has a column for each label."""
    seed, settings, any_reference = profiles.seed, model.frame.settings, next(iter(model.references.values()))
    side = side_for(model, profiles, side)
    try:
        scan = as_trained(model, profiles, side)
        reasons = check_scan(profiles, side, bilateral=model.bilateral, crossed=any_reference.hemisphere.crossed)
        sketch = Sketch.of(scan.profiles, any_reference.groups)
        choice = choose_quality(model.references, model.classifiers, sketch, quality)
        reference, same_protocol = reference_for(model.references, choice.quality)
        verdict = assess(reference, scan.profiles, same_protocol=same_protocol, sketch=sketch)
    except WrongSide as error:
        raise (not_of_side(error, profiles, side) if side and model.side == "both" else error) from None
    supplied = None if atlas is None else class_probabilities(atlas, model.values, atlas_name, settings)
    if supplied is None and model.needs_atlas:
        raise InputError(
            f"{profiles.source}: the model was trained with each subject's atlas, and none is given for this scan. "
            "Give it with --atlas, or in the cohort table's atlas column."
        )

    classifier, given = model.classifiers[choice.quality], None if supplied is None else scan.mirrored(supplied)
    log_p, by_shape = map(scan.restored, predict(classifier, model.frame, model.atlas, scan.profiles, given))
    atlases = [by_shape] if supplied is None else [supplied, by_shape]
    if atlas is not None and supplied is not None:
        reasons += check_atlas(supplied, atlas.sum(axis=1), by_shape, seed, model.class_names, atlas_name)
    if known is None:
        posterior = sample_prior(classifier.field, seed, log_p, settings)
    else:
        from neuroparc.models.field.known import sample_given  # needs scipy

        reasons += check_known(known.rows, known.classes, np.exp(log_p), model.class_names, known.source)
        posterior = sample_given(classifier.field, seed, log_p, known.rows, known.classes, settings)
    classes = decide(posterior.probabilities, seed.sizes, model.background)
    if known is not None:
        classes[known.rows] = known.classes

    values = model.values.astype(np.min_scalar_type(model.values.max()))
    probabilities = posterior.probabilities[:, model.background :].astype(np.float32)
    labels, samples = values[classes], values[posterior.samples]
    structures = describe(seed, model.table, labels, samples, probabilities)
    structures = with_atlas_shifts(structures, seed, values[decide(atlases[0], seed.sizes, model.background)])
    structures = with_streamline_shares(structures, scan.profiles)
    reasons += starved_zones(structures)
    return Result(
        seed=seed,
        table=model.table,
        labels=model.values[classes],
        probabilities=probabilities,
        uncertainty=(1 - posterior.probabilities[np.arange(len(seed)), classes]).astype(np.float32),
        structures=structures,
        quality=combined(
            Verdict(profiles.flags + reasons, caveats=profiles.caveats + model.caveats),
            replace(verdict, reasons=tuple(map(scan.with_own_names, verdict.reasons))),
            Verdict(choice.reasons, caveats=choice.caveats),
            check_sizes(model.sizes, seed, model.frame.distortion(scan.profiles.seed), model.table, labels),
            check_scan_share(log_p, atlases, supplied is not None),
        ),
        samples=samples,
        source=profiles.source,
        provenance={
            "Model": {
                "Kind": model.kind,
                "Digest": model.digest,
                "Side": model.side,
                "Version": model.summary["version"],
                **({"Name": model.name} if model.name else {}),
            },
            **({"Side": side} if side and model.side == "both" else {}),
            "ScanQuality": choice.quality,
            "ScanQualityReason": choice.why,
            "Atlas": "learned" if supplied is None else "supplied",
            "KnownVoxels": 0 if known is None else len(known.rows),
            "SpatialField": classifier.field.marginals,
        },
    )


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
    return Known(rows, np.searchsorted(model.values, labels[rows]), name)
