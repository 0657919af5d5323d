"""The best cut in a numeric column that is kept sorted."""

from typing import Any

import numpy as np

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy_cuts import best_entropy_cut, is_cut
from treecomp.training.kernels.records import Array, NodeSums, RankedTable, Work, at


@inlined
def best_sorted_cut(
    table: RankedTable, work: Work, node: NodeSums, words: Array, missing: int,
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
            gain, position, weight = best_entropy_cut(
                table, work, node, ahead, swept, least, best, np.True_
            )
        else:  # the same loops, which the constant strips of their weights and logarithms
            gain, position, weight = best_entropy_cut(
                table, work, node, ahead, swept, least, best, np.False_
            )
        if position > 0:
            best, best_weight = gain + node.tie, weight
            split.gain = gain
            split.position = position
            split.missing_branch = 1 - missing_first if n_known < len(words) else -1
    return best_weight


@inlined
def count_cuts(table: RankedTable, words: Array, least: int) -> int:
    """The cuts that leave at least `least` on each side, or 1 if there are none."""
    row_mask = (1 << table.row_bits) - 1
    first, last, before, after, n_cuts = 0, len(words), 0, 0, 0
    while before < least and first < len(words):
        before += table.weight[at(words[at(first)] & row_mask)]
        first += 1
    while after < least and last > 0:
        last -= 1
        after += table.weight[at(words[at(last)] & row_mask)]
    for position in range(first, last + 1):
        n_cuts += (words[at(position - 1)] ^ words[at(position)]) >> table.rank_shift != 0
    return n_cuts + (n_cuts == 0)


@inlined
def _sweep_variance(
    table: RankedTable, node: NodeSums, ahead: Array, words: Array, least: int, floor: float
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
        excess = amount - before * node.mean
        # The gain beats the floor, multiplied out: most rows then need no division.
        is_better = excess * excess > floor / node.weight * before * after
        if is_better and is_cut(table, words, position, before, after, least):
            best, best_position, best_weight = (
                variance_gain(node, before, amount),
                position + 1,
                before,
            )
            floor = best + node.tie
    return best, best_position, best_weight


@inlined
def variance_gain(node: NodeSums, before: int, amount: int) -> float:
    """The squared error that a cut removes, from the weight and amount on one side of it."""
    excess = amount - before * node.mean
    return excess * excess * node.weight / (float(before) * (node.weight - before))
