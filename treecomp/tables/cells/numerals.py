"""Reads numbers from text as people type them: with decimal commas, groups, or other signs."""

import math
import re
from collections.abc import Iterable

from treecomp.features import MISSING_NUMBER_WORDS
from treecomp.tables.cells.respelling import narrowed, tidied

_NAMED = {"INF": math.inf, "INFINITY": math.inf, "NAN": math.nan}
_ZERO_PADDED = re.compile(r"0[0-9]+")


def _numeral(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{3}})+|(?:[{group}]\d\d)+[{group}]\d{{3}})"
    return re.compile(
        rf"[-+]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|{grouped}(?:[{mark}]\d*)?)",
        re.ASCII,
    )


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def _plain_signs(cell: str) -> str:
    return cell.strip() if cell.isascii() else narrowed(tidied(cell)).replace("−", "-")


def typed_number(cell: str, mark: str = ".") -> float | None:
    """The number in a cell: NaN if it says that there is none, and None if it is a word."""
    text = _plain_signs(cell)
    if _NUMERALS[mark].fullmatch(text):
        return float(text.translate(_TO_PLAIN[mark]))
    upper = text.upper()
    if upper in MISSING_NUMBER_WORDS:
        return math.nan
    named = _NAMED.get(upper[1:] if upper[0] in "+-" else upper)
    return named and (-named if upper[0] == "-" else named)


def is_numeral(cell: str) -> bool:
    """Whether a cell spells a number in digits, with either decimal mark."""
    text = _plain_signs(cell)
    return any(numeral.fullmatch(text) for numeral in _NUMERALS.values())


def is_zero_padded(cell: str) -> bool:
    """Whether a cell is a code like 007."""
    return _ZERO_PADDED.fullmatch(cell.strip()) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell must be read with. "1,234" fits either, so it shows neither."""
    shown = set()
    for cell in cells:
        if "," in cell or "." in cell:
            text = _plain_signs(cell)
            fitting = [mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(text)]
            if len(fitting) == 1 and (fitting == ["."] or "," in text):  # not from an IP address
                shown.add(fitting[0])
    return shown


def shown_mark(cells: Iterable[object]) -> str | None:
    """The decimal mark of a table, if the text among these cells shows just one."""
    marks = decimal_marks({cell for cell in cells if isinstance(cell, str)})
    return marks.pop() if len(marks) == 1 else None
