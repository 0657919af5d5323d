"""Writes derived records as text, with each kind of respelling in a cell that decides."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from treecomp.features import Feature
from treecomp.support.dates import DateForm
from treecomp.support.notation import MISSING_WORDS, NO_BREAK_SPACE, Notation, Swaps
from treecomp.tree import Floats
from treecomp.verification.raw_records import Part, RecordColumn, clean_values

_IN_FULL = 8  # values of a column that get every respelling; the others take turns at them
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
    texts = [feature.written(number) or text_of(feature, number) for number in distinct.tolist()]
    return texts, picks


def text_of(feature: Feature, value: object) -> str | None:
    """A raw cell as text that means the same."""
    if value is None or value != value:
        return None
    if isinstance(value, str):
        return value
    if feature.reads_numbers:
        return str(value).replace(".", feature.notation.decimal)
    return text_of(feature, clean_values(feature)[feature.code(value)])


def _respellings(feature: Feature, cells: list[float]) -> Iterator[tuple[int, str]]:
    """Texts for the cells of one column, each with its cell's place in the list."""
    listed: dict[float, list[str]] = defaultdict(list)
    for text, code in feature.listed.items():
        listed[code].append(text)
    values, picks = _as_text(feature, np.array(cells))
    for turn, (cell, own) in enumerate(zip(cells, (values[pick] for pick in picks), strict=True)):
        texts = [text for text in listed[cell] if text != own]
        if own is None or (feature.is_categorical and cell == feature.blank_code):
            texts += _MISSING_TEXTS
        if own is not None:
            forms = [*dict.fromkeys(_forms(feature, own))]
            texts += forms if turn < _IN_FULL else [forms[turn % len(forms)]]
        yield from ((turn, text) for text in texts)


def _forms(feature: Feature, text: str) -> Iterable[str]:
    """Other ways to write a cell, and texts close to those that the model takes too."""
    if feature.is_categorical:
        return _numerals(feature.notation, text) if feature.is_numbered else _words(text)
    forms = _dates(feature.dates, text) if feature.dates else _numerals(feature.notation, text)
    return (each for each in (*forms, "False", "True") if feature.stated_number(each) is not None)


def _words(text: str) -> list[str]:
    spaced = f"{text.replace(' ', NO_BREAK_SPACE)}{NO_BREAK_SPACE}"
    return [f" {text}", f"\t{text.swapcase()} \r\n", text.upper(), text.lower(), spaced]


def _numerals(notation: Notation, plain: str) -> Iterator[str]:
    sign, digits = "-" * plain.startswith("-"), plain.removeprefix("-")
    yield from (plain, f" {plain}\t", f"{sign or '+'}{digits}")
    yield from (f"{plain}{notation.decimal}{last}" for last in "05" if digits.isdecimal())
    yield from (plain.upper(), plain.removesuffix(f"{notation.decimal}0"))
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
