"""Reads a whole column of numbers or dates as `Feature.stated_number` reads each of its cells.

Python reads each distinct value once. Where there are many, Arrow first takes the usual cells.
"""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.features import Feature, is_missing
from treecomp.support.dates import DateForm
from treecomp.support.errors import TreecompError
from treecomp.support.notation import OTHER_MARK, SPACES, Notation, Swaps
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import (
    Array,
    Moments,
    Text,
    as_column,
    as_floats,
    holds_numbers,
    text_array,
)
from treecomp.tables.cells.marks import NAME_THE_MARK, held_signs
from treecomp.tables.cells.numerals import read_widely

_MANY_CELLS = 5_000  # from here, loading Arrow's functions takes less time than Python would
_ARROWS_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?"
_ISO_EXAMPLES = {"days": "2024-03-31", "seconds": "2024-03-31 14:30", "clock": "14:30"}
_SURROGATE = re.compile("[\ud800-\udfff]")

Read = tuple[Array, Array | None]  # the numbers, and the cells that hold none, if there are any


def read_numbers(cells: RawCells, feature: Feature) -> Array:
    """Reads a column that is scored, which may group its digits otherwise than training's did."""
    numbers, is_bad = try_numbers(cells, feature, widely=True)
    if is_bad is not None:
        raise bad_number(cells, feature, is_bad)
    return numbers


def bad_number(cells: RawCells, feature: Feature, is_bad: Array, advice: str = "") -> TreecompError:
    if feature.dates:
        advice = advice or f"; write it in ISO form, such as {_ISO_EXAMPLES[feature.dates.counts]}"
    else:
        cell = str(cells.first(is_bad))
        if any(read_widely(cell, feature.notation.with_decimal(m)) is not None for m in OTHER_MARK):
            advice = f"; correct the cell, or {NAME_THE_MARK}"
    held = "dates" if feature.dates else "numbers"
    return cells.refusal(is_bad, f"holds {held}, but this cell is {{}}{advice}")


def try_numbers(cells: RawCells, feature: Feature, widely: bool = False) -> Read:
    column, form, notation = cells.column, feature.dates, feature.notation
    if form is None and holds_numbers(column):
        return as_floats(column), None
    if form is None and (numbers := cells.plain(notation.decimal)) is not None:
        return numbers, None
    if form and form.counts != "clock" and isinstance(column, Moments):
        return column.seconds() // form.unit, None
    if not isinstance(column, Text) and len(cells.values) >= _MANY_CELLS and _are_text(cells):
        words = replace(cells, column=Text([text_array(cells.words)]))
        numbers, is_bad = try_numbers(words, feature, widely)
        return cells.spread(numbers), None if is_bad is None else cells.spread(is_bad)
    is_long = isinstance(column, Text) and len(column) >= _MANY_CELLS
    if not is_long or (form and (form.counts == "clock" or not held_signs(cells, ":"))):
        return _read_distinct(cells, feature, widely)
    numbers = _timestamps(cells, form) if form else _amounts(cells, notation)
    if numbers is None:
        return _read_distinct(cells, feature, widely)
    is_left = np.isnan(numbers)
    if not is_left.any():
        return numbers, None
    numbers[is_left], is_bad = _read_distinct(cells.kept(is_left), feature, widely)
    if is_bad is None:
        return numbers, None
    is_left[is_left.copy()] = is_bad
    return numbers, is_left


def _are_text(cells: RawCells) -> bool:
    """Whether Python's objects are all text that Arrow can hold, or missing."""
    others = (value for value in cells.values if type(value) is not str)
    return all(map(is_missing, others)) and not _SURROGATE.search("".join(cells.words))


def _read_distinct(cells: RawCells, feature: Feature, widely: bool = False) -> Read:
    widely = widely and not feature.dates
    found = [
        read_widely(value, feature.notation)
        if widely and type(value) is str
        else feature.stated_number(value)
        for value in cells.distinct[0]
    ]
    is_bad = cells.spread(np.array([each is None for each in found])) if None in found else None
    numbers = np.array(found, np.float64)
    return cells.spread(numbers), is_bad if is_bad is not None and is_bad.any() else None


def _swapped(cells: RawCells, swaps: Swaps) -> Any:
    import pyarrow.compute as pc

    text = pa.chunked_array(cells.column.chunks).cast(pa.large_string())  # type: ignore[union-attr]
    for old, new in swaps:
        text = pc.replace_substring(text, old, new)
    return pc.ascii_trim(text, SPACES)


def _matching(text: Any, pattern: str) -> Any:
    """The text, with null for each cell that does not match."""
    import pyarrow.compute as pc

    fits = pc.match_substring_regex(text, f"^{pattern}$")
    return pc.if_else(fits, text, pa.nulls(len(text), text.type))


def _amounts(cells: RawCells, notation: Notation) -> Array | None:
    """The numerals that have the notation's groups or unit. NaN for any other cell."""
    import pyarrow.compute as pc

    text = _swapped(cells, notation.swaps)
    prefix, suffix = (re.escape(unit) for unit in (notation.prefix, notation.suffix))
    before = f"([-+]?{prefix} *)?" if prefix else ""
    text = _matching(text, f"{before}{notation.pattern} *({suffix})?")
    for part in filter(None, (notation.suffix, notation.prefix, notation.group, prefix and " ")):
        text = pc.replace_substring(text, part, "")
    return replace(cells, column=as_column(text)).plain(notation.decimal)


def _timestamps(cells: RawCells, form: DateForm) -> Array:
    """The dates that have a time. NaN for any other cell."""
    import pyarrow.compute as pc

    text = _swapped(cells, form.swaps)
    iso = _matching(text, _ARROWS_ISO)
    if 2 * iso.null_count < len(iso):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                moments = Moments(iso.cast(pa.timestamp("ns", zone)).combine_chunks())
                return moments.seconds() // form.unit
    # Days and times are read apart, since there are few of either.
    if held_signs(cells, "."):
        text = pc.replace_substring_regex(text, r"(:\d\d:\d\d)\.\d+([^.]*)$", r"\1\2")
    parts = pc.extract_regex(text, "^(?P<day>[^:]+)[T ](?P<time>[0-9]+:.*)$").flatten()
    day, time = (replace(cells, column=as_column(part)) for part in parts)
    read_day = replace(form, counts="seconds", swaps=()).read
    days = np.array([read_day(word) for word in day.words], np.float64)
    times = np.array([form.time(word) for word in time.words], np.float64)
    return (day.spread(days) + time.spread(times)) // form.unit  # type: ignore[no-any-return]
