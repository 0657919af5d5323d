"""Reads the target and the weights, and finds the rows that have both."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treecomp.features import Category
from treecomp.support.text import counted
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array
from treecomp.tables.infer.categories import find_categories
from treecomp.tables.table import MAX_CLASSES

_MOST_FRACTIONS = 20  # grades and ratings are classes; more distinct values are a measurement


@dataclass(frozen=True)
class Labels:
    classes: tuple[Category, ...] | None
    values: Array  # class indices or numbers; meaningless where a row has no label
    is_present: Array
    notes: tuple[str, ...] = ()


def class_labels(cells: RawCells, *, may_be_measured: bool = False) -> Labels:
    if len(cells.distinct[0]) > 4 * MAX_CLASSES:  # too many to be spellings
        _check_count(cells, np.count_nonzero(cells.counts), 4 * MAX_CLASSES)
    found = find_categories(cells, are_labels=True)
    classes = found.values
    if not may_be_measured and _look_measured(classes, len(found.codes)):
        raise cells.table.refusal(
            f'the target "{cells.name}" has {len(classes):,} distinct numbers, with fractions; '
            'to predict a number, set task="regress" (--task regress)'
        )
    _check_count(cells, len(classes), MAX_CLASSES)
    return Labels(classes, found.codes.astype(np.int32), found.codes != len(classes), found.notes)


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
