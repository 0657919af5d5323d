"""Generated C and Python for forests, beside the code that other compilers make of them."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.bench_forests import CASES, HEADLINE, agree, fitted
from benchmarks.forest_peers import Lleaves, build_tl2cgen, tl2cgen_call
from benchmarks.harness import compare, wanted
from treecomp.tables.binding import read_columns

# Each compiler, with its targets for a batch and for one row, as ratios to tl2cgen's code.
COMPILERS = {
    "gcc -O2": (6, 2),
    "clang -O2": (6, 2),
    "gcc -O3 -march=native": (1, 1),
    "clang -O3 -march=native": (1, 1),
    "gcc -Os": (1, 1),
}
SHAPES = (
    *("XGBoost, 100 trees", "LightGBM, 5 classes", "LightGBM, adult's categories"),
    *("LightGBM, 255 leaves", "XGBoost, depth 10", "LightGBM, 10 trees"),
)
OURS = """#include "model.h"
void batch(const model_input *x, long n, double *out) { model_predict_proba_batch(x, n, out); }
void singly(const model_input *x, long n, double *out) {
    for (long i = 0; i < n; i++) model_predict_proba(&x[i], &out[i * MODEL_N_CLASSES]);
}"""
THEIRS = """void predict(void *row, int wants_margin, void *out);
void singly(char *x, long n, char *out) {{
    for (long i = 0; i < n; i++) predict(x + i * {row_bytes}, 0, out + i * {out_bytes});
}}"""


def run():
    with tempfile.TemporaryDirectory() as name:
        c_code(CASES[0], COMPILERS, HEADLINE, Path(name))
        for case in (each for each in CASES if each.name in SHAPES):
            c_code(case, {"gcc -O2": (None, None)}, 20_000, Path(name))
    python_code(CASES[0], 1.25)


def library(folder, command, source, *more):
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "loop.c").write_text(source)
    build = [*command.split(), "-shared", "-fPIC", "loop.c", *more, "-o", "loop.so"]
    subprocess.run(build, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "loop.so"))


def caller(function, rows, width, kind=np.float64):
    def call():
        out = np.zeros((len(rows), width), kind)
        function(rows.ctypes, ctypes.c_long(len(rows)), out.ctypes)
        return out

    return call


def structs(forest, rows):
    """The rows as an array of the generated input type."""
    columns = read_columns(forest, rows)
    kinds = [(str(i), "u1" if forest.features[i].is_categorical else "f8") for i in forest.used]
    packed = np.zeros(len(rows), np.dtype(kinds, align=True))
    for index in forest.used:
        packed[str(index)] = columns[index]
    return packed


def tl2cgen_singly(case, source, rows, folder):
    """Its own `predict`, called from a loop in C on rows that are already in its form."""
    kind = np.float64 if hasattr(source, "booster_") else np.float32
    entries = rows.astype(kind)
    entries.view(f"i{entries.itemsize}")[np.isnan(entries)] = -1
    width = source.n_classes_ if source.n_classes_ > 2 else 1
    loop = THEIRS.format(row_bytes=entries.strides[0], out_bytes=width * entries.itemsize)
    built = library(folder, "gcc -O2", loop, (case.folder / "tl2cgen.so").resolve())
    return caller(built.singly, entries, width, kind)


def c_code(case, compilers, n_rows, folder):
    """Probabilities on one thread. tl2cgen builds its code with gcc -O3."""
    start = f"C, {case.name}, {n_rows:,} rows"
    if not (compilers := {c: each for c, each in compilers.items() if wanted(f"{start}, {c}")}):
        return
    source, pool = fitted(case), case.table()[2]
    if not (case.folder / "tl2cgen.so").exists():
        build_tl2cgen(source, case.folder / "tl2cgen.so")
    rows, model = pool[np.arange(n_rows) % len(pool)], treecomp.convert(source)
    model.write(folder / "model.c", proba=True)
    packed, singly = structs(model.forest, rows), tl2cgen_singly(case, source, rows, folder)
    in_batch = tl2cgen_call(case.folder / "tl2cgen.so", rows, 1)
    for compiler, (for_batch, for_row) in compilers.items():
        built = library(folder, f"{compiler} -I{folder}", OURS, folder / "model.c")
        ours = [caller(each, packed, len(model.classes)) for each in (built.batch, built.singly)]
        peers = {"tl2cgen": singly} | ({"tl2cgen's batch": in_batch} if for_batch == 6 else {})
        compare(f"{start}, {compiler}: a batch", ours[0], peers, for_batch, agree)
        compare(f"{start}, {compiler}: one by one", ours[1], {"tl2cgen": singly}, for_row, agree)
        if for_batch == 6:
            source.booster_.save_model(case.folder / "model.txt")
            with Lleaves(case.folder, rows, 1) as lleaves:
                if lleaves.is_running:
                    compare(
                        f"{start}, {compiler}: beside lleaves",
                        ours[0],
                        {"lleaves": lleaves},
                        2,
                        agree,
                    )


def python_code(case, target):
    """Ours takes a mapping of raw values, and m2cgen's a list of floats."""
    if wanted(name := f"Python, {case.name}, 1,000 records"):
        import m2cgen

        source, ours, theirs = fitted(case), {}, {}
        model, rows = treecomp.convert(source), case.table()[2][:1000].tolist()
        exec(model.emit("python", proba=True), ours)
        exec(m2cgen.export_to_python(source), theirs)
        records = [dict(zip(model.features, row, strict=True)) for row in rows]
        peers = {"m2cgen": lambda: list(map(theirs["score"], rows))}
        compare(name, lambda: list(map(ours["predict_proba"], records)), peers, target, np.allclose)
