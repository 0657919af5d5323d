"""Tests categories that were numbered in sorted order against the rows that the model records."""

from dataclasses import replace

import numpy as np

from treecomp.core.totals import branch_shares, fold_up
from treecomp.importers.raw_columns import Inputs
from treecomp.importers.sample import DataSample
from treecomp.support.errors import TreecompError
from treecomp.support.text import quoted
from treecomp.tree import Forest

_STANDARD_ERRORS = 5
_DRIFT = 0.05  # of a branch's share, for rows that are only like those of training


def check_order(forest: Forest, inputs: Inputs, sample: DataSample) -> None:
    """Refuses an order under which the rows part otherwise than those of training did.

    Only the first tree counts every row alike. Categories of equal size cannot be told apart.
    """
    from treecomp.scoring.predictor import Predictor

    tree, raws = forest.trees[0], inputs.columns
    first = replace(forest, trees=(tree,), combine=None, classes=None)
    if not first.used:
        return
    table = {
        forest.features[index].name: sample.column(index, raws[index].words, raws[index].blank)
        for index in first.used
    }
    rows = fold_up(tree, np.bincount(Predictor(first).leaves(table), minlength=tree.n_nodes))
    recorded, above = branch_shares(tree)[1:], np.maximum(rows[tree.parent[1:]], 1)
    allowed = _STANDARD_ERRORS * np.sqrt(0.25 / above) + _DRIFT
    is_off = (np.abs(rows[1:] / above - recorded) > allowed) & (rows[tree.parent[1:]] > 0)
    # The topmost tells. If that cuts a number, the rows were weighted or are not like these.
    for child in np.flatnonzero(is_off)[:1]:
        feature = forest.features[tree.feature[tree.parent[child + 1]]]
        if feature.is_categorical:
            raise TreecompError(
                f"the categories of column {quoted(feature.name)}, in sorted order, do not fit the "
                f"model: a branch that took {recorded[child]:.0%} of the training weight takes "
                f"{rows[child + 1] / above[child]:.0%} of data. Give data as a frame or a Parquet "
                "file, with the category types that the model was fitted on"
            )
