"""The package as users get it: away from the checkout, read-only, and with no kernel cached."""

import os
import runpy
import shutil
import subprocess
import sys

from tests.support import ROOT, need_module, need_tool

SHIPPED = ("pyproject.toml", "README.md", "treecomp", "templates", "data")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def install(folder, how):
    need_module("build.env")  # a build/ folder in the checkout would pass for "build" itself
    source = folder / "source"
    ignored = shutil.ignore_patterns("__pycache__")
    source.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=ignored)
        else:
            shutil.copy(ROOT / name, source)
    if how == "git":
        git = [need_tool("git"), "-C", source, "-c", "user.name=test", "-c", "user.email=test"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Add all"]):
            call(*git, *step)
        requirement = f"git+{source.as_uri()}"
    else:  # the wheel is built from the sdist, which checks both
        call(sys.executable, "-m", "build", "--outdir", folder / "dist", cwd=source)
        (requirement,) = (folder / "dist").glob("*.whl")
    call(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        folder / "site",
        requirement,
    )
    shutil.rmtree(source)
    return folder / "site"


def start_training(site, name, **environment):
    command = [
        "train",
        site / "treecomp/data/lenses.csv",
        f"-o{name}.py",
        f"-o{name}.c",
        f"-o{name}.html",
    ]
    script = "import sys, treecomp.cli as cli; assert sys.argv.pop(1) in cli.__file__; cli.main()"
    return subprocess.Popen(
        [sys.executable, "-c", script, site, *command],
        env={"PYTHONPATH": str(site), "PATH": os.environ["PATH"], **environment},
        cwd=site.parent,
        stderr=subprocess.PIPE,
        text=True,
    )


def check_training(process, folder, name):
    remarks = process.communicate()[1]
    assert process.returncode == 0, remarks
    record = {"age": "young", "prescript": "myope", "astigmatic": "no", "tearRate": "normal"}
    assert runpy.run_path(folder / f"{name}.py")["predict"](record) == "soft"
    return remarks


def test_two_first_runs_at_once_from_a_wheel_and_then_a_cached_one(tmp_path):
    folder = tmp_path
    site = install(folder, "wheel")
    started = {name: start_training(site, name) for name in ("one", "two")}
    remarks = [check_training(process, folder, name) for name, process in started.items()]
    assert any("compiling" in each for each in remarks)
    assert "compiling" not in check_training(start_training(site, "three"), folder, "three")


def test_from_a_git_url_with_nowhere_to_cache_and_an_ascii_locale(tmp_path):
    folder = tmp_path
    site = install(folder, "git")
    # Root ignores permissions, but no one can make a folder where a file stands.
    for package in [path.parent for path in site.rglob("__init__.py")]:
        shutil.rmtree(package / "__pycache__", ignore_errors=True)
        (package / "__pycache__").touch()
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    check_training(start_training(site, "tree", HOME=os.devnull, **ascii_only), folder, "tree")
    assert not list(folder.rglob("*.nbi"))
