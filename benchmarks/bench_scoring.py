"""Scoring 1,000,000 × 20 numbers with one tree, on one thread."""

from functools import cache

import numpy as np
import pandas as pd

import treecomp
from benchmarks import scoring_peers as peers
from benchmarks.harness import compare, duration, measure, numbers, row, wanted

NODES = (31, 511, 6_001, 45_001)
MOST_COMPILED = 10_000  # tl2cgen takes minutes to compile a larger tree


@cache
def table():
    return numbers(1_000_000)


def run():
    for n_nodes in NODES:
        if wanted(name := f"1,000,000 × 20 float32, {n_nodes:,} nodes"):
            score(name, n_nodes)
    if wanted(name := "reading those numbers once"):
        row(name, duration(measure(table()[0].max).best), "", "", "", "", "")


def score(name, n_nodes):
    x, y = table()
    n_rows = min(200_000, 20_000 + 10 * n_nodes)
    tree = peers.fitted_tree(x[:n_rows], y[:n_rows], n_nodes // 2 + 1)
    model = treecomp.convert(tree)
    onnx = peers.onnx_on_arrays(tree)
    ydf, classes = peers.as_ydf(model, pd.DataFrame(x[:1000], columns=model.features))
    columns = dict(zip(model.features, np.ascontiguousarray(x.T), strict=True))
    others = {
        "scikit-learn": lambda: tree.predict(x),
        "ONNX Runtime": lambda: onnx(x),
        "YDF": lambda: (ydf.predict(columns, num_threads=1), classes),
    }
    if n_nodes <= MOST_COMPILED:
        compiled = peers.tl2cgen_on_arrays(tree, x)
        others["tl2cgen"] = lambda: (compiled(), tree.classes_)
    compare(name, lambda: model.predict(x, threads=1), others, 4, peers.same_labels)
