"""Puts rows of data through a model. Importing this module imports pyarrow and numba."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from io import IOBase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecomp.inspection.members import as_regressor
from treecomp.inspection.views import View
from treecomp.scoring.lone.walker import Cells
from treecomp.scoring.predictor import Predictor, UnseenTally
from treecomp.support.errors import ReadingWarning, TreecompError, UnseenWarning
from treecomp.support.options import whole_number
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.binding import Binder
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import read_table, whole
from treecomp.tables.table import Batch, Table
from treecomp.tree import Forest

ByFeature = dict[int, NDArray[Any]]  # a column of numbers or codes for each feature that is read


def read_rows(forest: Forest, data: Any, reading: ReadOptions) -> tuple[ByFeature, int]:
    """The cells that a model reads, and the number of rows."""
    binder, tally = Binder(forest), UnseenTally(forest, None)
    table, rows, positions = _opened(binder, data, reading)
    columns, unseen = binder.read(table, rows, positions)
    tally.add(table, unseen)
    if report := tally.report():
        warnings.warn(report, UnseenWarning, stacklevel=5)
    return columns, rows.n_rows


def _opened(binder: Binder, data: Any, reading: ReadOptions) -> tuple[Table, Batch, list[int]]:
    with binder.open(data, reading) as table:
        positions = binder.positions(table)
        rows = whole(table, positions, thread_count(None))
    if table.notes:
        warnings.warn(f"{table.file}: {' '.join(table.notes)}", ReadingWarning, stacklevel=6)
    return table, rows, positions


def labelled_answers(predictor: Predictor, cells: Cells, n_rows: int) -> NDArray[Any]:
    """Each row's number, or its label as the very object that the model has."""
    answers = predictor.answers(cells, n_rows, thread_count(None))
    return np.array(classes, object)[answers] if (classes := predictor.forest.classes) else answers


def rule_numbers(view: View, cells: ByFeature, n_rows: int) -> NDArray[np.intp]:
    """The rule of one tree that each row matches."""
    numbering = as_regressor(view.tree, np.array(view.rule, np.float64))
    alone = replace(view.forest, trees=(numbering,), combine=None, classes=None)
    return Predictor(alone).answers(cells, n_rows, thread_count(None)).astype(np.intp)


def rereadable(data: Any, reading: ReadOptions) -> tuple[Any, ReadOptions]:
    """Holds on to the rows of a pipe or an iterator, which can be read only once."""
    is_pipe = isinstance(data, str | os.PathLike) and (data == "-" or not os.path.isfile(data))
    if is_pipe or isinstance(data, IOBase | Iterator) or hasattr(data, "read_next_batch"):
        return read_table(data, **reading), {}
    return data, reading


def record_at(forest: Forest, data: Any, row: int | None, reading: ReadOptions) -> dict[str, Any]:
    """One row, counting from 1, as scoring reads it. A table of one row needs no number."""
    binder = Binder(forest)
    table, rows, positions = _opened(binder, data, reading)
    if row is None and rows.n_rows != 1:
        raise table.refusal(f"it has {counted(rows.n_rows, 'row')}; pick one with --row N")
    at = 0 if row is None else whole_number("row", row, 1) - 1
    if at >= rows.n_rows:
        raise TreecompError(f"no row {row}; the table has {counted(rows.n_rows, 'row')}")
    columns = binder.read(table, rows, positions)[0]

    def value(index: int, position: int) -> Any:
        feature, cell = forest.features[index], columns[index][at]
        if not feature.is_categorical:
            return feature.written(float(cell)) or float(cell)
        if cell != feature.unseen_code:
            return (*feature.categories, None)[cell]
        alone = Batch(1, lambda each: rows.column(each)[at : at + 1])
        return Binder(forest, [index]).read(table, alone, [position])[1][index].example

    return dict(zip(binder.names, map(value, binder.indices, positions), strict=True))
