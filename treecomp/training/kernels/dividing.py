"""Carries out a chosen split: sends each row to its branch, and queues the children."""

from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.records import (
    Array,
    Growth,
    Parting,
    RankedTable,
    Rows,
    Work,
    at,
    whole,
)


@inlined
def divide(table: RankedTable, growth: Growth, work: Work, task: Any, record: Any) -> None:
    column, split = table.columns[record.column], work.splits[record.column]
    rows, parting, bounds = table.rows, work.parting, work.parting.bounds
    n_branches = 2 if split.position else split.n_groups
    record.n_children = n_branches
    words = table.words[column.slot if column.is_sorted else 0][task.start : task.stop]
    if column.is_sorted and not column.is_categorical:
        _mark_sorted_cut(rows, words, column.missing, split, record, parting.side)
    else:
        assign_groups(table, work, column, split, record)
        _mark_groups(rows, table.bins, words, column, n_branches, parting)

    listed = table.words[0][task.start : task.stop]
    for slot in range(len(table.words)):
        words = table.words[slot][task.start : task.stop]
        if slot == 1 and n_branches == 2 and task.depth + 1 >= growth.max_depth:
            break
        if slot > 0 and (words[0] ^ words[len(words) - 1]) >> rows.rank_shift == 0:
            continue  # a constant column is never read again below here
        if n_branches == 2:
            bounds[1] = split_in_two(words, rows.mask, parting.side, parting.spare)
        else:
            scatter(words, rows.mask, parting, n_branches, slot == 0)
    bounds[0], bounds[n_branches] = 0, task.stop - task.start

    largest = heaviest = 0
    most_weight = 0
    for branch in range(n_branches):
        weight = size = bounds[branch + 1] - bounds[branch]
        if size >= bounds[largest + 1] - bounds[largest]:
            largest = branch
        if rows.is_weighted:
            weight = 0
            for word in listed[bounds[branch] : bounds[branch + 1]]:
                weight += rows.weight[at(word & rows.mask)]
        if weight >= most_weight:
            heaviest, most_weight = branch, weight
    record.otherwise = heaviest if split.missing_branch < 0 else split.missing_branch
    label, bounds = int(record.answer) if rows.n_classes else 0, bounds[: n_branches + 1]
    _queue_children(work.tasks, work.progress[0], task, bounds, label, whole(largest))


@inlined
def _mark_sorted_cut(
    rows: Rows, words: Array, missing: int, split: Any, record: Any, side: Array
) -> None:
    cut, goes_first = split.position, missing if split.missing_branch == 0 else -1
    record.low_row, record.high_row = words[cut - 1] & rows.mask, words[cut] & rows.mask
    for position in range(len(words)):
        word = words[position]
        side[at(word & rows.mask)] = (position >= cut) & (word >> rows.rank_shift != goes_first)


@inlined
def assign_groups(table: RankedTable, work: Work, column: Any, split: Any, record: Any) -> None:
    """Records the split, and gives each code that has rows here its branch."""
    groups, progress = work.groups[column.group_start :], work.progress[0]
    first_bin = 0 if column.is_sorted else table.bin_start[column.slot]
    for position in range(split.n_groups):
        code = groups[position] - first_bin
        branch = int(position >= split.position) if split.position else position
        work.parting.branch_of_code[code] = branch
        if column.is_categorical:
            member = work.members[progress.n_members]
            member.parent_key, member.branch, member.code = record.key, branch, code
            progress.n_members += 1
    if not column.is_categorical:
        low, high = groups[split.position - 1], groups[split.position % split.n_groups]
        record.low_row, record.high_row = table.bin_row[low], table.bin_row[high]
        if split.missing_branch == 1:
            work.parting.branch_of_code[column.missing] = 1


@inlined
def _mark_groups(
    rows: Rows, bins: Array, words: Array, column: Any, n_branches: int, parting: Parting
) -> None:
    slot, is_sorted = at(column.slot), column.is_sorted
    for word in words:
        row = at(word & rows.mask)
        code = word >> rows.rank_shift if is_sorted else bins[row, slot]
        if n_branches == 2:
            parting.side[row] = parting.branch_of_code[at(code)]
        else:
            parting.branch[row] = parting.branch_of_code[at(code)]


@inlined
def split_in_two(
    words: Array, row_mask: int, side: Array, spare: Array, side_of_code: Array | None = None
) -> int:
    """A stable partition that writes each word to both sides, and so never branches.

    `side` holds each row's side, or else a code to look up in `side_of_code`.
    """
    n_second = 0
    for position in range(len(words)):
        word = words[position]
        words[at(position - n_second)] = word
        spare[at(n_second)] = word
        own = side[at(word & row_mask)]
        n_second += own if side_of_code is None else side_of_code[own]
    n_first = len(words) - n_second
    for position in range(n_second):
        words[at(n_first + position)] = spare[position]
    return n_first


@inlined
def scatter(words: Array, row_mask: int, parting: Parting, n_branches: int, counts: Any) -> None:
    """A stable partition into any number of branches. Unless it `counts`, the bounds stand."""
    branch, bounds, cursor, spare = parting.branch, parting.bounds, parting.cursor, parting.spare
    if counts:
        for index in range(n_branches + 1):
            bounds[index] = 0
        for word in words:
            bounds[branch[at(word & row_mask)] + at(1)] += 1
        for index in range(n_branches):
            bounds[index + 1] += bounds[index]
    for index in range(n_branches):
        cursor[index] = bounds[index]
    for word in words:
        own = branch[at(word & row_mask)]
        spare[at(cursor[own])] = word
        cursor[own] += 1
    for position in range(len(words)):
        words[position] = spare[position]


@inlined
def _queue_children(
    tasks: Array, progress: Any, task: Any, bounds: Array, label: int, largest: int
) -> None:
    """The largest child waits longest, and keeps the parent's histogram.

    Each other child has at most half the rows, so the slots in use stay few. The children
    overwrite the parent's own task, so it is read first.
    """
    start, stop, depth, slot = task.start, task.stop, task.depth, task.slot
    for turn in range(len(bounds) - 1):
        branch, child = (largest + turn) % (len(bounds) - 1), tasks[progress.n_tasks]
        progress.n_tasks += 1
        child.start, child.stop = start + bounds[branch], start + bounds[branch + 1]
        child.depth, child.slot, child.parent_label = depth + 1, slot + (turn > 0), label
        inherits = turn == 0 and 2 * (child.stop - child.start) >= stop - start
        child.outer_start = start if inherits else child.start
        child.outer_stop = stop if inherits else child.stop
