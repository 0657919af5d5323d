"""Accuracy, ranking and size on four folds, in which row i is a test row of fold i % 4."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treecomp
from benchmarks.harness import public_frame, row, wanted
from treecomp.core.rules import rules_of

HEADER = (
    "| Case | Accuracy or RMSE | Brier | Two classes: AUC | Brier | Rules | Leaves |\n"
    + "| --- " * 7
    + "|"
)
PEERS = {
    "j48": "Weka J48",
    "sklearn": "scikit-learn",
    "sklearn_tuned": "scikit-learn, tuned",
    "shrunk": "scikit-learn, shrunk",
    "ydf": "YDF",
    "lightgbm": "LightGBM",
}
SIGNALS = {  # the logarithm of the odds
    "smooth": lambda x: 0.6 * x[0] - 0.5 * x[1] + 0.4 * np.abs(x[2]) + 0.2 * x[3],
    "steps": lambda x: 1.4 * (x[0] > 0.8) + 1.1 * (x[1] < 0) * (x[2] > 0.3) - 0.7 * (x[3] > 0),
}
RARE = [
    (80_000, 0.025, "smooth"),
    (30_000, 0.005, "smooth"),
    (30_000, 0.01, "steps"),
    (6_000, 0.05, "steps"),
]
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
    """The Brier score is summed over the classes here, as in the peers' records."""
    for x, y, test_x, test_y, spec in folds(table):
        model = treecomp.train(x, y, algorithm=algorithm, **spec)
        found, is_two = model.evaluate(test_x, test_y), len(model.classes) == 2
        rules = rules_of(model.forest, "label").tree.n_leaves
        brier, auc = (2 * found.brier, found.auc) if is_two else (found.brier, np.nan)
        yield found.accuracy, brier, auc, rules, model.n_leaves


def rare_class(n_rows, rate, signal, seed):
    """The AUC and mean probability on new rows, and the AUC of each of scikit-learn's trees."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows + 200_000, 10)).astype(np.float32)
    odds = np.exp(SIGNALS[signal](x.T))
    y = rng.random(len(x)) < rate * odds / odds.mean()
    x, new_x, y, new_y = x[:n_rows], x[n_rows:], y[:n_rows], y[n_rows:]
    shares = treecomp.train(x, y).predict_proba(new_x)[:, 1]
    peers = (
        DecisionTreeClassifier(max_leaf_nodes=size, min_samples_leaf=n_rows // part).fit(x, y)
        for size in (8, 16, 32, 64)
        for part in (25, 200)
    )
    theirs = [roc_auc_score(new_y, peer.predict_proba(new_x)[:, 1]) for peer in peers]
    return shares.mean(), new_y.mean(), roc_auc_score(new_y, shares), *theirs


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


def summary(name, accuracy=None, brier=None, auc=None, rules=None, leaves=None):
    """Each figure comes by table. The AUC is NaN where there are more than two classes."""

    def mean(values, form, by=np.nanmean):
        return "" if values is None else format(by(np.asarray(values)), form)

    def typical(sizes):
        return np.exp(np.log(sizes).mean())

    of_two = None if auc is None else np.where(np.isnan(auc), np.nan, brier)
    of_all = None if brier is None or np.isnan(brier).any() else brier
    row(name, mean(accuracy, ".2%"), mean(of_all, ".4f"), mean(auc, ".4f"), mean(of_two, ".4f"),
        mean(rules, ".1f", typical), mean(leaves, ",.1f", typical))  # fmt: skip


def run():
    if wanted("classification"):
        expected = Path(os.environ["TREECOMP_DATA"], "expected")
        peers = pd.read_csv(expected / "peer-accuracy.csv")
        peers = peers.merge(pd.read_csv(expected / "peer-scores.csv"), on="table")
        for algorithm in ("auto", "c4.5"):
            scores = [np.mean(list(classify(table, algorithm)), axis=0) for table in peers["table"]]
            summary(f"{len(peers)} tables: treecomp {algorithm}", *np.transpose(scores))
        for column, name in PEERS.items():
            kinds = ("accuracy", "brier", "auc", "leaves")
            figures = {kind: peers.get(f"{column}_{kind}") for kind in kinds}
            summary(f"{len(peers)} tables: {name} (recorded)", **figures)
    for n_rows, rate, signal in RARE:
        if wanted(name := f"{n_rows:,} rows, {rate:.1%} rare, {signal}"):
            runs = [rare_class(n_rows, rate, signal, seed) for seed in (11, 12)]
            predicted, actual, auc, *theirs = np.mean(runs, axis=0)
            said = f"treecomp, mean probability {predicted:.2%} of {actual:.2%}"
            row(f"{name}: {said}", "", "", f"{auc:.4f}", "", "", "")
            best = "the best of 8 scikit-learn trees on the test rows"
            row(f"{name}: {best}", "", "", f"{max(theirs):.4f}", "", "", "")
    for table in filter(wanted, ("abalone", "california-housing")):
        means = np.mean(list(regress(table)), axis=0)
        names = ["treecomp", *(f"scikit-learn, {name}" for name in GRIDS)]
        for name, (error, leaves) in zip(names, means, strict=True):
            row(f"{table}: {name}", f"{error:.5g}", "", "", "", "", f"{leaves:.0f}")
