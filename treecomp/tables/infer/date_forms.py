"""Decides at training whether a column holds dates or times, and in what form."""

import re
from dataclasses import replace

import numpy as np

from treecomp.features import Feature, is_missing
from treecomp.support.dates import DAY, DateForm, Order, iso_text
from treecomp.support.notation import MISSING_WORDS, Swaps, lowered, swapped
from treecomp.tables.cells.batch_column import RawCells
from treecomp.tables.cells.containers import Moments, holds_numbers
from treecomp.tables.cells.measures import bad_number, try_numbers
from treecomp.tables.cells.numerals import shape
from treecomp.tables.infer.typed_column import Typed

_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_MONTH = rf"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|Sept)\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}|\d{{4}}年\d\d?月\d\d?日)"
    r"(?:[T ,]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_FIELDS = re.compile(r"([0-9]{1,4})([-/. ])[0-9][0-9]?\2([0-9]{1,4})(?:[T ].*)?")
_CLOCK = re.compile(r"[0-9][0-9]?:[0-9][0-9].*")
_ANY_CLOCK = DateForm("clock", twelve_hour=True)
_SIGNS = (
    *(("\xa0", " "), ("\u202f", " "), (", ", " "), ("年", "-"), ("月", "-"), ("日", "")),
    *((" UTC", "Z"), (" GMT", "Z")),
)
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first"}


def holds_dates(cells: RawCells) -> bool:
    if isinstance(cells.column, Moments) or holds_numbers(cells.column):
        return isinstance(cells.column, Moments)
    if (cells.opening and not _DATE.fullmatch(cells.opening)) or cells.are_plain:
        return False
    texts = (iso_text(value).strip() for value in cells.values if not is_missing(value))
    dates = (_DATE.fullmatch(text) for text in texts if lowered(text) not in MISSING_WORDS)
    return bool(next(dates, None)) and all(dates)


def is_time_of_day(value: object) -> bool:
    return isinstance(value, str) and _ANY_CLOCK.read(value) is not None


def read_dates(cells: RawCells, order: Order | None) -> Typed | None:
    """The column as ordered dates or times, or None if it has neither. Refuses a doubtful form."""
    forms = _likely_forms(cells, order)
    if not forms:
        return None
    readings = [(form, *try_numbers(cells, Feature(cells.name, dates=form))) for form in forms]
    form, numbers, is_bad = min(readings, key=lambda each: 0 if each[2] is None else each[2].sum())
    if is_bad is not None:
        raise bad_number(cells, Feature(cells.name, dates=form), is_bad, "; correct the cell")
    if len(readings) > 1 and all(each[2] is None for each in readings):
        differs = np.nan_to_num(readings[0][1]) != np.nan_to_num(readings[1][1])
        raise cells.refusal(
            differs if differs.any() else ~np.isnan(numbers),
            "holds {}, whose day and month could be either way round; "
            "say which with --date-order dmy or --date-order mdy",
        )
    if form.counts == "seconds" and not np.any(numbers % DAY > 0):
        form, numbers = replace(form, counts="days"), numbers // DAY
    held = "times of day" if form.counts == "clock" else "dates"
    first = f", with the {_ORDER_NAMES[form.order]}" if form.order in _ORDER_NAMES else ""
    return Typed(Feature(cells.name, dates=form), numbers, (("Read ", f" as {held}{first}."),))


def _likely_forms(cells: RawCells, order: Order | None) -> list[DateForm]:
    """The one form that the cells' shapes show, or two if they leave the day and month open."""
    if isinstance(cells.column, Moments):
        return [DateForm("seconds")]
    typed = (each for each in cells.distinct[0] if not isinstance(each, str))
    shapes = sorted({*cells.shapes[0], *(shape(iso_text(each)) for each in typed)})
    swaps = _swaps("\n".join(shapes))
    pairs = [(each, swapped(each, swaps)) for each in shapes]
    twelve_hour = any(re.search(r"[0-9] ?[AaPp][Mm]", text) for _, text in pairs)
    form = DateForm("seconds", twelve_hour=twelve_hour, swaps=swaps)
    dates = [(raw, found) for raw, text in pairs if (found := _FIELDS.fullmatch(text))]
    if not dates:
        is_clock = any(_CLOCK.fullmatch(text) for _, text in pairs)
        return [replace(form, counts="clock")] if is_clock else []
    # Any column may have ISO dates too, so the form is that of another, if there is one.
    raw, found = min(dates, key=lambda pair: len(pair[1][1]) == 4 and pair[1][2] == "-")
    form = replace(form, separator=found[2], short_year=4 not in (len(found[1]), len(found[3])))
    orders: tuple[Order, ...] = (order,) if order else ("dmy", "mdy")
    if len(found[1]) == 4:
        orders = ("ymd",)
    elif month := re.search(_MONTH, raw.strip(), re.IGNORECASE):
        orders = ("dmy" if month.start() else "mdy",)
        form = replace(form, swaps=_in_place(swaps, found[2], is_first=not month.start()))
    elif order == "ymd" and not form.short_year:
        orders = ("dmy", "mdy")
    return [replace(form, order=each) for each in orders]


def _in_place(swaps: Swaps, separator: str, is_first: bool) -> Swaps:
    """Lets a month's name count only where the form has it, or "Jan 5" could be the 1st of May."""
    signs = [swap for swap in swaps if not swap[1].isdigit()]
    months = [swap for swap in swaps if swap[1].isdigit()]
    # A tab is stripped from the start of a cell, but spoils a date anywhere else.
    mark = "\t" if is_first else separator
    inner = [(separator + name, mark + number) for name, number in months]
    return (*signs, *inner, *(months if is_first else ()))


def _swaps(text: str) -> Swaps:
    """Names every month in each style that the text has, since later rows will bring the others."""
    months: dict[str, str] = {}
    for seen in sorted(set(re.findall(_MONTH, text, re.IGNORECASE))):
        word, dot = seen.rstrip("."), "." * seen.endswith(".")
        case = str.upper if word.isupper() else str.lower if word.islower() else str.title
        for number, name in enumerate(_MONTHS, 1):
            if word.title() in _MONTHS:
                months[case(name) + dot] = str(number)
            if len(word) == 3:
                months[case(name[:3]) + dot] = str(number)
            if name.startswith(word[:3].title()):
                months[seen] = str(number)
    longest_first = sorted(months.items(), key=lambda swap: -len(swap[0]))
    return (*longest_first, *(swap for swap in _SIGNS if swap[0] in text))
