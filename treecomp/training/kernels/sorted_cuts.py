"""The best cut in a numeric column that is kept sorted."""

import math
from typing import Any

import numpy as np

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy_cuts import best_entropy_cut, is_cut
from treecomp.training.kernels.records import Array, Counters, Growth, NodeSums, Rows, at


@inlined
def best_sorted_cut(
    rows: Rows, growth: Growth, counters: Counters, node: NodeSums, words: Array, missing: int,
    least: int, floor: float, split: Any,
) -> int:  # fmt: skip
    """Fills `split` if a cut gains over `floor`. Gives the weight before it, or 0."""
    charge = 0.0
    if growth.is_c45:  # a cut that does not earn its charge is of no interest
        floor = charge = node.bit * math.log2(_count_cuts(rows, words, least))
    n_known = len(words)
    while words[at(n_known - 1)] >> rows.rank_shift == missing:
        n_known -= 1
    best, best_weight = max(floor, -node.impurity), 0
    for missing_first in range(1 + (n_known < len(words))):
        ahead = words[n_known:] if missing_first else words[:0]
        swept = words[:n_known] if missing_first else words[: n_known + 1]
        if rows.n_classes == 0:
            found = _sweep_variance(rows, node, ahead, swept, least, best)
        elif rows.is_weighted:
            found = best_entropy_cut(rows, counters, node, ahead, swept, least, best, np.True_)
        else:  # the same loops, which the constant strips of their weights and logarithms
            found = best_entropy_cut(rows, counters, node, ahead, swept, least, best, np.False_)
        gain, position, weight = found
        if position > 0:
            best, best_weight = gain + node.tie, weight
            split.gain = gain
            split.position = position
            split.missing_branch = 1 - missing_first if n_known < len(words) else -1
    if best_weight > 0 and growth.cut_charge > 0:
        low, high = words[split.position - 1], words[split.position]
        span = (words[len(words) - 1] >> rows.rank_shift) - (words[0] >> rows.rank_shift)
        gap = (high >> rows.rank_shift) - (low >> rows.rank_shift)
        charge = growth.cut_charge * node.bit * math.log2(span / gap)
    split.gain -= charge
    return best_weight


@inlined
def _count_cuts(rows: Rows, words: Array, least: int) -> int:
    """The cuts that leave at least `least` on each side, or 1 if there are none."""
    first, last, before, after, n_cuts = 0, len(words), 0, 0, 0
    while before < least and first < len(words):
        before += rows.weight[at(words[at(first)] & rows.mask)]
        first += 1
    while after < least and last > 0:
        last -= 1
        after += rows.weight[at(words[at(last)] & rows.mask)]
    for position in range(first, last + 1):
        n_cuts += (words[at(position - 1)] ^ words[at(position)]) >> rows.rank_shift != 0
    return n_cuts + (n_cuts == 0)


@inlined
def _sweep_variance(
    rows: Rows, node: NodeSums, ahead: Array, words: Array, least: int, floor: float
) -> tuple[float, int, int]:
    before = amount = 0
    for word in ahead:
        before += rows.weight[at(word & rows.mask)]
        amount += rows.amount[at(word & rows.mask)]

    best, best_position, best_weight = 0.0, 0, 0
    for position in range(len(words) - 1):
        row = at(words[position] & rows.mask)
        before += rows.weight[row] if rows.is_weighted else 1
        amount += rows.amount[row]
        after = node.weight - before
        excess = amount - before * node.mean
        # The gain beats the floor, multiplied out: most rows then need no division.
        is_better = excess * excess > floor / node.weight * before * after
        if is_better and is_cut(words, position, rows.rank_shift, before, after, least):
            best = variance_gain(node, before, amount)
            best_position, best_weight, floor = position + 1, before, best + node.tie
    return best, best_position, best_weight


@inlined
def variance_gain(node: NodeSums, before: int, amount: int) -> float:
    """The squared error that a cut removes, from the weight and amount on one side of it."""
    excess = amount - before * node.mean
    return excess * excess * node.weight / (float(before) * (node.weight - before))
