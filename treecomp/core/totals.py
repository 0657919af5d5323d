"""Adds up what the leaves hold, for every node above them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import starts_of
from treecomp.tree import LEAF, Floats, Ints, Tree


@dataclass(frozen=True, eq=False)
class Totals:
    """A sparse vector for each node, laid out as a tree's own values are."""

    starts: Ints
    nodes: Ints  # the node that each entry belongs to
    outputs: Ints
    sums: Floats


def add_up(tree: Tree, values: Floats) -> Totals:
    """Sums of `values`, which has an entry for each of the tree's own."""
    width = int(tree.outputs.max(initial=0)) + 1
    own_keys = tree.value_owner.astype(np.int64) * width + tree.outputs
    keys, sums = [own_keys[:0]], [values[:0]]
    for level in reversed(tree.levels):
        own = slice(tree.value_start[level.start], tree.value_start[level.stop])
        raised = tree.parent[keys[-1] // width].astype(np.int64) * width + keys[-1] % width
        distinct, group = np.unique(np.concatenate((own_keys[own], raised)), return_inverse=True)
        keys.append(distinct)
        sums.append(np.bincount(group, np.concatenate((values[own], sums[-1]))).astype(float))
    nodes, outputs = np.divmod(np.concatenate(keys[::-1]), width)
    starts = starts_of(np.bincount(nodes, minlength=tree.n_nodes))
    return Totals(
        starts, nodes.astype(np.int32), outputs.astype(np.int32), np.concatenate(sums[::-1])
    )


def fold_up(tree: Tree, amounts: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
    """Joins each node's amount with those of all the nodes under it."""
    amounts = amounts.copy()
    for level in reversed(tree.levels[1:]):
        join.at(amounts, tree.parent[level], amounts[level].copy())
    return amounts


def node_weights(tree: Tree) -> Floats:
    """The rows under each node. Where the tree has no counts, each leaf counts as one."""
    is_leaf = tree.feature == LEAF
    return fold_up(tree, is_leaf * (tree.rows if tree.rows[is_leaf].any() else 1.0))


def branch_shares(tree: Tree) -> Floats:
    """Each node's share of its parent's rows. The children of a split with none share evenly."""
    weights, above = node_weights(tree), np.maximum(tree.parent, 0)
    evenly = 1 / np.maximum(np.diff(tree.child_start), 1)[above]
    return np.divide(weights, weights[above], out=evenly, where=weights[above] > 0)


def leaf_values(tree: Tree) -> Floats:
    """Each leaf's number, in a tree that has one output; 0 for a split."""
    return np.bincount(tree.value_owner, tree.values, tree.n_nodes).astype(np.float64)
