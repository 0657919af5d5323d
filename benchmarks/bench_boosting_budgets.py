"""Mean accuracy within a budget of leaves, beside LightGBM and XGBoost tuned for that budget.

In each fold a peer tries every size of tree and learning rate on a fifth of the training rows,
is stopped at its best round, and is fitted again on all of them.
"""

import warnings
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import treecomp
from benchmarks.bench_accuracy import folds
from benchmarks.bench_boosting import recorded_scores, with_categories
from benchmarks.harness import row, wanted

HEADER = "| Case | Mean accuracy | Leaves |\n| --- | --- | --- |"
SIZES, RATES = (2, 4, 8, 24), (0.15, 0.4, 0.8)


class LightGBM:
    """Grows a tree for each class."""

    def __init__(self, x, y, n_classes):
        self.n_classes, self.trees_per_round = n_classes, n_classes if n_classes > 2 else 1
        self.options = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5, "lambda_l2": 1}
        self.options |= {"min_data_per_group": 10, "cat_smooth": 1, "cat_l2": 1}
        self.options |= {"objective": "multiclass" if n_classes > 2 else "binary"}
        self.options |= {"num_class": self.trees_per_round, "force_col_wise": True}
        self.rows = lightgbm.Dataset(x, y, params=self.options)

    def fit(self, size, rate, n_rounds):
        options = self.options | {"num_leaves": size, "learning_rate": rate}
        self.model = lightgbm.train(options, self.rows, n_rounds, keep_training_booster=True)

    def predictor(self, x):
        cells = np.column_stack(
            [x[c].cat.codes.where(x[c].notna()) if x[c].dtype == "category" else x[c] for c in x]
        )
        return lambda n_rounds: self.model.predict(cells, num_iteration=n_rounds, num_threads=1)

    def n_leaves(self):
        return sum(tree["num_leaves"] for tree in self.model.dump_model()["tree_info"])


class XGBoost:
    """Its leaves hold a value for every class, as ours do."""

    trees_per_round = 1

    def __init__(self, x, y, n_classes):
        self.options = {"nthread": 1, "grow_policy": "lossguide", "max_depth": 0, "max_bin": 128}
        self.options |= {"objective": "binary:logistic", "min_child_weight": 0.01}
        if n_classes > 2:
            self.options |= {"objective": "multi:softprob", "num_class": n_classes}
            self.options |= {"multi_strategy": "multi_output_tree"}
        self.rows = xgboost.DMatrix(x, y, enable_categorical=True, nthread=1)

    def fit(self, size, rate, n_rounds):
        self.model = xgboost.train(
            self.options | {"max_leaves": size, "eta": rate}, self.rows, n_rounds
        )

    def predictor(self, x):
        cells = xgboost.DMatrix(x, enable_categorical=True, nthread=1)
        return lambda n_rounds: self.model.predict(cells, iteration_range=(0, n_rounds))

    def n_leaves(self):
        return sum(tree.count("leaf=") for tree in self.model.get_dump())


def by_class(answers):
    return answers if answers.ndim == 2 else np.column_stack((1 - answers, answers))


def tuned(library, budget, x, y, test_x, spec):
    classes, y = np.unique(y, return_inverse=True)
    both = with_categories(pd.concat([x, test_x]), spec)
    x, test_x = both[: len(y)], both[len(y) :]
    is_held = np.random.default_rng(0).permutation(len(y)) % 5 == 0
    peer = library(x[~is_held], y[~is_held], len(classes))
    predict, truth, tried = peer.predictor(x[is_held]), np.eye(len(classes))[y[is_held]], []
    for size, rate in product(SIZES, RATES):
        if most := budget // (size * peer.trees_per_round):
            peer.fit(size, rate, most)
            for n_rounds in {max(most // part, 1) for part in (1, 2, 4)}:
                brier = ((by_class(predict(n_rounds)) - truth) ** 2).sum()
                tried.append((brier, size, rate, n_rounds))
    peer, best = library(x, y, len(classes)), min(tried)[1:]
    peer.fit(*best)
    return classes[by_class(peer.predictor(test_x)(best[-1])).argmax(axis=1)], peer.n_leaves()


def ours(budget, x, y, test_x, spec):
    model = treecomp.train(x, y, algorithm="boosted", max_leaves=budget, **spec)
    return model.predict(test_x), model.n_leaves


def scores(learner, budget, table):
    found = []
    for x, y, test_x, test_y, spec in folds(table):
        answers, n_leaves = learner(budget, x, y, test_x, spec)
        assert n_leaves <= budget
        found.append((np.mean(answers == test_y), n_leaves))
    return np.mean(found, axis=0)


LEARNERS = {
    "treecomp": ours,
    "LightGBM, tuned": lambda *job: tuned(LightGBM, *job),
    "XGBoost, tuned": lambda *job: tuned(XGBoost, *job),
}


def run():
    warnings.simplefilter("ignore", treecomp.UnseenWarning)
    tables = recorded_scores().index
    for budget, (name, learner) in product((128, 512), LEARNERS.items()):
        if wanted(case := f"{len(tables)} tables, at most {budget} leaves: {name}"):
            accuracy, leaves = np.transpose([scores(learner, budget, table) for table in tables])
            row(case, f"{accuracy.mean():.2%}", f"{np.exp(np.log(leaves).mean()):.0f}")
