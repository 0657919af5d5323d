"""Finds the best subtree of a draft: for a price on each leaf, or within a number of leaves."""

import math

from treecomp.support.jit import large_kernel
from treecomp.training.kernels.records import Array, Draft, at


@large_kernel
def trim_by_price(
    draft: Draft, size: Array, held: Array, prices: Array, best: Array, is_leaf: Array
) -> None:
    """For each price, the subtree of least loss plus price × size, over its leaves.

    best[node, :, price] gets that sum, the subtree's `held` loss and its leaves. `is_leaf` gets
    the decisions for the last price. The prices go innermost, so that they run as vectors.
    """
    for node in range(len(is_leaf) - 1, -1, -1):
        total, loss, leaves = best[node, 0], best[node, 1], best[node, 2]
        splits = draft.column[node] >= 0
        for level in range(len(prices)):
            total[level], loss[level], leaves[level] = 0.0 if splits else math.inf, 0.0, 0.0
        for child in range(draft.n_children[node] * splits):
            below = best[draft.first_child[node] + child]
            for level in range(len(prices)):
                total[level] += below[0, level]
                loss[level] += below[1, level]
                leaves[level] += below[2, level]
        own_loss, own_size, own_held = draft.loss[node], size[node], held[node]
        for level in range(len(prices)):
            stops = own_loss + own_size * prices[level] <= total[level]
            total[level] = own_loss + own_size * prices[level] if stops else total[level]
            loss[level] = own_held if stops else loss[level]
            leaves[level] = 1.0 if stops else leaves[level]
        is_leaf[node] = leaves[len(prices) - 1] == 1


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
    draft: Draft, own_start: Array, onward_start: Array, least: Array,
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
        own[0] = draft.loss[node]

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
