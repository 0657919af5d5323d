"""Reads the target, the weights and what validation goes by, and finds the rows to keep."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.features import Category
from treecomp.support.text import counted
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array, as_floats, holds_numbers
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.categories import find_categories
from treecomp.tables.infer.kinds import read_ordered
from treecomp.tables.infer.notations import declared_numbers
from treecomp.tables.infer.typed_column import Note
from treecomp.tables.table import MAX_CLASSES

_MOST_FRACTIONS = 20  # grades and ratings are classes; more distinct values are a measurement


@dataclass(frozen=True)
class Labels:
    classes: tuple[Category, ...] | None
    values: Array  # class indices or numbers; meaningless where a row has no label
    is_present: Array
    notes: tuple[Note, ...] = ()


def class_labels(cells: RawCells, *, exact: bool = False, may_be_measured: bool = False) -> Labels:
    if len(cells.distinct[0]) > 4 * MAX_CLASSES:  # too many to be spellings
        _check_count(cells, np.count_nonzero(cells.counts), 4 * MAX_CLASSES)
    # Labels that a program passes come back as it gave them.
    found = find_categories(cells, exact=exact or not cells.table.file, are_labels=True)
    classes, codes = found.feature.categories, found.values
    if not may_be_measured and _look_measured(classes, len(codes)):
        raise cells.table.refusal(
            f'the target "{cells.name}" has {len(classes):,} distinct numbers, with fractions; '
            'to predict a number, set task="regress" (--task regress)'
        )
    _check_count(cells, len(classes), MAX_CLASSES)
    return Labels(classes, codes.astype(np.int32), codes != len(classes), found.notes)


def _look_measured(classes: tuple[Category, ...], n_rows: int) -> bool:
    is_many = len(classes) > _MOST_FRACTIONS or (len(classes) >= 10 and 2 * len(classes) > n_rows)
    return is_many and any(isinstance(each, float) and each % 1 != 0 for each in classes)


def _check_count(cells: RawCells, count: Any, most: int) -> None:
    if count > most:
        raise cells.table.refusal(
            f'the target "{cells.name}" has {count:,} distinct values, and the limit is '
            f'{MAX_CLASSES:,} classes; to predict a number, set task="regress" (--task regress)'
        )


def number_labels(cells: RawCells) -> Labels:
    typed = declared_numbers(cells, "; a regression target must be a number")
    numbers = typed.values.astype(np.float64)
    _refuse_rows(cells, numbers, np.isinf(numbers), "a regression target must be finite")
    return Labels(None, numbers, ~np.isnan(numbers), typed.notes)


def read_weights(cells: RawCells) -> Array:
    weights = declared_numbers(cells).values.astype(np.float64)
    is_usable = np.isfinite(weights) & (weights >= 0)
    _refuse_rows(cells, weights, ~is_usable, "a weight must be a finite number, from 0 up")
    if not weights.any():
        raise cells.table.refusal("every weight is zero")
    return weights


def _groups(cells: RawCells, exact: bool) -> Array:
    """A code from 0 for each row's group."""
    if isinstance(cells.column, np.ndarray) and holds_numbers(cells.column):
        is_missing = np.isnan(as_floats(cells.column))
        codes = np.unique(cells.column, return_inverse=True)[1]
    else:
        found = find_categories(cells, exact=exact, are_labels=True)
        codes, is_missing = found.values, found.values == found.feature.missing_code
    _refuse_rows(cells, None, is_missing, "every row needs a group")
    return codes.astype(np.intp)


def with_holdouts(
    dataset: Dataset,
    cells_of: Callable[[str, Any], RawCells],
    is_kept: Array,
    options: Mapping[str, Any],
) -> Dataset:
    """Adds the groups and the order that validation goes by, where the options have them."""
    if (group := options.get("group")) is not None:
        cells = cells_of("group", group).kept(is_kept)
        dataset = replace(dataset, groups=_groups(cells, options.get("exact", False)))
    if (order := options.get("order_by")) is not None:
        cells = cells_of("order_by", order).kept(is_kept)
        numbers = read_ordered(cells, options.get("date_order")).values
        _refuse_rows(cells, None, np.isnan(numbers), "every row needs its place in the order")
        dataset = replace(dataset, order=numbers)
    return dataset


def _refuse_rows(cells: RawCells, numbers: Array | None, is_bad: Array, rule: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        number = np.nan if numbers is None else numbers[row]
        shown = "is missing" if np.isnan(number) else f"holds {number:g}"
        raise cells.table.refusal(f'column "{cells.name}" {shown}, but {rule}', cells.place(row))


def check_labelled(cells: RawCells, labels: Labels) -> list[str]:
    """Refuses a table with no labels at all, and gives the note on rows that have none."""
    if not len(labels.values):
        raise cells.table.refusal("the table is empty: it has no rows")
    n_unlabelled = len(labels.values) - int(np.count_nonzero(labels.is_present))
    if n_unlabelled == len(labels.values):
        raise cells.table.refusal(f'no row has a label: the target "{cells.name}" is all missing')
    if not n_unlabelled:
        return []
    first = cells.place(int(labels.is_present.argmin()))
    where = first if n_unlabelled == 1 else f"the first is {first}"
    return [f"Left out {counted(n_unlabelled, 'row')} with no label ({where})."]
