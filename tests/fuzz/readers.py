"""Fuzzes the readers of model files. Every outcome must be a result or a `TreecompError`.

    pip install ".[fuzz]"
    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/checked python -m tests.fuzz.readers xgboost 120

The reader is treecomp, xgboost or lightgbm, and the number is seconds. An input that fails is
written to the current folder. Kernels cached without bounds checks would be reused, hence a cache
folder of their own.
"""

import math
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import treecomp

SEEDS = Path(__file__).parent / "seeds"
READERS = ("treecomp", "xgboost", "lightgbm")
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_VALUE = re.compile(rb'\[[^\[\]]*\]|\{[^{}]*\}|"[^"]*"(?!:)|(?<==).*')
_NUMBERS = b"0 1 2 3 5 -1 -2 0.5 255 256 2147483647 4294967296 1e39 1e308 -1e308 1e999 NaN".split()
_VALUES = [b"", b"[]", b"{}", b"[[0]]", b"null", b"true", b'""', b'"1"', b'["a","a"]', b"9" * 30]


def seeds(reader):
    return [path.read_bytes() for path in sorted(SEEDS.glob(f"{reader}-*"))]


def mutated(data, rng):
    """Changes a number or a value. Random bytes alone seldom get past the syntax."""
    pattern, others = rng.choice([(_NUMBER, _NUMBERS)] * 3 + [(_VALUE, _VALUES + _NUMBERS)])
    found = list(pattern.finditer(data))
    if not found:
        return data
    spot = rng.choice(found)
    replacement = rng.choice([rng.choice(others), rng.choice(found)[0]])
    return data[: spot.start()] + replacement + data[spot.end() :]


def exercise(reader, data, path):
    """Reads the bytes as a file, and scores whatever is accepted. Tells whether it was."""
    path.write_bytes(data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", treecomp.UnseenWarning)
        try:
            model = treecomp.load(path) if reader == "treecomp" else treecomp.convert(path)
        except treecomp.TreecompError:
            return False
        _check_scoring(model)
    return True


def _check_scoring(model):
    forest, rng, n_rows = model.forest, random.Random(0), 8
    cuts = [cut for tree in forest.trees for cut in tree.cut.tolist()]
    columns = {"spare": [0] * n_rows}
    for feature in (forest.features[index] for index in forest.used):
        unseen = -77 if feature.is_numbered else "unseen"
        values = [*feature.categories, unseen] if feature.is_categorical else [*cuts, math.inf]
        columns[feature.name] = rng.choices([*values, None], k=n_rows)
    records = [{name: cells[row] for name, cells in columns.items()} for row in range(n_rows)]
    expected = [model.predict_one(record) for record in records]
    if model.classes:
        assert model.predict(records, threads=1).tolist() == expected
        model.predict_proba(records, threads=1)
    else:
        np.testing.assert_allclose(model.predict(records, threads=1), expected, rtol=1e-12)


def main(reader, seconds):
    import atheris

    with atheris.instrument_imports(
        include=["treecomp.importers", "treecomp.core.model_file", "treecomp.core.validate"]
    ):
        import treecomp.api.convert  # noqa: F401

    def mutate(data, max_size, seed):
        rng = random.Random(seed)
        return (
            atheris.Mutate(data, max_size) if rng.random() < 0.2 else mutated(data, rng)[:max_size]
        )

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for seed in seeds(reader):  # also compiles the kernels, which would count as a hang
            assert exercise(reader, seed, path)
        inputs = ",".join(map(str, SEEDS.glob(f"{reader}-*")))
        limits = [
            f"-max_total_time={seconds}",
            "-timeout=10",
            "-rss_limit_mb=1500",
            "-max_len=8000",
        ]
        arguments = [sys.argv[0], f"-seed_inputs={inputs}", *limits]
        atheris.Setup(arguments, lambda data: exercise(reader, data, path), custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
