"""Turns a column of ordinary numerals into floats, each correctly rounded.

Arrow's conversion takes longer than splitting the rows did, so it gets only the rare numerals:
those with an exponent or over 18 digits.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numba.extending import intrinsic
from numpy import int64, uint64

from treecomp.support.jit import inlined, kernel, subroutine
from treecomp.support.notation import MISSING_WORDS
from treecomp.tables.cells.byte_kernels import (
    BLOCK,
    MASKS,
    N_ROWS,
    SKIP,
    TRIM,
    load_8,
    load_64,
    locate,
)
from treecomp.tables.cells.containers import Array, Text, as_column, as_floats, to_arrow
from treecomp.tables.cells.distinct import describe_text

_NOT_NUMBERS = -1
_SPACE, _PLUS, _MINUS, _ZERO, _E = b" +-0e"
_ZEROS, _ALL = uint64(0x3030303030303030), uint64(2**64 - 1)
_POWERS = np.array([float(10**power) for power in range(32)])  # exact up to 10 ** 22
_WHOLE_POWERS = 10 ** np.arange(19)
_MISSING = np.array(
    [int.from_bytes(word.encode(), "little") for word in MISSING_WORDS if len(word) <= 8], np.uint64
)


def plain_numbers(
    text: Text, mark: str, *, zero_padded: bool, inset: tuple[int, int] = (0, 0)
) -> Array | None:
    """The numbers of a column of ordinary numerals and missing cells, and None for any other.

    `inset` counts the bytes before and after each numeral.
    """
    numbers, scratch, first = np.empty(len(text)), np.empty(5 * BLOCK + 2, np.int64), 0
    for chunk in text.chunks:
        own, left = numbers[first:], np.empty(len(chunk), np.int64)
        column = describe_text(chunk)
        column[SKIP], column[TRIM] = inset
        n_left = _parse(column, ord(mark), zero_padded, own, left, scratch)
        if n_left == _NOT_NUMBERS:
            return None
        if n_left:
            try:
                own[left[:n_left]] = _rare_numbers(chunk, left[:n_left], mark, inset)
            except ValueError:
                return None
        first += len(chunk)
    return numbers


def _rare_numbers(chunk: pa.Array, rows: Array, mark: str, inset: tuple[int, int]) -> Any:
    start, stop = inset[0], -inset[1] or 1 << 30
    if len(rows) <= 16:  # not worth importing Arrow's functions for
        cells = (chunk[row].as_py().encode()[start:stop] for row in rows.tolist())
        return [float(cell.replace(mark.encode(), b".")) for cell in cells]
    import pyarrow.compute as pc

    cells = chunk.cast(pa.large_binary()).take(to_arrow(rows))
    numerals = pc.ascii_trim_whitespace(pc.binary_slice(cells, start, stop).view(pa.large_string()))
    if mark != ".":
        numerals = pc.replace_substring(numerals, mark, ".")
    return as_floats(as_column(numerals.cast(pa.float64())))


@kernel
def _parse(
    column: Array, mark: int, zero_padded: bool, numbers: Array, left: Array, scratch: Array
) -> int:
    """Lists the rare numerals in `left`, and gives their count. Gives up at the first word.

    A block's bytes are first copied side by side, so that the arithmetic, which has no branch,
    runs on several cells at once. What that cannot read comes out as NaN, and is tried alone.
    """
    heads, middles, tails = scratch[:BLOCK], scratch[BLOCK:], scratch[2 * BLOCK :]
    lengths, addresses = scratch[3 * BLOCK :], scratch[4 * BLOCK :]
    n_left = 0
    for first in range(0, column[N_ROWS], BLOCK):
        count, found = min(BLOCK, column[N_ROWS] - first), numbers[first:]
        if locate(column, first, count, addresses, lengths) <= 8:
            for i in range(count):
                heads[i] = load_64(addresses[i])
            for i in range(count):
                found[i] = _short_number(heads[i], lengths[i], mark)
        else:
            for i in range(count):
                at, length = addresses[i], lengths[i]
                heads[i], tails[i] = load_64(at), load_64(at + max(length - 8, 0))
                middles[i] = load_64(at + max(length - 16, 0))
            for i in range(count):
                found[i] = _long_number(heads[i], middles[i], tails[i], lengths[i], mark)
        n_unread = 0
        for i in range(count):
            n_unread += (found[i] != found[i]) & (lengths[i] > 0)
        for i in range(count if n_unread else 0):
            if found[i] != found[i]:
                is_numeral, is_rare, found[i] = _alone(addresses[i], lengths[i], mark, zero_padded)
                if not is_numeral:
                    return _NOT_NUMBERS
                left[n_left] = first + i
                n_left += is_rare
    return n_left


@inlined
def _short_number(head: int, length: int, mark: int) -> Any:
    digits, n_decimals, _, sign, is_bad = _first_eight(head, length, mark)
    return np.nan if is_bad else sign * np.int32(_spelled(digits)) / _POWERS[uint64(n_decimals)]


@inlined
def _long_number(head: int, middle: int, tail: int, length: int, mark: int) -> Any:
    """Up to 18 digits, of which those past the first eight bytes follow the mark, if any."""
    n_rest = min(max(length - 8, 0), 17)
    digits, n_decimals, has_mark, sign, is_bad = _first_eight(head, min(length, 8), mark)
    n_decimals += n_rest * has_mark
    middle_digits, tail_digits = _last_digits(middle, n_rest - 8), _last_digits(tail, n_rest)
    first, scale = _spelled(digits), _POWERS[uint64(n_rest)]
    is_bad |= (_strays(middle_digits) | _strays(tail_digits)) != 0
    is_bad |= (n_rest > 16) | (n_decimals > 22) | (np.int32(first) * scale >= 1e18)
    rest = _spelled(middle_digits) * 10**8 + _spelled(tail_digits)
    whole = 0 if is_bad else first * _WHOLE_POWERS[uint64(n_rest)] + rest
    return np.nan if is_bad else sign * _quotient(whole, _POWERS[uint64(n_decimals)])


@inlined
def _first_eight(head: int, length: int, mark: int) -> Any:
    """The digits with no mark or sign, one to a byte, and how many stood after the mark."""
    word = uint64(head) ^ _ZEROS
    is_negative = word & uint64(0xFF) == uint64(_MINUS ^ _ZERO)
    is_padded = (word & uint64(0x10FF) == 0) & (length > 1)  # a zero, then a digit
    word = word & ~uint64(0xFF) if is_negative else word  # the sign becomes a leading zero
    word <<= uint64(64 - 8 * length) & uint64(63)
    marks = word >> uint64(4) & uint64(0x0101010101010101)  # a bit of both marks, and no digit
    one = marks & uint64(0) - marks  # the lowest bit of the first such byte
    has_mark, before, after = one != 0, one - uint64(1), uint64(0) - (one << uint64(8))
    digits = (word & before) << uint64(8) | word & after if has_mark else word
    is_bad = (word & ~before & ~after != one * uint64(mark ^ _ZERO)) | (_strays(digits) != 0)
    is_bad |= is_padded | (length <= int64(is_negative) + int64(has_mark))
    return digits, int64(_count_ones(after)) >> 3, has_mark, -1.0 if is_negative else 1.0, is_bad


@inlined
def _last_digits(word: int, count: int) -> Any:
    kept = _ALL << (uint64(64 - 8 * min(count, 8)) & uint64(63))
    return (uint64(word) ^ _ZEROS) & kept if count > 0 else uint64(0)


@inlined
def _strays(digits: Any) -> Any:
    """Has bits in each byte that is above 9."""
    return (digits | digits + uint64(0x0606060606060606)) & uint64(0xF0F0F0F0F0F0F0F0)


@inlined
def _spelled(digits: Any) -> Any:
    """The number that eight digits spell: neighbours join into pairs, then fours, then all."""
    pairs = (digits * uint64(10) + (digits >> uint64(8))) & uint64(0x00FF00FF00FF00FF)
    fours = (pairs * uint64(100) + (pairs >> uint64(16))) & uint64(0x0000FFFF0000FFFF)
    return int64((fours & uint64(0xFFFF)) * uint64(10_000) + (fours >> uint64(32)))


@inlined
def _quotient(whole: int, power: float) -> Any:
    """Correctly rounded, although `whole` may not fit a float. NaN if it is too close to tell."""
    high, inverse = float(whole), 1.0 / power
    rough = high * inverse
    rest = (_fused(-rough, power, high) + (whole - int64(high))) * inverse
    nearest = rough + rest * (1 + 2.0**-40)
    return nearest if nearest == rough + rest * (1 - 2.0**-40) else np.nan


@subroutine
def _alone(at: int, length: int, mark: int, zero_padded: bool) -> tuple[bool, bool, float]:
    """Whether a cell is a numeral or missing; whether it is a rare one; and else its number."""
    word, end = uint64(load_64(at)), at + length
    while at < end and load_8(at) == _SPACE:
        at, word = at + 1, word >> uint64(8)
    while at < end and load_8(end - 1) == _SPACE:
        end -= 1
    if length <= 8:
        word &= MASKS[uint64(end - at)]
        lower = word | (word & uint64(0x4040404040404040)) >> uint64(1)
        if at == end or load_8(end - 1) > _ZERO + 9:
            for missing in _MISSING:
                if lower == missing:
                    return True, False, np.nan
    sign = load_8(at) if at < end else 0
    at += (sign == _MINUS) | (sign == _PLUS)
    whole, n_digits, n_before_mark = 0, 0, -1
    while at < end:
        byte = load_8(at)
        if uint64(byte - _ZERO) < uint64(10):
            whole, n_digits = whole * 10 + (byte - _ZERO), n_digits + 1
        elif byte == mark and n_before_mark < 0:
            n_before_mark = n_digits
        else:
            break
        at += 1
    is_padded = (sign == _ZERO) & (n_digits > 1) & (n_before_mark < 0)
    if not n_digits or (is_padded and not zero_padded):
        return False, False, np.nan
    if at < end:
        is_exponent = load_8(at) | 0x20 == _E
        for place in range(at + 1, end):  # float() also takes 1e1_0
            is_exponent &= (load_8(place) >= _PLUS) & (load_8(place) <= _ZERO + 9)
        return is_exponent, True, np.nan
    if n_digits > 18:
        return True, True, np.nan
    power = _POWERS[0 if n_before_mark < 0 else n_digits - n_before_mark]
    number = whole / power if whole <= 1 << 53 else _quotient(whole, power)
    return True, number != number, -number if sign == _MINUS else number


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, given: builder.ctpop(*given)


@intrinsic  # type: ignore[untyped-decorator]
def _fused(context: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once."""
    return left(left, right, addend), lambda _, builder, __, given: builder.fma(*given)
