"""Connectivity-based parcellation of low-quality scans, with calibrated uncertainty."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Public name -> its module, loaded on first use so that `neuroparc --help` does not pay for numpy.
_EXPORTS = {
    "InputError": "errors",
    "NeuroparcError": "errors",
    "batch": "cohort.batch",
    "evaluate": "cohort.evaluate",
    "explain": "tools.explain",
    "inspect": "tools.inspect",
    "label": "subject.label",
    "label_cohort": "cohort.label",
    "load_model": "io.model",
    "load_result": "io.result",
    "measure": "subject.measure",
    "notebook_html": "subject.view",
    "parcellate": "subject.parcellate",
    "profiles": "subject.profiles",
    "run": "cohort.run",
    "simulate": "tools.simulate",
    "track": "subject.track",
    "train": "cohort.train",
    "view": "subject.view",
    "warp": "subject.warp",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'neuroparc' has no attribute {name!r}")
    return getattr(import_module(f"neuroparc.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]
