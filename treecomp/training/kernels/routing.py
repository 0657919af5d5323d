"""Sends rows down a draft tree, a node at a time: held-out rows, or those of a raised subtree."""

from typing import NamedTuple

import numpy as np

from treecomp.support.jit import inlined, large_kernel
from treecomp.training.kernels.dividing import scatter, split_in_two
from treecomp.training.kernels.records import Array, Draft, Parting, at, whole


class DraftRouter(NamedTuple):
    cells: Array  # [column, row]
    is_categorical: Array  # by column
    row_mask: int
    parting: Parting  # its `branch_of_code` holds branch + 1, and is all zero between nodes


class Routed(NamedTuple):
    """Held-out rows, each known by its place among them, that have gone down a draft."""

    places: Array
    start: Array  # by node: its range of `places`
    stop: Array
    truth: Array  # by place: the class, or the scaled target
    weight: Array


@inlined
def route(
    draft: Draft, router: DraftRouter, node: int, words: Array, start: Array, stop: Array
) -> None:
    """Partitions the node's range of `words`, and sets its children's ranges."""
    own, row_mask = words[start[node] : stop[node]], router.row_mask
    cells, parting = router.cells[draft.column[node]], router.parting
    branch, bounds, branch_of_code = parting.branch, parting.bounds, parting.branch_of_code
    first, n_children = draft.first_child[node], whole(draft.n_children[node])
    otherwise, cut = draft.otherwise[node], draft.cut[node]
    if router.is_categorical[draft.column[node]]:
        for child in range(first, first + n_children):
            for member in range(draft.member_start[child], draft.member_start[child + 1]):
                branch_of_code[draft.members[member]] = child - first + 1
        for word in own:
            listed = branch_of_code[at(cells[at(word & row_mask)])]
            branch[at(word & row_mask)] = listed - 1 if listed else otherwise
        for member in range(draft.member_start[first], draft.member_start[first + n_children]):
            branch_of_code[draft.members[member]] = 0
    else:
        for word in own:
            cell = cells[at(word & row_mask)]
            branch[at(word & row_mask)] = (cell > cut) | ((cell != cell) & (otherwise == 1))

    if n_children == 2:
        bounds[0], bounds[2] = 0, len(own)
        bounds[1] = split_in_two(own, row_mask, branch, parting.spare)
    else:
        scatter(own, row_mask, parting, n_children, np.True_)
    for index in range(n_children):
        start[first + index] = start[node] + bounds[index]
        stop[first + index] = start[node] + bounds[index + 1]


@large_kernel
def route_all(draft: Draft, router: DraftRouter, words: Array, start: Array, stop: Array) -> None:
    """Sends the words from the root to the leaves. `start` and `stop` begin as zeros."""
    stop[0] = len(words)
    for node in range(len(start)):
        if draft.column[node] >= 0 and start[node] < stop[node]:
            route(draft, router, node, words, start, stop)
