"""Phrases that messages of every part share."""

import re

from treecomp.support.phrases import printable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def defanged(text: str) -> str:
    """Escapes the control characters that a terminal would obey, bar line ends and tabs."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def quoted(cell: object) -> str:
    """A cell or name as a message shows it: short, and with no control characters."""
    text = str(cell)
    return f'"{printable(text[:60])}{"…" if len(text) > 60 else ""}"'


def amount(rows: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{round(rows):,}" if rows >= 1000 or rows.is_integer() else f"{rows:.4g}"
