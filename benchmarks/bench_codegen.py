"""Generated code: the time to emit and build it, its speed for one row, and its size."""

import csv
import ctypes
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import treecomp
from benchmarks.harness import compare, duration, measure, numbers, public_frame, row, wanted
from benchmarks.scoring_peers import fitted_tree

N_ROWS = 200_000
LOOP = """
void score(const {row} *rows, long n_rows, unsigned char *labels) {{
    for (long i = 0; i < n_rows; i++) {{ {body} }}
}}
"""


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in (one_python_record, c_per_row, building, largest, device):
            # Some peers change NumPy's settings when they are imported.
            with np.errstate(all="ignore"):
                case(folder)


def shell(*command, folder):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@cache
def table():
    return numbers(N_ROWS)


@cache
def sklearn_tree(n_nodes):
    x, y = table()
    n_rows = max(20_000, 10 * n_nodes)
    return fitted_tree(x[:n_rows], y[:n_rows], n_nodes // 2 + 1)


def treelite_model(tree):
    import treelite
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(1)  # it takes no lone tree
    forest.estimators_, forest.classes_, forest.n_classes_ = [tree], tree.classes_, tree.n_classes_
    forest.n_features_in_, forest.n_outputs_ = tree.n_features_in_, 1
    return treelite.sklearn.import_model(forest)


def library(folder, name, source, *more):
    """The `score` function of C source, built with gcc -O2."""
    (folder / f"{name}_loop.c").write_text(source)
    shell("gcc", "-O2", "-shared", "-fPIC", "-fno-semantic-interposition", f"{name}_loop.c", *more,
          "-o", f"{name}.so", folder=folder)  # fmt: skip
    score = ctypes.CDLL(str(folder / f"{name}.so")).score

    def call(rows):
        labels = np.empty(len(rows), np.uint8)
        score(rows.ctypes, ctypes.c_long(len(rows)), labels.ctypes)
        return labels

    return call


def one_python_record(_folder):
    """The same scikit-learn tree on both sides. The times are for one record."""
    if not wanted("Python, one raw adult record"):
        return
    import m2cgen
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeClassifier

    frame, spec = public_frame("adult")
    labels, words = frame.pop(spec["target"]), spec["categorical"]
    frame[words] = frame[words].fillna("unknown")  # m2cgen has no missing values
    encoder = make_column_transformer((OneHotEncoder(), words), remainder="passthrough")
    tree = DecisionTreeClassifier(max_leaf_nodes=64, random_state=0)
    pipeline = make_pipeline(encoder, tree).fit(frame, labels)
    ours, theirs = {}, {}
    exec(treecomp.convert(pipeline).emit("python"), ours)
    exec(m2cgen.export_to_python(tree), theirs)

    predict, score, classes = ours["predict"], theirs["score"], tree.classes_.tolist()
    categories = zip(words, encoder.transformers_[0][1].categories_, strict=True)
    pairs = [(name, category) for name, values in categories for category in values]
    measures = [name for name in frame if name not in words]
    places = {name: {c: at for at, (n, c) in enumerate(pairs) if n == name} for name in words}

    def by_comparing(record):
        cells = [1.0 if record[name] == category else 0.0 for name, category in pairs]
        shares = score(cells + [float(record[name]) for name in measures])
        return classes[shares.index(max(shares))]

    def by_looking_up(record):
        cells = [0.0] * len(pairs)
        for name, place in places.items():
            cells[place[record[name]]] = 1.0
        shares = score(cells + [float(record[name]) for name in measures])
        return classes[shares.index(max(shares))]

    records = frame.head(1000).to_dict("records")
    for name, peer, target in (
        ("a plain one-hot encoder", by_comparing, 10),
        ("a look-up encoder written for this table", by_looking_up, None),
    ):
        compare(
            f"Python, one raw adult record, 1,000 times; m2cgen with {name}",
            lambda: list(map(predict, records)),
            {"m2cgen": lambda peer=peer: list(map(peer, records))},
            target,
        )


def c_per_row(folder):
    """Each is built with gcc -O2 into a loop over rows that are already in its own form."""
    for n_nodes in (31, 511, 2001):
        name = f"C, {N_ROWS:,} rows one at a time, {n_nodes:,} nodes"
        if wanted(name):
            ours, peers = _c_loops(folder / str(n_nodes), sklearn_tree(n_nodes))
            compare(name, ours, peers, 1)


def _c_loops(folder, tree):
    import emlearn
    import tl2cgen

    folder.mkdir()
    x, model = table()[0], treecomp.convert(tree)
    header = model.emit("c", float32=True, layout="ifs")
    fields = [int(index) for index in re.findall(r"^    float x(\d+);", header, re.MULTILINE)]
    packed = np.ascontiguousarray(x[:, fields])
    body = "labels[i] = model_predict(&rows[i]);"
    ours = library(folder, "ours", header + LOOP.format(row="model_input", body=body))

    source = emlearn.convert(tree, method="inline", dtype="float").save(name="peer")
    body = f"labels[i] = peer_predict(rows + i * {x.shape[1]}, {x.shape[1]});"
    by_emlearn = library(
        folder, "emlearn", source + LOOP.format(row="float", body=body), f"-I{emlearn.includedir}"
    )

    tl2cgen.generate_c_code(treelite_model(tree), folder, {})
    n, wide = tree.n_classes_, x.astype(np.float64)
    body = f"""double shares[{n}] = {{0}}; int best = 0;
        predict((union Entry *)rows + i * {x.shape[1]}, 0, shares);
        for (int k = 1; k < {n}; k++) if (shares[k] > shares[best]) best = k;
        labels[i] = best;"""
    source = '#include "main.c"\n' + LOOP.format(row="union Entry", body=body)
    by_tl2cgen = library(folder, "tl2cgen", source)
    peers = {"emlearn": lambda: by_emlearn(x), "tl2cgen": lambda: by_tl2cgen(wide)}
    return lambda: ours(packed), peers


def build(model, folder):
    model.write(folder / "tree.c")
    shell("gcc", "-O2", "-shared", "-fPIC", "tree.c", "-o", "tree.so", folder=folder)


def building(folder):
    name = "Emit and build C, 6,001 nodes"
    if wanted(name):
        import tl2cgen

        tree = sklearn_tree(6001)
        model, peer = treecomp.convert(tree), treelite_model(tree)
        compare(
            name,
            lambda: build(model, folder),
            {"tl2cgen": lambda: tl2cgen.export_lib(peer, "gcc", folder / "peer.so", nthread=1)},
            10,
            agree=lambda *_: treecomp.verify(model, folder / "tree.c").ok,
        )


def alone(name, call, limit=None):
    timing = measure(call)
    goal = f"under {limit} s{', missed' * (timing.best >= limit)}" if limit else ""
    row(name, duration(timing.best), duration(timing.first), f"{timing.peak_mb:.0f}", "", "", goal)


def largest(folder):
    @cache
    def model():
        labels = np.random.default_rng(0).integers(4, size=N_ROWS)  # noise, so that it grows
        return treecomp.train(table()[0], labels, algorithm="id3", max_leaves=50_001)

    for language in ("c", "python", "javascript", "sql"):
        if wanted(name := f"Emit {language}, 100,000 nodes"):
            model()
            alone(name, lambda language=language: model().emit(language), 2)
    if wanted(name := "Build C with gcc -O2, 100,000 nodes"):
        model().write(folder / "tree.c")
        alone(name, lambda: shell("gcc", "-O2", "-c", "tree.c", folder=folder), 5)


def device(folder):
    """All of the object file: both entry points, but not the compiler's float helpers."""
    name = "Flash on an ATmega328P, adult"
    if wanted(name):
        frame, spec = public_frame("adult")
        held_out = np.arange(len(frame)) % 4 == 0
        model = treecomp.train(frame[~held_out], **spec, max_leaves=16)
        accuracy = np.mean(model.predict(frame[held_out]) == frame[spec["target"]][held_out])
        model.write(folder / "adult.c", float32=True)
        shell("avr-gcc", "-mmcu=atmega328p", "-std=c99", "-Os", "-c", "adult.c", folder=folder)
        sizes = shell("avr-size", "adult.o", folder=folder).splitlines()
        flash = int(next(csv.DictReader(sizes, delimiter="\t", skipinitialspace=True))["text"])
        goal = "1,200 bytes at 85%" + ", missed" * bool(flash > 1200 or accuracy < 0.85)
        row(name, f"{flash:,} bytes at {accuracy:.1%}", "", "", "", "", goal)
