"""Decides at training whether a column's cells are numbers, and in what notation."""

import re
from collections import Counter
from dataclasses import replace
from numbers import Number

import numpy as np

from treecomp.features import EXACT_WHOLE, Feature, is_missing
from treecomp.support.notation import PLAIN, Notation
from treecomp.support.text import quoted
from treecomp.tables.cells.batch_column import MOST_STRAYS, RawCells
from treecomp.tables.cells.containers import Array, Nullable, as_floats, holds_numbers
from treecomp.tables.cells.marks import decide_mark, refuse_doubt, shown_marks
from treecomp.tables.cells.measures import bad_number, try_numbers
from treecomp.tables.cells.numerals import (
    NO_UNIT,
    PLAIN_SIGNS,
    WIDE_DIGITS,
    Unit,
    is_currency,
    numeral_of,
    shape,
)
from treecomp.tables.infer.typed_column import Note, Typed

_FEW_VALUES = 10  # so many whole numbers lose nothing as categories
_FEW_AMOUNTS = 3  # so many values with a unit, such as "4G" and "5G", may as well be names
_STRAY_SHARE = 0.02  # of the cells: fewer are slips, and more are meant
_BOUND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|or more|more|- ?\d+)")  # as in "3+"
_ADVICE = "; correct the cell, or name the column in --categorical or --ignore"
_AS_CATEGORIES = ", so it is categorical; --numeric reads it as numbers."


def declared_numbers(cells: RawCells, advice: str = "") -> Typed:
    """Reads a column that must hold numbers."""
    if plain := _plain(cells, zero_padded=True):
        return plain
    typed, is_word = _spelled(cells, _commonest_unit(cells))
    if is_word is not None:
        raise bad_number(cells, typed.feature, is_word, advice)
    return typed


def find_numbers(cells: RawCells) -> Typed | tuple[Note, ...]:
    """The numbers, or else any remark on why they are categories. Refuses a few stray words."""
    typed = _plain(cells, zero_padded=False)
    if not typed or (not holds_numbers(cells.column) and _is_all_missing(typed.values)):
        unit = _shared_unit(cells) if cells.numerals else NO_UNIT
        if not any(each.unit in (unit, NO_UNIT) for each in cells.numerals) and not any(
            type(each) is not str and isinstance(each, Number | np.bool_) and each == each
            for each in cells.values
        ):
            return _mixed_units(cells) if cells.numerals else ()
        typed, is_word = _spelled(cells, unit)
        if padded := _why_padded(cells, typed.values):
            return padded
        if is_word is not None:
            return _with_words(cells, typed, is_word)
    if lost := _lost_share(cells, typed.values):
        fault = " holds whole numbers that are too long for a float to tell apart"
        if lost > _STRAY_SHARE:
            return (("Column ", fault + _AS_CATEGORIES),)
        note = "Column ", f"{fault}; --categorical keeps them distinct."
        return replace(typed, notes=(*typed.notes, note))
    return typed


def _is_all_missing(numbers: Array) -> bool:
    return bool(np.isnan(numbers[:32]).all() and np.isnan(numbers).all())


def _plain(cells: RawCells, *, zero_padded: bool) -> Typed | None:
    """The numbers, if they can be had with no look at the distinct values."""
    if holds_numbers(cells.column):
        return Typed(Feature(cells.name), as_floats(cells.column))
    for mark in cells.table.decimal or ".,":
        numbers = cells.plain(mark, zero_padded=zero_padded)
        if numbers is not None and mark == (decide_mark(cells, shown_marks(cells)) or "."):
            return _typed(cells, Notation(mark), numbers)
    return None


def _spelled(cells: RawCells, unit: Unit) -> tuple[Typed, Array | None]:
    """The cells in the notation that most of them have, and which are words in it."""
    mark = decide_mark(cells, shown_marks(cells))
    if mark is None:
        if not any(each.shown_mark for each in cells.numerals):
            refuse_doubt(cells, ",")
        votes = Counter({".": 0})
        for numeral, count in cells.numerals.items():
            votes[numeral.shown_mark or "."] += count * bool(numeral.shown_mark)
        mark = votes.most_common(1)[0][0]
    groups: Counter[str] = Counter()
    for numeral, count in cells.numerals.items():
        if (own := numeral.fitting(mark)) and own.group:
            groups[own.group] += count
    signs = set("".join(cells.shapes[0])) & PLAIN_SIGNS.keys()
    for family in (WIDE_DIGITS.keys(), set("()")):
        signs |= set(family) if signs & family else set()
    swaps = tuple(swap for swap in PLAIN_SIGNS.items() if swap[0] in signs)
    notation = Notation(mark, max(sorted(groups), key=groups.__getitem__, default=""), *unit, swaps)
    numbers, is_word = try_numbers(cells, Feature(cells.name, notation=notation))
    return _typed(cells, notation, numbers), is_word


def _typed(cells: RawCells, notation: Notation, numbers: Array) -> Typed:
    notes: list[Note] = []
    if notation.decimal == ",":
        notes.append(("Read decimal commas in ", "."))
    if unit := " ".join(filter(None, (notation.prefix, notation.suffix))):
        notes.append(("Read ", f" as numbers with the unit {quoted(unit)}."))
    if ("(", "-") in notation.swaps:
        notes.append(("Read numbers in brackets as negative in ", "."))
    feature = Feature(cells.name, notation=PLAIN if notation == PLAIN else notation)
    return Typed(feature, numbers, tuple(notes))


def _units(cells: RawCells) -> Counter[Unit]:
    units: Counter[Unit] = Counter()
    for numeral, count in cells.numerals.items():
        units[numeral.unit] += count
    del units[NO_UNIT]
    return units


def _commonest_unit(cells: RawCells) -> Unit:
    """Only money may leave its unit out: 950 beside "1.5k" or "5%" is on another scale."""
    units = _units(cells)
    unit = max(sorted(units), key=units.__getitem__, default=NO_UNIT)
    if unit == NO_UNIT or is_currency("".join(unit)):
        return unit
    is_bare = cells.where(lambda numeral: numeral.unit == NO_UNIT)
    bare = {cells.words[index] for index in np.unique(cells.distinct[1][is_bare]).tolist()}
    return NO_UNIT if any(word.strip(" \t0.,") for word in bare) else unit


def _shared_unit(cells: RawCells) -> Unit:
    unit, units = _commonest_unit(cells), _units(cells)
    if unit[1] == "%" or is_currency("".join(unit)):
        return unit
    if len(units) > 1 or unit[1] == "th" or units[unit] <= _FEW_AMOUNTS:
        return NO_UNIT
    words = (
        word for word in cells.words if not numeral_of(shape(word)) and PLAIN.read(word) is None
    )
    return unit if units[unit] > _FEW_VALUES or not any(words) else NO_UNIT


def _mixed_units(cells: RawCells) -> tuple[Note, ...]:
    units = _units(cells)
    if len(units) < 2 or units.total() <= 2 * _FEW_VALUES:
        return ()
    first, second = (quoted("".join(unit)) for unit in sorted(units)[:2])
    return (("Column ", f" has numbers with both {first} and {second}, so it is categorical."),)


def _why_padded(cells: RawCells, numbers: Array) -> tuple[Note, ...]:
    """Whole numbers are codes if more than a few of them start with a zero."""
    if not any(each.is_padded for each in cells.numerals) or _has_fractions(numbers):
        return ()
    is_padded = cells.where(lambda numeral: numeral.is_padded)
    n_padded = np.count_nonzero(is_padded)
    is_slip = n_padded < _STRAY_SHARE * len(numbers) or n_padded == 1
    if is_slip and cells.numerals.total() > _FEW_VALUES:
        return ()
    example = quoted(cells.first(is_padded).strip())
    return (("Column ", f" has leading zeros, as in {example}{_AS_CATEGORIES}"),)


def _has_fractions(numbers: Array) -> bool:
    return bool(np.any(numbers > np.floor(numbers)))


def _with_words(cells: RawCells, typed: Typed, is_word: Array) -> tuple[Note, ...]:
    numbers = typed.values[~np.isnan(typed.values)]
    words = [cells.distinct[0][index] for index in np.unique(cells.distinct[1][is_word]).tolist()]
    n_words, n_values = np.count_nonzero(is_word), len(np.unique(numbers))
    if n_values > _FEW_VALUES or _has_fractions(numbers):
        are_strays = (
            10 * n_words <= len(numbers)
            or (n_words == 1 and n_values > 1)
            or (len(words) <= 3 and n_values > _FEW_VALUES)
            or (n_words < len(numbers) and _has_fractions(numbers))
        )
    else:
        is_rare = n_words < _STRAY_SHARE * len(numbers) or (n_words == 1 and n_values > 1)
        are_strays = is_rare and not all(_BOUND.fullmatch(str(word).strip()) for word in words)
    if are_strays and len(words) <= MOST_STRAYS:
        raise bad_number(cells, typed.feature, is_word, _ADVICE)
    if n_words > len(numbers):
        return _mixed_units(cells)
    example = quoted(min(map(str, words)))
    return (("Column ", f" mixes numbers with words such as {example}, so it is categorical."),)


def _lost_share(cells: RawCells, numbers: Array) -> float:
    """The share of its distinct whole numbers that a column would lose as floats."""
    held = cells.column.values if isinstance(cells.column, Nullable) else cells.column
    if isinstance(held, np.ndarray) and held.dtype.kind in "fb":
        return 0.0
    if not max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= EXACT_WHOLE:
        return 0.0
    try:
        present = (value for value in cells.values if not is_missing(value))
        wholes = {int(each) for each in present if PLAIN.numeral.fullmatch(str(each).strip())}
        return 1 - len(set(map(float, wholes))) / len(wholes) if wholes else 0.0
    except (ValueError, OverflowError):  # a fraction or an exponent marks a measure
        return 0.0
