"""One column of one batch, with all that is needed to read it and to point at a bad cell."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from treecomp.support.errors import TreecompError
from treecomp.support.notation import MISSING_WORDS
from treecomp.support.text import counted, quoted
from treecomp.support.threads import Result, map_threads
from treecomp.tables.cells.containers import (
    Array,
    Coded,
    Container,
    Nullable,
    Text,
    as_column,
    filtered,
)
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.distinct import KernelLoad, by_dict, distinct, looked_up
from treecomp.tables.cells.numerals import Numeral, numeral_of, shape
from treecomp.tables.table import Batch, Table, numbered_place

MOST_STRAYS = 1000  # a column with more distinct words is not one of numbers, whatever else it has
MOST_NAMED = 10  # bad columns in one refusal
_CELLS_PER_COLUMN = 50  # Python reads so many numbers in the time that it needs for a column
_DIGIT = re.compile(r"\d")
_NAME_TYPES = (str, int, np.integer, os.PathLike)
_GIVEN = Table((), lambda _: ())


@dataclass(eq=False)
class RawCells:
    name: str
    column: Container
    table: Table
    place: Callable[[int], str] = numbered_place
    table_marks: Callable[[], set[str]] = set  # the decimal marks that the columns beside it show
    _plain: dict[tuple[str, bool], Array | None] = field(init=False, default_factory=dict)

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:
        try:
            return distinct(self.column)
        except UnicodeError:
            fault = "bytes that are not UTF-8 text"
        except TypeError:  # of cells that have no hash
            fault = "lists or other collections, not single values"
        raise self.table.refusal(f'column "{self.name}" holds {fault}')

    @cached_property
    def counts(self) -> Array:
        """How many cells hold each distinct value."""
        values, indices = self.distinct
        return np.bincount(indices, minlength=len(values))

    @cached_property
    def values(self) -> list[Any]:
        """The distinct values, with None for any that is in no cell."""
        values = self.distinct[0]
        if not isinstance(self.column, Coded | Nullable):
            return values
        return [value if n else None for value, n in zip(values, self.counts.tolist(), strict=True)]

    @cached_property
    def words(self) -> list[str]:
        """The text of each distinct value; empty for one that is typed."""
        return [value if isinstance(value, str) else "" for value in self.values]

    def head(self, count: int) -> list[str]:
        """The words among the first cells of a column of text."""
        with suppress(UnicodeError):  # which `distinct` refuses
            if isinstance(self.column, Text):
                return list(filter(None, self.column.chunks[0].slice(0, count).to_pylist()))
        return []

    @cached_property
    def opening(self) -> str:
        """The first cell, if it is text and not missing. It often spares a look at the others."""
        word = "".join(self.head(1)).strip()
        return "" if word.lower() in MISSING_WORDS else word

    @property
    def are_plain(self) -> bool:
        """True for most columns of ordinary numerals, whose distinct values are then not needed."""
        return not self.opening[:1].isalpha() and self.plain(".", zero_padded=False) is not None

    @cached_property
    def are_words(self) -> bool:
        """Whether the column is all text with no digit, and so has neither numbers nor dates."""
        if not isinstance(self.column, Text) or _DIGIT.search(self.opening):
            return False
        return not self.are_plain and not _DIGIT.search("".join(self.words))

    @cached_property
    def shapes(self) -> tuple[list[str], Array]:
        """The few ways in which the words are written, and each distinct value's among them."""
        return by_dict(list(map(shape, self.words)))

    @cached_property
    def numerals(self) -> Counter[Numeral]:
        """How many distinct values write a number in each way."""
        found: Counter[Numeral] = Counter()
        first = self.words[: 2 * MOST_STRAYS]
        strays = (bool(word) and not numeral_of(shape(word)) for word in first)
        if self.are_words or (len(first) > MOST_STRAYS and sum(strays) > MOST_STRAYS):
            return found
        shapes, indices = self.shapes
        for each, count in zip(shapes, np.bincount(indices).tolist(), strict=True):
            if numeral := numeral_of(each):
                found[numeral] += count
        return found

    def where(self, test: Callable[[Numeral], Any]) -> Array:
        """Which cells write a number in a way that passes the test."""
        shapes, indices = self.shapes
        passes = [bool(each and test(each)) for each in map(numeral_of, shapes)]
        return self.spread(np.array(passes, np.bool_)[indices])

    def plain(self, mark: str, *, zero_padded: bool = True) -> Array | None:
        """The numbers, if a kernel finds only plain numerals and missing cells. Never needed."""
        key = mark, zero_padded
        if key not in self._plain and isinstance(self.column, Text):
            pays = KernelLoad.pays(len(self.column) + _CELLS_PER_COLUMN)
            numbers = plain_numbers(self.column, mark, zero_padded=zero_padded) if pays else None
            self._plain[key] = numbers
        return self._plain.get(key)

    def spread(self, entries: Array) -> Array:
        """An entry for each cell, from one for each distinct value."""
        return looked_up(entries, self.distinct[1])

    def kept(self, is_kept: Array) -> Self:
        if is_kept.all():
            return self
        return replace(
            self,
            column=filtered(self.column, is_kept),
            place=lambda row: self.place(int(np.flatnonzero(is_kept)[row])),
        )

    def first(self, is_picked: Array) -> Any:
        values, indices = self.distinct
        return values[indices[is_picked.argmax()]]

    def refusal(self, is_bad: Array, fault: str) -> TreecompError:
        """Points at the first bad cell, whose value takes the place of `{}`."""
        shown = fault.replace("{}", quoted(self.first(is_bad)), 1)
        return self.table.refusal(f'column "{self.name}" {shown}', self.place(int(is_bad.argmax())))


def is_name(argument: Any) -> bool:
    """Whether `target` or `weights` names a column, rather than being the values."""
    return isinstance(argument, _NAME_TYPES)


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


def table_cells(
    table: Table, rows: Batch, position: int, table_marks: Callable[[], set[str]] = set
) -> RawCells:
    column = as_column(rows.column(position))
    return RawCells(table.names[position], column, table, rows.place, table_marks)


def role_cells(
    table: Table,
    rows: Batch,
    positions: dict[str, int],
    table_marks: Callable[[], set[str]],
    role: str,
    argument: Any,
) -> RawCells:
    """The target, weights or the like: a column if `positions` has the role, else the argument."""
    if role in positions:
        return table_cells(table, rows, positions[role], table_marks)
    return given_cells(argument, role, rows.n_rows)


def map_columns(
    work: Callable[[Any], Result], columns: Sequence[Any], threads: int
) -> list[Result]:
    """One refusal names every bad column, so that they need not be found one run at a time."""

    def attempt(column: Any) -> Any:
        try:
            return work(column)
        except TreecompError as refusal:
            return refusal

    outcomes = map_threads(attempt, columns, threads)
    if faults := [str(each) for each in outcomes if isinstance(each, TreecompError)]:
        more = [f"and {len(faults) - MOST_NAMED:,} more"] * (len(faults) > MOST_NAMED)
        raise TreecompError("\n".join([*dict.fromkeys(faults[:MOST_NAMED]), *more]))
    return outcomes
