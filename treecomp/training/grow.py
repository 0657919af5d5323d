"""Runs the growing kernel on one thread or several, and gathers its nodes into a draft tree."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from treecomp.core.build import groups_of, starts_of
from treecomp.training.kernels import records
from treecomp.training.kernels.node_loop import grow_nodes
from treecomp.training.kernels.records import Array, Draft, Growth, RankedTable, Work
from treecomp.training.prepare import Prepared
from treecomp.training.rank import cuts_between

# Told how many more rows have reached their leaves. It may raise, to stop the growing.
Advance = Callable[[int], None]

_CELLS_PER_CALL = 4_000_000  # about 10 ms
_RECORDS_PER_CALL = 1 << 14
_MOST_BLOCKS = 96
_CELLS_WORTH_SHARING = 20_000
_SPLITS_WORTH_GROUPING = 200


def grow(prepared: Prepared, growth: Growth, threads: int, advance: Advance) -> Draft:
    """The full tree. This uses up the prepared words."""
    crew = _Crew(prepared.take_table(), growth, threads, advance)
    if threads == 1:
        crew.work()
    else:
        crew.work_together()
    rows, nodes, members = crew.table.words[0].copy(), crew.nodes, crew.members
    del crew  # frees the words before the nodes are copied
    return draft_of(prepared, rows, _joined(nodes, records.NODE), _joined(members, records.MEMBER))


def _joined(parts: list[Array], record: np.dtype[np.void]) -> Array:
    """Empties the list, so that a large tree's records are held only once."""
    whole = np.concatenate(parts).view(record)
    parts.clear()
    return whole


def root_gains(prepared: Prepared) -> Array:
    """Each column's information gain on all the rows, in bits."""
    work = new_work(prepared.table)
    _begin(work, _root(prepared.table))
    grow_nodes(prepared.table, Growth(by_ratio=True), work, 1)
    return np.maximum(work.splits["gain"], 0.0) / work.nodes["weight"][0]  # type: ignore[no-any-return]


class _Crew:
    """Each thread grows a subtree, and gives its oldest waiting node to any that is idle."""

    def __init__(self, table: RankedTable, growth: Growth, threads: int, advance: Advance) -> None:
        self.table, self.growth, self.threads, self.advance = table, growth, threads, advance
        self.nodes: list[Array] = []  # records as plain words, which copy faster
        self.members: list[Array] = []
        self.lock = threading.Lock()
        self.n_open = 1  # subtrees that are queued or being grown
        self.stopped = False
        self.queue: SimpleQueue[tuple[int, ...] | None] = SimpleQueue()
        self.queue.put(_root(table))

    def work_together(self) -> None:
        with ThreadPoolExecutor(self.threads) as pool:
            helpers = [pool.submit(self.work) for _ in range(self.threads - 1)]
            self.work()
            for helper in helpers:
                helper.result()

    def work(self) -> None:
        try:
            work = new_work(self.table)
            while not self.stopped and (task := self.queue.get()) is not None:
                self._grow_subtree(work, task)
                with self.lock:
                    self.n_open -= 1
                    if self.n_open == 0:
                        return
        finally:  # done, failed or interrupted: either way the others stop too
            self.stopped = True
            self.queue.put(None)

    def _grow_subtree(self, work: Work, task: tuple[int, ...]) -> None:
        _begin(work, task)
        while work.progress["n_tasks"][0] and not self.stopped:
            budget = _CELLS_PER_CALL // (8 if self.threads > 1 else 1)
            grow_nodes(self.table, self.growth, work, budget)
            n_tasks, n_nodes, n_members, rows_done = work.progress[0].item()
            self.nodes.append(work.nodes[:n_nodes].view(np.int64).copy())
            self.members.append(work.members[:n_members].view(np.int64).copy())
            with self.lock:
                while n_tasks > 1 and self.n_open < self.threads and self._share(work, n_tasks):
                    n_tasks -= 1
            work.progress[0] = (n_tasks, 0, 0, 0)
            self.advance(rows_done)

    def _share(self, work: Work, n_tasks: int) -> bool:
        # The oldest goes first because a largest child reads its siblings' rows, which lie above
        # it on the stack: they must not be given to another thread while it stays.
        start, stop, depth, parent_label = work.tasks[0].item()[:4]
        if (stop - start) * len(self.table.columns) < _CELLS_WORTH_SHARING:
            return False
        work.tasks[: n_tasks - 1] = work.tasks[1:n_tasks]
        self.n_open += 1
        self.queue.put((start, stop, depth, parent_label, 0, start, stop))
        return True


def _root(table: RankedTable) -> tuple[int, ...]:
    n_rows = table.words.shape[1]
    return (0, n_rows, 0, 0, 0, 0, n_rows)


def _begin(work: Work, task: tuple[int, ...]) -> None:
    work.tasks[0] = task
    work.progress[0] = (1, 0, 0, 0)
    work.splits["constant_from"] = records.ANY_DEPTH


def new_work(table: RankedTable) -> Work:
    """Sized for the worst case: pages that are never touched cost nothing."""
    columns, n_rows, n_classes = table.columns, table.words.shape[1], max(table.rows.n_classes, 1)
    n_groups = (columns["missing"] + 2) * (columns["is_categorical"] | ~columns["is_sorted"])
    most_groups = int(n_groups.max(initial=3))
    most_wide = int((n_groups * columns["is_sorted"]).max(initial=0))
    n_records = min(2 * n_rows, _RECORDS_PER_CALL)
    return Work(
        progress=np.zeros(1, records.PROGRESS),
        tasks=np.empty(n_rows, records.TASK),
        nodes=np.empty(n_records, records.NODE),
        members=np.empty(n_records + most_groups, records.MEMBER),
        splits=np.zeros(len(columns), records.SPLIT),
        histograms=np.empty((n_rows.bit_length() + 1, n_classes + 1, len(table.bin_row)), np.int64),
        wide=np.empty((n_classes + 1, most_wide), np.int64),
        groups=np.empty(int(n_groups.sum()), np.uint32),
        counters=records.Counters(
            present=np.empty(n_classes, np.uint64),
            total=np.zeros(n_classes, np.int64),
            term=np.empty(n_classes),
            lanes=np.empty((n_classes, records.N_LANES), np.int64),
            blocks=np.empty(_MOST_BLOCKS, records.BLOCK),
            left=np.empty((_MOST_BLOCKS + 1, n_classes), np.int64),
            keys=np.empty(most_groups),
        ),
        parting=records.new_parting(len(table.bins), most_groups),
    )


def draft_of(
    prepared: Prepared, rows: Array, found: Array, members: Array, tree_shift: int | None = None
) -> Draft:
    """Puts the records in order. With a `tree_shift`, their keys begin with a tree's number."""
    order = found["key"].argsort()
    nodes = {name: found[name][order] for name in records.NODE.names or ()}
    del found, order
    keys = nodes.pop("key")
    first_child = starts_of(nodes["n_children"], first=1)[:-1]
    if tree_shift:
        first_child += keys >> tree_shift  # the roots of the trees before
    owners = first_child[keys.searchsorted(members["parent_key"])] + members["branch"]
    claims = np.sort(owners.astype(np.int64) << 32 | members["code"])
    cut = _cuts(prepared, nodes["column"], nodes.pop("low_row"), nodes.pop("high_row"))
    return Draft(
        **nodes,
        cut=cut,
        first_child=first_child,
        member_start=starts_of(np.bincount(owners, minlength=len(keys))),
        members=claims.astype(np.int32),
        start=keys.astype(np.int32),
        rows=rows,
    )


def _cuts(prepared: Prepared, column: Array, low_row: Array, high_row: Array) -> Array:
    is_numeric = np.concatenate((~prepared.table.columns["is_categorical"], [False]))
    splits = is_numeric[column].nonzero()[0]
    cuts = np.zeros(len(column))
    if not len(splits):
        return cuts
    if prepared.edges is not None:
        cuts[splits] = prepared.edges[low_row[splits]]
        return cuts
    features, columns = prepared.features[column[splits]], prepared.dataset.columns
    values, rows = np.empty((2, len(splits))), np.array((low_row[splits], high_row[splits]))
    if len(splits) < _SPLITS_WORTH_GROUPING:
        own = [columns[feature].item for feature in features.tolist()]
        values[:] = [[at(row) for at, row in zip(own, side, strict=True)] for side in rows.tolist()]
    else:
        for feature, places in groups_of(features):
            values[:, places] = columns[feature][rows[:, places]]
    cuts[splits] = cuts_between(prepared.dataset, features, *values)
    return cuts
