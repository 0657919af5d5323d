"""SciPy's sparse matrices, made dense a few rows at a time in the columns that are read."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.tables.table import Batch, Pending, numbered_place

_BATCH_CELLS = 1 << 21
_MOST_HELD_CELLS = 1 << 29


def sparse_batches(
    matrix: Any, absent: float, is_streamed: bool, positions: Sequence[int]
) -> Iterator[Pending]:
    """`absent` is the number that an entry which is not stored stands for."""
    rows, wanted = matrix.tocsr(), sorted(set(positions))
    n_rows, width = rows.shape
    if rows.dtype.kind not in "biuf":
        raise TreecompError(f"the sparse matrix holds {rows.dtype}, and not real numbers")
    if not is_streamed and n_rows * len(wanted) > _MOST_HELD_CELLS:
        raise TreecompError(
            f"this job holds its columns dense, and {n_rows:,} × {len(wanted):,} is over the "
            f"limit of {_MOST_HELD_CELLS:,} cells; select fewer rows or columns"
        )
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if 2 * len(wanted) >= width:  # all the columns make a matrix that is scored as it is
        wanted = list(range(width))
    slots = np.full(width, len(wanted))  # the other columns share a spare one
    slots[wanted] = np.arange(len(wanted))
    dtype = np.float32 if rows.dtype == np.float32 else np.float64

    def batch(first: int, end: int) -> Batch:
        stored = slice(rows.indptr[first], rows.indptr[end])
        dense = np.full((len(wanted) + 1, end - first), absent, dtype)
        row_of = np.repeat(np.arange(end - first), np.diff(rows.indptr[first : end + 1]))
        dense.ravel()[slots[rows.indices[stored]] * (end - first) + row_of] = rows.data[stored]
        return Batch(
            end - first,
            lambda position: dense[slots[position]],
            partial(numbered_place, first=first),
            end / max(n_rows, 1),
            matrix=dense[:-1].T if len(wanted) == width else None,
        )

    size = max(_BATCH_CELLS // max(len(wanted), 32), 512)
    firsts = range(0, n_rows or 1, size)
    return (partial(batch, first, min(first + size, n_rows)) for first in firsts)
