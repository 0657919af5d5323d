"""A forest in which every split compares with a cut, for walks that have no other test.

A split on categories becomes a binary search over its runs of codes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecomp.core.flat_forest import FlatForest, pair
from treecomp.tree import LEAF, Floats


class TwoWay(NamedTuple):
    """The forest's nodes in their own places, and then those that the searches need."""

    node: NDArray[Any]  # the forest's node that each stands for; -1 inside a search
    column: NDArray[Any]  # or LEAF
    cut: Floats
    child: NDArray[Any]  # the first of two; a leaf is its own
    misses_low: NDArray[np.bool_]  # whether a missing number goes to the first
    first_amount: NDArray[Any]  # a leaf's place in the next two
    amounts: Floats
    outputs: NDArray[np.uint32]  # twice each amount's output, plus 1 if its leaf has another


def two_way(nodes: FlatForest, n_outputs: int) -> TwoWay:
    (place, column, child, cut), (copy, copied), size = _searches(nodes)
    home = np.arange(size)  # a search ends in a copy of the child that it has found
    home[copy] = copied
    amounts, outputs, first_amount = _amounts(nodes, n_outputs)
    is_leaf = nodes.column == LEAF

    def spread(own: NDArray[Any], searched: Any) -> NDArray[Any]:
        entries = np.resize(own, size)
        entries[place] = searched
        return entries[home]

    return TwoWay(
        node=spread(np.arange(len(is_leaf)), -1),
        column=spread(nodes.column, column),
        cut=spread(np.where(is_leaf, np.inf, nodes.cut), cut),
        child=spread(np.where(is_leaf, np.arange(len(is_leaf)), nodes.first_child), child),
        misses_low=spread(is_leaf | (nodes.fallback == nodes.first_child), False),
        first_amount=spread(first_amount, 0),
        amounts=amounts,
        outputs=outputs,
    )


def _amounts(
    nodes: FlatForest, n_outputs: int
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
    return amounts, outputs.astype(np.uint32), first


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
