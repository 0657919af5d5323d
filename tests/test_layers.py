"""Imports point towards the tree, and each command loads only what it needs."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, random_model

PACKAGE = ROOT / "treecomp"
PARTS = sorted(
    path.stem
    for path in PACKAGE.iterdir()
    if not path.name.startswith("_") and not path.is_symlink()
    if path.suffix == ".py" or (path / "__init__.py").exists()
)


def documented_layers():
    """Each part's layer, as the numbered table of docs/architecture.md has it."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| ([^|]*)\|", page, re.MULTILINE)
    return {part: int(n) for n, cell in rows for part in re.findall(r"`(\w+)(?:/|\.py)`", cell)}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this check cannot follow"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("treecomp."))


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_down_the_documented_layers(part):
    layers = documented_layers()
    assert part in layers, "docs/architecture.md must give each part a layer"
    paths = list((PACKAGE / part).rglob("*.py")) or [PACKAGE / f"{part}.py"]
    imported = {(path.name, each) for path in paths for each in imported_parts(path)}
    is_public = layers[part] == max(layers.values())
    allowed = {each for each in layers if is_public or layers[each] < layers[part]} | {part}
    assert {(name, each) for name, each in imported if each not in allowed} == set()


def test_no_two_public_types_share_a_name():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    names = [name for text in sources for name in re.findall(r"^class ([A-Z]\w*)", text, re.M)]
    assert {name for name in names if names.count(name) > 1} == set()


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "train --help",
        "compile m.json -o m.py -o m.c -o m.sql -o m.js",
        "show m.json",
        "rules m.json",
    ],
)
def test_commands_that_need_no_kernel_load_no_heavy_library(arguments, tmp_path):
    random_model(1).save(tmp_path / "m.json")
    command = [sys.executable, "-X", "importtime", "-m", "treecomp", *arguments.split()]
    report = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    loaded = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numba", "pyarrow", "pandas"}
    assert arguments != "--help" or "numpy" not in loaded
