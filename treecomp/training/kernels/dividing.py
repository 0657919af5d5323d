"""Carries out a chosen split: sends each row to its branch, and queues the children."""

from typing import Any

from treecomp.support.jit import inlined
from treecomp.training.kernels.records import Array, Growth, RankedTable, Work, at, whole


@inlined
def divide(table: RankedTable, growth: Growth, work: Work, task: Any, record: Any) -> None:
    column, split = table.columns[record.column], work.splits[record.column]
    n_branches = 2 if split.position else split.n_groups
    record.n_children = n_branches
    if column.is_sorted and not column.is_categorical:
        _mark_sorted_cut(table, work, task, column, split, record)
    else:
        assign_groups(table, work, column, split, record)
        _mark_groups(table, work, task, column, record)

    bounds, row_mask = work.bounds, (1 << table.row_bits) - 1
    for slot in range(len(table.words)):
        words = table.words[slot][task.start : task.stop]
        if slot == 1 and n_branches == 2 and _ends_here(table, growth, task, bounds[1]):
            break
        if slot > 0 and (words[0] ^ words[len(words) - 1]) >> table.rank_shift == 0:
            continue  # a constant column is never read again below here
        if n_branches == 2:
            bounds[1] = split_in_two(words, row_mask, work.side, work.spare)
        else:
            if slot == 0:
                find_bounds(words, row_mask, work.branch, bounds, n_branches)
            scatter(words, row_mask, work.branch, bounds, n_branches, work.cursor, work.spare)
    bounds[0], bounds[n_branches] = 0, task.stop - task.start

    largest = heaviest = 0
    most_weight = 0
    for branch in range(n_branches):
        weight = size = bounds[branch + 1] - bounds[branch]
        if size >= bounds[largest + 1] - bounds[largest]:
            largest = branch
        if table.is_weighted:
            weight = 0
            for position in range(task.start + bounds[branch], task.start + bounds[branch + 1]):
                weight += table.weight[at(table.words[0, at(position)] & row_mask)]
        if weight >= most_weight:
            heaviest, most_weight = branch, weight
    record.otherwise = heaviest if split.missing_branch < 0 else split.missing_branch
    _queue_children(table, work, task, record, whole(largest))


@inlined
def _ends_here(table: RankedTable, growth: Growth, task: Any, n_first: int) -> bool:
    """Whether both children are sure to be leaves, whose columns need no sorting out."""
    if task.depth + 1 >= growth.max_depth or table.n_classes == 0:
        return task.depth + 1 >= growth.max_depth or task.stop - task.start == 2  # type: ignore[no-any-return]
    for position in range(task.start + 1, task.stop):
        differs = (
            table.words[0, at(position - 1)] ^ table.words[0, at(position)]
        ) >> table.row_bits
        if differs and position != task.start + n_first:
            return False
    return True


@inlined
def _mark_sorted_cut(
    table: RankedTable, work: Work, task: Any, column: Any, split: Any, record: Any
) -> None:
    words, row_mask = table.words[column.slot][task.start : task.stop], (1 << table.row_bits) - 1
    record.low_row = words[split.position - 1] & row_mask
    record.high_row = words[split.position] & row_mask
    goes_first = column.missing if split.missing_branch == 0 else -1
    side, cut = work.side, split.position
    for position in range(len(words)):
        word = words[position]
        side[at(word & row_mask)] = (position >= cut) & (word >> table.rank_shift != goes_first)


@inlined
def assign_groups(table: RankedTable, work: Work, column: Any, split: Any, record: Any) -> None:
    """Records the split, and gives each code that has rows here its branch."""
    groups, progress = work.groups[column.group_start :], work.progress[0]
    first_bin = 0 if column.is_sorted else table.bin_start[column.slot]
    for position in range(split.n_groups):
        code = groups[position] - first_bin
        branch = int(position >= split.position) if split.position else position
        work.branch_of_code[code] = branch
        if column.is_categorical:
            member = work.members[progress.n_members]
            member.parent_key, member.branch, member.code = record.key, branch, code
            progress.n_members += 1
    if not column.is_categorical:
        low, high = groups[split.position - 1], groups[split.position % split.n_groups]
        record.low_row, record.high_row = table.bin_row[low], table.bin_row[high]
        if split.missing_branch == 1:
            work.branch_of_code[column.missing] = 1


@inlined
def _mark_groups(table: RankedTable, work: Work, task: Any, column: Any, record: Any) -> None:
    row_mask, slot, is_sorted = (1 << table.row_bits) - 1, at(column.slot), column.is_sorted
    is_binary = record.n_children == 2
    for word in table.words[column.slot if is_sorted else 0][task.start : task.stop]:
        row = at(word & row_mask)
        code = word >> table.rank_shift if is_sorted else table.bins[row, slot]
        if is_binary:
            work.side[row] = work.branch_of_code[at(code)]
        else:
            work.branch[row] = work.branch_of_code[at(code)]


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
def find_bounds(words: Array, row_mask: int, branch: Array, bounds: Array, n_branches: int) -> None:
    for index in range(n_branches + 1):
        bounds[index] = 0
    for word in words:
        bounds[branch[at(word & row_mask)] + at(1)] += 1
    for index in range(n_branches):
        bounds[index + 1] += bounds[index]


@inlined
def scatter(
    words: Array, row_mask: int, branch: Array, bounds: Array, n_branches: int,
    cursor: Array, spare: Array,
) -> None:  # fmt: skip
    """A stable partition into any number of branches."""
    for index in range(n_branches):
        cursor[index] = bounds[index]
    for word in words:
        own = branch[at(word & row_mask)]
        spare[at(cursor[own])] = word
        cursor[own] += 1
    for position in range(len(words)):
        words[position] = spare[position]


@inlined
def _queue_children(table: RankedTable, work: Work, task: Any, record: Any, largest: int) -> None:
    """The largest child waits longest, and keeps the parent's histogram.

    Each other child has at most half the rows, so the slots in use stay few. The children
    overwrite the parent's own task, so it is read first.
    """
    start, stop, depth, slot = task.start, task.stop, task.depth, task.slot
    progress = work.progress[0]
    for turn in range(record.n_children):
        branch = (largest + turn) % record.n_children
        child = work.tasks[progress.n_tasks]
        progress.n_tasks += 1
        child.start, child.stop = start + work.bounds[branch], start + work.bounds[branch + 1]
        child.depth, child.slot = depth + 1, slot + (turn > 0)
        child.parent_label = record.answer if table.n_classes else 0
        inherits = turn == 0 and 2 * (child.stop - child.start) >= stop - start
        child.outer_start = start if inherits else child.start
        child.outer_stop = stop if inherits else child.stop
