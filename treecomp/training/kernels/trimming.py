"""Finds the best subtree of a draft: for a price on each leaf, or within a number of leaves."""

import math

from treecomp.support.jit import large_kernel
from treecomp.training.kernels.records import Array, Draft, at

LANES = 8  # prices are taken this many at a time, so that they run as vectors


@large_kernel
def count_lasting(
    draft: Draft, loss: Array, size: Array, prices: Array, totals: Array, lasting: Array
) -> None:
    """At each price, the best subtree has the least loss plus price × size, over its leaves.

    Those subtrees are nested, as no child's size is below its parent's. So they are all told by
    `lasting`: at how many of the rising prices a node is a split. `totals` is [node, lane].
    """
    for node in range(len(lasting)):
        lasting[node] = 0
    for first in range(0, len(prices), LANES):
        some = prices[first : first + LANES]
        for node in range(len(lasting) - 1, -1, -1):
            total, own_loss, own_size = totals[node], loss[node], size[node]
            splits, n_lasting = draft.column[node] >= 0, 0
            for lane in range(LANES):
                total[lane] = 0.0 if splits else math.inf
            for child in range(draft.n_children[node] * splits):
                below = totals[at(draft.first_child[node] + child)]
                for lane in range(LANES):
                    total[lane] += below[lane]
            for lane in range(LANES):
                as_leaf = own_loss + own_size * some[lane]
                n_lasting += total[lane] < as_leaf
                total[lane] = min(total[lane], as_leaf)
            lasting[node] += n_lasting
    for node in range(len(lasting)):
        for child in range(draft.n_children[node]):
            below = at(draft.first_child[node] + child)
            lasting[below] = min(lasting[below], lasting[node])


@large_kernel
def add_paths(draft: Draft, lasting: Array, held: Array, paths: Array) -> None:
    """Adds to `paths` [0] the `held` loss of each price's subtree, and to [1] its leaves."""
    for price in range(lasting[0], paths.shape[1]):
        paths[0, price] += held[0]
        paths[1, price] += 1
    for node in range(len(lasting)):
        for child in range(draft.n_children[node] * (lasting[node] > 0)):
            below = at(draft.first_child[node] + child)
            for price in range(at(lasting[below]), at(lasting[node])):
                paths[0, price] += held[below]
                paths[1, price] += 1


@large_kernel
def find_owners(draft: Draft, is_leaf: Array, owners: Array) -> None:
    """`owners` begins as each node's own number, and those under a marked node get that one's."""
    for node in range(len(owners)):
        if is_leaf[owners[node]]:
            for child in range(draft.n_children[node]):
                owners[draft.first_child[node] + child] = owners[node]


@large_kernel
def count_leaves(draft: Draft, own: Array, onward: Array) -> None:
    """Each node's leaves, and those of it and its later siblings together."""
    for node in range(len(own) - 1, -1, -1):
        own[node], first, total = 1, draft.first_child[node], 0
        if draft.column[node] >= 0:
            for child in range(first + draft.n_children[node] - 1, first - 1, -1):
                total += own[child]
                onward[child] = total
            own[node] = total
    onward[0] = own[0]


@large_kernel
def trim_to_budget(
    draft: Draft, loss: Array, own_start: Array, onward_start: Array, least: Array,
    allowance: Array, is_leaf: Array,
) -> None:  # fmt: skip
    """The subtree of least loss, and then of fewest leaves, as a knapsack problem.

    Two ranges of `least` belong to each node. Entry k of the first is the least loss of its
    subtree with exactly k + 1 leaves; the second is the same for it and its later siblings
    together. Their lengths are capped at the budget.
    """
    for node in range(len(is_leaf) - 1, -1, -1):
        own, first = least[own_start[node] : own_start[node + 1]], draft.first_child[node]
        if draft.column[node] >= 0:
            last = first + draft.n_children[node] - 1
            for child in range(last, first - 1, -1):
                both = least[onward_start[child] : onward_start[child + 1]]
                mine = least[own_start[child] : own_start[child + 1]]
                for k in range(len(both)):
                    both[k] = mine[k] if child == last else math.inf
                if child < last:
                    rest = least[onward_start[child + 1] : onward_start[child + 2]]
                    for k in range(len(mine)):
                        for j in range(min(len(rest), len(both) - k - 1)):
                            both[at(k + j + 1)] = min(both[at(k + j + 1)], mine[k] + rest[j])
            for k in range(len(own)):
                own[k] = least[onward_start[first] + k]
        own[0] = loss[node]

    allowance[0] = 1
    for k in range(own_start[1] - own_start[0]):
        if least[own_start[0] + k] < least[own_start[0] + allowance[0] - 1]:
            allowance[0] = k + 1
    for node in range(len(is_leaf)):  # hands each node's leaves out among its children
        is_leaf[node], left = allowance[node] <= 1, allowance[node]
        if is_leaf[node]:
            continue
        last = draft.first_child[node] + draft.n_children[node] - 1
        for child in range(draft.first_child[node], last):
            mine = least[own_start[child] : own_start[child + 1]]
            rest = least[onward_start[child + 1] : onward_start[child + 2]]
            for k in range(max(0, left - 1 - len(rest)), min(len(mine), left - 1)):
                if mine[k] + rest[left - k - 2] == least[onward_start[child] + left - 1]:
                    allowance[child] = k + 1
            left -= allowance[child]
        allowance[last] = left
