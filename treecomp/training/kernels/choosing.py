"""Finds each column's best split of a node, and chooses among them."""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.counting import count_sorted
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.grouped_splits import (
    branch_per_group,
    order_by_likeness,
    rotate,
    sweep_groups,
    sweep_slopes,
)
from treecomp.training.kernels.records import (
    ANY_DEPTH,
    TIE,
    Array,
    Growth,
    NodeSums,
    RankedTable,
    Slopes,
    Work,
    at,
    whole,
)
from treecomp.training.kernels.sorted_cuts import best_sorted_cut, count_cuts

_BITS_OF_DOUBT = 8  # lets a grouping of few categories through with no gain, as XOR needs


@inlined
def choose_column(
    table: RankedTable, growth: Growth, work: Work, node: NodeSums, task: Any, slopes: Slopes
) -> int:
    """Fills `work.splits`, and gives the column to split on, or -1."""
    least = least_beside_cut = max(1, math.ceil(growth.min_leaf * table.unit))
    if growth.is_c45:
        tenth = min(0.1 * node.weight / max(table.n_classes, 1), 25 * table.unit)
        least_beside_cut = max(least, math.ceil(tenth - TIE))

    chosen, floor = -1, -math.inf
    for index in range(len(table.columns)):
        column, split = table.columns[index], work.splits[index]
        split.gain = -math.inf
        if split.constant_from < task.depth:
            continue
        split.constant_from = ANY_DEPTH
        if floor >= node.impurity and not growth.by_ratio:
            continue  # no column can beat a perfect split
        # A ratio needs every column's gain. Otherwise only a better one is of interest.
        bar = -math.inf if growth.by_ratio else floor
        varies, before = _search_column(
            table, growth, work, node, task, column,
            least if column.is_categorical else least_beside_cut, bar, split, slopes,
        )  # fmt: skip
        if not varies:
            split.constant_from = task.depth
        if growth.by_ratio and before > 0:
            sizes = xlogx(before, table.xlogx) + xlogx(node.weight - before, table.xlogx)
            split.spread = xlogx(node.weight, table.xlogx) - sizes
        if split.gain > floor:
            chosen, floor = index, split.gain + node.tie
    if growth.by_ratio and floor > 2 * node.tie:
        return _best_ratio(table, growth, work, node, whole(chosen))
    return -1 if growth.is_c45 else chosen


@inlined
def _search_column(
    table: RankedTable, growth: Growth, work: Work, node: NodeSums, task: Any, column: Any,
    least: int, floor: float, split: Any, slopes: Slopes,
) -> tuple[bool, int]:  # fmt: skip
    """Says whether the column varies here, and gives the weight before its cut, if it has one."""
    groups = work.groups[column.group_start :]
    split.missing_branch = -1
    if len(slopes) == 0 and column.is_sorted:
        words = table.words[column.slot][task.start : task.stop]
        span = (words[len(words) - 1] >> table.rank_shift) - (words[0] >> table.rank_shift)
        if span == 0:
            return False, 0
        if not column.is_categorical:
            charge = 0.0
            if growth.is_c45:  # a cut that does not earn its charge is of no interest
                floor = charge = node.bit * math.log2(count_cuts(table, words, least))
            before = best_sorted_cut(table, work, node, words, column.missing, least, floor, split)
            if before > 0 and growth.cut_charge > 0:
                gap = (words[split.position] >> table.rank_shift) - (
                    words[split.position - 1] >> table.rank_shift
                )
                charge = growth.cut_charge * node.bit * math.log2(span / gap)
            split.gain -= charge
            return True, before
        counts, first_bin = work.wide, 0
        n_groups = count_sorted(table, work, node, words, groups)
    else:
        counts, first_bin = work.histograms[task.slot], table.bin_start[column.slot]
        sums, n_groups = counts[-1], 0
        for index in range(first_bin, first_bin + column.missing + 1):
            groups[at(n_groups)] = index  # kept only if it has rows: no branch to mispredict
            n_groups += sums[at(index)] > 0
        if n_groups < 2:
            return False, 0

    split.n_groups, groups = n_groups, groups[:n_groups]
    if len(slopes) == 0 and column.is_categorical and not growth.two_groups:
        needed = 2 if growth.is_c45 else n_groups
        branch_per_group(table, work, node, counts, groups, least, needed, split)
        return True, 0
    if column.is_categorical and n_groups > 2:
        # With one score, the order is that of Newton's steps: slope over curvature.
        rows = counts[:2] if len(slopes) > 0 and node.n_present == 1 else counts
        order_by_likeness(table, work, node, rows, groups)
    span = whole(groups[n_groups - 1]) - groups[0]
    has_missing = not column.is_categorical and groups[n_groups - 1] == first_bin + column.missing
    gain, n_cuts, before = _best_grouped_cut(
        table, work, node, counts, groups, has_missing, least, floor, split, slopes
    )
    if before > 0:
        bits = 0.0
        if column.is_categorical:
            bits = growth.group_charge * (n_groups - 2)
            # Grouping many categories fits any labels. Chance alone earns about a third of the
            # charge, and pruning could not tell that from a real gain.
            if gain < (bits / 2 - _BITS_OF_DOUBT) * node.bit:
                return True, 0
        elif growth.is_c45:
            bits = math.log2(n_cuts)
        elif growth.cut_charge > 0:
            gap = whole(groups[split.position % n_groups]) - groups[split.position - 1]
            bits = growth.cut_charge * math.log2(span / gap)
        split.gain = gain - bits * node.bit
    return True, before


@inlined
def _best_grouped_cut(
    table: RankedTable, work: Work, node: NodeSums, counts: Array, groups: Array,
    has_missing: bool, least: int, floor: float, split: Any, slopes: Slopes,
) -> tuple[float, int, int]:  # fmt: skip
    """Tries missing numbers on each side. Gives the gain, number of cuts and weight before."""
    best, n_cuts, best_weight = floor - node.tie, 1, 0
    for missing_first in range(1 + has_missing):
        if missing_first:
            rotate(groups)
        bar = best + node.tie
        if len(slopes) == 0:
            found = sweep_groups(table, work, node, counts, groups, least, bar)
        else:
            found = sweep_slopes(work, node, counts, groups, least, bar, slopes[1])
        gain, position, weight, n_tried = found
        n_cuts = n_cuts if missing_first else max(n_tried, 1)
        if position > 0:
            best, best_weight = gain, weight
            split.position = position
            split.missing_branch = 1 - missing_first if has_missing else -1
    split.position += split.missing_branch == 1  # the missing group stays in front all the same
    return best, n_cuts, best_weight


@inlined
def _best_ratio(table: RankedTable, growth: Growth, work: Work, node: NodeSums, chosen: int) -> int:
    total, n_counted = 0.0, 0
    for index in range(len(table.columns)):
        column, gain = table.columns[index], work.splits[index].gain
        # C4.5 keeps a column with very many categories from raising the average.
        if column.is_categorical and not growth.two_groups:
            counts = gain > -math.inf and column.missing < growth.too_many_to_average
        else:
            counts = gain > node.tie
        if counts:
            total += gain
            n_counted += 1
    average = total / max(n_counted, 1) - 1e6 * node.tie  # C4.5's slack: a thousandth of a bit

    best = 0.0
    for index in range(len(table.columns)):
        split = work.splits[index]
        if split.gain > max(average, node.tie) and split.gain / split.spread > best:
            chosen, best = index, split.gain / split.spread * (1 + TIE)
    return chosen
