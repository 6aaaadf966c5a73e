"""Connectivity-based parcellation of low-quality scans, with calibrated uncertainty."""

from importlib import import_module

__version__ = "0.1.0"

# Public name -> its module, loaded on first use so that `neuroparc --help` does not pay for numpy.
_EXPORTS = {
    "InputError": "errors",
    "NeuroparcError": "errors",
    "batch": "pipeline.batch",
    "evaluate": "pipeline.evaluate",
    "explain": "pipeline.explain",
    "inspect": "pipeline.inspect",
    "label": "pipeline.label",
    "label_cohort": "pipeline.label",
    "load_model": "pipeline.model",
    "load_result": "pipeline.result",
    "parcellate": "pipeline.parcellate",
    "profiles": "pipeline.profiles",
    "simulate": "pipeline.simulate",
    "train": "pipeline.train",
    "view": "pipeline.view",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'neuroparc' has no attribute {name!r}")
    return getattr(import_module(f"neuroparc.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]
