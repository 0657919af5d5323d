"""Counts a node's rows by class, and by class and bin."""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.records import TIE, Array, NodeSums, RankedTable, Work, at, whole


@inlined
def summarize(
    table: RankedTable, work: Work, words: Array, parent_label: int, record: Any
) -> NodeSums:
    """Sums up a node's rows, and puts its weight, answer and loss in `record`."""
    row_mask = (1 << table.row_bits) - 1
    weight = 0
    if table.n_classes == 0:
        # Measuring from the first target keeps a small variance exact beside a large mean.
        origin = table.target[at(words[0] & row_mask)]
        amount, moment, square = 0, 0.0, 0.0
        for word in words:
            row = at(word & row_mask)
            own = table.weight[row] if table.is_weighted else 1
            offset = table.target[row] - origin
            weight += own
            amount += table.amount[row]
            moment += own * offset
            square += own * offset * offset
        error = max(square - moment * moment / weight, square * 1e-15)
        record.weight, record.answer, record.loss = weight, origin + moment / weight, error
        work.present[0] = 0
        bit = 2 * math.log(2) * table.unit * error / weight  # under a normal distribution
        return NodeSums(1, weight, amount / weight, error, TIE * error, bit)

    total, present, n_present = work.total, work.present, 0
    for word in words:
        label = at(word >> table.row_bits)
        so_far = total[label]
        if so_far == 0:
            present[at(n_present)] = label
            n_present += 1
        total[label] = so_far + (table.weight[at(word & row_mask)] if table.is_weighted else 1)
    terms, winner = 0.0, present[0]
    for place in range(n_present):
        label = present[place]
        weight += total[label]
        terms += xlogx(total[label], table.xlogx)
        if total[label] > total[winner] or (total[label] == total[winner] and label < winner):
            winner = label
    record.weight, record.loss = weight, weight - total[winner]
    record.answer = parent_label if total[parent_label] == total[winner] else winner
    impurity = xlogx(whole(weight), table.xlogx) - terms
    return NodeSums(n_present, weight, 0.0, impurity, TIE * weight, table.unit)


@inlined
def forget_classes(work: Work, node: NodeSums) -> None:
    """Leaves `total` all zero, as `summarize` needs, at no cost for the absent classes."""
    for place in range(node.n_present):
        work.total[work.present[place]] = 0


@inlined
def count_bins(table: RankedTable, work: Work, node: NodeSums, task: Any) -> None:
    """Fills the task's histogram. A largest child takes its siblings from its parent's counts."""
    histogram, rows = work.histograms[task.slot], table.words[0]
    sums, n_bins = histogram[-1], histogram.shape[1]
    inherits = task.outer_stop - task.outer_start > task.stop - task.start
    if not inherits:
        for place in range(node.n_present + (table.n_classes == 0)):
            counts = histogram[work.present[place]] if place < node.n_present else sums
            for index in range(n_bins):
                counts[index] = 0

    row_mask, bin_start = (1 << table.row_bits) - 1, table.bin_start
    for part in range(1 + inherits):
        words, sign = rows[task.start : task.stop], 1
        if inherits:
            words = (
                rows[task.stop : task.outer_stop] if part else rows[task.outer_start : task.start]
            )
            sign = -1
        for word in words:
            row = at(word & row_mask)
            codes, counts = table.bins[row], histogram[at(word >> table.row_bits)]
            weight = sign * (table.weight[row] if table.is_weighted else 1)
            if table.n_classes == 0:
                amount = sign * table.amount[row]
                for slot in range(len(codes)):
                    counts[bin_start[slot] + codes[slot]] += amount
                counts = sums
            for slot in range(len(codes)):
                counts[bin_start[slot] + codes[slot]] += weight

    if table.n_classes > 0:
        first, second = histogram[work.present[0]], histogram[work.present[1]]
        for index in range(n_bins):
            sums[index] = first[index] + second[index]
        for place in range(2, node.n_present):
            counts = histogram[work.present[place]]
            for index in range(n_bins):
                sums[index] += counts[index]


@inlined
def count_sorted(
    table: RankedTable, work: Work, node: NodeSums, words: Array, groups: Array
) -> int:
    """Counts a column with too many categories for bins into `work.wide`, and lists its codes."""
    row_mask = (1 << table.row_bits) - 1
    label_mask = (1 << (table.rank_shift - table.row_bits)) - 1
    wide, sums = work.wide, work.wide[-1]
    n_groups, last = 0, -1
    for word in words:
        code, row = word >> table.rank_shift, at(word & row_mask)
        if code != last:
            last = groups[n_groups] = code
            n_groups += 1
            sums[at(code)] = 0
            for place in range(node.n_present):
                wide[work.present[place], at(code)] = 0
        weight = table.weight[row] if table.is_weighted else 1
        sums[at(code)] += weight
        label = at(word >> table.row_bits & label_mask)
        wide[label, at(code)] += weight if table.n_classes else table.amount[row]
    return n_groups
