"""How a number is read from text. Every generated language does the same; see docs/cells.md."""

import math
import re
import string
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

Swaps = tuple[tuple[str, str], ...]  # each text, wherever it stands, becomes the other; in order

SPACES = " \t\r\n"
NO_BREAK_SPACE = "\xa0"
PANDAS_MISSING = (
    *("NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "None", "NULL", "null", "<NA>", "#N/A"),
    *("#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
MISSING_WORDS = ("", "?", *dict.fromkeys(map(str.lower, PANDAS_MISSING)))  # in any letter case
FLAG_WORDS = {"false": 0, "true": 1}
NUMBER_WORDS: dict[str, float] = {
    **dict.fromkeys(MISSING_WORDS, math.nan),
    **{word: float(flag) for word, flag in FLAG_WORDS.items()},
    **{sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("inf", "infinity")},
}
OTHER_MARK = {".": ",", ",": "."}
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def trimmed(text: str) -> str:
    """A category's text with ordinary spaces for no-break ones, and none around it."""
    return text.replace(NO_BREAK_SPACE, " ").strip(SPACES)


def lowered(text: str) -> str:
    """Only A to Z change, since languages differ on other letters."""
    return text.lower() if text.isascii() else text.translate(_LOWER)


def swapped(text: str, swaps: Swaps) -> str:
    for old, new in swaps:
        text = text.replace(old, new)
    return text.strip(SPACES)


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers. A cell may leave out the groups and the unit."""

    decimal: str = "."
    group: str = ""  # what parts the thousands: the other mark, a space or an apostrophe
    prefix: str = ""  # a unit, such as "$"
    suffix: str = ""
    swaps: Swaps = ()  # for signs such as "−", and an accountant's brackets

    @cached_property
    def pattern(self) -> str:
        """A numeral without its unit, as a regular expression that every engine reads alike."""
        mark, group = f"[{self.decimal}]", f"[{self.group}]"
        digits = f"([0-9]+({mark}[0-9]*)?|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
        if self.group:  # in threes, or as in India
            groups = f"(({group}[0-9]{{3}})*|({group}[0-9]{{2}})+){group}[0-9]{{3}}"
            digits = f"({digits}|[1-9][0-9]{{0,2}}{groups}({mark}[0-9]*)?)"
        return f"[-+]?{digits}"

    @cached_property
    def numeral(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def read(self, text: str) -> float | None:
        """The nearest float: NaN if the text says that there is no number, None if it is none."""
        text = swapped(text, self.swaps)
        numeral = text.removesuffix(self.suffix).rstrip(" ")
        if self.prefix:
            sign = numeral[:1] if numeral.startswith(("-", "+")) else ""
            if numeral.startswith(self.prefix, len(sign)):
                numeral = sign + numeral[len(sign + self.prefix) :].lstrip(" ")
        if self.numeral.fullmatch(numeral):
            return float(numeral.replace(self.group, "").replace(self.decimal, "."))
        return NUMBER_WORDS.get(lowered(text))

    def with_decimal(self, mark: str) -> Self:
        """For text whose decimal mark is known, so that the other can only part thousands."""
        group = self.group if self.group in (" ", "'") else OTHER_MARK[mark]
        return replace(self, decimal=mark, group=group)


PLAIN = Notation()
