"""Whether a scan can be trusted: `fit_reference` on the training scans, then `assess` each new one."""

from neuroparc.quality.reference import Reference, fit_reference
from neuroparc.quality.verdict import assess

__all__ = ["Reference", "assess", "fit_reference"]
