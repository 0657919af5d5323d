"""A model's input columns, and how a raw value is read in each kind of column."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any, Literal

import numpy as np

from treecomp.support.errors import TreecompError

Category = str | int | float | bool
Kind = Literal["numeric", "categorical", "ignored"]

# What people type in a column of numbers that has none to give; compared in upper case.
MISSING_NUMBER_WORDS = ("", "?", "NA", "N/A")
FLAG_WORDS = {"false": 0, "true": 1}


def is_missing(value: Any) -> bool:
    """True for None, NaN, `pd.NA` and the empty string."""
    if isinstance(value, str):
        return not value
    try:
        return value is None or bool(value != value)
    except TypeError:  # pd.NA has no truth value
        return True


def spelled_number(text: str) -> int | float | None:
    """The number that a category's text spells, if any. Whole numbers stay exact."""
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            pass
    return FLAG_WORDS.get(text.strip().lower())


@dataclass(frozen=True)
class Feature:
    """One input column.

    A categorical value is known by its code: its place in `categories`, else `missing_code` or
    `unseen_code`. The categories are all text, or all numbers and booleans. An ignored column
    only holds its place, for data that is bound by position.
    """

    name: str
    kind: Kind = "numeric"
    categories: tuple[Category, ...] = ()
    # Numbers from the first to the second of these, inclusive, stand for a missing value.
    missing_range: tuple[float, float] | None = None
    # With a missing range only: the number, outside it, that a cell with no value is read as.
    fill: float | None = None

    @property
    def is_categorical(self) -> bool:
        return self.kind == "categorical"

    @property
    def is_numbered(self) -> bool:
        """Whether the categories are numbers, so that 1, 1.0, True and "1" are the same one."""
        return bool(self.categories) and not isinstance(self.categories[0], str)

    @property
    def missing_code(self) -> int:
        return len(self.categories)

    @property
    def unseen_code(self) -> int:
        return len(self.categories) + 1

    @cached_property
    def codes(self) -> dict[Category, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def number_codes(self) -> dict[int | float, int]:
        """The code of each number or boolean that names a category.

        A text category answers to the number that it spells, because a frame often holds 3 or
        True where the training file said "3" or "TRUE". The shortest spelling wins.
        """
        found: dict[int | float, int] = {}
        for category in sorted(self.categories, key=lambda each: len(str(each))):
            number = spelled_number(category) if isinstance(category, str) else category
            if number is not None and number == number:
                found.setdefault(number, self.codes[category])
        return found

    def code(self, value: Any) -> int:
        """Reads a raw value of a categorical column."""
        if is_missing(value):
            return self.missing_code
        if isinstance(value, str):
            if not self.is_numbered:
                return self.codes.get(value, self.unseen_code)
            value = spelled_number(value)
        elif not isinstance(value, Number | np.bool_):  # a date, say, which trains as its text
            return self.codes.get(str(value), self.unseen_code)
        return self.number_codes.get(value, self.unseen_code)

    def number(self, value: Any) -> float:
        """Reads a raw value of a numeric column. NaN means missing."""
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            if not is_missing(value) and str(value).strip().upper() not in MISSING_NUMBER_WORDS:
                message = f'column "{self.name}" holds numbers, but got {value!r}'
                raise TreecompError(message) from None
            number = math.nan
        if self.fill is not None and math.isnan(number):
            return self.fill
        if self.missing_range and self.missing_range[0] <= number <= self.missing_range[1]:
            return math.nan
        return number
