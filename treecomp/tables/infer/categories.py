"""Decides a column's categories at training: which values are one, and how it is spelled."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from treecomp.features import EXACT_WHOLE, Category, Feature, is_missing
from treecomp.support.dates import DateForm, Order, iso_text
from treecomp.support.errors import TreecompError
from treecomp.support.notation import PANDAS_MISSING, PLAIN, Notation
from treecomp.support.text import quoted
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.numerals import NO_UNIT
from treecomp.tables.cells.respelling import tidied, word_key
from treecomp.tables.infer.date_forms import holds_dates, read_dates
from treecomp.tables.infer.notations import declared_numbers
from treecomp.tables.infer.typed_column import Note, Typed, listed
from treecomp.tables.table import MAX_CATEGORY_LENGTH

_WHOLE = re.compile(r"(-?[0-9]{1,100})(?:[.,]0*)?")
_EXAMPLES = 3


def code_type(n_categories: int) -> np.dtype[Any]:
    """The narrowest type that also holds the codes for missing and unseen."""
    return np.min_scalar_type(n_categories + 1)


def find_categories(
    cells: RawCells,
    *,
    exact: bool = False,
    date_order: Order | None = None,
    are_labels: bool = False,
) -> Typed:
    """Sorted categories, with all that it takes for the feature to read these cells as we do."""
    values = cells.values
    meant: list[Any] = [
        each if type(each) is str and each else plain_value(each) for each in values
    ]
    notes: list[Note] = []
    notation, has_text = PLAIN, any(isinstance(value, str) for value in meant)
    if has_text:
        meant = [value if value is None or type(value) is str else _word(value) for value in meant]
        _check_words(cells, meant)
        words = meant if exact else _tidy(cells, meant, notes)
        numbered = _as_numbers(cells, words, exact, are_labels) if cells.table.is_text else None
        notation, meant = numbered or (PLAIN, words if exact else _merged(cells, words, notes))
    ordered = tuple(sorted(set(meant) - {None}))
    code_of = {value: code for code, value in enumerate([*ordered, None])}
    codes = np.fromiter(map(code_of.__getitem__, meant), code_type(len(ordered)), len(meant))
    feature = Feature(cells.name, "categorical", ordered, notation=notation)
    if has_text and not are_labels:
        is_text = not feature.is_numbered
        blanks = [word for word in PANDAS_MISSING if word in code_of]
        is_blank = len(blanks) == 1 and not cells.counts[codes == len(ordered)].any()
        blank = code_of[blanks[0]] if is_blank else None
        if is_blank or (exact and is_text):
            feature = replace(feature, exact=exact and is_text, missing_as=blank)
        texts = zip(values, meant, strict=True)
        respelled = {raw: code_of[to] for raw, to in texts if isinstance(raw, str) and raw != to}
        if is_text and not exact and holds_dates(cells):
            respelled = _iso_spellings(cells, cells.spread(codes), date_order) | respelled
        feature = _with_spellings(feature, respelled)
    return Typed(feature, cells.spread(codes), tuple(notes))


def plain_value(value: Any) -> Category | None:
    """A cell as one of the types that a model file holds, or None if it is missing."""
    if type(value) is int:
        return value
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value) + 0.0  # makes -0.0 plain zero
    return str.__str__(value) if isinstance(value, str) else iso_text(value)


def _word(number: Category) -> str:
    """A typed number among text. 1 and 1.0 are one key of a dict, so they get one spelling."""
    return str(number).removesuffix(".0")


def _check_words(cells: RawCells, words: list[str | None]) -> None:
    if max(map(len, filter(None, words)), default=0) > MAX_CATEGORY_LENGTH:
        raise cells.refusal(
            cells.spread(np.array([len(word or "") > MAX_CATEGORY_LENGTH for word in words])),
            f"holds {{}}, which is over the limit of {MAX_CATEGORY_LENGTH:,} characters",
        )
    try:
        "".join(filter(None, words)).encode()
    except UnicodeError:
        is_broken = np.array([bool(re.search("[\ud800-\udfff]", word or "")) for word in words])
        raise cells.refusal(cells.spread(is_broken), "holds {}, which is not valid text") from None


def _tidy(cells: RawCells, words: list[str | None], notes: list[Note]) -> list[str | None]:
    tidy = [word and (tidied(word) or None) for word in words]
    if tidy != words:
        changes = [(word, to) for word, to in zip(words, tidy, strict=True) if word and word != to]
        if any(word != word.strip() for word, _ in changes):
            notes.append(("Trimmed spaces around cells of ", "."))
        if any(to and word.strip() != to for word, to in changes):
            change = "Joined accents to their letters, or made no-break spaces plain, in "
            notes.append((change, "."))
    if cells.table.file and "?" in tidy:  # a frame has its own marks for a missing cell
        notes.append(('Read "?" as missing in ', "."))
        return [None if word == "?" else word for word in tidy]
    return tidy


def _as_numbers(
    cells: RawCells, words: list[str | None], exact: bool, are_labels: bool
) -> tuple[Notation, list[Any]] | None:
    """The numbers that the words spell, unless that would lose something, as from 007 or 1.10."""
    if any(each.is_padded or each.unit != NO_UNIT for each in cells.numerals):
        return None
    if any(word and (word[0] == "+" or word.lower() in ("true", "false")) for word in words):
        return None
    if not cells.numerals and all(isinstance(each, str | None) for each in cells.distinct[0]):
        return None
    try:
        feature = declared_numbers(cells).feature
    except TreecompError:
        return None
    numbers: list[Any] = []
    spellings: dict[float, str] = {}
    for word, value in zip(words, cells.distinct[0], strict=True):
        number = feature.number(value) if word else np.nan
        if word is None or (are_labels and number != number):
            numbers.append(None)
        elif not np.isfinite(number):
            return None
        elif not exact and (whole := _WHOLE.fullmatch(word)):
            numbers.append(int(whole[1]) if abs(number) >= EXACT_WHOLE else int(number))
        elif spellings.setdefault(number, word) != word:
            return None
        else:
            numbers.append(int(word) if word.removeprefix("-").isdecimal() else number)
    return feature.notation, numbers


def _merged(cells: RawCells, words: list[str | None], notes: list[Note]) -> list[str | None]:
    """Gives words that differ only in letter case their commonest spelling."""
    keys = {word: word_key(word) for word in words if word is not None}
    known = set(keys.values())
    if len(known) < len(keys):
        counts: Counter[str] = Counter()
        for word, count in zip(words, cells.counts.tolist(), strict=True):
            counts[word or ""] += count
        commonest: dict[str, str] = {}
        for word in sorted(keys, key=lambda word: (-counts[word], word)):
            commonest.setdefault(keys[word], word)
        changes = {word: commonest[key] for word, key in keys.items() if commonest[key] != word}
        pairs = [f"{quoted(word)} as {quoted(changes[word])}" for word in sorted(changes)]
        reason = "they differ only in letter case. --exact keeps them apart."
        notes.append(("In ", f", read {listed(pairs, _EXAMPLES)}: {reason}"))
        words = [word and changes.get(word, word) for word in words]
    if stopped := [word for word, key in keys.items() if key[-1] == "." and key[:-1] in known]:
        apart = "is kept apart from the same word without its full stop."
        notes.append(("In ", f", {quoted(min(stopped))} {apart}"))
    return words


def _iso_spellings(cells: RawCells, codes: Any, order: Order | None) -> dict[str, int]:
    """Categories that are dates, as a frame's typed dates spell them, if their form is clear."""
    with suppress(TreecompError):
        if (dates := read_dates(cells, order)) and (form := dates.feature.dates):
            rows = np.unique(codes, return_index=True)[1]
            seconds = (dates.values[rows] * form.unit).tolist()
            pairs = zip(seconds, codes[rows].tolist(), strict=True)
            return {DateForm("seconds").written(n): code for n, code in pairs if n == n}
    return {}


def _with_spellings(feature: Feature, codes: dict[str, int]) -> Feature:
    """Lists the texts that the feature would not find. Each may cast doubt on another's key."""
    own = {text: code for text, code in codes.items() if text and text not in feature.codes}
    while missed := {text: code for text, code in own.items() if feature.code(text) != code}:
        feature = replace(feature, spellings=tuple(sorted((*feature.spellings, *missed.items()))))
    return feature
