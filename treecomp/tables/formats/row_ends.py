"""Finds where lines and quoted rows end, so that text can be cut into blocks and numbered."""

from typing import Any

from numpy import uint16, uint64
from numpy.typing import NDArray

from treecomp.support.jit import inlined, kernel, subroutine

_SPACE, _QUOTE, _CR, _LF, _TAB = b' "\r\n\t'


@kernel
def count_line_ends(text: NDArray[Any]) -> int:
    count = int(text[0] == _LF or text[0] == _CR)
    for first in range(0, len(text) - 1, 1 << 15):  # short runs let narrow sums fill the vectors
        run, n_ends = text[first : first + (1 << 15) + 1], uint16(0)
        for at in range(len(run) - 1):
            byte = run[uint64(at + 1)]
            n_ends = uint16(n_ends + ((byte == _CR) | (byte == _LF) & (run[at] != _CR)))
        count += int(n_ends)
    return count


@kernel
def close_rows(text: NDArray[Any], separator: int, width: int) -> tuple[int, int, int]:
    """Gives where the last whole row ends, where a quote is left open, and where one is stray.

    A stray quote was meant as text, but another one pairs with it, and whole rows lie between them.
    Arrow sees an opening quote only at the very start of a cell, so one that follows spaces is
    moved in front of them.
    """
    size, at, rows_end, stray, closing = len(text), 0, 0, -1, -1
    while at < size:
        byte = text[uint64(at)]
        if byte == _QUOTE:
            opening = at
            while opening and text[opening - 1] == _SPACE and separator != _SPACE:
                opening -= 1
            if not opening or _ends_cell(text[opening - 1], separator):
                text[at] = _SPACE
                text[opening] = _QUOTE
                n_lines = 0
                while True:
                    at += 1
                    while at < size and text[uint64(at)] != _QUOTE:
                        n_lines += text[uint64(at)] == _LF
                        at += 1
                    if at == size:
                        return rows_end, opening, stray
                    if at + 1 == size or text[at + 1] != _QUOTE:
                        break
                    at += 1
                if n_lines and stray < 0 and closing < rows_end:  # the row has no other quoted cell
                    is_stray = _holds_rows(text, opening, at, separator, n_lines * (width - 1))
                    stray = opening if is_stray else -1
                closing = at
        elif byte == _LF or (byte == _CR and at + 1 < size and text[at + 1] != _LF):
            rows_end = at + 1
        at += 1
    return rows_end, -1, stray


@inlined
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _LF) | (byte == _CR)


@subroutine
def _holds_rows(
    text: NDArray[Any], opening: int, closing: int, separator: int, needed: int
) -> bool:
    """Prose may have the right number of commas by chance, so the quotes must look lost too."""
    count = 0
    for at in range(opening, closing):
        count += text[at] == separator
    is_lone = _ends_cell(text[opening + 1], separator) and text[closing - 1] == separator
    after = text[closing + 1] if closing + 1 < len(text) else _LF
    is_inside = after != _SPACE and not _ends_cell(after, separator)
    return count == needed > 0 and (separator == _TAB or is_lone or is_inside)
