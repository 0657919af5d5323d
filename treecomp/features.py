"""A model's input columns, and the one reading of a raw cell that every back end follows."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any, Literal, Self

import numpy as np

from treecomp.support.dates import DateForm, iso_text
from treecomp.support.errors import TreecompError
from treecomp.support.notation import FLAG_WORDS, MISSING_WORDS, PLAIN, Notation, lowered, trimmed

Category = str | int | float | bool
Kind = Literal["numeric", "categorical", "ignored"]

LONGEST_CODE = 2  # up to this length, letter case tells categories apart
EXACT_WHOLE = 2**53  # from here up, a float stands for several whole numbers
_MIDNIGHT = re.compile("([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]00:00:00)?")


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
    # Texts of the training table with their codes, where the steps of `code` would not find them.
    spellings: tuple[tuple[str, int], ...] = ()
    exact: bool = False  # whether text categories are matched only as they are listed
    # The category that a missing value is read as: one such as "NA", which pandas makes missing.
    missing_as: int | None = None
    notation: Notation = PLAIN  # of numbers in text, where `reads_numbers`
    dates: DateForm | None = None  # makes a numeric column one of dates or times
    truncates: bool = False  # whether 1.5 is the numbered category 1, as in LightGBM

    @property
    def is_categorical(self) -> bool:
        return self.kind == "categorical"

    @property
    def is_numbered(self) -> bool:
        """Whether the categories are numbers, so that 1, 1.0, True and "1" are the same one."""
        return bool(self.categories) and not isinstance(self.categories[0], str)

    @property
    def reads_numbers(self) -> bool:
        return self.is_numbered or (self.kind == "numeric" and not self.dates)

    @property
    def missing_code(self) -> int:
        return len(self.categories)

    @property
    def unseen_code(self) -> int:
        return len(self.categories) + 1

    @property
    def blank_code(self) -> int:
        """What a missing value is read as."""
        return self.missing_code if self.missing_as is None else self.missing_as

    @cached_property
    def codes(self) -> dict[Category, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def listed(self) -> dict[str, int]:
        """Each text that names a code as it stands, with those that some language cannot derive."""
        if self.is_numbered:
            wholes = (each for each in self.categories if each % 1 == 0)
            return {str(int(each)): self.codes[each] for each in wholes} | dict(self.spellings)
        own = {str(each): code for each, code in self.codes.items()} | dict(self.spellings)
        derived = ((form, code) for text, code in own.items() for form in _other_forms(text))
        return own if self.exact else own | _undisputed(p for p in derived if p[0] not in own)

    @cached_property
    def folded(self) -> dict[str, int]:
        """The listed words, trimmed and lowered, that name one code in any letter case."""
        if self.exact or self.is_numbered:
            return {}
        keys = ((lowered(trimmed(text)), code) for text, code in self.listed.items())
        return _undisputed(pair for pair in keys if len(pair[0]) > LONGEST_CODE)

    @cached_property
    def number_codes(self) -> dict[int | float, int]:
        """The code of each typed number or boolean that names a category.

        A text category answers to the number that it spells, because a frame often holds 3 or
        True where the training file said "3" or "TRUE". The shortest spelling wins.
        """
        if self.categories in (("f", "t"), ("t", "f")):  # as PostgreSQL exports booleans
            return {0: self.codes["f"], 1: self.codes["t"]}
        found: dict[int | float, int] = {}
        for category in sorted(self.categories, key=lambda each: len(str(each))):
            number = spelled_number(category) if isinstance(category, str) else category
            if number is not None and number == number:
                found.setdefault(number, self.codes[category])
        return found

    @cached_property
    def float_codes(self) -> dict[float, int]:
        """The numbered categories that a float tells apart. Longer ones are known by their text."""
        numbers = self.number_codes.items() if self.is_numbered else ()
        return {float(n): code for n, code in numbers if type(n) is float or abs(n) < EXACT_WHOLE}

    def code(self, value: Any) -> int:
        """Reads a raw value of a categorical column."""
        if not isinstance(value, str):
            if is_missing(value):
                return self.blank_code
            if isinstance(value, Number | np.bool_):
                return self._numbered(value, self.number_codes)
            value = iso_text(value)
        if value in self.listed:
            return self.listed[value]
        if self.exact:
            return self.unseen_code if value else self.blank_code
        text = trimmed(value)
        if text in self.listed:
            return self.listed[text]
        if self.is_numbered:
            number = self.notation.read(text)
            if number != number:
                return self.blank_code
            return self._numbered(number, self.float_codes)
        key = lowered(text)
        return self.folded.get(key, self.blank_code if key in MISSING_WORDS else self.unseen_code)

    def _numbered(self, number: Any, codes: dict[Any, int]) -> int:
        if self.truncates and number is not None and abs(number) < EXACT_WHOLE:
            number = int(number)
        elif isinstance(number, Decimal) and number not in codes:
            number = float(number) if abs(number) < EXACT_WHOLE else None  # as training took it
        return codes.get(number, self.unseen_code)

    def number(self, value: Any) -> float:
        """Reads a raw value of a numeric column. NaN means missing."""
        number = self.stated_number(value)
        if number is None:
            held = "dates" if self.dates else "numbers"
            held += " with a decimal comma" * (self.notation.decimal == ",")
            raise TreecompError(f'column "{self.name}" holds {held}, but got {value!r}')
        if self.fill is not None and math.isnan(number):
            return self.fill
        if self.missing_range and self.missing_range[0] <= number <= self.missing_range[1]:
            return math.nan
        return number

    def stated_number(self, value: Any) -> float | None:
        """The number in a cell before any fill or missing range, or None if it holds none."""
        if is_missing(value):
            return math.nan
        if self.dates or isinstance(value, str | bytes):
            return (self.dates or self.notation).read(iso_text(value))
        try:
            return None if isinstance(value, np.datetime64) else float(value)
        except (TypeError, ValueError, OverflowError):
            return None

    def written(self, number: float) -> str | None:
        """A cut or a cell of a column of dates as text. None for any other, and for an infinity."""
        return self.dates.written(number) if self.dates and math.isfinite(number) else None

    def with_decimal(self, mark: str) -> Self:
        if not self.reads_numbers:
            return self
        spellings = self.spellings if mark == self.notation.decimal else ()
        return replace(self, notation=self.notation.with_decimal(mark), spellings=spellings)


def _other_forms(text: str) -> Iterator[str]:
    """The spellings of a category that trimming and lowering a cell would not lead to."""
    text = trimmed(text)
    if len(text) <= LONGEST_CODE and text:
        yield text
    if day := _MIDNIGHT.fullmatch(text):  # a typed date is written with or without its time
        yield from (day[1], f"{day[1]} 00:00:00", f"{day[1]}T00:00:00")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        forms = [text, unicodedata.normalize("NFD", text)]
        if len(text) > LONGEST_CODE:
            forms += (text.lower(), text.upper(), text.capitalize(), text.title())
        yield from {lowered(form): form for form in reversed(forms)}.values()


def _undisputed(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Each text that comes with just one code."""
    codes: dict[str, int] = {}
    for text, code in pairs:
        codes[text] = code if codes.get(text, code) == code else -1
    return {text: code for text, code in codes.items() if code >= 0}
