"""Finishes trees that are too large to sweep whole, from where the sweep left each row.

A tile of rows moves down one level at a time, so that their loads overlap.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from treecomp.core.flat_forest import FlatForest
from treecomp.scoring.forest.sweep import Exits
from treecomp.scoring.forest.two_way import two_way
from treecomp.support.jit import inlined, kernel
from treecomp.tree import LEAF, Floats, Ints

_TILE = 512
_STEPS_BETWEEN_DROPS = 4
# Where a node's column starts in the ranks, its cut's rank, its first child, and 1 if a missing
# number goes there. A leaf is its own child, and reads the last column, whose zeros are above no
# cut; so its cut is free to hold its place among the amounts.
_RECORD = np.dtype([(field, np.uint32) for field in ("offset", "cut", "child", "wrap")])


class DeepTrees(NamedTuple):
    records: NDArray[np.void]
    exit_start: Ints
    exits: Ints
    amounts: Floats
    outputs: NDArray[np.uint32]  # as in `TwoWay`

    def add(
        self, ranks: NDArray[np.uint32], places: NDArray[np.uint8], n_rows: int, scores: Floats
    ) -> None:
        ranks[-1, :n_rows] = 0
        scratch = np.empty((3, _TILE), np.uint32)
        _walk(self, ranks.ravel(), ranks[:-1].size, places, n_rows, scratch, scores)


def plan_deep_trees(
    nodes: FlatForest, exits: Exits, cut_rank: Ints, n_outputs: int, width: int
) -> DeepTrees:
    """`width` is the length of a row of the ranks."""
    splits = two_way(nodes, n_outputs)
    is_leaf, is_search = splits.column == LEAF, splits.node < 0
    records = np.empty(len(is_leaf), _RECORD)
    records["offset"] = np.where(is_leaf, len(nodes.n_codes), splits.column) * width
    records["child"], records["wrap"] = splits.child, splits.misses_low & ~is_leaf
    cut = np.where(is_search, splits.cut, cut_rank[splits.node] + splits.misses_low)
    records["cut"] = np.where(is_leaf, splits.first_amount, cut)
    return DeepTrees(records, exits.start, exits.nodes, splits.amounts, splits.outputs)


@inlined
def _step(record: Any, ranks: Any, row: Any) -> Any:
    # Adding 1 wraps a missing number's rank round to zero.
    rank = uint32(ranks[uint64(row) + record["offset"]] + record["wrap"])
    return record["child"] + uint32(rank > record["cut"])


@kernel
def _walk(
    deep: Any, ranks: Any, leaf_offset: int, places: Any, n_rows: int, scratch: Any, scores: Any
) -> None:
    records, exit_start, all_exits, amounts, outputs = deep
    reached, rows, at = scratch[0], scratch[1], scratch[2]
    for tree in range(len(places)):
        exits = all_exits[exit_start[tree] :]
        for first in range(0, n_rows, _TILE):
            tile, place = ranks[first:], places[tree, first:]
            n_live = n = min(_TILE, n_rows - first)
            for row in range(n):
                rows[row], at[row] = row, exits[place[row]]
            while n_live:
                n_kept = uint64(0)
                for index in range(n_live):  # finished rows drop out, with no branch
                    row, node = rows[index], at[index]
                    reached[row], rows[n_kept], at[n_kept] = node, row, node
                    n_kept += uint64(records[node]["offset"] != leaf_offset)
                n_live = int(n_kept)
                for _ in range(_STEPS_BETWEEN_DROPS):
                    for index in range(n_live):
                        at[index] = _step(records[at[index]], tile, rows[index])
            for row in range(n):
                entry, more = uint64(records[reached[row]]["cut"]), True
                while more:
                    output = uint64(outputs[entry])
                    scores[output >> uint64(1), uint64(first + row)] += amounts[entry]
                    entry, more = entry + uint64(1), output & uint64(1) != 0
