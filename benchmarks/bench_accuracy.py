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
GRID = {"max_leaf_nodes": [16, 64, 256, 1024, None], "min_samples_leaf": [1, 5, 10, 20, 40]}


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
        search = GridSearchCV(DecisionTreeRegressor(random_state=0), GRID, cv=shuffled)
        peer = search.fit(wide[: len(y)], y).best_estimator_
        answers = (model.predict(test_x), peer.predict(wide[len(y) :]))
        errors = [np.sqrt(np.mean((each - test_y) ** 2)) for each in answers]
        yield (errors[0], model.n_leaves), (errors[1], peer.get_n_leaves())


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
        for name, (error, leaves) in zip(("treecomp", "scikit-learn, tuned"), means, strict=True):
            row(f"{table}: {name}", f"RMSE {error:.5g}", f"{leaves:.0f}")
