"""The layers import one way, and the manual's commands and links work."""

import ast
import os
import re
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Each may import only those before it.
LAYERS = (
    *("errors", "settings", "data", "numerics", "models", "atlas", "checks", "method", "labelling", "io"),
    *("connectivity", "simulation", "views", "subject", "cohort", "tools", "graphs", "estimators", "cli", "__main__"),
)


def imports():
    """For each module, the others of ours that it imports anywhere in its text."""
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in (ROOT / "neuroparc").rglob("*.py")}
    found = {}
    for module, path in paths.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        names = {node.module for node in nodes} | {f"{node.module}.{a.name}" for node in nodes for a in node.names}
        found[module] = names & set(paths)
    return found


def test_each_package_imports_only_those_before_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    found = imports()
    assert [(module, used) for module in found for used in found[module] if layer(used) > layer(module)] == []


def test_no_modules_import_each_other_in_a_cycle():
    assert len(list(TopologicalSorter(imports()).static_order())) == len(imports())


def test_help_loads_no_numerical_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "neuroparc", "--help"], capture_output=True)
    assert b"parcellate" in done.stdout and b"numpy" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def blocks(page):
    return re.findall(r"^```(sh|pycon)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_manuals_commands_run(page, cohort, model_path, tmp_path):
    shutil.copytree(cohort, tmp_path / "cohort")
    shutil.copy(model_path, tmp_path / "model.npz")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(text for kind, text in blocks(page) if kind == "sh")
    for command in (["sh", "-ec", script], [sys.executable, "-m", "doctest", page]):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
