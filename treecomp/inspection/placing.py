"""Puts rows of data through a model. Importing this module imports pyarrow and numba."""

import os
from collections.abc import Iterator
from io import IOBase
from typing import Any

from treecomp.inspection.digest import Digest
from treecomp.scoring.predictor import Predictor
from treecomp.support.errors import TreecompError
from treecomp.support.options import whole_number
from treecomp.support.text import counted
from treecomp.tables.binding import Binder
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import read_table, whole
from treecomp.tables.table import Batch
from treecomp.tree import Forest, Ints


def rule_leaves(digest: Digest, data: Any, reading: ReadOptions) -> Ints:
    """The leaf of the digest's tree that each row reaches."""
    return digest.merged.node_of[Predictor(digest.forest).leaves(data, **reading)]


def rereadable(data: Any, reading: ReadOptions) -> tuple[Any, ReadOptions]:
    """Holds on to the rows of a pipe or an iterator, which can be read only once."""
    is_pipe = isinstance(data, str | os.PathLike) and (data == "-" or not os.path.isfile(data))
    if is_pipe or isinstance(data, IOBase | Iterator) or hasattr(data, "read_next_batch"):
        return read_table(data, **reading), {}
    return data, reading


def record_at(forest: Forest, data: Any, row: int | None, reading: ReadOptions) -> dict[str, Any]:
    """One row, counting from 1, as scoring reads it. A table of one row needs no number."""
    binder = Binder(forest)
    with binder.open(data, reading) as table:
        positions = binder.positions(table)
        rows = whole(table, positions)
    if row is None and rows.n_rows != 1:
        raise table.refusal(f"it has {counted(rows.n_rows, 'row')}; pick one with --row N")
    at = 0 if row is None else whole_number("row", row, 1) - 1
    if at >= rows.n_rows:
        raise TreecompError(f"no row {row}; the table has {counted(rows.n_rows, 'row')}")
    columns = binder.read(table, rows, positions)[0]

    def value(index: int, position: int) -> Any:
        feature, cell = forest.features[index], columns[index][at]
        if not feature.is_categorical:
            return float(cell)
        if cell != feature.unseen_code:
            return (*feature.categories, None)[cell]
        alone = Batch(1, lambda each: rows.column(each)[at : at + 1])
        return Binder(forest, [index]).read(table, alone, [position])[1][index].example

    return dict(zip(binder.names, map(value, binder.indices, positions), strict=True))
