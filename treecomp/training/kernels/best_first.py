"""The loop over nodes for a tree of a given size: the leaf that gains most is split next.

It searches and divides with the steps of node_loop.py. What it counts are the slopes of a loss,
which lie in `slopes[0]`, a row for each word. The word holds its place there as its label.
"""

import math
from typing import Any, NamedTuple

from treecomp.support.jit import inlined
from treecomp.training.kernels.choosing import choose_column
from treecomp.training.kernels.dividing import assign_groups, split_in_two
from treecomp.training.kernels.lanes import add_4, add_8
from treecomp.training.kernels.records import (
    ANY_DEPTH,
    POOLED,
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

MOST_LEAVES = 128  # so that a byte can name a node
TREE_SHIFT = 40  # a node's key is tree | depth | start
_ROWS_PER_BLOCK = 4096


class Frontier(NamedTuple):
    """The tree that is being grown. Its nodes are numbered as they are made, as are its tasks."""

    histograms: Array  # [slot, bin × lane]: the memory of `Work.histograms`
    gains: Array  # by node: of its best split, while it is a leaf
    sides: Array  # [node, code]: the branch that each code takes in that split
    divided: Array  # the nodes in the order that they were split; turn t made 2t + 1 and 2t + 2


@inlined
def grow_best_first(
    table: RankedTable, growth: Growth, work: Work, frontier: Frontier, slopes: Slopes,
    bit: float, words: Array, tree: int, most_leaves: int,
) -> int:  # fmt: skip
    """Appends a tree to the work's nodes, and gives how many it has."""
    records, tasks = work.nodes[work.progress[0].n_nodes :], work.tasks
    zero = whole(0)
    _begin_node(tasks, frontier, records, tree, zero, zero, len(words), zero, zero)
    n_nodes, smaller, larger = 1, 0, -1
    while n_nodes < 2 * most_leaves - 1:
        if tasks[smaller].depth < growth.max_depth:
            counts = frontier.histograms[tasks[smaller].slot]
            _count_slopes(
                table, counts, slopes[0], words[tasks[smaller].start : tasks[smaller].stop]
            )
            if larger >= 0:  # it has its parent's counts
                rest = frontier.histograms[tasks[larger].slot]
                for index in range(len(rest)):
                    rest[index] -= counts[index]
            for node in range(max(n_nodes - 2, 0), n_nodes):
                _search(table, growth, work, frontier, slopes, bit, node, records[node])

        best = 0
        for node in range(n_nodes):
            best = node if frontier.gains[node] > frontier.gains[best] else best
        if frontier.gains[best] == -math.inf:
            break
        frontier.gains[best], frontier.divided[n_nodes // 2] = -math.inf, best
        task, record = tasks[best], records[best]
        record.n_children = 2
        middle = task.start + split_in_two(
            words[task.start : task.stop], table.rows.mask,
            table.bins[:, record.column], work.parting.spare, frontier.sides[best],
        )  # fmt: skip
        larger = n_nodes + (task.stop - middle > middle - task.start)
        smaller = 2 * n_nodes + 1 - larger
        for child in range(n_nodes, n_nodes + 2):
            start, stop = (task.start, middle) if child == n_nodes else (middle, task.stop)
            slot = task.slot if child == larger else n_nodes // 2 + 1
            _begin_node(tasks, frontier, records, tree, child, start, stop, task.depth + 1, slot)
        n_nodes += 2

    for node in range(n_nodes):
        if records[node].n_children == 0:
            records[node].column, records[node].otherwise = -1, 0
    return n_nodes


@inlined
def _begin_node(
    tasks: Array, frontier: Frontier, records: Array, tree: int, node: int,
    start: int, stop: int, depth: int, slot: int,
) -> None:  # fmt: skip
    task, record = tasks[node], records[node]
    task.start, task.stop, task.depth, task.slot = start, stop, depth, slot
    record.key, record.n_children = tree << TREE_SHIFT | depth << 32 | start, 0
    frontier.gains[node] = -math.inf


@inlined
def _count_slopes(table: RankedTable, counts: Array, lanes: Array, words: Array) -> None:
    for index in range(len(counts)):
        counts[index] = 0
    row_mask, bin_start, width = table.rows.mask, table.bin_start, lanes.shape[1]
    for word in words:
        codes, own = table.bins[at(word & row_mask)], lanes[at(word >> table.rows.bits)]
        if width == 4:
            for slot in range(len(codes)):
                add_4(counts, 4 * whole(bin_start[slot] + codes[slot]), own, 0)
        else:
            for lane in range(0, width, 8):
                for slot in range(len(codes)):
                    add_8(counts, width * whole(bin_start[slot] + codes[slot]) + lane, own, lane)


@inlined
def _search(
    table: RankedTable, growth: Growth, work: Work, frontier: Frontier, slopes: Slopes,
    bit: float, node: int, record: Any,
) -> None:  # fmt: skip
    """Finds a leaf's best split, and keeps it until the leaf's turn comes."""
    task, n_scores = work.tasks[node], len(work.counters.present)
    counts, total, curvature = work.histograms[task.slot], work.counters.total, 0
    for lane in range(2 * n_scores):
        total[lane] = 0
        for index in range(table.bin_start[1]):
            total[lane] += counts[lane, index]
    for score in range(n_scores):
        curvature = max(curvature, total[n_scores + score])
    # The ridge shrinks what chance can gain in a small node, and so the charge against chance.
    bit *= curvature / (curvature + 4 * slopes[1])
    n_rows = task.stop - task.start
    sums = NodeSums(n_scores, n_rows, 0.0, math.inf, TIE * n_rows * bit, bit)
    for index in range(len(table.columns)):  # that holds along one path, and this leaps about
        work.splits[index].constant_from = ANY_DEPTH
    record.column = choose_column(table, growth, work, sums, task, slopes)
    if record.column >= 0:
        frontier.gains[node] = work.splits[record.column].gain
        _settle_sides(table, work, counts[-1], n_rows, record, frontier.sides[node])


@inlined
def _settle_sides(
    table: RankedTable, work: Work, sizes: Array, n_rows: int, record: Any, sides: Array
) -> None:
    """Gives every code a branch: the rows outside the sample may have any."""
    column, split = table.columns[record.column], work.splits[record.column]
    assign_groups(table, work, column, split, record)
    branch_of_code = work.parting.branch_of_code
    first_bin, last, n_second = table.bin_start[column.slot], column.missing, 0
    for group in work.groups[column.group_start :][: split.n_groups]:
        n_second += sizes[group] * branch_of_code[group - first_bin]
    record.otherwise = 2 * n_second >= n_rows
    goes_as_unseen = not column.is_categorical or table.bin_row[first_bin + last] == POOLED
    if goes_as_unseen and sizes[first_bin + last] > 0:
        record.otherwise = branch_of_code[last]

    if column.is_categorical:
        for code in range(last + 1):
            is_listed = sizes[first_bin + code] > 0
            sides[code] = branch_of_code[code] if is_listed else record.otherwise
    else:
        if record.high_row == first_bin + last:  # the cut asks whether there is a number at all
            record.low_row = first_bin + last - 1
        else:  # the middle of the bins that have no rows here
            record.low_row = (record.low_row + record.high_row - 1) // 2
        for code in range(last):
            sides[code] = code > record.low_row - first_bin
        sides[last] = record.otherwise


@inlined
def find_leaves(
    table: RankedTable, work: Work, frontier: Frontier, records: Array, words: Array,
    others: Array, leaf_of: Array,
) -> None:  # fmt: skip
    """Notes the leaf of each sampled row, and of the others.

    Those go through the same partitions, in blocks that stay in cache.
    """
    tasks, row_mask = work.tasks, table.rows.mask
    for start in range(-_ROWS_PER_BLOCK, len(others), _ROWS_PER_BLOCK):
        if start >= 0:
            words = others[start : start + _ROWS_PER_BLOCK]
            tasks[0].stop = len(words)
            for turn in range(len(records) // 2):
                node = frontier.divided[turn]
                task, first, second = tasks[node], tasks[2 * turn + 1], tasks[2 * turn + 2]
                first.start, second.stop = task.start, task.stop
                first.stop = second.start = task.start + split_in_two(
                    words[task.start : task.stop], row_mask, table.bins[:, records[node].column],
                    work.parting.spare, frontier.sides[node],
                )  # fmt: skip
        for node in range(len(records)):
            if records[node].n_children == 0:
                for word in words[tasks[node].start : tasks[node].stop]:
                    leaf_of[at(word & row_mask)] = node
