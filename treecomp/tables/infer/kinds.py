"""The one place that decides a column's kind at training, and whether it would mislead."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from treecomp.features import EXACT_WHOLE, Feature, is_missing
from treecomp.support.dates import Order
from treecomp.support.notation import MISSING_WORDS, lowered, trimmed
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array, Coded, Nullable, as_floats, holds_numbers
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.infer.categories import find_categories
from treecomp.tables.infer.date_forms import holds_dates, is_time_of_day, read_dates
from treecomp.tables.infer.notations import declared_numbers, find_numbers
from treecomp.tables.infer.typed_column import Note, Typed

Declared = Literal["numeric", "categorical"] | None

_ENOUGH_ROWS = 10  # with fewer, all-distinct cells and a run of numbers are no sign of anything
_NEARLY_ALL = 0.9
_MOST_SLOTS = 24  # so many times of day are as good as names
_GLANCE = 32  # the first cells of most columns of numbers settle every question about them


def read_feature(
    cells: RawCells, declared: Declared, options: ColumnOptions, screen: bool, n_rows_read: int
) -> Typed:
    """The typed column. With `screen`, one that would mislead is left out."""
    exact, date_order = options.get("exact", False), options.get("date_order")
    if declared == "numeric":
        return read_ordered(cells, date_order)
    if screen and holds_dates(cells):
        return _left_out(cells.name, "it holds dates")
    typed = None if declared or isinstance(cells.column, Coded) else _as_numbers(cells, exact)
    reasons: tuple[Note, ...] = ()
    if not isinstance(typed, Typed):
        reasons, typed = typed or (), find_categories(cells, exact=exact, date_order=date_order)
    if screen and (fault := _why_misleading(typed, n_rows_read)):
        return _left_out(cells.name, fault, reasons)
    return replace(typed, notes=reasons + typed.notes) if reasons else typed


def _left_out(name: str, fault: str, reasons: tuple[Note, ...] = ()) -> Typed:
    notes = *reasons, ("Left out ", f": {fault}.")
    return Typed(Feature(name, "ignored"), np.empty(0), notes)


def _as_numbers(cells: RawCells, exact: bool) -> Typed | tuple[Note, ...]:
    found = () if cells.are_words else find_numbers(cells)
    if isinstance(found, Typed):
        return _flags(cells, found) or found
    return declared_numbers(cells) if not found and not exact and _says_nothing(cells) else found


def read_ordered(cells: RawCells, date_order: Order | None) -> Typed:
    """Reads a column that must hold numbers, dates or times."""
    is_plain = holds_numbers(cells.column) or cells.plain(".") is not None
    return (None if is_plain else read_dates(cells, date_order)) or declared_numbers(cells)


def _says_nothing(cells: RawCells) -> bool:
    """Whether there are only missing cells, and at most one word for them."""
    words = set()
    for value in cells.values:
        words.add("" if is_missing(value) else lowered(trimmed(str(value))))
        if not words.issubset(MISSING_WORDS) or len(words - {"", "?"}) > 1:
            return False
    return True


def plain_measures(column: Any) -> Array | None:
    """The numbers, if their first few already rule out a flag, a constant and a counter."""
    if type(column) is not np.ndarray or column.ndim != 1 or column.dtype.kind not in "fiu":
        return None
    glance = column[:8].tolist()
    seen = {cell for cell in glance if cell == cell}
    if len(seen) <= 2 or (len(seen) == len(glance) and not glance[0] % 1 > 0):
        return None
    numbers = as_floats(column)
    is_exact = column.dtype.kind == "f" or max(numbers.max(), -numbers.min()) < EXACT_WHOLE
    return numbers if is_exact else None


def _flags(cells: RawCells, typed: Typed) -> Typed | None:
    """The categories of a column of only 0 and 1."""
    numbers = typed.values
    if any(cell not in (0, 1) and cell == cell for cell in numbers[:_GLANCE].tolist()):
        return None
    numbers = np.ascontiguousarray(numbers)
    is_one = numbers == 1
    n_ones, n_zeros = np.count_nonzero(is_one), np.count_nonzero(numbers == 0)
    is_nan = np.isnan(numbers) if n_ones + n_zeros < len(numbers) else None
    n_missing = 0 if is_nan is None else np.count_nonzero(is_nan)
    if n_ones + n_zeros + n_missing < len(numbers) or n_missing == len(numbers):
        return None
    kind = bool if _holds_booleans(cells) else int
    values = tuple(kind(flag) for flag, count in enumerate((n_zeros, n_ones)) if count)
    codes = is_one.view(np.uint8) if len(values) == 2 else np.zeros(len(numbers), np.uint8)
    if is_nan is not None:
        codes[is_nan] = len(values)
    return Typed(replace(typed.feature, kind="categorical", categories=values), codes, typed.notes)


def _holds_booleans(cells: RawCells) -> bool:
    column: Any = cells.column.values if isinstance(cells.column, Nullable) else cells.column
    if holds_numbers(column):
        return bool(column.dtype == np.bool_)
    return isinstance(column, np.ndarray) and any(
        isinstance(value, bool | np.bool_) for value in cells.distinct[0]
    )


def _why_misleading(typed: Typed, n_rows_read: int) -> str | None:
    """Why a column is better left out, if it is."""
    values, n_categories = typed.values, len(typed.feature.categories)
    if not typed.feature.is_categorical:
        return _why_numbers_mislead(values, n_rows_read)
    if not n_categories:
        return "it is empty"
    if n_categories == 1 and not values.any():
        return "it is constant"
    if n_categories > _MOST_SLOTS and all(map(is_time_of_day, typed.feature.categories)):
        return "it holds times of day"
    last = typed.feature.categories[-1]
    are_names = isinstance(last, str) or last >= EXACT_WHOLE
    if are_names and n_categories >= _NEARLY_ALL * _ENOUGH_ROWS:
        n_present = np.count_nonzero(values != n_categories)
        if n_present >= _ENOUGH_ROWS and n_categories >= _NEARLY_ALL * n_present:
            return "nearly every row has its own value"
    return None


def _why_numbers_mislead(numbers: Array, n_rows_read: int) -> str | None:
    glance = numbers[:_GLANCE].tolist()
    seen = {cell for cell in glance if cell == cell}
    if not seen and np.isnan(numbers).all():
        return "it is empty"
    if len(seen) == 1 and (numbers == glance[0]).all():
        return "it is constant"
    if _ENOUGH_ROWS <= len(seen) == len(glance) and all(cell.is_integer() for cell in seen):
        # In any order, so that shuffling the rows does not change the tree.
        span = float(numbers.max()) - float(numbers.min()) + 1
        if span in (len(numbers), n_rows_read):
            steps = np.diff(np.sort(numbers))
            if np.all(steps >= 1) and np.all(steps % 1 == 0):
                return "it counts the rows"
    return None
