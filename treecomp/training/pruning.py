"""The ways to cut a draft tree back, and to measure it on held-out rows."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from treecomp.building import starts_of
from treecomp.training.kernels import raising, routing, trimming
from treecomp.training.kernels.layout import Array, Draft
from treecomp.training.preparing import Prepared

_ROWS_PER_CALL = 2_000_000  # between chances to notice Ctrl-C
_VALUES_PER_CALL = 1 << 19  # keeps the table of nodes × prices small


def trimmed(draft: Draft, is_leaf: Array) -> Draft:
    return draft._replace(column=np.where(is_leaf, np.int32(-1), draft.column))


def at_price(draft: Draft, cost: Array, price: float) -> Draft:
    """Keeps only the splits that save more cost than the price of the leaves that they add."""
    is_leaf = np.empty(len(cost), np.bool_)
    best = np.empty((len(cost), 3, 1))
    trimming.trim_by_price(draft, cost, cost, np.array([price], np.float64), best, is_leaf)
    return trimmed(draft, is_leaf)


def price_path(draft: Draft, cost: Array, held: Array, prices: Array) -> Array:
    """[0]: the `held` loss of the tree at each price; [1]: its leaves."""
    step = max(4, _VALUES_PER_CALL // len(cost))
    is_leaf, path = np.empty(len(cost), np.bool_), []
    for first in range(0, len(prices), step):
        some = prices[first : first + step]
        best = np.empty((len(cost), 3, len(some)))
        trimming.trim_by_price(draft, cost, held, some, best, is_leaf)
        path.append(best[0, 1:].copy())
    return np.hstack(path)


def within_budget(draft: Draft, cost: Array, max_leaves: int) -> Draft:
    """The subtree of least cost among those with at most `max_leaves` leaves."""
    own, onward = np.ones((2, len(cost)), np.int64)
    trimming.count_leaves(draft, own, onward)
    if own[0] <= max_leaves:
        return draft
    own_start = starts_of(np.minimum(own, max_leaves))
    onward_start = starts_of(np.minimum(onward, max_leaves), first=own_start[-1])
    allowance, is_leaf = np.zeros(len(cost), np.int64), np.empty(len(cost), np.bool_)
    least = np.empty(onward_start[-1])
    trimming.trim_to_budget(draft, cost, own_start, onward_start, least, allowance, is_leaf)
    return trimmed(draft, is_leaf)


def by_errors(prepared: Prepared, draft: Draft, confidence: float) -> Draft:
    """C4.5's pruning. Splits that correct no training row go first."""
    table, n_nodes = prepared.table, len(draft.column)
    draft = at_price(draft, draft.loss, table.unit * 1e-3 / n_nodes)
    router = _router(prepared, prepared.cells(slice(None)), table.row_bits)
    z = NormalDist().inv_cdf(1 - confidence)
    totals = np.zeros(table.n_classes, np.int64)
    estimator = raising.Estimator(float(confidence), z, table.unit, table.weight, totals)
    work = raising.Pruning(
        stack=np.zeros(n_nodes + 1, np.int64),
        errors=np.empty(n_nodes),
        leaf_errors=np.empty(n_nodes),
        trial_stack=np.empty(n_nodes + 1, np.int64),
        trial_rows=np.empty_like(draft.rows),
        trial_start=np.empty_like(draft.start),
        trial_stop=np.empty_like(draft.stop),
    )
    height = 1
    while height:
        height = raising.prune_by_errors(draft, router, estimator, work, height, _ROWS_PER_CALL)
    return draft


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows that a tree was not grown on."""

    prepared: Prepared
    cells: Array
    truth: Array
    weight: Array

    @staticmethod
    def of(prepared: Prepared, rows: Array) -> "HeldOut":
        table = prepared.table
        truth = prepared.dataset.labels if table.n_classes else table.target
        weight = table.weight[rows].astype(np.float64)
        return HeldOut(prepared, prepared.cells(rows), truth[rows].astype(np.float64), weight)

    def losses(self, draft: Draft) -> Array:
        """What each node would lose on these rows as a leaf, in the units of `Draft.loss`."""
        n_rows, n_nodes = len(self.truth), len(draft.column)
        router = _router(self.prepared, self.cells, n_rows.bit_length())
        start, stop = np.zeros((2, n_nodes), np.int32)
        losses, is_squared = np.empty(n_nodes), self.prepared.table.n_classes == 0
        rows = np.arange(n_rows)
        routing.held_out_losses(
            draft, router, rows, self.truth, self.weight, is_squared, start, stop, losses
        )
        return losses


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
