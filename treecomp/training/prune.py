"""The ways to cut a draft tree back, and to measure it on held-out rows."""

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.training.kernels import routing, trimming
from treecomp.training.kernels.records import Array, Draft
from treecomp.training.prepare import Prepared

_VALUES_PER_CALL = 1 << 19  # keeps the table of nodes × prices small


def _trimmed(draft: Draft, is_leaf: Array) -> Draft:
    return draft._replace(column=np.where(is_leaf, np.int32(-1), draft.column))


def at_price(draft: Draft, size: Array, price: float) -> Draft:
    """Keeps only the splits that save more loss than the price of the leaf size that they add."""
    is_leaf = np.empty(len(size), np.bool_)
    best = np.empty((len(size), 3, 1))
    trimming.trim_by_price(draft, size, size, np.array([price], np.float64), best, is_leaf)
    return _trimmed(draft, is_leaf)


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


def within_budget(draft: Draft, max_leaves: int | None) -> Draft:
    """The subtree of least loss among those with at most `max_leaves` leaves."""
    if max_leaves is None:
        return draft
    draft = _trimmed(draft, draft.n_children > max_leaves)
    own, onward = np.ones((2, len(draft.loss)), np.int64)
    trimming.count_leaves(draft, own, onward)
    if own[0] <= max_leaves:
        return draft
    starts = np.cumsum(np.minimum(np.concatenate(([0], own, onward)), max_leaves))
    own_start, onward_start = starts[: len(own) + 1], starts[len(own) :]
    allowance, is_leaf = np.zeros(len(draft.loss), np.int64), np.empty(len(draft.loss), np.bool_)
    least = np.empty(onward_start[-1])
    trimming.trim_to_budget(draft, own_start, onward_start, least, allowance, is_leaf)
    return _trimmed(draft, is_leaf)


def held_out_losses(prepared: Prepared, draft: Draft, rows: Array) -> Array:
    """What each node would lose on these rows as a leaf, in the units of `Draft.loss`."""
    table, n_nodes = prepared.table, len(draft.column)
    truth = (prepared.dataset.labels if table.n_classes else table.target)[rows].astype(np.float64)
    router = new_router(prepared, cells_read(prepared, draft, rows, 1), len(rows).bit_length())
    start, stop = np.zeros((2, n_nodes), np.int32)
    places, losses = np.arange(len(rows)), np.empty(n_nodes)
    routing.held_out_losses(
        draft, router, places, truth, table.weight[rows], not table.n_classes, start, stop, losses
    )
    return losses


def cells_read(prepared: Prepared, draft: Draft, rows: Array | slice, threads: int) -> Array:
    """[column, row] numbers and codes, filled for the columns that the draft reads."""
    cells = np.empty((len(prepared.features), len(prepared.table.weight[rows])))

    def fill(column: int) -> None:
        cells[column] = prepared.dataset.columns[prepared.features[column]][rows]

    map_threads(fill, np.flatnonzero(np.bincount(draft.column + 1)[1:]).tolist(), threads)
    return cells


def new_router(prepared: Prepared, cells: Array, row_bits: int) -> routing.DraftRouter:
    columns, n_rows = prepared.table.columns, cells.shape[1]
    n_codes = int((columns["missing"] * columns["is_categorical"]).max(initial=0)) + 3
    return routing.DraftRouter(
        cells=cells,
        is_categorical=columns["is_categorical"].copy(),
        row_bits=row_bits,
        branch_of_code=np.zeros(n_codes, np.uint32),
        branch=np.empty(n_rows, np.uint32),
        bounds=np.empty(n_codes, np.int64),
        cursor=np.empty(n_codes, np.int64),
        spare=np.empty(n_rows, np.int64),
    )
