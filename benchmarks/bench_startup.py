"""Whole commands on a small table, beside the time that importing scikit-learn's trees takes."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import compare, duration, row, wanted

DATA = Path(__file__).parent.parent / "data"
COMMANDS = {
    "train lenses to .py": (["train", DATA / "lenses.csv", "-o", "m.py"], 1),
    "--help": (["--help"], 4),
    "compile": (["compile", "m.json", "-o", "m.py"], 4),
    "show": (["show", "m.json"], 4),
    "rules": (["rules", "m.json"], 4),
    "predict lenses": (["predict", "m.json", DATA / "lenses.csv"], None),
}
PLAIN_JOBS = {
    "train lenses": f"import treecomp; treecomp.train({str(DATA / 'lenses.csv')!r})",
    "a full tree on 500,000 × 20 numbers": (
        "import numpy, treecomp; x = numpy.random.default_rng(0).normal(size=(500_000, 21)); "
        "treecomp.train(x[:, 1:], x[:, :6].sum(1) > 0, algorithm='id3', threads=1)"
    ),
}


def run():
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments, **environment):
            command, env = [sys.executable, *arguments], os.environ | environment
            return subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode

        python("-m", "treecomp", "train", DATA / "lenses.csv", "-o", "m.json")
        peers = {"import sklearn.tree": lambda: python("-c", "import sklearn.tree")}
        for name, (arguments, target) in COMMANDS.items():
            if wanted(name):
                compare(name, lambda a=arguments: python("-m", "treecomp", *a), peers, target)
        for job, script in PLAIN_JOBS.items():
            if wanted(name := f"plain numba: {job}"):
                plain = partial(python, "-c", script, TREECOMP_PLAIN_NUMBA="1")
                python("-c", script)
                compare(name, plain, {"with the overrides": partial(python, "-c", script)})
        for table in ("lenses", "penguins"):
            if wanted(name := f"very first run, {table}"):
                start, cache = time.perf_counter(), str(Path(folder, table))
                if python(
                    "-m",
                    "treecomp",
                    "train",
                    DATA / f"{table}.csv",
                    "-om.py",
                    NUMBA_CACHE_DIR=cache,
                ):
                    sys.exit(f"{name} failed")
                took = time.perf_counter() - start
                row(name, "", duration(took), "", "", "", "under 10 s" + ", missed" * (took >= 10))
