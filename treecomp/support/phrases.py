"""How names, numbers and tables read in the results that people read."""

import re
from collections.abc import Sequence

MOST_NAMED = 12  # categories or classes on a line that is only a summary; a rule names them all
# Text that could be taken for a part of the sentence around it.
_CONFUSING = re.compile(r'[,"{}()]|^\s|\s$| and | or |^(missing|unseen|)$')


def printable(text: str) -> str:
    """Escapes line breaks, terminal controls and all else that cannot be seen."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def word(value: str | float | None) -> str:
    """A category, label or cell, in quotes only where it needs them."""
    if isinstance(value, str):
        if value.isprintable() and not _CONFUSING.search(value):
            return value
        return '"' + printable(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    if isinstance(value, float):
        return exact(value)
    return "missing" if value is None else str(value)


def exact(number: float) -> str:
    """Reads back to the same bits."""
    return repr(number).removesuffix(".0")


def rounded(number: float, digits: int = 6) -> str:
    """Whole numbers keep all their digits, up to where floats stop holding them."""
    is_long = 10 ** (digits - 1) <= abs(number) < 1e16
    return f"{number:.0f}" if is_long else f"{number:.{digits}g}"


def signed(number: float, digits: int = 6) -> str:
    return ("-" if number < 0 else "+") + rounded(abs(number), digits)


def fine_percent(share: float, digits: int = 3) -> str:
    """For probabilities, which differ where they are small. Only certainty reads as 100%."""
    if 0 < share < 1e-6 and digits <= 3:
        return "<0.0001%"
    text = rounded(100 * share, digits)
    return ">99.9%" if text == "100" and share < 1 - 1e-12 else f"{text}%"


def chance(label: str | float, probability: float) -> str:
    return f"P({word(label)}) {fine_percent(probability)}"


def percent(share: float | None) -> str:
    """Only all or nothing reads as 100% or 0%."""
    if share is None:
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def listing(words: Sequence[str], total: int | None = None) -> str:
    """The first few of `total` words, and how many more there are."""
    more = (total or len(words)) - len(words)
    return ", ".join(words) + (f", … {more:,} more" if more else "")


def table(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Lines with aligned columns: the first `left` of them to the left, the rest to the right."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return cell + padding if place < left else padding + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]
