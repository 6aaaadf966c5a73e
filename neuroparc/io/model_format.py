"""Model format 2: every name, type and shape in a model's file.

These names are promised to users and do not follow the code. When an attribute is renamed, write
`old_name=("new_name", layout)`. Any other change needs a new version in io/store.py, and a migration.
"""

from neuroparc.atlas.frame import Frame
from neuroparc.atlas.template import Template
from neuroparc.checks.reference import Reference, TypicalScan
from neuroparc.checks.side import Hemisphere
from neuroparc.checks.sizes import Sizes
from neuroparc.data.geometry import Grid
from neuroparc.data.labels import Label
from neuroparc.data.profiles import Sites, Targets
from neuroparc.io.schema import FLAG, JSON, NUMBER, TEXT, WHOLE, Layout, array, mapping, optional, record, sequence
from neuroparc.method.classifier import Blend, Classifier, Evidence
from neuroparc.method.format1_terms import Nonlinear
from neuroparc.method.pooling import Pooling
from neuroparc.models.copula.density import Copula, Forest, Marginals
from neuroparc.models.field.sampling import RandomField
from neuroparc.models.linear.weights import Weights
from neuroparc.settings import Settings


def _template(channels: int | str) -> Layout:
    return record(Template, origin=array(3), step=NUMBER, values=array(None, None, None, channels))


def _whole(*shape: int | str | None) -> Layout:
    return array(*shape, kinds="iu")


_SETTINGS = record(
    Settings,
    **dict.fromkeys(("lattice_step", "lattice_margin", "lattice_extent", "outline_blur", "shape_stiffness"), NUMBER),
    **dict.fromkeys(("weak_target", "alignment_stiffness", "size_exponent", "share_floor", "supplied_floor"), NUMBER),
    **dict.fromkeys(("copula_nats", "certain", "least_known"), NUMBER),
    **dict.fromkeys(("warp_points", "warp_steps", "summary_columns", "wide_targets", "samples", "knots"), WHOLE),
)
_SITES = record(
    Sites,
    grid=optional(record(Grid, shape=sequence(WHOLE), affine=array(4, 4), code=WHOLE)),
    ijk=_whole("targets", 3),
    vertex=_whole("targets"),
    structure=optional(array("targets", kinds="U")),
    surface_sizes=mapping(WHOLE),
)
_TARGETS = record(
    Targets,
    names=sequence(TEXT),
    named=FLAG,
    ordered=FLAG,
    zones=optional(sequence(TEXT)),
    xyz=optional(array("targets", 3)),
    sites=optional(_SITES),
)
_WEIGHTS = record(
    Weights,
    mean=array("features", "classes"),
    intercept=array("classes"),
    relevance=array("features"),
    inclusion=optional(array("features")),
    converged=FLAG,
    centre=array("features"),
    spread=array("features and intercept"),
    basis=array("features and intercept", None),
)
_COPULA = record(
    Copula,
    marginals=record(
        Marginals,
        columns=_whole(None),
        first=_whole(None),
        knots=array("knots"),
        latent=array("classes", "knots"),
        tied=array("knots", kinds="b"),
    ),
    correlation=array("classes", "columns", "columns"),
    shares=array("classes", None),
    forest=record(
        Forest,
        columns=_whole("categories"),
        first=_whole(None),
        levels=array(None),
        parents=_whole("classes", "categories"),
        starts=_whole("classes", "categories"),
        tables=array(None),
    ),
)
_NONLINEAR = record(
    Nonlinear,
    scale=array("inputs"),
    centres=array("centres", "inputs"),
    whitening=array("centres", "centres"),
    weights=_WEIGHTS,
    **dict.fromkeys(("position_scale", "context_scale", "context_distance", "context_width"), NUMBER),
)
_EVIDENCE = record(
    Evidence,
    sigma=NUMBER,
    components=array("targets", "patterns"),
    patterns=_template("patterns"),
    aligned_atlas=_template("classes"),
    pooling=optional(record(Pooling, weights=array("targets", "classes"), sigma=NUMBER)),
    bias=optional(_template("classes")),
    linear=optional(_WEIGHTS),
    copula=optional(_COPULA),
    nonlinear=optional(_NONLINEAR),
    roughness=optional(NUMBER),
)
_CLASSIFIER = record(
    Classifier,
    evidence=_EVIDENCE,
    blend=record(Blend, weights=mapping(NUMBER), shift=array("classes")),
    field=record(RandomField, reach=array("points"), scale=array("points"), marginals=mapping(sequence(NUMBER))),
)
_REFERENCE = record(
    Reference,
    n_scans=WHOLE,
    hemisphere=record(Hemisphere, side=TEXT, cues=mapping(TEXT), midline=TEXT, slant=array(2)),
    groups=_whole("targets"),
    template=record(
        TypicalScan, maps=array(125, "groups"), correlation=array("groups", "groups"), strength=array("targets")
    ),
    spacing=NUMBER,
    usual=mapping(NUMBER),
    spread=mapping(NUMBER),
    borrowed=FLAG,
)
_SIZES = record(Sizes, least_seed=NUMBER, most_seed=NUMBER, least_shares=array("labels"), most_shares=array("labels"))

MODEL_PARTS = {
    "name": optional(TEXT),
    "kind": TEXT,
    "table": sequence(record(Label, index=WHOLE, name=TEXT, color=TEXT)),
    "background": FLAG,
    "targets": _TARGETS,
    "target_groups": mapping(TEXT),
    "side": optional(TEXT),
    "bilateral": FLAG,
    "signed": FLAG,
    "method": optional(TEXT),
    "frame": record(Frame, covariance=array(3, 3), outline=_template(1), settings=_SETTINGS),
    "atlas": _template("classes"),
    "classifiers": mapping(_CLASSIFIER),
    "references": mapping(_REFERENCE),
    "sizes": optional(_SIZES),
    "caveats": sequence(TEXT),
    "summary": JSON,
}
