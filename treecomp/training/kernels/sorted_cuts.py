"""The best cut in a numeric column that is kept sorted."""

import math
from typing import Any

import numpy as np

from treecomp.jit import inlined
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.layout import Array, Summary, Table, Work, at


@inlined
def best_sorted_cut(
    table: Table, work: Work, node: Summary, words: Array, missing: int,
    least: int, floor: float, split: Any,
) -> int:  # fmt: skip
    """Fills `split` if a cut gains more than `floor`, and gives the weight before it."""
    n_known = len(words)
    while words[at(n_known - 1)] >> table.rank_shift == missing:
        n_known -= 1
    best, best_weight = max(floor, -node.impurity), 0
    for missing_first in range(1 + (n_known < len(words))):
        ahead = words[n_known:] if missing_first else words[:0]
        swept = words[:n_known] if missing_first else words[: n_known + 1]
        if table.n_classes == 0:
            gain, position, weight = _sweep_variance(table, node, ahead, swept, least, best)
        elif table.is_weighted:
            gain, position, weight = _sweep(table, work, node, ahead, swept, least, best, np.True_)
        else:  # the same loop, which the constant strips of its weights and logarithms
            gain, position, weight = _sweep(table, work, node, ahead, swept, least, best, np.False_)
        if position > 0:
            best, best_weight = gain + node.tie, weight
            split.gain = gain
            split.position = position
            split.missing_branch = 1 - missing_first if n_known < len(words) else -1
    return best_weight


@inlined
def count_cuts(table: Table, words: Array, least: int) -> int:
    margin, n_cuts = math.ceil(least / table.unit), 0
    for position in range(margin, len(words) - margin + 1):
        n_cuts += (words[at(position - 1)] ^ words[at(position)]) >> table.rank_shift != 0
    return n_cuts + (n_cuts == 0)


@inlined
def _sweep(
    table: Table, work: Work, node: Summary, ahead: Array, words: Array,
    least: int, floor: float, is_weighted: bool,
) -> tuple[float, int, int]:  # fmt: skip
    """Moves rows across the cut one by one. A step costs the same for any number of classes."""
    left, total, term, logs = work.left, work.total, work.term, table.xlogx
    row_mask = (1 << table.row_bits) - 1
    label_mask = (1 << (table.rank_shift - table.row_bits)) - 1
    for place in range(node.n_present):
        left[work.present[place]] = 0
    before = 0
    for word in ahead:
        weight = table.weight[at(word & row_mask)] if is_weighted else 1
        left[at(word >> table.row_bits & label_mask)] += weight
        before += weight
    terms = node.impurity
    for place in range(node.n_present):
        label = work.present[place]
        term[label] = xlogx(left[label], logs) + xlogx(total[label] - left[label], logs)
        terms += term[label]

    best, best_position, best_weight = 0.0, 0, 0
    for position in range(len(words) - 1):
        word = words[position]
        label = at(word >> table.row_bits & label_mask)
        weight = table.weight[at(word & row_mask)] if is_weighted else 1
        count = left[label] + weight
        left[label] = count
        before += weight
        after = node.weight - before
        if is_weighted:
            new_term = xlogx(count, logs) + xlogx(total[label] - count, logs)
            sizes = xlogx(before, logs) + xlogx(after, logs)
        else:
            new_term = logs[at(count)] + logs[at(total[label] - count)]
            sizes = logs[at(before)] + logs[at(after)]
        terms += new_term - term[label]
        term[label] = new_term
        # Few cuts beat the best so far, so only those are checked for being cuts at all.
        if terms - sizes > floor and _is_cut(table, words, position, before, after, least):
            best, best_position, best_weight = terms - sizes, position + 1, before
            floor = best + node.tie
    return best, best_position, best_weight


@inlined
def _sweep_variance(
    table: Table, node: Summary, ahead: Array, words: Array, least: int, floor: float
) -> tuple[float, int, int]:
    row_mask = (1 << table.row_bits) - 1
    before = amount = 0
    for word in ahead:
        before += table.weight[at(word & row_mask)]
        amount += table.amount[at(word & row_mask)]

    best, best_position, best_weight = 0.0, 0, 0
    for position in range(len(words) - 1):
        row = at(words[position] & row_mask)
        before += table.weight[row] if table.is_weighted else 1
        amount += table.amount[row]
        after = node.weight - before
        gain = variance_gain(node, before, amount)
        if gain > floor and _is_cut(table, words, position, before, after, least):
            best, best_position, best_weight = gain, position + 1, before
            floor = best + node.tie
    return best, best_position, best_weight


@inlined
def variance_gain(node: Summary, before: int, amount: int) -> float:
    """The squared error that a cut removes, from the weight and amount on one side of it."""
    excess = amount - before * node.mean
    return excess * excess * node.weight / (float(before) * (node.weight - before))


@inlined
def _is_cut(table: Table, words: Array, last: int, before: int, after: int, least: int) -> bool:
    differs = (words[at(last)] ^ words[at(last + 1)]) >> table.rank_shift != 0
    return differs & (before >= least) & (after >= least)  # type: ignore[no-any-return]
