"""The ways to cut a draft tree back, and to measure it on held-out rows."""

from statistics import NormalDist

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.training.kernels import raising, routing, trimming
from treecomp.training.kernels.records import Array, Draft
from treecomp.training.prepare import Prepared

_ROWS_PER_CALL = 2_000_000  # between chances to notice Ctrl-C
_ROWS_PER_SUBTREE = 500_000  # under a second, which is as long as Ctrl-C may have to wait
_VALUES_PER_CALL = 1 << 19  # keeps the table of nodes × prices small


def trimmed(draft: Draft, is_leaf: Array) -> Draft:
    return draft._replace(column=np.where(is_leaf, np.int32(-1), draft.column))


def at_price(draft: Draft, size: Array, price: float) -> Draft:
    """Keeps only the splits that save more loss than the price of the leaf size that they add."""
    is_leaf = np.empty(len(size), np.bool_)
    best = np.empty((len(size), 3, 1))
    trimming.trim_by_price(draft, size, size, np.array([price], np.float64), best, is_leaf)
    return trimmed(draft, is_leaf)


def price_path(draft: Draft, size: Array, held: Array, prices: Array) -> Array:
    """[0]: the `held` loss of the tree at each price; [1]: its leaves."""
    step = max(1, _VALUES_PER_CALL // len(size))
    is_leaf, path = np.empty(len(size), np.bool_), []
    for first in range(0, len(prices), step):
        some = prices[first : first + step]
        best = np.empty((len(size), 3, len(some)))
        trimming.trim_by_price(draft, size, held, some, best, is_leaf)
        path.append(best[0, 1:].copy())
    return np.hstack(path)


def within_budget(draft: Draft, max_leaves: int) -> Draft:
    """The subtree of least loss among those with at most `max_leaves` leaves."""
    draft = trimmed(draft, draft.n_children > max_leaves)
    own, onward = np.ones((2, len(draft.loss)), np.int64)
    trimming.count_leaves(draft, own, onward)
    if own[0] <= max_leaves:
        return draft
    starts = np.cumsum(np.minimum(np.concatenate(([0], own, onward)), max_leaves))
    own_start, onward_start = starts[: len(own) + 1], starts[len(own) :]
    allowance, is_leaf = np.zeros(len(draft.loss), np.int64), np.empty(len(draft.loss), np.bool_)
    least = np.empty(onward_start[-1])
    trimming.trim_to_budget(draft, own_start, onward_start, least, allowance, is_leaf)
    return trimmed(draft, is_leaf)


def by_errors(prepared: Prepared, draft: Draft, confidence: float, threads: int) -> Draft:
    """C4.5's pruning. Splits that correct no training row go first."""
    table, n_nodes = prepared.table, len(draft.column)
    draft = at_price(draft, np.ones(n_nodes), table.unit * 1e-3 / n_nodes)
    cells, z = _cells(prepared, draft, slice(None), threads), NormalDist().inv_cdf(1 - confidence)
    by_node = np.zeros(n_nodes), np.empty(n_nodes), np.zeros(n_nodes, np.bool_)

    def prune(roots: Array) -> None:
        router = _router(prepared, cells, table.row_bits)
        totals = np.zeros(table.n_classes, np.int64)
        estimator = raising.Estimator(float(confidence), z, table.unit, table.weight, totals)
        stack, trial_stack = np.empty((2, n_nodes + 1), np.int64)
        trial = np.empty_like(draft.rows), np.empty_like(draft.start), np.empty_like(draft.stop)
        work = raising.Pruning(stack, *by_node, trial_stack, *trial)
        stack[: (height := len(roots))] = roots
        while height:
            height = raising.prune_by_errors(draft, router, estimator, work, height, _ROWS_PER_CALL)

    if threads > 1:  # subtrees share no rows, so the lower ones are pruned side by side
        is_large = draft.stop - draft.start > min(len(draft.rows) // threads, _ROWS_PER_SUBTREE)
        under_large = np.repeat(is_large & (draft.column >= 0), draft.n_children)
        roots = 1 + np.flatnonzero(under_large & ~is_large[1:])
        n_jobs = min(len(roots), 16 * threads)
        map_threads(prune, [roots[job::n_jobs] for job in range(n_jobs)], threads)
    prune(np.zeros(1, np.int64))
    return draft


def held_out_losses(prepared: Prepared, draft: Draft, rows: Array) -> Array:
    """What each node would lose on these rows as a leaf, in the units of `Draft.loss`."""
    table, n_nodes = prepared.table, len(draft.column)
    truth = (prepared.dataset.labels if table.n_classes else table.target)[rows].astype(np.float64)
    router = _router(prepared, _cells(prepared, draft, rows, 1), len(rows).bit_length())
    start, stop = np.zeros((2, n_nodes), np.int32)
    places, losses = np.arange(len(rows)), np.empty(n_nodes)
    routing.held_out_losses(
        draft, router, places, truth, table.weight[rows], not table.n_classes, start, stop, losses
    )
    return losses


def _cells(prepared: Prepared, draft: Draft, rows: Array | slice, threads: int) -> Array:
    """[column, row] numbers and codes, filled for the columns that the draft reads."""
    cells = np.empty((len(prepared.features), len(prepared.table.weight[rows])))

    def fill(column: int) -> None:
        cells[column] = prepared.dataset.columns[prepared.features[column]][rows]

    map_threads(fill, np.flatnonzero(np.bincount(draft.column + 1)[1:]).tolist(), threads)
    return cells


def _router(prepared: Prepared, cells: Array, row_bits: int) -> routing.Router:
    columns, n_rows = prepared.table.columns, cells.shape[1]
    n_codes = int((columns["missing"] * columns["is_categorical"]).max(initial=0)) + 3
    return routing.Router(
        cells=cells,
        is_categorical=columns["is_categorical"].copy(),
        row_bits=row_bits,
        branch_of_code=np.zeros(n_codes, np.uint32),
        branch=np.empty(n_rows, np.uint32),
        bounds=np.empty(n_codes, np.int64),
        cursor=np.empty(n_codes, np.int64),
        spare=np.empty(n_rows, np.int64),
    )
