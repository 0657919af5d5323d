"""Writes derived records as text, with each kind of respelling in a cell that decides."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_UP, Context

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import FLAG_WORDS, MISSING_WORDS, NO_BREAK_SPACE, Notation, Swaps
from treecomp.tree import Floats
from treecomp.verification.raw_records import Part, RecordColumn, clean_values

_IN_FULL = 8  # values of a column that get every respelling; other categories take turns at them
_DIGITS = 9  # cuts are probed to the last bit with typed numbers, which need no engine's parser
_MISSING_TEXTS = (*MISSING_WORDS, "NA", "N/A", "NaN", "None", "NULL", " ?", " ", "\tna ")


def respelled(
    features: Sequence[Feature], cells: Floats, deciding: Sequence[tuple[int, int]], chance: float
) -> Part:
    """`deciding` has the row and column of cells on which an answer turns."""
    by_column, rng = defaultdict(list), random.Random(0)
    for row, place in deciding:
        by_column[place].append(row)
    changes = [
        (rows[turn], place, text)
        for place, rows in by_column.items()
        for turn, text in _respellings(features[place], cells[rows, place].tolist())
        if rng.random() < chance
    ]
    chosen = cells[[row for row, _, _ in changes]]
    texts = [_as_text(*pair) for pair in zip(features, chosen.T, strict=True)]
    for row, (_, place, text) in enumerate(changes):
        values, picks = texts[place]
        picks[row] = len(values)
        values.append(text)
    return len(changes), [
        RecordColumn.of(f, *text) for f, text in zip(features, texts, strict=True)
    ]


def _as_text(feature: Feature, cells: Floats) -> tuple[list[str | None], NDArray[np.intp]]:
    """The distinct cells as a tidy file would hold them, and each row's place among them."""
    distinct, picks = np.unique(cells, return_inverse=True)
    if feature.is_categorical:
        values = clean_values(feature)
        return [text_of(feature, values[int(code)]) for code in distinct], picks
    return [_number_text(feature, number, ROUND_UP) for number in distinct.tolist()], picks


def text_of(feature: Feature, value: object) -> str | None:
    """A raw cell as text that means the same."""
    if value is None or value != value:
        return None
    if isinstance(value, str):
        return value
    if feature.reads_numbers:
        return str(value).replace(".", feature.notation.decimal)
    return text_of(feature, clean_values(feature)[feature.code(value)])


def _number_text(feature: Feature, number: float, rounding: str) -> str | None:
    if feature.dates:
        return feature.written(number)
    short = float(Context(_DIGITS, rounding).create_decimal(number))
    return text_of(feature, number if math.isinf(short) else short)


def _respellings(feature: Feature, cells: list[float]) -> Iterator[tuple[int, str]]:
    """Texts for the cells of one column, each with its cell's place in the list."""
    if not feature.is_categorical:
        numbers = [turn for turn, cell in enumerate(cells) if cell == cell][:_IN_FULL]
        for turn, cell in enumerate(cells):
            if turn in numbers or cell != cell:
                texts = dict.fromkeys(_MISSING_TEXTS if cell != cell else _numbers(feature, cell))
                yield from ((turn, t) for t in texts if feature.stated_number(t) is not None)
        return
    values, listed = clean_values(feature), defaultdict(list)
    for text, code in feature.listed.items():
        listed[code].append(text)
    for turn, code in enumerate(map(int, cells)):
        if code == feature.blank_code:
            yield from ((turn, text) for text in _MISSING_TEXTS)
        yield from ((turn, text) for text in listed[code] if text != values[code])
        if (own := text_of(feature, values[code])) is not None:
            forms = [*_numerals(feature.notation, own)] if feature.is_numbered else _words(own)
            forms = forms if turn < _IN_FULL else [forms[turn % len(forms)]]
            yield from ((turn, text) for text in dict.fromkeys(forms))


def _words(text: str) -> list[str]:
    spaced = f"{text.replace(' ', NO_BREAK_SPACE)}{NO_BREAK_SPACE}"
    return [f" {text}", f"\t{text.swapcase()} \r\n", text.upper(), text.lower(), spaced]


def _numbers(feature: Feature, number: float) -> Iterator[str]:
    for rounding in (ROUND_FLOOR, ROUND_CEILING):
        if text := _number_text(feature, number, rounding):
            yield from (
                _dates(feature.dates, text) if feature.dates else _numerals(feature.notation, text)
            )
    yield from (word.title() for word in FLAG_WORDS)


def _numerals(notation: Notation, plain: str) -> Iterator[str]:
    sign, digits = "-" * plain.startswith("-"), plain.removeprefix("-")
    yield from (plain, f" {plain}\t", f"{sign or '+'}{digits}")
    yield from (f"{plain}{notation.decimal}{last}" for last in "05" if digits.isdecimal())
    yield plain.upper()
    if notation.group and (whole := re.match(rf"\d+(?=$|[{notation.decimal}]\d*$)", digits)):
        digits = f"{int(whole[0]):,}".replace(",", notation.group) + digits[whole.end() :]
    before, after = notation.prefix, notation.suffix
    yield from _unswapped(f"{sign}{before}{digits}{after}", notation.swaps)
    yield from _unswapped(f"{before} {sign}{digits} {after}", notation.swaps)


def _dates(form: DateForm, iso: str) -> Iterator[str]:
    yield from (iso, f" {iso}\t")
    if form.counts == "clock":
        day, time = "", iso
    else:
        day, _, time = iso.partition(" ")
        fields = dict(zip("ymd", day.split("-"), strict=True))
        yield f"{day}T{time or '00:00:00'}.5Z"
        if "0001" < fields["y"] < "9999":  # a zone must not lead out of the calendar
            yield from (f"{day} {time or '23:30'}-01:00", f"{day} {time or '00:30'}+0100")
        fields["y"] = fields["y"][2 * form.short_year :]
        day = form.separator.join(fields[field] for field in form.order) + " "
    hour, rest = int(time[:2] or 0), time[2:] or ":00"
    twelve = f"{(hour + 11) % 12 + 1}{rest} {'AP'[hour >= 12]}M"
    for text in (f"{day}{time}", f"{day}{twelve}", re.sub(r"\b0(?=\d)", "", day) + time):
        yield from _unswapped(text.strip(), form.swaps)


def _unswapped(text: str, swaps: Swaps) -> Iterator[str]:
    """The text, and texts that the swaps may turn into it."""
    yield text
    dropped = "".join(old for old, new in swaps if not new)
    for old, new in swaps:
        if new and new in text:
            yield text.replace(new, old, 1) + dropped
