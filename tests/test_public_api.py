"""Everything that neuroparc exports describes each of its parameters, and takes none that it does not name."""

import inspect
import re

import pytest

import neuroparc
from neuroparc import estimators, graphs
from neuroparc.cohort.evaluation import Evaluation
from neuroparc.io.model import Model
from neuroparc.io.result import Result


def is_ours(item):
    return (inspect.isfunction(item) or inspect.isclass(item)) and item.__module__.startswith("neuroparc")


def public_callables():
    found = {name: getattr(neuroparc, name) for name in neuroparc.__all__}
    found |= {
        f"graphs.{name}": item
        for name, item in inspect.getmembers(graphs, inspect.isfunction)
        if item.__module__ == graphs.__name__
    }
    classes = {name: getattr(estimators, name) for name in estimators.__all__}
    for owner in (*classes.values(), Result, Model, Evaluation):
        found |= {f"{owner.__name__}.{name}": item for name, item in inspect.getmembers(owner, inspect.isfunction)}
    functions = {name: item for name, item in found.items() if inspect.isfunction(item) and is_ours(item)}
    return classes | {name: item for name, item in functions.items() if "._" not in name}


PUBLIC = public_callables()


def test_every_kind_of_export_is_checked():
    assert {"train", "graphs.voxel_graph", "ARDClassifier", "ARDClassifier.predict", "Result.save"} <= set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_named_and_described(name):
    parameters = [p for p in inspect.signature(PUBLIC[name]).parameters.values() if p.name != "self"]
    assert [p.name for p in parameters if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)] == []
    text = PUBLIC[name].__doc__
    assert text
    # In backquotes, or at the head of an entry: "name", "name: ...", "name : ..." or "other, name: ...".
    described = set(re.findall(r"`(\w+)`", text))
    for names in re.findall(r"(?m)^\s*(\w+(?:, \w+)*)(?: ?:|$)", text):
        described |= set(names.split(", "))
    assert [p.name for p in parameters if p.name not in described] == []
