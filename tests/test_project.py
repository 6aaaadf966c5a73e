"""The layers import one way, and the manual's commands and links work."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from neuroparc.pipeline.model import STORED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BASE = {"errors", "geometry", "data", "labels", "targets", "zones", "threads", "core"}
MODELLING = {
    *("features", "prior", "models", "blend", "classifier", "training", "spatial", "decision", "structures"),
    *("metrics", "quality", "labelling", "dualreg", "streamlines", "simulation"),
}
ALLOWED = {
    **dict.fromkeys(BASE, BASE),
    **dict.fromkeys(MODELLING, BASE | MODELLING),
    "io": BASE,
    "views": BASE,
    "estimators": BASE | {"models", "graphs"},
    "graphs": BASE | {"io", "pipeline"},
    "pipeline": BASE | MODELLING | {"io", "views"},
    "cli": {"errors", "pipeline"},
    "__main__": {"cli"},
}


def imports():
    """For each top-level module or package, the others that it imports."""
    found = {}
    for path in (ROOT / "neuroparc").rglob("*.py"):
        part = path.relative_to(ROOT / "neuroparc").with_suffix("").parts[0]
        names = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        found.setdefault(part, set()).update({n.split(".")[1] for n in names if n.startswith("neuroparc.")} - {part})
    return found


def test_imports_point_down():
    found = imports()
    assert {part: wrong for part, used in found.items() if (wrong := used - ALLOWED.get(part, set()))} == {}
    TopologicalSorter(found).prepare()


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


def test_the_model_format_is_unchanged():
    """A change here needs a new format version and a migration: see docs/design.md."""
    stored = {name: [field.name for field in fields(kind)] for name, kind in STORED.items()}
    assert stored == json.loads((ROOT / "tests" / "model-format-1.json").read_text())
