"""Imported forests against their own library, lleaves, tl2cgen and ONNX Runtime.

lleaves needs an older llvmlite than numba does, so TREECOMP_LLEAVES_PYTHON names the Python of an
environment that has it. Without that, lleaves is left out. Fitted models and the peers' compiled
libraries are kept in TREECOMP_BENCHMARK_CACHE (by default, build/benchmarks).
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

import treecomp
from benchmarks import harness
from benchmarks.forest_peers import Lleaves, build_tl2cgen, onnx_call, onnx_model, tl2cgen_call

CACHE = Path(os.environ.get("TREECOMP_BENCHMARK_CACHE", "build/benchmarks"))
TRAINING_ROWS = 30_000
HEADLINE = 100_000


@cache
def numbers(n_classes=2, n_columns=20):
    n_rows = TRAINING_ROWS + 2_000_000 // n_columns
    x, y = harness.numbers(n_rows, n_columns, n_classes)
    return x[:TRAINING_ROWS], y[:TRAINING_ROWS], x[TRAINING_ROWS:], ()


def changed(change):
    x, y, rows, _ = numbers()
    return change(x), y, change(rows), ()


def half_missing(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.5, np.nan, x)


@cache
def coded(name):
    """A public table with its categories as codes, the form that the peers take fastest."""
    frame, spec = harness.public_frame(name)
    frame = frame.sample(frac=1, random_state=0)
    y = frame.pop(spec["target"]).astype("category").cat.codes.to_numpy()
    for column in spec["categorical"]:
        frame[column] = frame[column].astype("category").cat.codes.replace(-1, np.nan)
    x = np.ascontiguousarray(frame.to_numpy(np.float32))
    categorical = tuple(list(frame).index(column) for column in spec["categorical"])
    return x[:TRAINING_ROWS], y[:TRAINING_ROWS], x, categorical


@cache
def many_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 200, (TRAINING_ROWS + HEADLINE, 8))
    y = rng.normal(size=(8, 200))[np.arange(8), codes].sum(axis=1) > 0
    x = codes.astype(np.float32)
    return x[:TRAINING_ROWS], y[:TRAINING_ROWS].astype(int), x[TRAINING_ROWS:], tuple(range(8))


def lightgbm(x, y, categorical, **settings):
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(**settings, random_state=0, verbose=-1)
    return model.fit(x, y, categorical_feature=list(categorical) or "auto")


def xgboost(x, y, _, **settings):
    from xgboost import XGBClassifier

    return XGBClassifier(**settings, random_state=0).fit(x, y)


def random_forest(x, y, _, **settings):
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(**settings, random_state=0, n_jobs=-1).fit(x, y)


@dataclass(frozen=True)
class Case:
    name: str
    fit: Callable
    table: Callable = numbers
    target: float | None = None
    sizes: tuple[int, ...] = (HEADLINE,)

    @property
    def folder(self):
        folder = CACHE / re.sub(r"\W+", "-", self.name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


CASES = [
    Case("LightGBM, 100 trees", lightgbm, target=4, sizes=(HEADLINE, 100, 10_000, 1_000_000)),
    Case("XGBoost, 100 trees", partial(xgboost, max_depth=5), target=4),
    Case("LightGBM, 1,000 trees", partial(lightgbm, n_estimators=1000), target=3),
    Case("LightGBM, 5 classes", lightgbm, partial(numbers, 5), target=3),
    Case("LightGBM, adult's categories", lightgbm, partial(coded, "adult"), 3, (HEADLINE, 100)),
    Case("random forest, full depth", random_forest, target=3, sizes=(HEADLINE, 100, 10_000)),
    Case(
        "random forest, letter's 26 classes",
        partial(random_forest, n_estimators=30),
        partial(coded, "letter"),
    ),
    Case("random forest, depth 6", partial(random_forest, max_depth=6), partial(numbers, 5)),
    Case("XGBoost, depth 10", partial(xgboost, max_depth=10, n_estimators=50)),
    Case("XGBoost, 100 stumps", partial(xgboost, max_depth=1)),
    Case("LightGBM, 10 trees", partial(lightgbm, n_estimators=10)),
    Case("LightGBM, 255 leaves", partial(lightgbm, n_estimators=30, num_leaves=255)),
    Case("LightGBM, 300 columns", lightgbm, partial(numbers, 2, 300)),
    Case("LightGBM, 200 categories a column", lightgbm, many_categories),
    Case("LightGBM, half missing", lightgbm, partial(changed, half_missing)),
    Case(
        "LightGBM, few distinct numbers", lightgbm, partial(changed, partial(np.clip, min=0, max=1))
    ),
    Case("LightGBM, sorted rows", lightgbm, partial(changed, lambda x: x[np.lexsort(x.round().T)])),
]


def fitted(case):
    path = case.folder / "model.pickle"
    if not path.exists():
        x, y, _, categorical = case.table()
        path.write_bytes(pickle.dumps(case.fit(x, y, categorical)))
    return pickle.loads(path.read_bytes())


def prepared(case):
    """The fitted model, with its file and the peers' libraries ready in the case's folder."""
    model = fitted(case)
    if hasattr(model, "booster_") and not (case.folder / "model.txt").exists():
        model.booster_.save_model(case.folder / "model.txt")
    if not (case.folder / "model.onnx").exists():
        (case.folder / "model.onnx").write_bytes(onnx_model(model))
    if not (case.folder / "tl2cgen.so").exists():
        build_tl2cgen(model, case.folder / "tl2cgen.so")
    return model


def own_call(model, rows, threads):
    if hasattr(model, "booster_"):
        return lambda: model.booster_.predict(rows, num_threads=threads)
    model.set_params(n_jobs=threads)
    if hasattr(model, "get_booster"):
        return lambda: model.get_booster().inplace_predict(rows)
    return lambda: model.predict_proba(rows)


def agree(ours, theirs):
    """Peers that hold their cuts in 32 bits may differ on a few rows."""
    theirs = np.asarray(theirs).reshape(len(ours), -1)
    return np.mean(np.abs(ours[:, -theirs.shape[1] :] - theirs).max(axis=1) < 1e-4) >= 0.999


def scoring(case, n_rows, threads):
    name = f"{case.name}: {n_rows:,} row{'s' * (n_rows > 1)}" + f", {threads} threads" * (
        threads > 1
    )
    if not harness.wanted(name):
        return
    source, pool = prepared(case), case.table()[2]
    rows = pool[np.arange(n_rows) % len(pool)]
    model = treecomp.convert(source)
    peers = {
        case.name.split(",")[0].replace("random forest", "scikit-learn"): own_call(
            source, rows, threads
        ),
        "ONNX Runtime": onnx_call(case.folder / "model.onnx", rows, threads),
    }
    if (case.folder / "tl2cgen.so").exists():
        peers["tl2cgen"] = tl2cgen_call(case.folder / "tl2cgen.so", rows, threads)
    with Lleaves(case.folder, rows, threads) as lleaves:
        if lleaves.is_running:
            peers["lleaves"] = lleaves
        target = case.target if n_rows == HEADLINE else None
        harness.compare(name, lambda: model.predict_proba(rows, threads), peers, target, agree)


# For each tool: its imports, and its way from the file at `path` to the probability `p` of `row`.
FIRST_PREDICTION = {
    "treecomp": ("import treecomp", "p = treecomp.convert(path).predict_proba(row, 1)[0, 1]"),
    "lleaves": ("import lleaves", "m = lleaves.Model(path); m.compile(); p = m.predict(row)[0]"),
    "tl2cgen": (
        "import tl2cgen, treelite",
        "m = treelite.frontend.load_lightgbm_model(path); "
        "tl2cgen.export_lib(m, 'gcc', './m.so', {'parallel_comp': 8}, nthread=1); "
        "p = tl2cgen.Predictor('./m.so').predict(tl2cgen.DMatrix(row)).item()",
    ),
}


class FirstPrediction:
    """Runs a tool in a new process. Ours imports numba and loads its kernels within the call."""

    def __init__(self, tool, case, counts_start_up):
        self.python = Lleaves.PYTHON if tool == "lleaves" else sys.executable
        self.counts_start_up = counts_start_up
        path, row = (case.folder / "model.txt").resolve(), case.table()[2][:1].tolist()
        imports, work = FIRST_PREDICTION[tool]
        self.code = (
            f"{imports}, numpy, time; path, row = {str(path)!r}, numpy.array({row}); "
            f"start = time.perf_counter(); {work}; print(p, time.perf_counter() - start)"
        )

    def __call__(self):
        with tempfile.TemporaryDirectory() as folder:
            command = [self.python, "-c", self.code]
            done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
        probability, seconds = map(float, done.stdout.split()[-2:])
        if not self.counts_start_up:
            self.seconds = seconds
        return probability


def first_prediction(case, counts_start_up):
    scope = "the whole process" if counts_start_up else "after the import lines"
    name = f"{case.name}: from the file to the first prediction, {scope}"
    if harness.wanted(name):
        prepared(case)
        ours, *peers = (FirstPrediction(tool, case, counts_start_up) for tool in FIRST_PREDICTION)
        peers = dict(zip(list(FIRST_PREDICTION)[1:], peers, strict=True))
        harness.compare(name, ours, {n: p for n, p in peers.items() if p.python}, 5, np.isclose)


def run():
    warnings.simplefilter("ignore", treecomp.UnseenWarning)
    for case in CASES:
        for n_rows in case.sizes:
            scoring(case, n_rows, 1)
    for case in (CASES[0], CASES[5]):
        scoring(case, HEADLINE, 2)
    for counts_start_up in (False, True):
        first_prediction(CASES[0], counts_start_up)
