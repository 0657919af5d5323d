"""Boosted trees beside default LightGBM: the time of a fit, and accuracy on four folds."""

import os
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import treecomp
from benchmarks.bench_accuracy import folds
from benchmarks.harness import compare, duration, measure, numbers, public_frame, row, wanted

TIMED = (
    "mushroom", "nursery", "letter", "california-housing", "bank", "adult", "covertype-50k",
    "connect-4",
)  # fmt: skip
SCORES = "\n| Case | treecomp | Leaves | LightGBM | Leaves |\n| --- | --- | --- | --- | --- |"


def recorded_scores():
    path = Path(os.environ["TREECOMP_DATA"], "expected", "peer-scores.csv")
    return pd.read_csv(path, index_col=0)


def with_categories(frame, spec):
    return frame.astype(dict.fromkeys(spec["categorical"], "category"))


def lightgbm_fit(x, y, task, threads):
    kind = lightgbm.LGBMRegressor if task == "regress" else lightgbm.LGBMClassifier
    return kind(n_jobs=threads, verbose=-1).fit(x, y)


def race(name, x, y, task="classify"):
    """Both are fitted to three rows in four, and ours must do about as well on the others."""
    is_test = np.arange(len(y)) % 4 == 0
    test_x, test_y, x, y = x[is_test], y[is_test], x[~is_test], y[~is_test]

    def loss(model):
        answers = model.predict(test_x)
        return np.std(answers - test_y) if task == "regress" else np.mean(answers != test_y) + 0.1

    for threads in (1, 2):
        if wanted(case := f"{name}, {len(y):,} rows, threads={threads}"):
            ours = partial(treecomp.train, x, y, algorithm="boosted", task=task, threads=threads)
            peers = {"LightGBM": partial(lightgbm_fit, x, y, task, threads)}
            compare(case, ours, peers, 1, lambda mine, theirs: loss(mine) < 1.1 * loss(theirs))


def times():
    for table in TIMED:
        frame, spec = public_frame(table)
        y = frame.pop(spec["target"]).to_numpy()
        race(table, with_categories(frame, spec), y, spec.get("task", "classify"))
    for n_rows, n_classes in ((5_000, 2), (30_000, 4), (200_000, 2)):
        race(f"20 numbers, {n_classes} classes", *numbers(n_rows * 4 // 3 + 1, n_classes=n_classes))
    for n_rows in (200_000, 2_000_000):
        if wanted(case := f"scaling: {n_rows:,} × 20"):
            x, y = numbers(n_rows, n_classes=2)
            fit = measure(partial(treecomp.train, x, y, algorithm="boosted"))
            memory = f"{fit.peak_mb:.0f}, for a table of {x.nbytes / 2**20:.0f}"
            row(case, duration(fit.best), duration(fit.first), memory, "", "", "")


def classify(table):
    for x, y, test_x, test_y, spec in folds(table):
        model = treecomp.train(x, y, algorithm="boosted", **spec)
        shares = model.predict_proba(test_x)
        truth = test_y[:, None] == np.array(model.classes, object)
        auc = roc_auc_score(truth[:, 1], shares[:, 1]) if truth.shape[1] == 2 else np.nan
        brier = ((shares - truth) ** 2).sum(axis=1).mean()
        yield np.mean(model.predict(test_x) == test_y), brier, auc, model.n_leaves


def regress(table):
    for x, y, test_x, test_y, spec in folds(table):
        model = treecomp.train(x, y, algorithm="boosted", **spec)
        both = with_categories(pd.concat([x, test_x]), spec)
        peer = lightgbm_fit(both[: len(y)], y, "regress", 1)
        peer_leaves = sum(tree["num_leaves"] for tree in peer.booster_.dump_model()["tree_info"])
        yield [
            (np.sqrt(np.mean((model.predict(test_x) - test_y) ** 2)), model.n_leaves),
            (np.sqrt(np.mean((peer.predict(both[len(y) :]) - test_y) ** 2)), peer_leaves),
        ]


def accuracy():
    """LightGBM's figures for classes are the recorded ones."""
    print(SCORES)
    names = ["accuracy", "brier", "auc", "leaves"]
    theirs = recorded_scores()[[f"lightgbm_{name}" for name in names]].set_axis(names, axis=1)
    found = [np.mean(list(classify(table)), axis=0) for table in theirs.index]
    ours, has_two = pd.DataFrame(found, theirs.index, names), theirs["auc"].notna()
    for figure, tables, form in (
        ("accuracy", theirs.index, ".2%"),
        ("auc", theirs.index[has_two], ".4f"),
        ("brier", theirs.index[has_two], ".4f"),
    ):
        cells = []
        for scores in (ours.loc[tables], theirs.loc[tables]):
            leaves = np.exp(np.log(scores["leaves"]).mean())
            cells += [format(scores[figure].mean(), form), f"{leaves:.0f}"]
        row(f"{len(tables)} tables: mean {figure}", *cells)
    for table in ("abalone", "california-housing"):
        means = np.mean(list(regress(table)), axis=0)
        row(f"{table}: RMSE", *(f"{each:.5g}" for each in means.ravel()))


def run():
    warnings.simplefilter("ignore", treecomp.UnseenWarning)
    times()
    if wanted("accuracy"):
        accuracy()
