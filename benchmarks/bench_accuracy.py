"""Accuracy and size on four folds, in which row i is a test row of fold i % 4."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

import treecomp
from benchmarks.harness import public_frame, row, wanted

HEADER = "| Case | Mean score | Leaves |\n| --- | --- | --- |"
PEERS = {
    "j48": "Weka J48",
    "sklearn": "scikit-learn",
    "sklearn_tuned": "scikit-learn, tuned",
    "ydf": "YDF",
}
SIZES = {"max_leaf_nodes": [8, 16, 32, 64, 128, 256, 512, 1024, None]}
GRIDS = {
    "tuned by max_leaf_nodes": SIZES,
    "tuned by that and min_samples_leaf": SIZES | {"min_samples_leaf": [1, 5, 10, 20, 40]},
}


def folds(table):
    frame, spec = public_frame(table)
    y = frame.pop(spec.pop("target")).to_numpy()
    for fold in range(4):
        is_test = np.arange(len(y)) % 4 == fold
        yield frame[~is_test], y[~is_test], frame[is_test], y[is_test], spec


def classify(table, algorithm):
    for x, y, test_x, test_y, spec in folds(table):
        model = treecomp.train(x, y, algorithm=algorithm, **spec)
        yield np.mean(model.predict(test_x) == test_y), model.n_leaves


def regress(table):
    for x, y, test_x, test_y, spec in folds(table):
        model = treecomp.train(x, y, **spec)
        wide = pd.get_dummies(pd.concat([x, test_x])).to_numpy(float)
        shuffled = KFold(5, shuffle=True, random_state=0)
        found = [(model.predict(test_x), model.n_leaves)]
        for grid in GRIDS.values():
            search = GridSearchCV(DecisionTreeRegressor(random_state=0), grid, cv=shuffled)
            peer = search.fit(wide[: len(y)], y).best_estimator_
            found.append((peer.predict(wide[len(y) :]), peer.get_n_leaves()))
        yield [(np.sqrt(np.mean((answers - test_y) ** 2)), leaves) for answers, leaves in found]


def summary(name, accuracy, leaves):
    row(
        f"{len(accuracy)} tables: {name}",
        f"{np.mean(accuracy):.2%}",
        f"{np.exp(np.log(leaves).mean()):.1f}",
    )


def run():
    if wanted("classification"):
        peers = pd.read_csv(Path(os.environ["TREECOMP_DATA"], "expected", "peer-accuracy.csv"))
        for algorithm in ("auto", "c4.5"):
            scores = [np.mean(list(classify(table, algorithm)), axis=0) for table in peers["table"]]
            summary(f"treecomp {algorithm}", *np.transpose(scores))
        for column, name in PEERS.items():
            summary(f"{name} (recorded)", peers[f"{column}_accuracy"], peers[f"{column}_leaves"])
    for table in filter(wanted, ("abalone", "california-housing")):
        means = np.mean(list(regress(table)), axis=0)
        names = ["treecomp", *(f"scikit-learn, {name}" for name in GRIDS)]
        for name, (error, leaves) in zip(names, means, strict=True):
            row(f"{table}: {name}", f"RMSE {error:.5g}", f"{leaves:.0f}")
