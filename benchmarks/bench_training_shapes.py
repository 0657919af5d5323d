"""Growing full trees on shapes of table that the trainer was not tuned to."""

import numpy as np
import pandas as pd

from benchmarks.bench_training import compare_full_trees
from benchmarks.harness import numbers, wanted


def shapes(n_rows):
    """Functions that each make a table and its labels. Few columns spare the peers."""
    rng = np.random.default_rng(n_rows)
    x, y = numbers(n_rows, n_columns=6, n_classes=3, seed=1)

    def many_classes():
        scores = x[:, 0] + x[:, 1] + rng.normal(0, 0.02, n_rows)
        return x, scores.argsort().argsort() * min(50, n_rows // 4) // n_rows

    def many_categories():
        codes = rng.integers(np.clip(n_rows // 50, 5, 500), size=(n_rows, 2))
        frame = pd.DataFrame({f"c{i}": pd.Series(codes[:, i]).map("k{}".format) for i in range(2)})
        return frame.assign(x=x[:, 0]), (codes[:, 0] + (x[:, 0] > 0)) % 3

    def sorted_rows():
        order = np.lexsort((x[:, 0], y))
        return x[order], y[order]

    return {
        "plain": lambda: (x, y),
        "wide": lambda: numbers(max(n_rows // 100, 100), n_columns=min(n_rows, 500), seed=1),
        "many classes": many_classes,
        "many categories": many_categories,
        "half missing": lambda: (np.where(rng.random(x.shape) < 0.5, np.float32("nan"), x), y),
        "sorted rows": sorted_rows,
        "few distinct numbers": lambda: (np.round(x * 2), y),
        "lopsided": lambda: (x, (rng.random(n_rows) < 0.002) | (x[:, 0] > 3)),
    }


def run():
    for n_rows in (100, 10_000, 1_000_000):
        for shape, make in shapes(n_rows).items():
            size = (
                f"{n_rows:,} rows"
                if shape != "wide"
                else f"{max(n_rows // 100, 100):,} × {min(n_rows, 500)}"
            )
            if wanted(name := f"{shape}, {size}"):
                x, y = make()
                categorical = ["c0", "c1"] if shape == "many categories" else []
                is_large = n_rows > 10_000
                # On a million rows of codes it takes minutes, and YDF is the faster peer anyway.
                too_slow = "scikit-learn" if categorical and is_large else None
                target = 3 if is_large else 1
                compare_full_trees(name, x, y.astype(int), target, categorical, too_slow)
