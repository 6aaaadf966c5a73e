"""The method's settings, each with its unit, its reason and the data that it was chosen on.

`Settings` holds all that prediction reads. A model file stores them, so changing a value here affects only models
trained afterwards. The constants below it are read by tracking and training. Tolerances of the numerical solvers stand
beside those solvers, and the limits of the quality verdict in checks/.

A length "in radii" is in the common frame, where a seed's root mean square distance from its centre is 1: about
12 mm for a thalamus. "Chosen on" names the cohorts of docs/validation.md; "all" is clinical, tracked and hcp-zones.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # The common frame. Chosen on tracked.
    lattice_step: float = 0.125  # radii between the nodes of an atlas: finer than any of our voxels
    lattice_margin: float = 0.3  # radii of room for a seed that reaches beyond all the training seeds
    lattice_extent: float = 4.0  # radii; stray voxels further out share the outermost nodes
    outline_blur: float = 0.13  # radii: wide enough to hide a seed's voxels
    shape_stiffness: float = 0.05  # penalty on the warp to the mean outline, relative to a plain shift's curvature
    warp_points: int = 1500  # voxels that drive a warp; more change nothing
    warp_steps: int = 4  # of Gauss-Newton; the warps are small

    # Features, and the warp that aligns their main patterns. Chosen on all.
    weak_target: float = 0.1  # of the mean target's power: a weaker target is mostly noise, and is not scaled up
    summary_columns: int = 256  # targets that stand for all in a scan's overall contrast
    wide_targets: int = 1000  # with more, features are never held for a whole seed, nor weights' covariances stored
    alignment_stiffness: float = 0.5  # as shape_stiffness; a looser warp follows a real scan's distortion

    # Pooled connectivity. Chosen on all.
    size_exponent: float = 0.87  # a label's counts are divided by their mean to this power, so small zones survive
    share_floor: float = 0.14  # of an even share: few streamlines cannot rule a label out

    # Other terms of the blend.
    supplied_floor: float = 0.002  # probability: an atlas's zero means "not seen", not "impossible". On hcp-vim
    copula_nats: float = 10.0  # log-likelihood ratios level off here, as a density's far tail is unreliable. On tracked

    # Joint samples. Chosen for speed, and checked by the intervals' coverage on tracked.
    samples: int = 240  # enough for a 90% interval, with 12 beyond each end
    knots: int = 500  # of the spatial field: about 3.5 mm apart in a thalamus
    certain: float = 0.998  # probability above which a voxel is not sampled
    least_known: float = 1e-3  # probability that a known label is taken to have had, at least


SETTINGS = Settings()

# The defaults of `track`, and of every command that tracks. Chosen on clinical.
STREAMLINES = 1000  # from each seed voxel: fewer add sampling noise to the map
VOXEL_SIZE = 2.0  # mm, of the seed

# How much of a cohort each fit uses. Chosen for speed: on tracked, accuracy is level from 12 subjects up.
MOST_SHAPES = 32  # seeds that define the mean outline
MOST_SCANS = 48  # of each quality, in the fits and the calibration; the atlas by shape uses every subject
ROWS = 9000  # voxels in one fit, since neighbours repeat each other
VALUES = 14_000_000  # rows times targets, likewise
ROWS_PER_SCAN = 80, 900  # the fewest and the most
ATLAS_POINTS = 60_000  # voxels in one atlas
FOLDS = 4  # groups of people left out in turn for the calibration; half as many with wide profiles

# Atlases and alignment. Chosen on all.
ATLAS_WIDTH = 0.18  # radii, of the kernel with one subject; it narrows as n^(-1/5), like any kernel estimate
ATLAS_FLOOR = 0.04  # of each label's overall frequency: a few subjects cannot rule a label out anywhere
FEATURE_SMOOTHING_MM = 2.0  # a clinical scan's voxel is 2 to 3 mm
PATTERNS = 12  # principal components of the features, by which scans are aligned
PATTERN_WIDTH = 0.11  # radii, of the kernel that averages them
ALIGNMENT_ROUNDS = 2  # of averaging and warping

# Pooled connectivity. Chosen on all.
POOLING_SMOOTHING_MM = {"high": 1.2, "low": 2.8}  # wider where there are fewer streamlines
POOLING_PRECISION = 1.0  # of the prior that holds each target near the label that it reaches most
POOLING_TARGETS = 128  # with more, the targets share this many targets' precision, as each has fewer streamlines
MOST_SMOOTHING = 0.35  # radii: the cap on any smoothing, for seeds much smaller than a thalamus
BIAS_WIDTH = 0.12  # radii, of the kernel that averages the difference between the qualities

# Likelihoods are tempered so that a seed counts as this many independent voxels. On tracked and hcp-zones, the
# variation of the likelihood's gradient between subjects gave 50 to 120.
INDEPENDENT_VOXELS = 80.0

# The Gaussian prior on the blend: each term's mean weight and standard deviation. The means are what a model uses
# for a quality of scan that it could not calibrate on. Chosen on all. The low-quality prior on the scan's own terms is
# firm: a few people's likelihood asks for more of them, which gains no Dice on real heads and makes repeats disagree.
BLEND_PRIOR = {
    "high": {"shape_atlas": (0.15, 0.15), "aligned_atlas": (0.15, 0.15), "pooled": (2.5, 2.5), "linear": (0.1, 0.15)},
    "low": {"shape_atlas": (0.5, 0.1), "aligned_atlas": (0.12, 0.15), "pooled": (1.0, 0.08), "linear": (0.0, 0.015)},
}
# Target voxels have no zones to start the pooling from, so their linear classifier has more to add. Chosen on tracked.
WIDE_LINEAR_PRIOR = 0.15, 0.1
BIAS_PRIOR = 0.5, 0.7
COPULA_PRIOR = 0.1, 0.1
# Where most of the seed is background, as around the Vim, few targets are a structure's own. Chosen on Vim labels
# made from clinical by the recipe.
FOCAL_PRIOR = {"shape_atlas": (0.6, 0.3), "aligned_atlas": (0.4, 0.3), "pooled": (0.3, 0.6), "linear": (0.1, 0.3)}
FOCAL_PRIOR |= {"bias": (0.0, 0.1)}
SUPPLIED_PRIOR = 1.2, 0.8  # an atlas that averages registered people is too diffuse. Chosen on hcp-vim
BESIDE_SUPPLIED = 0.2  # the factor on the priors of the learned atlases, and of a focal structure's other terms
SHIFT_DEVIATION = 0.05  # logits, of a label's intercept: a learned atlas has the right sizes already
FREE_SHIFT_DEVIATION = 1.5  # the same for the background, which has no targets of its own

# Log-normal priors on the spatial field, as median and deviation of the log. Chosen on tracked.
FIELD_RANGE = 1.2, 0.25  # radii
FIELD_SCALE = 4.0, 0.3  # logits
FIELD_SUBJECTS = 6  # enough for two hyperparameters
