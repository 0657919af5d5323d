"""Walks a row at a time, where there are too few rows to repay ranking their cells."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import uint64

from treecomp.core.flat_forest import FlatForest
from treecomp.scoring.forest.two_way import two_way
from treecomp.scoring.lone.descent import GROUP, room_for_group
from treecomp.support.jit import inlined, kernel

# `way` is twice the cell's place, plus 1 if a missing number goes to the second child.
_NODE = np.dtype([("cut", np.float64), ("way", np.uint32), ("child", np.uint32)])


def row_walk(forest: FlatForest, n_outputs: int, places: Any, n_cells: int) -> Callable[..., None]:
    """A function that adds the leaves to the scores in a flat buffer of rows.

    A row has `n_cells` cells, the used columns at these `places`, and then its scores.
    """
    splits = two_way(forest, n_outputs)
    nodes = np.empty(len(splits.cut), _NODE)
    nodes["cut"], nodes["child"] = splits.cut, splits.child
    nodes["way"] = 2 * np.append(places, 0)[splits.column] + ~splits.misses_low
    roots, first_amount = forest.tree_start[:-1], splits.first_amount.astype(np.uint32)
    plan = nodes, roots.astype(np.uint32), first_amount, splits.amounts, splits.outputs
    return partial(_add_leaves, *plan, n_cells, n_cells + n_outputs)


@inlined
def _step(node: Any, rows: Any, start: Any) -> Any:
    way = uint64(node["way"])
    cell = rows[start + (way >> uint64(1))]
    return uint64(node["child"]) + (uint64(cell > node["cut"]) | uint64(cell != cell) & way)


@kernel
def _add_leaves(
    nodes: Any,
    roots: Any,
    first_amount: Any,
    amounts: Any,
    outputs: Any,
    n_cells: int,
    width: int,
    rows: Any,
) -> None:
    group, last = room_for_group(), len(roots) - 1
    for row in range(0, len(rows), width):
        start = uint64(row)
        for tree in range(0, last + 1, GROUP):  # a group's walks overlap their loads
            for i in range(GROUP):
                group[i] = roots[uint64(min(tree + i, last))]
            moved = uint64(1)
            while moved:
                moved = uint64(0)
                for i in range(GROUP):
                    at = _step(nodes[group[i]], rows, start)
                    moved, group[i] = moved | (at ^ group[i]), at
            for i in range(GROUP):
                entry, more = uint64(first_amount[group[i]]), tree + i <= last
                while more:
                    output = uint64(outputs[entry])
                    rows[start + uint64(n_cells) + (output >> uint64(1))] += amounts[entry]
                    entry, more = entry + uint64(1), output & uint64(1) != 0
