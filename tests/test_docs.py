"""Runs the manual: each page's python and sh blocks, in order, in a folder that holds data/."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import treecomp
from tests.support import EXAMPLES, ROOT, need_module, need_tool, run
from treecomp.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL_MODULES = ("dask", "duckdb", "lightgbm", "matplotlib", "pyspark", "sklearn", "xgboost")
OPTIONAL_TOOLS = ("avr-gcc", "cc", "clang", "dot", "gcc", "node", "perl", "sqlite3")
OPTIONAL_TOOLS += ("go", "javac", "rustc")


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def run_shell(script):
    lines = script.replace("\\\n", " ").splitlines()
    if all(re.fullmatch(r"treecomp [^|><&;$]*", line) for line in lines):
        for line in lines:  # in this process, which has its kernels loaded already
            result = run(*shlex.split(line, comments=True)[1:])
            assert result.exit_code == 0, f"{line}\n{result.output}"
        return
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", script], check=True, env={**os.environ, "PATH": path})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "data", ignore=shutil.ignore_patterns("__*"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {}
    for language, code in blocks(page):
        for name in OPTIONAL_MODULES:
            if name in code or (name == "matplotlib" and re.search(r"plot|\.png", code)):
                need_module(name)
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for tool in OPTIONAL_TOOLS:
            if re.search(rf"(?<![\w.-]){tool}\b", code):
                need_tool(tool)
        run_shell(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_every_command_flag_and_call():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    flags = {max(p.opts, key=len) for c in commands for p in c.params if p.opts[0].startswith("-")}
    methods = [name for name in vars(treecomp.Model) if not name.startswith("_")]
    names = [*(command.name for command in commands), *flags, *treecomp.__all__, *methods]
    assert [name for name in names if not re.search(rf"{name}\b", reference)] == []
