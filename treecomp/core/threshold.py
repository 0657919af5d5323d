"""Moves the probability at which a two-class model changes its answer.

The threshold is worked into the labels or the score's limit, so no back end has a rule for it.
"""

import sys
from dataclasses import replace

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.totals import fold_up
from treecomp.support.errors import TreecompError
from treecomp.support.options import THRESHOLD
from treecomp.support.text import counted
from treecomp.tree import LEAF, Combine, Floats, Forest, Link, Tree


def with_threshold(forest: Forest, threshold: float) -> Forest:
    threshold = THRESHOLD.checked("threshold", threshold)
    if len(forest.classes or ()) != 2:
        has = counted(len(forest.classes), "class", "classes") if forest.classes else "none"
        raise TreecompError(f"a threshold needs two classes, and this model has {has}")
    # The other figures judge the probabilities, and hold whatever the labels are.
    figures = {name: each for name, each in forest.validation.items() if name != "accuracy"}
    forest = replace(forest, threshold=threshold, validation=figures)
    if forest.combine is None:
        return replace(forest, trees=(_relabelled(forest.tree, threshold),))
    forest = with_one_score(forest)
    assert forest.combine
    combine = replace(forest.combine, threshold=score_limit(forest.combine, threshold))
    return replace(forest, combine=combine)


def with_one_score(forest: Forest) -> Forest:
    """A forest of two classes with the same probabilities, from one score for the second class."""
    combine = forest.combine
    if combine is None or len(combine.base) == 1:
        return forest
    links: tuple[Link, ...]
    if not combine.links:  # the scores are the probabilities
        factors, links, limit = np.array([0.0, 1.0]), (), 0.5
    elif combine.links == (Link("softmax"),):
        factors, links, limit = np.array([-1.0, 1.0]), (Link("sigmoid"),), 0.0
    else:
        raise TreecompError("this model's two scores cannot be joined into one")
    base = (float(factors @ combine.base),)
    return replace(
        forest,
        trees=tuple(_weighed(tree, factors) for tree in forest.trees),
        combine=Combine(base, combine.divisor, links, limit),
    )


def score_limit(combine: Combine, threshold: float) -> float:
    """The greatest score whose probability is not above the threshold.

    Back ends compare scores, which they all add up alike; their exponentials may differ by a bit.
    """
    low, high = -sys.float_info.max, sys.float_info.max
    while low < (middle := low / 2 + high / 2) < high:
        low, high = (low, middle) if combine.linked([middle])[0] > threshold else (middle, high)
    return low + 0.0


def _relabelled(tree: Tree, threshold: float) -> Tree:
    starts, outputs, shares = tree.shares
    owner = np.repeat(np.arange(tree.n_nodes), np.diff(starts))
    second = np.bincount(owner, shares * (outputs == 1), tree.n_nodes)
    is_leaf = tree.feature == LEAF
    below = fold_up(tree, second * tree.rows) / fold_up(tree, tree.rows * is_leaf)
    return replace(tree, label=(np.where(is_leaf, second, below) > threshold).astype(np.int32))


def _weighed(tree: Tree, factors: Floats) -> Tree:
    is_leaf = tree.feature == LEAF
    sums = np.bincount(tree.value_owner, tree.values * factors[tree.outputs], tree.n_nodes)
    return replace(
        tree,
        value_start=starts_of(is_leaf),
        outputs=np.zeros(tree.n_leaves, np.int32),
        values=sums[is_leaf] + 0.0,
    )
