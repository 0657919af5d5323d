"""Picks for each row the columns that pushed most towards its answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from treecomp.scoring.writers import Picked, text_column
from treecomp.support.jit import kernel
from treecomp.tables.cells.containers import Array, to_arrow
from treecomp.tree import Forest

_NOISE = 1e-12  # of a row's largest amount: what rounding leaves where the exact amount is 0


def reason_columns(
    forest: Forest,
    contributions: Array,
    answers: Array,
    count: int,
    names: pa.Array,
    typed: Callable[[int], Any],
) -> list[Any]:
    """A name, a value and an amount for each reason. They are null where fewer columns pushed.

    `names` are the features', with a null at the end, and `typed` gives a feature's cells.
    """
    n_rows = len(answers)
    if contributions.ndim == 3:
        contributions = contributions[np.arange(n_rows), :, answers]
        direction = np.ones(n_rows)
    elif forest.classes is None:  # the answer lies above the base, or below it
        direction = np.where(contributions.sum(axis=1) < 0, -1.0, 1.0)
    else:  # the one score is the second class's
        direction = np.where(answers == len(forest.classes) - 1, 1.0, -1.0)
    features, amounts = np.full((count, n_rows), len(names) - 1), np.zeros((count, n_rows))
    _strongest(np.ascontiguousarray(contributions), direction, features, amounts)
    if forest.classes is None:
        amounts *= direction
    values, places = _values(forest, features.ravel(), n_rows, typed)
    columns: list[Any] = []
    for own, place, amount in zip(features, places.reshape(count, n_rows), amounts, strict=True):
        buffers = [to_arrow(amount != 0).buffers()[1], pa.py_buffer(amount)]
        numbers = pa.Array.from_buffers(pa.float64(), n_rows, buffers)
        columns += [Picked(names, own), values.take(to_arrow(place)), numbers]
    return columns


def _values(
    forest: Forest, features: Array, n_rows: int, typed: Callable[[int], Any]
) -> tuple[pa.Array, Array]:
    """Only the cells that are reasons as text, and where each lies among them."""
    order = features.astype(np.min_scalar_type(len(forest.features))).argsort(kind="stable")
    counts = np.bincount(features, minlength=len(forest.features) + 1)
    parts, ends = [], counts.cumsum()
    for index in np.flatnonzero(counts[:-1]).tolist():
        rows = to_arrow(order[ends[index] - counts[index] : ends[index]] % n_rows)
        parts.append(text_column(forest.features[index].name, typed(index).take(rows)))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return pa.concat_arrays([*parts, pa.nulls(counts[-1], pa.string())]), places


@kernel
def _strongest(contributions: Array, direction: Array, features: Array, amounts: Array) -> None:
    """Keeps each row's largest pushes in order, by insertion. Of equal ones the first column's."""
    last = len(amounts) - 1
    for row in range(len(contributions)):
        own, largest = contributions[row], 0.0
        for amount in own:
            largest = max(largest, abs(amount))
        for feature in range(len(own)):
            push, rank = own[uint64(feature)] * direction[row], last
            if push > max(amounts[last, row], _NOISE * largest):
                while rank and push > amounts[rank - 1, row]:
                    amounts[rank, row], features[rank, row] = (
                        amounts[rank - 1, row],
                        features[rank - 1, row],
                    )
                    rank -= 1
                amounts[rank, row], features[rank, row] = push, feature
