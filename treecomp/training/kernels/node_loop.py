"""The loop over nodes, which every algorithm shares."""

from treecomp.support.jit import large_kernel
from treecomp.training.kernels.choosing import choose_column
from treecomp.training.kernels.counting import count_bins, summarize
from treecomp.training.kernels.dividing import divide
from treecomp.training.kernels.records import Growth, RankedTable, Work


@large_kernel
def grow_nodes(table: RankedTable, growth: Growth, work: Work, budget: int) -> None:
    """Grows the tasks on the stack, depth first.

    It stops once it has visited `budget` cells or its output is full, so that the caller can
    share out work, show progress and notice Ctrl-C.
    """
    progress, rows, counters = work.progress[0], table.rows, work.counters
    while (
        progress.n_tasks > 0
        and budget > 0
        and progress.n_nodes < len(work.nodes)
        and progress.n_members + len(work.parting.bounds) <= len(work.members)
    ):
        progress.n_tasks -= 1
        task, record = work.tasks[progress.n_tasks], work.nodes[progress.n_nodes]
        progress.n_nodes += 1
        n_rows = task.stop - task.start
        budget -= (n_rows + 8) * len(table.columns)
        record.key, record.stop = task.depth << 32 | task.start, task.stop
        record.column, record.n_children, record.otherwise = -1, 0, 0

        words = table.words[0][task.start : task.stop]
        node = summarize(rows, counters, words, task.parent_label, record)
        is_mixed = node.n_present > 1 if rows.n_classes else node.impurity > 0
        is_large = node.weight >= 2 * growth.min_leaf * rows.unit
        if is_mixed and is_large and task.depth < growth.max_depth:
            count_bins(table, work.histograms[task.slot], counters.present, node, task)
            record.column = choose_column(table, growth, work, node, task, ())
        for place in range(node.n_present):  # `summarize` needs them all zero
            counters.total[counters.present[place]] = 0
        if record.column >= 0:
            divide(table, growth, work, task, record)
        else:
            progress.rows_done += n_rows
