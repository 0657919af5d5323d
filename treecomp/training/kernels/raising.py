"""C4.5's error-based pruning, with subtree raising (J. R. Quinlan, 1993)."""

import math
from typing import NamedTuple

from treecomp.support.jit import large_kernel, subroutine
from treecomp.training.kernels.records import Array, Draft, Rows, at
from treecomp.training.kernels.routing import DraftRouter, route

_SLACK = 0.1  # in rows: C4.5 takes the simpler tree unless it is worse by more than this


class ErrorBound(NamedTuple):
    confidence: float
    z: float  # the normal deviate that has `confidence` above it
    rows: Rows
    total: Array  # by class; all zero between nodes


class Pruning(NamedTuple):
    stack: Array  # nodes to enter, and ~node for those to decide on
    errors: Array  # by node: the estimate for its subtree, once it is entered; else 0
    leaf_errors: Array  # by node: the estimate if it were a leaf
    has_new_rows: Array  # by node: whether it was raised, or lies under one that was
    trial_stack: Array
    trial_rows: Array  # the rows that a raised branch would gain, and their ranges by node
    trial_start: Array
    trial_stop: Array


@large_kernel
def prune_by_errors(
    draft: Draft, router: DraftRouter, bound: ErrorBound, work: Pruning, height: int, budget: int
) -> int:
    """Works off the stack until `budget` rows have been visited, and gives its height then."""
    while height > 0 and budget > 0:
        height -= 1
        entering = work.stack[height] >= 0
        node = work.stack[height] if entering else ~work.stack[height]
        first, n_children = draft.first_child[node], draft.n_children[node]
        rows = draft.rows[draft.start[node] : draft.stop[node]]
        budget -= len(rows)
        if entering:
            if work.errors[node] > 0 and not work.has_new_rows[node]:
                continue  # another thread has pruned this subtree
            if work.has_new_rows[node]:
                estimate = _estimate(draft, bound, node, rows[:0])
            else:
                estimate = _upper_errors(draft.weight[node], draft.loss[node], bound)
            work.errors[node] = work.leaf_errors[node] = estimate
            if draft.column[node] >= 0:
                work.stack[height] = ~node
                for index in range(n_children):
                    work.stack[height + 1 + index] = first + index
                if work.has_new_rows[node]:
                    route(draft, router, node, draft.rows, draft.start, draft.stop)
                    for child in range(first, first + n_children):
                        work.has_new_rows[child] = True
                        draft.answer[child] = draft.answer[node]  # settles a tied vote
                height += 1 + n_children
            continue

        as_tree, largest = 0.0, first
        for child in range(first, first + n_children):
            as_tree += work.errors[child]
            if draft.weight[child] > draft.weight[largest]:
                largest = child
        as_leaf = as_raised = work.leaf_errors[node]
        if draft.column[largest] >= 0:
            as_raised = _errors_if_raised(draft, router, bound, work, node, largest)
        if as_leaf <= min(as_tree, as_raised) + _SLACK:
            draft.column[node] = -1
        elif as_raised <= as_tree + _SLACK:
            draft.column[node], draft.cut[node] = draft.column[largest], draft.cut[largest]
            draft.otherwise[node] = draft.otherwise[largest]
            draft.first_child[node] = draft.first_child[largest]
            draft.n_children[node] = draft.n_children[largest]
            work.stack[height], work.has_new_rows[node] = node, True
            height += 1
        else:
            work.errors[node] = as_tree
    return height


@subroutine
def _errors_if_raised(
    draft: Draft, router: DraftRouter, bound: ErrorBound, work: Pruning, node: int, largest: int
) -> float:
    """Sends only the other branches' rows down the largest, and revisits the leaves they reach."""
    start, stop = work.trial_start, work.trial_stop
    n_before = draft.start[largest] - draft.start[node]
    n_after = draft.stop[node] - draft.stop[largest]
    for index in range(n_before):
        work.trial_rows[index] = draft.rows[draft.start[node] + index]
    for index in range(n_after):
        work.trial_rows[n_before + index] = draft.rows[draft.stop[largest] + index]
    start[largest], stop[largest] = 0, n_before + n_after

    errors, height = work.errors[largest], 1
    work.trial_stack[0] = largest
    while height > 0:
        height -= 1
        below = work.trial_stack[height]
        if draft.column[below] < 0:
            gained = work.trial_rows[start[below] : stop[below]]
            errors += _estimate(draft, bound, below, gained) - work.errors[below]
            continue
        route(draft, router, below, work.trial_rows, start, stop)
        first = draft.first_child[below]
        for child in range(first, first + draft.n_children[below]):
            work.trial_stack[height] = child
            height += start[child] < stop[child]
    return errors  # type: ignore[no-any-return]


@subroutine
def _estimate(draft: Draft, bound: ErrorBound, node: int, gained: Array) -> float:
    """A node's errors as a leaf. Unless this is a trial with gained rows, it records its vote."""
    own, total = draft.rows[draft.start[node] : draft.stop[node]], bound.total
    row_bits, weight, most, winner = bound.rows.bits, 0, 0, 0
    for part in range(2):
        for word in gained if part else own:
            total[at(word >> row_bits)] += bound.rows.weight[at(word & bound.rows.mask)]
    inherited = total[int(draft.answer[node])]
    if len(total) <= len(own):
        for label in range(len(total)):
            weight += total[label]
            if total[label] > most:
                most, winner = total[label], label
            total[label] = 0
    else:  # with more classes than rows, find the classes through the rows
        for part in range(2):
            for word in gained if part else own:
                label = word >> row_bits
                weight += total[label]
                if total[label] > most or (total[label] == most and label < winner):
                    most, winner = total[label], label
                total[label] = 0
    if len(gained) == 0:
        draft.weight[node], draft.loss[node] = weight, weight - most
        if inherited < most:
            draft.answer[node] = winner
    return _upper_errors(float(weight), float(weight - most), bound)


@subroutine
def _upper_errors(weight: float, loss: float, bound: ErrorBound) -> float:
    """The upper confidence limit on a leaf's errors: exact for none, else approximate."""
    rows, errors = weight / bound.rows.unit, loss / bound.rows.unit
    z, at_least_one = bound.z, max(errors, 1.0)
    upper = max(rows, at_least_one)
    if at_least_one + 0.5 < rows:
        share = (at_least_one + 0.5) / rows
        spread = z * math.sqrt(share * (1 - share) / rows + z * z / (4 * rows * rows))
        upper = rows * (share + z * z / (2 * rows) + spread) / (1 + z * z / rows)
    if errors >= 1:
        return upper
    for_none = rows * (1 - math.pow(bound.confidence, 1 / rows))
    return for_none + errors * (upper - for_none)
