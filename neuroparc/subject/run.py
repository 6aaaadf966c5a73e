"""From one diffusion scan to each thalamus's result, and their report."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from neuroparc.connectivity.diffusion.regions import plans
from neuroparc.connectivity.diffusion.tracking import METHOD
from neuroparc.data.profiles import Profiles
from neuroparc.data.sides import mirrored_name
from neuroparc.data.targets import listing
from neuroparc.errors import InputError
from neuroparc.io.bids import entities
from neuroparc.io.files import AnyPath, Source, path_of
from neuroparc.io.freesurfer import read_segmentation, seed_codes
from neuroparc.io.gradients import gradient_files, read_diffusion
from neuroparc.io.model import Model
from neuroparc.io.outputs import guard_folder
from neuroparc.io.result import Result, seed_digest, write_result
from neuroparc.subject import track as tracked
from neuroparc.subject.parcellate import parcellate
from neuroparc.subject.sides import served_side
from neuroparc.subject.view import ANATOMY, report_html

REPORT = "report.html"
FILES = (REPORT, *(ANATOMY if name == tracked.ANATOMY else name for name in tracked.FILES))

log = logging.getLogger(__name__)


def run_scan(
    dwi: Source,
    output: AnyPath | None,
    segmentation: Source,
    model: Model,
    tracking: dict[str, Any],
    *,
    subject: str | None,
    quality: str | None,
    side: str | None,
    overwrite: bool,
) -> tuple[Result, ...]:
    """Track, parcellate and draw. `tracking` holds keywords of `track`; `neuroparc.run` describes the rest."""
    require_tracked(model)
    if model.needs_atlas:
        raise InputError("The model needs each subject's atlas. Use `track`, and then `parcellate --atlas`.")
    side = served_side(model.side, side)
    if output is not None:
        named = tracking["bval"], tracking["bvec"], tracking["grad"]
        scan = read_diffusion(dwi, *named).digest
        inputs = [dwi, segmentation, *gradient_files(dwi, *named)]
        guard = partial(guard_folder, output, "run", FILES, inputs=inputs, overwrite=overwrite)
        guard(identity=(identity := {"subject": subject, "side": side or "both", "scan": scan}))

    if not model.target_groups or tracking["seed_value"] is not None:  # groups serve any atlas, but only one seed
        _require_targets(model, segmentation, tracking["seed_value"])
    found = tracked.track(dwi, segmentation=segmentation, **tracking)
    if side and side not in found.profiles:
        raise InputError(f"The {side} side is to be labelled, but the seed is on the other. Check --seed-value.")
    whose = {"Subject": subject} if subject else _bids_identity(dwi)
    results = {
        own: _labelled(model, profiles, own, quality, whose)
        for own, profiles in found.profiles.items()
        if side in (own, None)
    }
    if output is not None:
        seeds = "".join(seed_digest(result.seed) for result in results.values())
        with guard(identity=identity | {"seed": seeds}).writing() as folder:
            tracked.write_tracking(replace(found, profiles={own: found.profiles[own] for own in results}), folder)
            anatomy = (folder / tracked.ANATOMY).rename(folder / ANATOMY)
            for own, result in results.items():
                write_result(result, folder / own, subject=subject, side=own)
            title = None if whose else Path(os.path.abspath(output)).name
            page = report_html(list(results.values()), background=anatomy, title=title)
            (folder / REPORT).write_text(page, encoding="utf-8")
    return tuple(results.values())


def _bids_identity(dwi: Source) -> dict[str, str]:
    """The subject and the session that a scan's file name gives, if it is a BIDS name."""
    named = entities(path) if (path := path_of(dwi)) and path.name.startswith("sub-") else {}
    return {key: named[entity] for key, entity in (("Subject", "sub"), ("Session", "ses")) if entity in named}


def _labelled(model: Model, profiles: Profiles, side: str, quality: str | None, whose: dict[str, str]) -> Result:
    log.info("Labelling the %s seed", side)
    result = parcellate(model, profiles, side=side, quality=quality)
    facts = {"Command": "run", "Side": side, "Date": date.today().isoformat(), **whose}
    return replace(result, provenance=result.provenance | facts)


def _require_targets(model: Model, segmentation: Source, seed_value: Any) -> None:
    regions, groups = read_segmentation(segmentation), model.target_groups
    for side, plan in plans(regions, seed_codes(seed_value), 1.0).items():
        names = {groups.get(name, "") for name in plan.targets.names} - {""} if groups else set(plan.targets.names)
        names = set(map(mirrored_name, names)) if (model.side, side) == ("both", "right") else names
        if model.side in (side, "both") and (differing := sorted(names ^ set(model.targets.names))):
            raise InputError(
                f"{regions.name}: it gives other targets than the model's ({listing(differing, 3)}). "
                "Use the cortical atlas and the --seed-value that the model was trained with."
            )


def require_tracked(model: Model) -> None:
    """Refuse, before any tracking, a model that cannot take the profiles that `track` makes."""
    if model.method != METHOD:
        raise InputError(
            f"The model was trained on profiles made by {model.method or 'another program'}, but diffusion images "
            f"give those of {METHOD}. Use the starter model, or train one on a table with hq_dwi and lq_dwi columns."
        )
