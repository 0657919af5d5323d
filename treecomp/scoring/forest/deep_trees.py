"""Finishes trees that are too large to sweep whole, from where the sweep left each row.

A tile of rows moves down one level at a time, so that their loads overlap. A split on categories
becomes a binary search over its runs of codes, which leaves the kernel only cuts to compare.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from treecomp.core.flat_forest import FlatForest, pair
from treecomp.scoring.forest.sweep import Exits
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
    outputs: NDArray[np.uint32]  # twice each amount's output, plus 1 if its leaf has another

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
    leaves, splits = np.flatnonzero(nodes.column == LEAF), nodes.numeric_splits
    amounts, outputs, first_amount = _amounts(nodes, leaves, n_outputs)
    (place, *search), copies, n_records = _searches(nodes)
    records = np.zeros(n_records, _RECORD)
    offset, cut, child, wrap = (records[field] for field in ("offset", "cut", "child", "wrap"))
    wrap[splits] = nodes.fallback[splits] == nodes.first_child[splits]
    offset[splits], child[splits] = nodes.column[splits], nodes.first_child[splits]
    cut[splits] = cut_rank[splits] + wrap[splits]
    offset[leaves], child[leaves], cut[leaves] = len(nodes.n_codes), leaves, first_amount
    offset[place], child[place], cut[place] = search
    offset *= width
    records[copies[0]] = records[copies[1]]
    return DeepTrees(records, exits.start, exits.nodes, amounts, outputs)


def _amounts(
    nodes: FlatForest, leaves: NDArray[np.intp], n_outputs: int
) -> tuple[Floats, NDArray[np.uint32], NDArray[np.intp]]:
    """The amounts, their outputs, and each leaf's first.

    Most leaves of a random forest are one whole vote. They share the first few amounts, which
    stay in the cache. After those comes a zero, for leaves that add nothing.
    """
    has_next = np.append(nodes.leaf[1:] == nodes.leaf[:-1], False)[: len(nodes.leaf)]
    is_first = np.roll(~has_next, 1)
    own = has_next | ~is_first | (nodes.amount != 1)
    places = np.where(own, np.cumsum(own) + n_outputs, nodes.output)
    first = np.full(len(nodes.column), n_outputs)
    first[nodes.leaf[is_first]] = places[is_first]
    amounts = np.concatenate((np.ones(n_outputs), [0.0], nodes.amount[own]))
    outputs = np.concatenate((2 * np.arange(n_outputs), [0], (2 * nodes.output + has_next)[own]))
    return amounts, outputs.astype(np.uint32), first[leaves]


def _searches(nodes: FlatForest) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Records for the splits on categories, in their own places and in new ones after the nodes.

    Gives the rows (place, column, first child, cut) of the comparisons, the rows (place, node) of
    the records that end a search as a copy of a child, and the number of records.
    """
    split = nodes.parent[nodes.case]
    # A run starts at each listed code and, leading to the fallback, at 0 and after each such code.
    starts = pair(np.tile(split, 3), np.concatenate((nodes.code, nodes.code + 1, 0 * nodes.code)))
    starts, first = np.unique(starts, return_index=True)
    target = np.concatenate((nodes.case, nodes.fallback[split], nodes.fallback[split]))[first]
    changes = np.diff(target, prepend=-1) != 0
    starts, target = starts[changes], target[changes]

    place, low = np.unique(starts >> 32, return_index=True)
    high = np.append(low[1:], len(starts))[: len(low)]
    searches, copies = [np.zeros((4, 0), np.int64)], [np.zeros((2, 0), np.int64)]
    n_records = len(nodes.column)
    while len(place):
        middle = (low + high) // 2
        child = n_records + 2 * np.arange(len(place))
        column, cut = nodes.column[starts[low] >> 32], starts[middle].astype(np.int32) - 1
        searches.append(np.stack((place, column, child, cut)))
        n_records += 2 * len(place)
        place, low, high = np.r_[child, child + 1], np.r_[low, middle], np.r_[middle, high]
        ends = high - low == 1
        copies.append(np.stack((place[ends], target[low[ends]])))
        place, low, high = place[~ends], low[~ends], high[~ends]
    return np.hstack(searches), np.hstack(copies), n_records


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
