"""C4.5 (J. R. Quinlan, 1993): gain ratio, and pruning by estimated errors with subtree raising."""

from statistics import NormalDist

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.threads import map_threads
from treecomp.tables.dataset import Dataset
from treecomp.training import prune
from treecomp.training.fitting import Fitted, Progress, advancing, limits_of
from treecomp.training.grow import grow
from treecomp.training.kernels import raising, routing
from treecomp.training.kernels.records import Array, Draft, Growth, RankedTable
from treecomp.training.leaves import lone_tree
from treecomp.training.prepare import Prepared, prepare, threads_for
from treecomp.training.settings import Settings

_BITS_PER_LEAF = 8.0  # a split that only ranks must gain more than chance does
_ROWS_PER_CALL = 2_000_000  # between chances to notice Ctrl-C
_ROWS_PER_SUBTREE = 500_000  # under a second, which is as long as Ctrl-C may have to wait


def learn(dataset: Dataset, settings: Settings, progress: Progress | None) -> Fitted:
    if dataset.classes is None:
        raise TreecompError('algorithm "c4.5" only classifies; to regress, use "auto" or "id3"')
    threads = threads_for(dataset, settings.threads)
    prepared = prepare(dataset, threads)
    growth = _growth(prepared.table, limits_of(settings))
    draft = grow(prepared, growth, threads, advancing(progress, dataset.n_rows))
    splitting = np.append(-1, draft.column.repeat(draft.n_children))  # the column above each node
    draft = _pruned(prepared, draft, settings.confidence or 0.25, threads)
    if settings.max_leaves:
        draft = _within_budget(prepared, draft, splitting, settings.max_leaves, threads)
    return Fitted(lone_tree(prepared, draft, "c4.5"))


def _growth(table: RankedTable, limits: Growth) -> Growth:
    too_many = 0.3 * table.rows.weight.sum() / table.rows.unit
    if np.all(table.columns["is_categorical"] & (table.columns["missing"] >= too_many)):
        too_many = np.inf
    return limits._replace(
        min_leaf=limits.min_leaf or 2.0,
        by_ratio=True,
        is_c45=True,
        too_many_to_average=float(too_many),
    )


def _pruned(prepared: Prepared, draft: Draft, confidence: float, threads: int) -> Draft:
    """Splits that correct no training row go first."""
    rows, n_nodes = prepared.rows, len(draft.column)
    draft = prune.trimmed(draft, prune.leaves_at(draft, draft.loss, rows.unit * 1e-3 / n_nodes))
    cells = prune.cells_read(prepared, draft, slice(None), threads)
    z = NormalDist().inv_cdf(1 - confidence)
    by_node = np.zeros(n_nodes), np.empty(n_nodes), np.zeros(n_nodes, np.bool_)

    def prune_under(roots: Array) -> None:
        router = prune.new_router(prepared, cells)
        totals = np.zeros(rows.n_classes, np.int64)
        bound = raising.ErrorBound(float(confidence), z, prepared.rows, totals)
        stack, trial_stack = np.empty((2, n_nodes + 1), np.int64)
        trial = np.empty_like(draft.rows), np.empty_like(draft.start), np.empty_like(draft.stop)
        work = raising.Pruning(stack, *by_node, trial_stack, *trial)
        stack[: (height := len(roots))] = roots
        while height:
            height = raising.prune_by_errors(draft, router, bound, work, height, _ROWS_PER_CALL)

    if threads > 1:  # subtrees share no rows, so the lower ones are pruned side by side
        is_large = draft.stop - draft.start > min(len(draft.rows) // threads, _ROWS_PER_SUBTREE)
        under_large = np.repeat(is_large & (draft.column >= 0), draft.n_children)
        roots = 1 + np.flatnonzero(under_large & ~is_large[1:])
        n_jobs = min(len(roots), 16 * threads)
        map_threads(prune_under, [roots[job::n_jobs] for job in range(n_jobs)], threads)
    prune_under(np.zeros(1, np.int64))
    return draft


def _within_budget(
    prepared: Prepared, pruned: Draft, splitting: Array, max_leaves: int, threads: int
) -> Draft:
    """Leaves to spare bring back the pruned splits that rank and change no label."""
    rows, n_nodes = prepared.rows, len(pruned.column)
    below = splitting[np.minimum(pruned.first_child, n_nodes - 1)]
    draft = pruned._replace(column=np.where(pruned.n_children > 0, below, -1).astype(np.int32))
    # Raising has moved rows, so all are sent down again. Nodes that it cut off get none.
    start, stop = np.zeros((2, n_nodes), np.int32)
    cells = prune.cells_read(prepared, draft, slice(None), threads)
    routing.route_all(draft, prune.new_router(prepared, cells), draft.rows, start, stop)
    draft = prune.trimmed(draft._replace(start=start, stop=stop), start == stop)
    draft = draft._replace(n_children=draft.n_children * (draft.column >= 0))

    tally = prune.tally(prepared, draft, rows.unit)
    nodes = np.arange(n_nodes)[::-1].repeat(np.diff(tally.bounds[::-1]))
    counts = tally.trained[: len(nodes)]
    labels = draft.answer[prune.owners(draft, pruned.column < 0)]
    right = np.bincount(nodes, counts * (tally.label[: len(nodes)] == labels[nodes]), n_nodes)
    errors = np.bincount(nodes, counts, n_nodes) - right
    errors[nodes[counts > right[nodes] * (1 + 1e-9)]] = np.inf  # another class would win
    loss = prune.errors_then_bits(errors, tally.bits + _BITS_PER_LEAF)
    draft = prune.trimmed(draft._replace(answer=labels), prune.leaves_at(draft, loss, 0.0))
    return prune.within_budget(draft, loss, max_leaves)
