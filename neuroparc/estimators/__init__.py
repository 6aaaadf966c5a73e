"""The classifiers as scikit-learn estimators, over the same code as the commands."""

from neuroparc.estimators.copula import CopulaClassifier
from neuroparc.estimators.linear import ARDClassifier, SpikeSlabClassifier, StructuredARDClassifier
from neuroparc.estimators.transfer import TransferClassifier

__all__ = ["ARDClassifier", "CopulaClassifier", "SpikeSlabClassifier", "StructuredARDClassifier", "TransferClassifier"]
