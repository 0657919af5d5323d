"""Finds each column's best split of a node, and chooses among them."""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.counting import count_sorted, list_bins
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.grouped_splits import best_grouping
from treecomp.training.kernels.records import (
    ANY_DEPTH,
    TIE,
    Array,
    Growth,
    NodeSums,
    RankedTable,
    Slopes,
    Work,
    whole,
)
from treecomp.training.kernels.sorted_cuts import best_sorted_cut


@inlined
def choose_column(
    table: RankedTable, growth: Growth, work: Work, node: NodeSums, task: Any, slopes: Slopes
) -> int:
    """Fills `work.splits`, and gives the column to split on, or -1."""
    rows, counters = table.rows, work.counters
    least_in_group = least_beside_cut = max(1, math.ceil(growth.min_leaf * rows.unit))
    if growth.is_c45:
        tenth = min(0.1 * node.weight / max(rows.n_classes, 1), 25 * rows.unit)
        least_beside_cut = max(least_in_group, math.ceil(tenth - TIE))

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
        least = least_in_group if column.is_categorical else least_beside_cut
        split.missing_branch = -1
        if len(slopes) == 0 and column.is_sorted and not column.is_categorical:
            words = table.words[column.slot][task.start : task.stop]
            if (words[0] ^ words[len(words) - 1]) >> rows.rank_shift == 0:
                split.constant_from = task.depth
                continue
            before = best_sorted_cut(
                rows, growth, counters, node, words, column.missing, least, bar, split
            )
        else:
            groups, missing_bin = work.groups[column.group_start :], whole(-1)
            if len(slopes) == 0 and column.is_sorted:
                counts, words = work.wide, table.words[column.slot][task.start : task.stop]
                n_groups = count_sorted(rows, counters.present, node, words, counts, groups)
            else:
                counts, first_bin = work.histograms[task.slot], table.bin_start[column.slot]
                n_groups = list_bins(counts[-1], first_bin, column.missing + 1, groups)
                missing_bin = -1 if column.is_categorical else first_bin + column.missing
            if n_groups < 2:
                split.constant_from = task.depth
                continue
            split.n_groups = n_groups
            before = best_grouping(
                rows, growth, counters, node, counts, groups[:n_groups], missing_bin,
                least, bar, split, slopes,
            )  # fmt: skip
        if growth.by_ratio and before > 0:
            sizes = xlogx(before, rows.xlogx) + xlogx(node.weight - before, rows.xlogx)
            split.spread = xlogx(node.weight, rows.xlogx) - sizes
        if split.gain > floor:
            chosen, floor = index, split.gain + node.tie
    if growth.by_ratio and floor > 2 * node.tie:
        return _best_ratio(table.columns, work.splits, growth, node, whole(chosen))
    return -1 if growth.is_c45 else chosen


@inlined
def _best_ratio(columns: Array, splits: Array, growth: Growth, node: NodeSums, chosen: int) -> int:
    total, n_counted = 0.0, 0
    for index in range(len(columns)):
        column, gain = columns[index], splits[index].gain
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
    for index in range(len(columns)):
        split = splits[index]
        if split.gain > max(average, node.tie) and split.gain / split.spread > best:
            chosen, best = index, split.gain / split.spread * (1 + TIE)
    return chosen
