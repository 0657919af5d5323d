"""Decides at training whether a column holds numbers or categories, and if it would mislead."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from treecomp.features import MISSING_NUMBER_WORDS, Feature, is_missing
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array, Coded, Nullable, holds_numbers
from treecomp.tables.cells.numerals import is_numeral, is_zero_padded
from treecomp.tables.infer.categories import Categories, find_categories

Declared = Literal["numeric", "categorical"] | None

_ENOUGH_ROWS = 10  # with fewer, all-distinct cells and a run of numbers are no sign of anything
_NEARLY_ALL = 0.9
_GLANCE = 32  # the first cells of most columns of numbers settle every question about them
_ADVICE = "; correct the cell, or name the column in --categorical or --ignore"

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}|\d{{4}}年\d\d?月\d\d?日)"
    r"(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
# A number with a currency, a unit, or an accountant's minus.
_AMOUNT = re.compile(r"(-?[$€£¥₹(]? ?)(-?\d[\d., ]{0,30}?)( ?[^\d\s.,][^\d]{0,11})?")


@dataclass(frozen=True)
class Typed:
    feature: Feature
    values: Array  # numbers or codes
    notes: tuple[str, ...] = ()


def read_feature(cells: RawCells, declared: Declared, drop_dates: bool) -> Typed | str:
    """The typed column, or else why it is left out."""
    if declared == "numeric":
        return Typed(Feature(cells.name), cells.numbers())
    numbers = None if declared else cells.quick_numbers(zero_padded=False)
    if numbers is None:
        if drop_dates and _holds_dates(cells):
            return "it holds dates"
        if declared or isinstance(cells.column, Coded):
            return _categorical(cells, find_categories(cells))
        is_numeric, notes = _spells_numbers(cells)
        if not is_numeric:
            return _categorical(cells, find_categories(cells), notes)
        numbers = cells.numbers()
    flags = _flags(cells, numbers)
    return _categorical(cells, flags) if flags else Typed(Feature(cells.name), numbers)


def are_plainly_measures(column: Any) -> bool:
    """Whether the first cells already rule out a flag, a constant and a counter."""
    if type(column) is not np.ndarray or column.ndim != 1 or column.dtype.kind not in "fiu":
        return False
    glance = column[:8].tolist()
    seen = {cell for cell in glance if cell == cell}
    return len(seen) > 2 and (len(seen) < len(glance) or glance[0] % 1 > 0)


def _categorical(cells: RawCells, found: Categories, notes: tuple[str, ...] = ()) -> Typed:
    return Typed(Feature(cells.name, "categorical", found.values), found.codes, notes + found.notes)


def _flags(cells: RawCells, numbers: Array) -> Categories | None:
    """The categories of a column of only 0 and 1."""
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
    return Categories(values, codes)


def _holds_booleans(cells: RawCells) -> bool:
    column: Any = cells.column.values if isinstance(cells.column, Nullable) else cells.column
    if holds_numbers(column):
        return bool(column.dtype == np.bool_)
    return isinstance(column, np.ndarray) and any(
        isinstance(value, bool | np.bool_) for value in cells.distinct[0]
    )


def _spells_numbers(cells: RawCells) -> tuple[bool, tuple[str, ...]]:
    """Whether text or objects are all numbers. Refuses numbers that have a few words among them."""
    values = cells.distinct[0]
    sample = values[:: max(1, len(values) // 1000)]
    if all(
        isinstance(value, str) and not any(map(str.isdigit, value.lstrip()[:3])) for value in sample
    ):
        return False, ()
    if any(isinstance(value, str) and is_zero_padded(value) for value in values):
        return False, ()
    _refuse_amounts(cells, sample)
    if len(values) > len(sample) and all(
        isinstance(value, str) and not is_numeral(value) for value in sample
    ):
        return False, ()
    numbers, is_word = cells.distinct_numbers
    is_number = ~np.isnan(numbers)
    if not is_word.any():
        return bool(is_number.any()), ()
    n_words, n_numbers = cells.counts[is_word].sum(), cells.counts[is_number].sum()
    kinds_of_word, kinds_of_number = is_word.sum(), is_number.sum()
    if (
        10 * n_words <= n_numbers
        or (n_words == 1 and kinds_of_number > 1)
        or (kinds_of_word <= 3 and kinds_of_number > _ENOUGH_ROWS)
        or (n_words < n_numbers and np.any(numbers[is_number] % 1 != 0))
    ):
        raise cells.refusal(is_word, f"holds numbers, but this cell is {{}}{_ADVICE}")
    if n_words > n_numbers:
        return False, ()
    mixed = cells.refusal(is_word, "mixes numbers with words such as {}, so it is categorical.")
    return False, (str(mixed),)


def _refuse_amounts(cells: RawCells, sample: list[Any]) -> None:
    """As categories, prices and measures would make a tree that knows only the amounts it saw."""
    words = [value.strip() for value in sample if isinstance(value, str)]
    amounts = [_AMOUNT.fullmatch(word) for word in words if word not in MISSING_NUMBER_WORDS]
    dressed = [amount for amount in amounts if amount and (amount[1] or amount[3])]
    if len(dressed) < 2 or not all(amount and is_numeral(amount[2]) for amount in amounts):
        return
    dresses = {(amount[1].lstrip("-"), amount[3]) for amount in dressed}
    n_cells = len(cells.column)
    if len(dresses) == 1 and (
        len(dressed) > 2 * _ENOUGH_ROWS
        or (len(dressed) > 3 and 2 * len(dressed) > n_cells)
        or any(dress in (("(", ")"), ("", "-")) for dress in dresses)
    ):
        spelled = {amount[0] for amount in dressed}
        raise cells.refusal(
            np.array([str(value).strip() in spelled for value in cells.distinct[0]]),
            "holds numbers with a unit or sign, such as {}; "
            "write plain numbers, or name the column in --categorical or --ignore",
        )


def _holds_dates(cells: RawCells) -> bool:
    if holds_numbers(cells.column):
        return False
    present = (value for value in cells.distinct[0] if not is_missing(value))
    texts = (str(value).strip() for value in present)  # a typed date prints in ISO form
    dates = (_DATE.fullmatch(text) for text in texts if text.upper() not in MISSING_NUMBER_WORDS)
    return bool(next(dates, None)) and all(dates)


def why_misleading(typed: Typed, n_rows_read: int) -> str | None:
    """Why a column is better left out, if it is."""
    values, n_categories = typed.values, len(typed.feature.categories)
    if not typed.feature.is_categorical:
        return _why_numbers_mislead(values, n_rows_read)
    if not n_categories:
        return "it is empty"
    if n_categories == 1 and not values.any():
        return "it is constant"
    if not typed.feature.is_numbered and n_categories >= _NEARLY_ALL * _ENOUGH_ROWS:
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
