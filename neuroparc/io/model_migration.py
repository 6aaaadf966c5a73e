"""The contents of a model file of format 1, as format 2 holds them."""

from typing import Any

import numpy as np

from neuroparc.checks.labels import UNTESTED

Tree = dict[str, Any]

# What prediction read in the release that wrote format 1. Never change these.
_STEP = 0.125
_SETTINGS = {
    "lattice_step": _STEP,
    "lattice_margin": 0.4,
    "lattice_extent": 4.0,
    "outline_blur": 0.13,
    "shape_stiffness": 0.05,
    "warp_points": 1500,
    "warp_steps": 4,
    "alignment_stiffness": 0.3,
    "weak_target": 0.1,
    "summary_columns": 256,
    "wide_targets": 1000,
    "supplied_floor": 0.002,
    "copula_nats": 10.0,
    "samples": 240,
    "knots": 500,
    "certain": 0.998,
    "least_known": 1e-3,
    "size_exponent": 0.0,
    "share_floor": 0.0,  # unused: it had no pooled term
}
_NONLINEAR = {"position_scale": 3.0, "context_scale": 6.0, "context_distance": 0.43, "context_width": 0.1}
# That release recorded counting by start as "passage" too.
_METHODS = {"passage": "start or passage", "length-weighted passage": "length-weighted start"}


def from_format_1(old: Tree) -> Tree:
    frame = old["frame"] | {"outline": old["frame"]["outline"] | {"step": _STEP}, "settings": _SETTINGS}
    return old | {
        "name": None,
        "target_groups": {},
        "bilateral": False,
        "method": _METHODS.get(old["method"], old["method"]),
        "frame": frame,
        "atlas": old["atlas"] | {"step": _STEP},
        "classifiers": {quality: _classifier(own, old["needs_atlas"]) for quality, own in old["classifiers"].items()},
        "references": {quality: own | {"borrowed": False} for quality, own in old["references"].items()},
        "sizes": None,
        "caveats": [UNTESTED] if old["summary"]["subjects"]["labelled"] < 2 else [],
    }


def _classifier(old: Tree, needs_atlas: bool) -> Tree:
    scorer, is_copula = old["scorer"], old["scorer"]["@"] == "Copula"
    names = ["aligned_atlas", "shape_atlas", "supplied_atlas", *(["copula"] if is_copula else ["linear", "nonlinear"])]
    weights = dict(zip(names, old["blend"]["trust"].tolist(), strict=True))
    if not needs_atlas:
        del weights["supplied_atlas"]
    evidence = old | {
        "patterns": old["patterns"] | {"step": _STEP},
        "aligned_atlas": old["atlas"] | {"step": _STEP},
        "pooling": None,
        "bias": None,
        "copula": scorer if is_copula else None,
        "linear": None if is_copula else _with_source(scorer["linear"]),
        "nonlinear": None if is_copula else scorer["basis"] | {"weights": scorer["nonlinear"]} | _NONLINEAR,
    }
    return {"evidence": evidence, "blend": {"weights": weights, "shift": old["blend"]["shift"]}, "field": old["field"]}


def _with_source(linear: Tree) -> Tree:
    """Format 1 kept a transfer's source apart. Format 2's relevance and inclusion count it in."""
    if (source := linear["source"]) is None:
        return linear
    inclusion: np.ndarray | None = linear["inclusion"]
    if inclusion is not None:
        inclusion = 1 - (1 - inclusion) * (1 - source["inclusion"])
    return linear | {
        "relevance": linear["relevance"] + linear["rho"] ** 2 * source["relevance"],
        "inclusion": inclusion,
    }
