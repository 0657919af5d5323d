"""The ways to cut a draft tree back, and to send rows down it."""

import numpy as np

from treecomp.support.threads import map_threads
from treecomp.training.kernels import routing, tallying, trimming
from treecomp.training.kernels.records import Array, Draft, new_parting
from treecomp.training.prepare import Prepared


def trimmed(draft: Draft, is_leaf: Array) -> Draft:
    return draft._replace(column=np.where(is_leaf, np.int32(-1), draft.column))


def lasting(draft: Draft, loss: Array, size: Array, prices: Array) -> Array:
    """At how many of the rising prices each node is still a split."""
    counts = np.empty(len(loss), np.int64)
    trimming.count_lasting(draft, loss, size, prices, np.empty((len(loss), trimming.LANES)), counts)
    return counts


def leaves_at(draft: Draft, loss: Array, price: float) -> Array:
    """Whether a node is no split, once splits must save `price` for each leaf that they add."""
    is_leaf: Array = lasting(draft, loss, np.ones(len(loss)), np.full(trimming.LANES, price)) == 0
    return is_leaf


def owners(draft: Draft, is_leaf: Array) -> Array:
    """For each node, the highest on its path that `is_leaf` marks, or else itself."""
    found = np.arange(len(is_leaf))
    trimming.find_owners(draft, is_leaf, found)
    return found


def within_budget(draft: Draft, loss: Array, max_leaves: int) -> Draft:
    """The subtree of least loss among those with at most `max_leaves` leaves."""
    draft = trimmed(draft, draft.n_children > max_leaves)
    own, onward = np.ones((2, len(loss)), np.int64)
    trimming.count_leaves(draft, own, onward)
    if own[0] <= max_leaves:
        return draft
    starts = np.cumsum(np.minimum(np.concatenate(([0], own, onward)), max_leaves))
    own_start, onward_start = starts[: len(own) + 1], starts[len(own) :]
    allowance, is_leaf = np.zeros(len(loss), np.int64), np.empty(len(loss), np.bool_)
    least = np.empty(onward_start[-1])
    trimming.trim_to_budget(draft, loss, own_start, onward_start, least, allowance, is_leaf)
    return trimmed(draft, is_leaf)


def errors_then_bits(errors: Array, bits: Array) -> Array:
    """A loss in which all the bits together count for less than one row's error."""
    loss: Array = errors + bits / (2 * bits[0] + 2)
    return loss


def tally(
    prepared: Prepared, draft: Draft, unit: float, held: routing.Routed | None = None
) -> tallying.Tally:
    """Counts by node and class, in rows that weigh `unit`."""
    n_classes, n_nodes = prepared.rows.n_classes, len(draft.column)
    held = held or routed(prepared, draft, np.zeros(0, np.intp))
    rows = draft.stop - draft.start + held.stop - held.start
    size = int(np.minimum(rows, n_classes).sum())
    found = tallying.Tally(
        np.empty(n_nodes + 1, np.int64),
        np.empty(n_nodes),
        np.empty(size, np.int32),
        np.empty(size, np.int64),
        *np.empty((2, size)),
    )
    tallying.fill_tally(draft, prepared.rows, unit, held, np.full(n_classes, -1), found)
    return found


def routed(prepared: Prepared, draft: Draft, rows: Array) -> routing.Routed:
    truth = (prepared.dataset.labels if prepared.rows.n_classes else prepared.rows.target)[rows]
    weight, (start, stop) = prepared.rows.weight[rows], np.zeros((2, len(draft.column)), np.int32)
    held = routing.Routed(np.arange(len(rows)), start, stop, truth.astype(np.float64), weight)
    if len(rows):
        router = new_router(prepared, cells_read(prepared, draft, rows, 1))
        routing.route_all(draft, router, held.places, start, stop)
    return held


def leaf_of_each(draft: Draft, held: routing.Routed) -> Array:
    """The leaf that each row reaches, where the draft has been trimmed since they were routed."""
    ends, leaves = (draft.n_children == 0).nonzero()[0], np.empty_like(held.places)
    ends = ends[held.start[ends].argsort()]
    leaves[held.places] = ends.repeat((held.stop - held.start)[ends])
    return owners(draft, draft.column < 0)[leaves]


def cells_read(prepared: Prepared, draft: Draft, rows: Array | slice, threads: int) -> Array:
    """[column, row] numbers and codes, filled for the columns that the draft reads."""
    cells = np.empty((len(prepared.features), len(prepared.rows.weight[rows])))

    def fill(column: int) -> None:
        cells[column] = prepared.dataset.columns[features[column]][rows]

    features = prepared.features.tolist()
    map_threads(fill, np.bincount(draft.column + 1)[1:].nonzero()[0].tolist(), threads)
    return cells


def new_router(prepared: Prepared, cells: Array) -> routing.DraftRouter:
    is_categorical = prepared.table.columns["is_categorical"].copy()
    n_codes = int(prepared.table.columns["missing"].max(initial=0, where=is_categorical)) + 3
    parting = new_parting(cells.shape[1], n_codes)
    return routing.DraftRouter(cells, is_categorical, prepared.rows.mask, parting)
