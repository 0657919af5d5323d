"""Keeps text in a CSV file from being run as a formula when a spreadsheet opens it."""

import re

# Both patterns mean the same to Python's re and to Arrow's RE2.
FORMULA = r"^[\x00-\x20]*[-+=@＋－＝＠]"
HARMLESS = (
    r"^ *(?:[-+=@/ ]*"  # bare signs, as labels
    r"|[-+] ?[$€£]?[-0-9 ().,/'%]*(?:[eE][-+]?[0-9]+| (?:x|ext\.?) ?[0-9]+)?"  # numbers, phones
    r"|[-+](?:ve|inf|Inf|Infinity)) *$"
)
GUARD = "'"


def as_text(cell: str) -> str:
    """The cell, with an apostrophe before it if it would be run."""
    return GUARD + cell if re.match(FORMULA, cell) and not re.match(HARMLESS, cell) else cell
