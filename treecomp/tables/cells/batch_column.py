"""One column of one batch, with all that is needed to read it and to point at a bad cell."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from treecomp.features import Feature
from treecomp.support.errors import TreecompError
from treecomp.support.text import counted, quoted
from treecomp.tables.cells.containers import (
    Array,
    Container,
    Text,
    as_column,
    as_floats,
    holds_numbers,
)
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.distinct import NestedCells, distinct, looked_up
from treecomp.tables.cells.numerals import decimal_marks, is_numeral, typed_number
from treecomp.tables.table import Batch, Table, numbered_place

_ANY_NUMBERS = Feature("")
_GIVEN = Table((), lambda _: ())


@dataclass(eq=False)
class RawCells:
    name: str
    column: Container
    table: Table
    place: Callable[[int], str] = numbered_place

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:
        try:
            return distinct(self.column)
        except NestedCells:
            fault = f'column "{self.name}" holds lists or other collections, not single values'
            raise self.table.refusal(fault) from None

    @cached_property
    def counts(self) -> Array:
        """How many cells hold each distinct value."""
        values, indices = self.distinct
        return np.bincount(indices, minlength=len(values))

    def spread(self, entries: Array) -> Array:
        """An entry for each cell, from one for each distinct value."""
        return looked_up(entries, self.distinct[1])

    def refusal(self, is_bad: Array, fault: str) -> TreecompError:
        """Points at the first cell with a bad distinct value, which takes the place of `{}`."""
        values, indices = self.distinct
        row = int(self.spread(is_bad).argmax())
        shown = fault.replace("{}", quoted(values[indices[row]]), 1)
        return self.table.refusal(f'column "{self.name}" {shown}', self.place(row))

    def quick_numbers(self, *, zero_padded: bool) -> Array | None:
        """The numbers, if they can be had with no look at the distinct values."""
        if holds_numbers(self.column):
            return as_floats(self.column)
        if isinstance(self.column, Text):
            return plain_numbers(self.column, self.table.decimal or ".", zero_padded=zero_padded)
        return None

    @cached_property
    def distinct_numbers(self) -> tuple[Array, Array]:
        """The number that each distinct value stands for, and which values are words instead."""
        numbers = list(map(self._number, self.distinct[0]))
        is_word = np.array([number is None for number in numbers], np.bool_)
        return np.array(numbers, np.float64), is_word & (is_word.any() and self.counts > 0)

    @cached_property
    def mark(self) -> str:
        return self.table.decimal or self._own_mark or "."

    @cached_property
    def _own_mark(self) -> str | None:
        words = [value for value in self.distinct[0] if isinstance(value, str)]
        if not self.table.file or not any("," in word and is_numeral(word) for word in words):
            return "."
        marks = decimal_marks(words)
        return "." if "." in marks else "," if marks else None

    def _number(self, value: Any) -> float | None:
        if isinstance(value, str) and self.table.file:
            return typed_number(value, self.mark)
        try:
            return math.nan if value is None else _ANY_NUMBERS.number(value)
        except TreecompError:
            return None

    def numbers(self, advice: str = "") -> Array:
        """Reads a column that must hold numbers."""
        quick = self.quick_numbers(zero_padded=True)
        if quick is not None:
            return quick
        numbers, is_word = self.distinct_numbers
        if is_word.any():
            raise self.refusal(is_word, f"holds numbers, but this cell is {{}}{advice}")
        if not (self.table.decimal or self._own_mark):
            doubtful = ["," in str(value) and is_numeral(str(value)) for value in self.distinct[0]]
            raise self.refusal(
                np.array(doubtful),
                "holds {}, whose comma may mark decimals or thousands; "
                "name the decimal mark with --decimal",
            )
        return self.spread(numbers)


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
    return RawCells(name if isinstance(name, str) and name else role, column, _GIVEN)


def table_cells(table: Table, rows: Batch, position: int) -> RawCells:
    return RawCells(table.names[position], as_column(rows.column(position)), table, rows.place)
