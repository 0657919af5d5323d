"""The kernel cache follows the source, and survives damage."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

KERNEL = """
from treecomp.support.jit import kernel
from treecomp.through import TIE

@kernel
def tied(x):
    return x + TIE
"""


@pytest.fixture
def package(tmp_path):
    """A package of one kernel, whose constant lies two imports away."""
    home = tmp_path / "treecomp"
    shutil.copytree(ROOT / "treecomp/support", home / "support", ignore=lambda *_: ["__pycache__"])
    (home / "__init__.py").touch()
    (home / "constants.py").write_text("TIE = 1\n")
    (home / "through.py").write_text("from treecomp.constants import TIE\n")
    (home / "sums.py").write_text(KERNEL)
    return home


def answer(package):
    """What a new process gets from the kernel, and whether it had to compile it."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(package.parent / "cache")}
    command = [sys.executable, "-Bc", "from treecomp.sums import tied; print(tied(10))"]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "compiling" in done.stderr


def test_a_changed_constant_is_compiled_in(package):
    assert answer(package) == (11, True)
    (package / "constants.py").write_text("TIE = 2\n")
    assert answer(package) == (12, True)


def test_damaged_files_are_compiled_afresh(package):
    def zeroed(content):  # still unpickles, but is no machine code
        return content[:100] + bytes(500) + content[600:]

    answer(package)
    for suffix, damage in ("nbi", lambda _: b""), ("nbc", zeroed):
        (file,) = (package.parent / "cache").rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert answer(package) == (11, True)
    assert answer(package) == (11, False)
