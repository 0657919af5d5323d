"""Reads the target and the weights, and finds the rows that have both."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from treecomp.features import Category
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array, as_column
from treecomp.tables.infer.categories import find_categories
from treecomp.tables.table import MAX_CLASSES, Batch, Table, numbered_place

_MOST_FRACTIONS = 20  # grades and ratings are classes; more distinct values are a measurement
_GIVEN = Table((), lambda _: ())


@dataclass(frozen=True)
class Labels:
    classes: tuple[Category, ...] | None
    values: Array  # class indices or numbers; meaningless where a row has no label
    is_present: Array
    notes: tuple[str, ...] = ()


def is_name(argument: Any) -> bool:
    """Whether `target` or `weights` names a column, rather than being the values."""
    return isinstance(argument, str | Integral | os.PathLike)


def given_cells(values: Any, role: str, n_rows: int | None = None) -> RawCells:
    """Labels or weights that come apart from the table."""
    column = as_column(values)
    if n_rows is not None and len(column) != n_rows:
        raise TreecompError(
            f"the {role} has {counted(len(column), 'value')}, "
            f"but the table has {counted(n_rows, 'row')}"
        )
    name = getattr(values, "name", None)
    return RawCells(
        name if isinstance(name, str) and name else role, column, _GIVEN, numbered_place
    )


def table_cells(table: Table, rows: Batch, position: int) -> RawCells:
    return RawCells(table.names[position], as_column(rows.column(position)), table, rows.place)


def class_labels(cells: RawCells, *, may_be_measured: bool = False) -> Labels:
    if len(cells.distinct[0]) > 4 * MAX_CLASSES and cells.all_occur:  # too many to be spellings
        raise _too_many_classes(cells, len(cells.distinct[0]))
    found = find_categories(cells, are_labels=True)
    classes = found.values
    if not may_be_measured and _look_measured(classes, len(found.codes)):
        raise cells.table.refusal(
            f'the target "{cells.name}" has {len(classes):,} distinct numbers, with fractions; '
            'to predict a number, set task="regress" (--task regress)'
        )
    if len(classes) > MAX_CLASSES:
        raise _too_many_classes(cells, len(classes))
    return Labels(classes, found.codes.astype(np.int32), found.codes != len(classes), found.notes)


def _look_measured(classes: tuple[Category, ...], n_rows: int) -> bool:
    is_many = len(classes) > _MOST_FRACTIONS or (len(classes) >= 10 and 2 * len(classes) > n_rows)
    return is_many and any(isinstance(each, float) and each % 1 != 0 for each in classes)


def _too_many_classes(cells: RawCells, count: int) -> TreecompError:
    return cells.table.refusal(
        f'the target "{cells.name}" has {count:,} distinct values, and the limit is '
        f'{MAX_CLASSES:,} classes; to predict a number, set task="regress" (--task regress)'
    )


def number_labels(cells: RawCells) -> Labels:
    numbers = cells.numbers("; a regression target must be a number").astype(np.float64)
    _refuse_rows(cells, np.isinf(numbers), "a regression target must be finite")
    return Labels(None, numbers, ~np.isnan(numbers))


def read_weights(cells: RawCells) -> Array:
    weights = cells.numbers().astype(np.float64)
    is_usable = np.isfinite(weights) & (weights >= 0)
    _refuse_rows(cells, ~is_usable, "a weight must be a finite number, from 0 up")
    return weights


def _refuse_rows(cells: RawCells, is_bad: Array, rule: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        number = cells.numbers()[row]
        shown = "is missing" if np.isnan(number) else f"holds {number:g}"
        raise cells.table.refusal(f'column "{cells.name}" {shown}, but {rule}', cells.place(row))


def check_labelled(cells: RawCells, labels: Labels) -> list[str]:
    """Refuses a table with no labels at all, and gives the note on rows that have none."""
    n_unlabelled = len(labels.values) - int(np.count_nonzero(labels.is_present))
    if n_unlabelled == len(labels.values):
        raise cells.table.refusal(f'no row has a label: the target "{cells.name}" is all missing')
    if not n_unlabelled:
        return []
    first = cells.place(int(labels.is_present.argmin()))
    where = first if n_unlabelled == 1 else f"the first is {first}"
    return [f"Left out {counted(n_unlabelled, 'row')} with no label ({where})."]


def check_has_rows(table: Table, rows: Batch) -> None:
    if not rows.n_rows:
        raise table.refusal("the table is empty: it has no rows")
