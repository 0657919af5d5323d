"""Tells how a number is written, before any notation is known: its mark, groups and unit."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache

from treecomp.support.notation import FLAG_WORDS, OTHER_MARK, PLAIN, SPACES, Notation, lowered

WIDE_DIGITS = dict(zip("０１２３４５６７８９", "0123456789", strict=True))
PLAIN_SIGNS = {
    **dict.fromkeys("\xa0\u2009\u202f\u3000", " "),
    **dict(zip("−－＋．，’(", "--+.,'-", strict=True)),
    ")": "",  # with "(", an accountant's minus
    **WIDE_DIGITS,
}
_TO_PLAIN = str.maketrans(PLAIN_SIGNS)
_LONGEST = 2000  # characters of a cell that tell how it is written
_TO_SHAPE = str.maketrans("23456789", "11111111")
_AMOUNT = re.compile(
    r"([-+]?)(?:([^-+.,\d\s][^-+\d\s]{0,3}) *)?"
    r"([-+]?[.,]?[0-9](?:[0-9., ']*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    r" *((?![eE]$)[^-+.,\d\s][^-+\d]{0,11})?"
)
_CURRENCIES = {"USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "Rs", "Rs.", "kr"}
_NOTATIONS = [Notation(mark, group) for mark in ".," for group in ("", OTHER_MARK[mark], " ", "'")]

Unit = tuple[str, str]  # what stands before a number, and after it
NO_UNIT = ("", "")


@dataclass(frozen=True)
class Numeral:
    unit: Unit
    notations: tuple[Notation, ...]  # with no unit: one for each decimal mark that fits
    is_padded: bool  # as a code like 007 is

    def fitting(self, mark: str) -> Notation | None:
        return next((each for each in self.notations if each.decimal == mark), None)

    @property
    def shown_mark(self) -> str | None:
        if len(self.notations) == 1:
            return self.notations[0].decimal
        is_dollars = self.unit[0] in ("$", "£", "¥", "₹") and self.doubt == ","
        return "." if is_dollars else None

    @property
    def doubt(self) -> str | None:
        """The sign in such as 1,234 or 1.234, which may mark decimals or thousands."""
        groups = [each.group for each in self.notations if each.group in OTHER_MARK]
        return groups[0] if groups and len(self.notations) == 2 else None


def shape(cell: str) -> str:
    """The cell with ones for most digits: written in the same way, and shared by many cells."""
    return cell[:_LONGEST].translate(_TO_SHAPE).replace("10", "11")


@lru_cache(4096)
def numeral_of(cell: str) -> Numeral | None:
    found = _AMOUNT.fullmatch(cell.translate(_TO_PLAIN).strip(SPACES))
    if not found or (found[2] and not is_currency(found[2])):
        return None
    sign, prefix, digits, suffix = found.groups("")
    fitting = {
        each.decimal: each for each in reversed(_NOTATIONS) if each.numeral.fullmatch(sign + digits)
    }
    is_padded = digits[0] == "0" and len(digits) > 1 and (sign + prefix + digits + suffix).isdigit()
    return Numeral((prefix, suffix), tuple(fitting.values()), is_padded) if fitting else None


def is_currency(unit: str) -> bool:
    return unit in _CURRENCIES or any(unicodedata.category(each) == "Sc" for each in unit)


def read_widely(cell: str, notation: Notation) -> float | None:
    """`notation.read`, and other groups and signs than the notation's, where they are clear."""
    number = notation.read(cell)
    if number is None and (numeral := numeral_of(shape(cell))):
        if (own := numeral.fitting(notation.decimal)) and not numeral.doubt:
            notation = replace(notation, group=own.group)
        return notation.read(cell.translate(_TO_PLAIN))
    return number


def is_numeral(cell: str) -> bool:
    """Whether a cell spells a number or a sum of money in digits, with either decimal mark."""
    numeral = numeral_of(shape(cell))
    return numeral is not None and (numeral.unit == NO_UNIT or is_currency("".join(numeral.unit)))


def typed_number(cell: str, mark: str = ".") -> float | None:
    """The number in a lone cell: NaN if it says that there is none, and None if it is a word."""
    numeral = numeral_of(shape(cell))
    if numeral and is_numeral(cell):
        return read_widely(cell, Notation(mark, OTHER_MARK[mark], *numeral.unit))
    return None if lowered(cell.strip()) in FLAG_WORDS else PLAIN.read(cell)
