"""Counts a node's rows by class, and by class and bin."""

import math
from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.entropy import xlogx
from treecomp.training.kernels.records import (
    TIE,
    Array,
    Counters,
    NodeSums,
    RankedTable,
    Rows,
    at,
    whole,
)


@inlined
def summarize(
    rows: Rows, counters: Counters, words: Array, parent_label: int, record: Any
) -> NodeSums:
    """Sums up a node's rows, and puts its weight, answer and loss in `record`."""
    weight = 0
    if rows.n_classes == 0:
        # Measuring from the first target keeps a small variance exact beside a large mean.
        origin = rows.target[at(words[0] & rows.mask)]
        amount, moment, square = 0, 0.0, 0.0
        for word in words:
            row = at(word & rows.mask)
            own = rows.weight[row] if rows.is_weighted else 1
            offset = rows.target[row] - origin
            weight += own
            amount += rows.amount[row]
            moment += own * offset
            square += own * offset * offset
        error = max(square - moment * moment / weight, square * 1e-15)
        record.weight, record.answer, record.loss = weight, origin + moment / weight, error
        counters.present[0] = 0
        bit = 2 * math.log(2) * rows.unit * error / weight  # under a normal distribution
        return NodeSums(1, weight, amount / weight, error, TIE * error, bit)

    total, present, n_present = counters.total, counters.present, 0
    for word in words:
        label = at(word >> rows.bits)
        so_far = total[label]
        if so_far == 0:
            present[at(n_present)] = label
            n_present += 1
        total[label] = so_far + (rows.weight[at(word & rows.mask)] if rows.is_weighted else 1)
    terms, winner = 0.0, present[0]
    for place in range(n_present):
        label = present[place]
        weight += total[label]
        terms += xlogx(total[label], rows.xlogx)
        if total[label] > total[winner] or (total[label] == total[winner] and label < winner):
            winner = label
    record.weight, record.loss = weight, weight - total[winner]
    record.answer = parent_label if total[parent_label] == total[winner] else winner
    impurity = xlogx(whole(weight), rows.xlogx) - terms
    return NodeSums(n_present, weight, 0.0, impurity, TIE * weight, rows.unit)


@inlined
def count_bins(
    table: RankedTable, histogram: Array, present: Array, node: NodeSums, task: Any
) -> None:
    """Fills the task's histogram. A largest child takes its siblings from its parent's counts."""
    rows, bin_start, listed = table.rows, table.bin_start, table.words[0]
    sums, n_bins = histogram[-1], histogram.shape[1]
    inherits = task.outer_stop - task.outer_start > task.stop - task.start
    if not inherits:
        for place in range(node.n_present + (rows.n_classes == 0)):
            counts = histogram[present[place]] if place < node.n_present else sums
            for index in range(n_bins):
                counts[index] = 0

    for part in range(1 + inherits):
        words, sign = listed[task.start : task.stop], 1
        if inherits:
            start, stop = (task.stop, task.outer_stop) if part else (task.outer_start, task.start)
            words, sign = listed[start:stop], -1
        for word in words:
            row = at(word & rows.mask)
            codes, counts = table.bins[row], histogram[at(word >> rows.bits)]
            weight = sign * (rows.weight[row] if rows.is_weighted else 1)
            if rows.n_classes == 0:
                amount = sign * rows.amount[row]
                for slot in range(len(codes)):
                    counts[bin_start[slot] + codes[slot]] += amount
                counts = sums
            for slot in range(len(codes)):
                counts[bin_start[slot] + codes[slot]] += weight

    if rows.n_classes > 0:
        first, second = histogram[present[0]], histogram[present[1]]
        for index in range(n_bins):
            sums[index] = first[index] + second[index]
        for place in range(2, node.n_present):
            counts = histogram[present[place]]
            for index in range(n_bins):
                sums[index] += counts[index]


@inlined
def count_sorted(
    rows: Rows, present: Array, node: NodeSums, words: Array, wide: Array, groups: Array
) -> int:
    """Counts a column with too many categories for bins into `wide`, and lists its codes."""
    sums, n_groups, last = wide[-1], 0, -1
    for word in words:
        code, row = word >> rows.rank_shift, at(word & rows.mask)
        if code != last:
            last = groups[n_groups] = code
            n_groups += 1
            sums[at(code)] = 0
            for place in range(node.n_present):
                wide[present[place], at(code)] = 0
        weight = rows.weight[row] if rows.is_weighted else 1
        sums[at(code)] += weight
        label = at(word >> rows.bits & rows.label_mask)
        wide[label, at(code)] += weight if rows.n_classes else rows.amount[row]
    return n_groups


@inlined
def list_bins(sums: Array, first_bin: int, n_bins: int, groups: Array) -> int:
    """Lists the bins of a counted column that have rows."""
    n_groups = 0
    for index in range(first_bin, first_bin + n_bins):
        groups[at(n_groups)] = index  # kept only if it has rows: no branch to mispredict
        n_groups += sums[at(index)] > 0
    return n_groups
