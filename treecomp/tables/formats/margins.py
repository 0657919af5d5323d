"""Finds the table among the first rows of a sheet or text file: titles, header and margins."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.cells.numerals import is_numeral, typed_number
from treecomp.tables.cells.respelling import folded, tidied
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import check_width, given_names, is_made_up, made_up_name

Row = Sequence[str]
HEAD_ROWS = 100  # how many rows are enough to judge by
_MOST_TITLES = 30
_MOST_VOTERS = 200
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


@dataclass(frozen=True)
class Margins:
    first_row: int  # the first of the given rows that is data
    width: int  # cells in each row
    places: list[int]  # which of those cells are columns; the rest are an empty margin
    names: list[str]
    has_header: bool
    has_names: bool
    notes: list[str]


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def find_margins(
    rows: Sequence[Row], gaps: Collection[int], expected: Collection[str], options: ReadOptions
) -> Margins:
    """Lays out rows that are not blank, of which those in `gaps` follow a blank one.

    `expected` are names that a header is likely to hold.
    """
    check_width(max(map(len, rows)))
    rows = [list(map(str.strip if "".join(row).isascii() else tidied, row)) for row in rows]
    names, has_header = options.get("names"), options.get("header")
    top = None if has_header is False else _row_naming(rows, names or expected)
    if top is not None:
        has_header = True
    elif names is not None and not has_header:
        top, has_header = _first_of_several_cells(rows), False
    else:
        top = _header_set_apart(rows, gaps) or _first_below_titles(rows)
    if has_header is None:
        verdict = _judge(rows[top], rows[top + 1 :])
        is_record = len(rows) == 1 and any(map(is_numeral, rows[0]))
        wants_header = not is_record and not (expected and all(map(is_made_up, expected)))
        has_header = verdict == "header" or (verdict is None and wants_header)
    header, body = rows[top] if has_header else [], rows[top + has_header :]

    width = len(rows[top])
    if body and all(is_blank(row[min(width, len(body[0])) :]) for row in rows[top:]):
        width = len(body[0])  # only the header, or only the data, ends in a separator
    places = sorted(_filled_places([header, *body], width)) or [0]
    if not has_header:
        is_all = names is not None and len(names) == width
        places = list(range(width if is_all else places[-1] + 1))
    notes = [f"Skipped {counted(top, 'row')} above the table."] if top else []
    if names is not None:
        known = given_names(names, len(places))
    else:
        cells = [header[place] if place < len(header) else "" for place in places]
        known = [cell or made_up_name(position) for position, cell in enumerate(cells)]
        if not has_header and not expected:
            notes.append(
                "The first row is data, so the columns are called x0, x1 and so on. "
                "--names names them; --header takes the first row as their names."
            )
    has_names = has_header or names is not None
    return Margins(top + has_header, width, places, known, has_header, has_names, notes)


def _filled_places(rows: Sequence[Row], width: int) -> set[int]:
    empty = set(range(width))
    for row in rows:
        empty -= {place for place in empty if place < len(row) and row[place]}
    return set(range(width)) - empty


def _row_naming(rows: Sequence[Row], names: Collection[str]) -> int | None:
    """The first row that holds all the names, unless it is data that happens to."""
    wanted = {folded(str(name)) for name in names}
    for index, row in enumerate(rows[:_MOST_TITLES] if wanted else ()):
        if wanted <= set(map(folded, row)):
            is_sure = index == 0 or len(wanted) > 2
            return index if is_sure or _judge(row, rows[index + 1 :]) != "data" else None
    return None


def _header_set_apart(rows: Sequence[Row], gaps: Collection[int]) -> int:
    """A header that follows a blank row or a comment, under titles that are as wide as it is."""
    for index, row in enumerate(rows[1:_MOST_TITLES], 1):
        if (index in gaps or rows[index - 1][0].startswith("#")) and not row[0].startswith("#"):
            below = rows[index + 1 :]
            is_alone = all(row) and not any(map(_is_number, row)) and len(below) > index
            is_alone = is_alone and not any(any(map(str.__eq__, row, each)) for each in below)
            if is_alone and len(row) == len(below[0]) > 1 and _judge(row, below) == "header":
                return index
    return 0


def _first_below_titles(rows: Sequence[Row]) -> int:
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda each: (widths[each], each))
    places = _filled_places(rows[len(rows) // 2 :], width)

    def n_filled(row: Row) -> int:
        return len(row) - row.count("")

    def is_full(row: Row) -> bool:  # an index column may have no name
        return len(row) > max(places, default=0) and all(row[place] for place in places - {0})

    for index, row in enumerate(rows[:_MOST_TITLES]):
        if is_full(row) and n_filled(row) >= min(2, len(places)):
            verdict = _judge(row, rows[index + 1 :]) if index else None
            sparse = all(2 * n_filled(above) <= len(places) for above in rows[:index])
            if verdict == "header" or (verdict is None and sparse and index + 1 < len(rows)):
                return index
            break
    return _first_of_several_cells(rows)


def _first_of_several_cells(rows: Sequence[Row]) -> int:
    """With no header below it, only a lone cell on a line of its own is surely a title."""
    if 2 * sum(len(row) == 1 for row in rows) > len(rows):
        return 0
    return next(index for index, row in enumerate(rows) if len(row) > 1)


def _judge(row: Row, below: Sequence[Row]) -> Literal["header", "data"] | None:
    """What a row plainly is, going by how each of its cells fits its column."""
    below = [each for each in below if each != row]  # joined files repeat their header
    if _counts_up(row) and not any(row[1] in each[1:2] for each in below):
        return "header"
    fitting = odd = 0
    for place, cell in enumerate(row[:_MOST_VOTERS]):
        column = [each[place] for each in below if place < len(each) and each[place]]
        if not cell or not column:
            continue
        values = set(column)
        if cell in values:
            fitting += 1
        elif 2 * sum(map(_is_number, column[:20])) > len(column[:20]):
            if not _is_number(cell):
                odd += len(row)
            fitting += _is_number(cell)
        elif 2 * len(values) <= len(column):
            odd += 1
    if all(map(_is_number, row)) or (fitting > odd and 2 * fitting >= len(row[:_MOST_VOTERS])):
        return "data"
    return "header" if odd > fitting else None


def _is_number(cell: str) -> bool:
    return is_numeral(cell) or typed_number(cell) is not None


def _counts_up(row: Row) -> bool:
    """Whether the numbers in a row are those of pandas' unnamed columns, or years."""
    numbers = [int(cell) for cell in row if cell.isdecimal() and len(cell) <= 4]
    return (
        len(numbers) >= max(3, len(row) - 2)
        and (numbers[0] == 0 or numbers[0] >= 1900)
        and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    )


def may_be_totals(row: Row) -> bool:
    filled = [folded(cell) for cell in row if cell.strip()]
    return bool(filled and _TOTAL.fullmatch(filled[0])) and all(map(is_numeral, filled[1:]))


def ends_in_totals(rows: Sequence[Row], is_sample: bool = False) -> bool:
    """Whether the last row says that it is a total, and does add up some column.

    Where the others are only a sample, it must exceed their sum, and none may say the same.
    """
    if len(rows) < 3 or not may_be_totals(rows[-1]) or len(set(map(len, rows))) > 1:
        return False
    if is_sample and any(map(may_be_totals, rows[:-1])):
        return False
    for (*cells, last), mark in product(zip(*rows, strict=True), ".,"):
        numbers = [typed_number(cell, mark) or 0.0 for cell in cells]
        total, stated = sum(n for n in numbers if n == n), typed_number(last, mark) or 0.0
        if total and 1 - 1e-4 <= stated / total <= (math.inf if is_sample else 1 + 1e-4):
            return True
    return False


def empty_file(name: str) -> TreecompError:
    return TreecompError(f"{name}: the table is empty")
