"""Takes a forest apart: into groups of trees, or one tree as a model of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treecomp.core.build import starts_of
from treecomp.core.totals import add_up, leaf_values, node_weights
from treecomp.inspection.overview import score_names
from treecomp.support.errors import TreecompError
from treecomp.support.options import whole_number
from treecomp.support.text import counted
from treecomp.tree import LEAF, Floats, Forest, Tree


def member(forest: Forest, index: int) -> Forest:
    """A voting tree stays a classifier. Any other gives the amount that it adds to a score."""
    if whole_number("tree", index, 0) >= len(forest.trees):
        raise TreecompError(
            f"no tree {index}; the model has {counted(len(forest.trees), 'tree')}, counting from 0"
        )
    combine, tree = forest.combine, forest.trees[index]
    if combine is None:
        return forest
    origin = f"tree {index} of {forest.origin or 'a forest'}"
    lone = replace(forest, combine=None, origin=origin, threshold=None, validation={})
    if len(combine.base) > 1 and not combine.links and _holds_shares(tree):
        return replace(lone, trees=(_as_classifier(tree),))
    outputs = np.unique(tree.outputs).tolist() or [0]
    if len(outputs) > 1:
        raise TreecompError(
            f"tree {index} adds to the scores of {len(outputs)} classes at once, "
            "so it has no single answer; `show` and `rules` list it with the whole forest"
        )
    target = f"part of the score for {forest.target}"
    if forest.classes:
        target += f" being {score_names(forest)[outputs[0]]}"
    elif combine.divisor == len(forest.trees) > 1 and not combine.links:
        target = forest.target  # each tree of an average is a whole estimate
    return replace(
        lone, classes=None, target=target, trees=(as_regressor(tree, leaf_values(tree)),)
    )


def groups_of_trees(forest: Forest, most_nodes: int) -> Iterator[Forest]:
    """Runs of trees: enough to share the cost of a pass, and few enough to bound its memory."""
    first = n_nodes = 0
    for stop, tree in enumerate(forest.trees, 1):
        n_nodes += tree.n_nodes
        if n_nodes >= most_nodes or stop == len(forest.trees):
            yield replace(forest, trees=forest.trees[first:stop])
            first, n_nodes = stop, 0


def _holds_shares(tree: Tree) -> bool:
    return bool(
        np.all(tree.values >= 0) and np.allclose(leaf_values(tree)[tree.feature == LEAF], 1)
    )


def _as_classifier(tree: Tree) -> Tree:
    rows = node_weights(tree)
    rows = np.where(rows > 0, rows, 1.0)
    counts = tree.values * rows[tree.value_owner]
    totals = add_up(tree, counts)
    heaviest_first = np.lexsort((-totals.sums, totals.nodes))
    label = totals.outputs[heaviest_first[totals.starts[:-1]]]
    whole = np.rint(counts)  # a share times its rows may miss the count by a rounding
    counts = np.where(np.isclose(counts, whole, rtol=1e-12, atol=0), whole, counts)
    return replace(tree, rows=rows, values=counts, label=label)


def as_regressor(tree: Tree, numbers: Floats) -> Tree:
    """The same splits, with these numbers by node as the answers."""
    is_leaf = tree.feature == LEAF
    return replace(
        tree,
        value_start=starts_of(is_leaf),
        outputs=np.zeros(tree.n_leaves, np.int32),
        values=numbers[is_leaf],
    )
