"""Imports point towards the tree, and each command loads only what it needs."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT, random_model

CORE = {
    *(
        "arguments",
        "building",
        "checking",
        "cuts",
        "errors",
        "features",
        "files",
        "jit",
        "jit_compilers",
    ),
    *("merging", "model_file", "textbook", "threads", "tree", "wording"),
}
# What each subsystem may import besides itself and the core. All else is glue, which may import
# anything.
MAY_IMPORT = {
    "tables": set(),
    "codegen": {"templates"},
    "importers": set(),
    "training": {"tables"},
    "scoring": {"tables"},
    "verification": {"codegen", "scoring", "tables"},
    "inspection": {"codegen", "scoring", "tables"},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this check cannot follow"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("treecomp."))


@pytest.mark.parametrize("part", [*sorted(CORE), *MAY_IMPORT])
def test_imports_point_towards_the_tree(part):
    package = ROOT / "treecomp"
    paths = [package / f"{part}.py"] if part in CORE else list((package / part).rglob("*.py"))
    allowed = CORE | {part} | MAY_IMPORT.get(part, set())
    assert paths
    assert {
        (path.name, p) for path in paths for p in imported_parts(path) if p not in allowed
    } == set()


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
