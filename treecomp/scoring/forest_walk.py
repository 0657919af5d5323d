"""Scores large trees by moving a tile of rows down each one together, so that loads overlap.

A node is one word. From the lowest bit up it holds: whether a missing number goes to the first
child, the column, the first child, and the cut's rank. A leaf is its own first child, reads a
column of zeros so that it never leaves, and holds its place among the amounts instead of a cut.
A split on categories becomes a binary search over its runs of codes, so the kernel knows only cuts.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.errors import TreecompError
from treecomp.jit import inlined, kernel
from treecomp.scoring.forest_nodes import Nodes
from treecomp.tree import LEAF, Floats, Ints

_TILE = 256
_ONE = np.uint64(1)


class Walk(NamedTuple):
    words: NDArray[np.uint64]
    roots: Ints
    child_shift: np.uint64
    cut_shift: np.uint64
    amounts: Floats
    outputs: NDArray[np.uint32]  # twice each amount's output, plus 1 if its leaf has another

    @property
    def chunk_rows(self) -> int:
        return 32 * _TILE  # enough rows to repay bringing each tree into the cache

    def add(self, ranks: NDArray[np.uint32], n_rows: int, scores: Floats) -> None:
        ranks[-1, :n_rows] = 0
        _walk(self, ranks, n_rows, np.empty((5, _TILE), np.uint64), scores)


def plan_walk(nodes: Nodes, cut_rank: Ints, n_outputs: int) -> Walk:
    leaves = np.flatnonzero(nodes.column == LEAF)
    amounts, outputs, first_amount = _amounts(nodes, leaves, n_outputs)
    searches, copies, n_words = _searches(nodes)
    missing_first = np.zeros(n_words, np.bool_)
    column, child, cut = np.zeros((3, n_words), np.uint32)

    splits = nodes.numeric_splits
    missing_first[splits] = nodes.fallback[splits] == nodes.first_child[splits]
    column[splits], child[splits] = nodes.column[splits], nodes.first_child[splits]
    cut[splits] = cut_rank[splits] + missing_first[splits]  # the kernel adds the flag to the rank
    column[leaves], child[leaves], cut[leaves] = len(nodes.n_codes), leaves, first_amount
    column[searches[0]], child[searches[0]], cut[searches[0]] = searches[1:]

    child_shift = np.uint64(1 + len(nodes.n_codes).bit_length())
    cut_shift = child_shift + np.uint64(n_words.bit_length())
    if cut_shift + int(cut.max()).bit_length() > 64:
        raise TreecompError("the forest has too many nodes, cuts and columns to score in a batch")
    words = cut << cut_shift | child << child_shift | column << _ONE | missing_first
    words[copies[0]] = words[copies[1]]
    return Walk(words, nodes.tree_start[:-1], child_shift, cut_shift, amounts, outputs)


def _amounts(
    nodes: Nodes, leaves: NDArray[np.intp], n_outputs: int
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


def _searches(nodes: Nodes) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Words for the splits on categories, in their own places and in new ones after the nodes.

    Gives the rows (place, column, first child, cut) of the comparisons, the rows (place, node) of
    the words that end a search as a copy of a child, and the number of words in all.
    """
    split = nodes.parent[nodes.case].astype(np.int64)
    # A run starts at each listed code and, leading to the fallback, at 0 and after each such code.
    starts = np.concatenate((split << 32 | nodes.code, split << 32 | nodes.code + 1, split << 32))
    starts, first = np.unique(starts, return_index=True)
    target = np.concatenate((nodes.case, nodes.fallback[split], nodes.fallback[split]))[first]
    changes = np.diff(target, prepend=-1) != 0
    starts, target = starts[changes], target[changes]

    place, low = np.unique(starts >> 32, return_index=True)
    high = np.append(low[1:], len(starts))[: len(low)]
    searches, copies = [np.zeros((4, 0), np.int64)], [np.zeros((2, 0), np.int64)]
    n_words = len(nodes.column)
    while len(place):
        middle = (low + high) // 2
        child = n_words + 2 * np.arange(len(place))
        column, cut = nodes.column[starts[low] >> 32], starts[middle].astype(np.int32) - 1
        searches.append(np.stack((place, column, child, cut)))
        n_words += 2 * len(place)
        place, low, high = np.r_[child, child + 1], np.r_[low, middle], np.r_[middle, high]
        ends = high - low == 1
        copies.append(np.stack((place[ends], target[low[ends]])))
        place, low, high = place[~ends], low[~ends], high[~ends]
    return np.hstack(searches), np.hstack(copies), n_words


@inlined
def _column(plan: Any, word: Any) -> Any:
    return (word & ((_ONE << plan.child_shift) - _ONE)) >> _ONE


@inlined
def _step(plan: Any, ranks: Any, row: Any, word: Any) -> Any:
    # Adding the flag wraps a missing number's rank round to zero.
    rank = np.uint32(ranks[_column(plan, word), row] + (word & _ONE))
    child = (word & ((_ONE << plan.cut_shift) - _ONE)) >> plan.child_shift
    return plan.words[child + np.uint64(rank > word >> plan.cut_shift)]


@kernel
def _walk(plan: Any, ranks: Any, n_rows: int, scratch: Any, scores: Any) -> None:
    reached, rows, next_rows = scratch[0], scratch[1], scratch[2]
    leaf_column = np.uint64(len(ranks) - 1)
    for root in plan.roots:
        for first in range(0, n_rows, _TILE):
            tile = ranks[:, first:]
            n = min(_TILE, n_rows - first)
            for row in range(n):
                rows[row], reached[row] = row, plan.words[root]
            n_live = np.uint64(n)
            while n_live:
                n_kept = np.uint64(0)
                for index in range(n_live):
                    row = rows[index]
                    word = _step(plan, tile, row, _step(plan, tile, row, reached[row]))
                    reached[row] = word
                    next_rows[n_kept] = row  # finished rows drop out with no branch
                    n_kept += np.uint64(_column(plan, word) != leaf_column)
                rows, next_rows, n_live = next_rows, rows, n_kept
            for row in range(n):
                place, more = reached[row] >> plan.cut_shift, True
                while more:
                    output = plan.outputs[place]
                    scores[output >> _ONE, np.uint64(first + row)] += plan.amounts[place]
                    place, more = place + _ONE, output & _ONE != 0
