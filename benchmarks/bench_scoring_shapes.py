"""Scoring tables of unusual shapes, small and large, on one thread."""

from functools import partial

import numpy as np
import pandas as pd

import treecomp
from benchmarks import scoring_peers as peers
from benchmarks.harness import compare, wanted

SIZES = (100, 10_000, 1_000_000)
TRAINING_ROWS = 5_000


def noisy_labels(rng, x, n_classes=3):
    signal = np.nan_to_num(x[:TRAINING_ROWS, :6]).sum(1) + rng.normal(0, 0.2, TRAINING_ROWS)
    return signal.argsort().argsort() * n_classes // TRAINING_ROWS


def shaped(shape, rng):
    x = rng.random((SIZES[-1], 200 if shape == "wide" else 20), np.float32)
    if shape == "half missing":
        x[rng.random(x.shape, np.float32) < 0.5] = np.nan
    elif shape == "few distinct numbers":
        x = np.floor(4 * x)
    elif shape == "flags":
        x[:, 3:] = x[:, 3:] < 0.3
    y = noisy_labels(rng, x, 300 if shape == "many classes" else 3)
    if shape == "lopsided tree":  # each split peels off a few rows
        y = (-np.log1p(-x[:TRAINING_ROWS, 0]) * 40).astype(int) % 2
    tree = peers.fitted_tree(x[:TRAINING_ROWS], y, 500)
    if shape == "sorted rows":
        x = x[np.argsort(tree.apply(x), kind="stable")]
    elif shape == "float64 by column":
        x = np.asfortranarray(x, np.float64)
    return x, tree


def run():
    shapes = ("wide", "many classes", "half missing", "sorted rows", "few distinct numbers",
              "flags", "lopsided tree", "float64 by column")  # fmt: skip
    for shape in shapes:
        if cases := wanted_sizes(shape):
            x, tree = shaped(shape, np.random.default_rng(0))
            model, onnx = treecomp.convert(tree), peers.onnx_on_arrays(tree)
            for name, size in cases.items():
                rows = x[:size]
                others = {
                    "scikit-learn": partial(tree.predict, rows),
                    "ONNX Runtime": partial(onnx, rows),
                }
                compare(
                    name, partial(model.predict, rows, 1), others, 3 if size == SIZES[-1] else 1
                )
    if cases := wanted_sizes("20,000 categories"):
        many_categories(cases)


def wanted_sizes(shape):
    return {name: size for size in SIZES if wanted(name := f"{shape}, {size:,} rows")}


def many_categories(cases):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, 20_000, SIZES[-1]), rng.random(SIZES[-1])
    words = pd.Series([f"customer {code:05}" for code in range(20_000)], dtype="str")
    frame = pd.DataFrame({"who": words.take(codes).array, "x": x})
    labels = (codes // 700 + (4 * x).astype(int)) % 3
    pipeline = peers.fitted_pipeline(frame[:300_000], labels[:300_000], ["who"], 100)
    model, onnx = treecomp.convert(pipeline), peers.onnx_on_frames(pipeline, ["who"], 1)
    for name, size in cases.items():
        rows = frame[:size]
        others = {
            "scikit-learn": partial(pipeline.predict, rows),
            "ONNX Runtime": partial(onnx, rows),
        }
        compare(name, partial(model.predict, rows, 1), others, 3 if size == SIZES[-1] else 1)
