"""Decides a column's categories at training: which values are one, and how it is spelled."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from treecomp.features import Category, is_missing
from treecomp.support.text import quoted
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Array, Coded, Nullable
from treecomp.tables.cells.numerals import is_numeral, is_zero_padded, typed_number
from treecomp.tables.cells.respelling import MISSING_WORDS, tidied, word_key
from treecomp.tables.table import MAX_CATEGORY_LENGTH

_WHOLE = re.compile(r"(-?[0-9]{1,100})(?:[.,]0*)?")
_EXAMPLES = 3


@dataclass(frozen=True)
class Categories:
    values: tuple[Category, ...]  # sorted
    codes: Array  # for each cell; one past the last category for a missing one
    notes: tuple[str, ...] = ()


def code_type(n_categories: int) -> np.dtype[Any]:
    """The narrowest type that also holds the codes for missing and unseen."""
    return np.min_scalar_type(n_categories + 1)


def find_categories(cells: RawCells, *, are_labels: bool = False) -> Categories:
    values = cells.distinct[0]
    if isinstance(cells.column, Coded | Nullable):  # whose values may be in no cell
        values = [value if n else None for value, n in zip(values, cells.counts, strict=True)]
    meant = [value if type(value) is str and value else plain_value(value) for value in values]
    notes: tuple[str, ...] = ()
    if any(isinstance(value, str) for value in meant):
        words = [None if value is None else str(value) for value in meant]
        _check_words(cells, words)
        meant = list(words)
        if cells.table.file:
            words = [tidied(word or "") for word in words]
            words = [None if word in MISSING_WORDS else word for word in words]
            numbers = _as_numbers(cells, words, are_labels) if cells.table.is_text else None
            meant, notes = (numbers, ()) if numbers else _respelled(cells, words)
    ordered = sorted(set(meant) - {None})  # type: ignore[type-var]
    code_of = {value: code for code, value in enumerate([*ordered, None])}
    codes = np.fromiter(map(code_of.__getitem__, meant), code_type(len(ordered)), len(meant))
    return Categories(tuple(ordered), cells.spread(codes), notes)  # type: ignore[arg-type]


def plain_value(value: Any) -> Category | None:
    """A cell as one of the types that a model file holds, or None if it is missing."""
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value) + 0.0  # makes -0.0 plain zero
    return str.__str__(value) if isinstance(value, str) else str(value)


def _check_words(cells: RawCells, words: list[str | None]) -> None:
    if max(map(len, filter(None, words)), default=0) > MAX_CATEGORY_LENGTH:
        raise cells.refusal(
            np.array([len(word or "") > MAX_CATEGORY_LENGTH for word in words]),
            f"holds {{}}, which is over the limit of {MAX_CATEGORY_LENGTH:,} characters",
        )
    try:
        "".join(filter(None, words)).encode()
    except UnicodeError:
        is_broken = [bool(re.search("[\ud800-\udfff]", word or "")) for word in words]
        raise cells.refusal(np.array(is_broken), "holds {}, which is not valid text") from None


def _as_numbers(cells: RawCells, words: list[str | None], are_labels: bool) -> list[Any] | None:
    """The numbers that the words spell, unless that would lose something, as from 007 or 1.10."""
    numbers: list[Any] = []
    spellings: dict[float, str] = {}
    for word in words:
        number = None if word is None else typed_number(word, cells.mark)
        if word is None or (are_labels and number != number):
            numbers.append(None)
        elif number is None or not is_numeral(word) or is_zero_padded(word) or word[0] == "+":
            return None
        elif whole := _WHOLE.fullmatch(word):
            numbers.append(int(whole[1]) if abs(number) > 2**53 else int(number))
        elif spellings.setdefault(number, word) != word or not np.isfinite(number):
            return None
        else:
            numbers.append(number)
    return numbers if any(number is not None for number in numbers) else None


def _respelled(cells: RawCells, words: list[str | None]) -> tuple[list[Any], tuple[str, ...]]:
    """Gives words that differ only in letter case their commonest spelling."""
    keys = {word: word_key(word) for word in words if word is not None}
    known, notes = set(keys.values()), []
    if len(known) < len(keys):
        counts: Counter[str] = Counter()
        for word, count in zip(words, cells.counts.tolist(), strict=True):
            counts[word or ""] += count
        commonest: dict[str, str] = {}
        for word in sorted(keys, key=lambda word: (-counts[word], word)):
            commonest.setdefault(keys[word], word)
        changes = {word: commonest[key] for word, key in keys.items() if commonest[key] != word}
        listed = [f"{quoted(word)} as {quoted(changes[word])}" for word in sorted(changes)]
        more = f" and {len(listed) - _EXAMPLES:,} more" if len(listed) > _EXAMPLES else ""
        notes.append(
            f'In "{cells.name}", read {", ".join(listed[:_EXAMPLES])}{more}: '
            "they differ only in letter case."
        )
        words = [word and changes.get(word, word) for word in words]
    if stopped := [word for word, key in keys.items() if key[-1] == "." and key[:-1] in known]:
        notes.append(
            f'In "{cells.name}", {quoted(min(stopped))} is kept apart from the same word '
            "without its full stop."
        )
    return words, tuple(notes)
