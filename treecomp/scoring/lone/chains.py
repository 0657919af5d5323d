"""Shortens long chains of cuts on one column, which a target that alternates along it makes.

A run of such splits only finds the interval that a cell lies in. A balanced search finds it too.
"""

from bisect import bisect_left
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from treecomp.core.build import arrange
from treecomp.core.totals import node_weights
from treecomp.tree import Tree

_LONG = 8  # a run that is no deeper has too little to gain


def shortened(tree: Tree, on_numbers: NDArray[np.bool_]) -> tuple[Tree, NDArray[np.intp]]:
    """A tree that sends each row to the same leaf, and the old index of each of its nodes."""
    continues = on_numbers & (tree.feature == tree.feature[tree.parent])
    top, depth = np.arange(tree.n_nodes), np.zeros(tree.n_nodes, np.int32)
    for level in tree.levels[1:]:
        top[level] = np.where(continues[level], top[tree.parent[level]], top[level])
        depth[level] = (depth[tree.parent[level]] + 1) * continues[level]
    children = np.arange(tree.n_nodes)
    if depth.max() < _LONG:
        return tree, children
    cut, otherwise, weights = tree.cut.copy(), tree.otherwise.copy(), node_weights(tree)
    for root in np.unique(top[depth >= _LONG]).tolist():
        splits, exits, missing = _run(tree, root)
        cuts = tree.cut[splits]
        if np.any(cuts[:-1] > cuts[1:]):  # no number can take some branch, so it is no search
            continue
        # Common exits come early, and the mean keeps the rarest from lying deep.
        before = [0.0, *accumulate(weights[exits] + weights[exits].mean())]
        spare = [each for each in splits if each != root]
        waiting = [(root, 0, len(exits))]
        for split, first, stop in waiting:
            middle = bisect_left(before, (before[first] + before[stop]) / 2, first + 1, stop - 1)
            cut[split], otherwise[split] = cuts[middle - 1], missing >= middle
            for slot, (low, high) in enumerate(((first, middle), (middle, stop))):
                child = spare.pop() if high - low > 1 else exits[low]
                children[tree.child_start[split] + slot] = child
                if high - low > 1:
                    waiting.append((child, low, high))
    return arrange(
        feature=tree.feature,
        cut=cut,
        otherwise=otherwise,
        child_ranges=(tree.child_start, np.diff(tree.child_start)),
        children=children,
        member_ranges=(tree.member_start, np.diff(tree.member_start)),
        members=tree.members,
        rows=tree.rows,
        label=tree.label,
        value_ranges=(tree.value_start, np.diff(tree.value_start)),
        outputs=tree.outputs,
        values=tree.values,
    )


def _run(tree: Tree, root: int) -> tuple[list[int], list[int], int]:
    """A run's splits and its exits from low to high, and the place of a missing number's exit."""
    nodes, column = tree.lists, tree.feature[root].item()
    splits, exits, above, node = [], [], [], root
    while True:
        while nodes.feature[node] == column:
            above.append(node)
            node = nodes.child_start[node]
        exits.append(node)
        if not above:
            break
        splits.append(above.pop())
        node = nodes.child_start[splits[-1]] + 1
    node = root
    while nodes.feature[node] == column:
        node = nodes.fallback[node]
    return splits, exits, exits.index(node)
