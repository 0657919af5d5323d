"""Kernels over the bytes of a column, which read Arrow's and NumPy's memory where it lies.

A column is described to them by an array of integers, whose fields are named below. Cells are
handled a block at a time: one loop finds where each lies, whatever the layout, and another reads.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import int64, uint64
from numpy.typing import NDArray

from treecomp.support.jit import inlined, kernel, subroutine

Array = NDArray[Any]

LAYOUT, N_ROWS, INDEX, DATA, DATA_END, VALIDITY, FIRST_BIT, STRIDE, WIDTH, BUFFERS = range(10)
OFFSETS_32, OFFSETS_64, VIEWS, FIXED = range(4)
BLOCK = 256

KEY_BYTES = 24  # a word this short is known by its first, middle and last eight bytes
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_MIX = (uint64(0x9E3779B97F4A7C15), uint64(0xC2B2AE3D27D4EB4F), uint64(0xD6E8FEB86659FD93))
_POWERS = np.array([float(10**power) for power in range(19)])

PLAIN, ZERO_PADDED, NOT_NUMBERS = range(3)
_SPACE, _QUOTE, _CR, _LF, _PLUS, _MINUS, _ZERO, _E = b' "\r\n+-0e'
_UNKNOWN, _NA, _N_A, _NAN = (
    int.from_bytes(word, "little") for word in (b"?", b"na", b"n/a", b"nan")
)


def _loader(bits: int) -> Any:
    def typed(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer())
            return builder.zext(builder.load(pointer, align=1), ir.IntType(64))

        return types.int64(types.int64), generate

    return intrinsic(typed)


_load_8, _load_32, _load_64 = _loader(8), _loader(32), _loader(64)


@subroutine
def _locate(column: Array, first: int, count: int, addresses: Array, lengths: Array) -> int:
    """Finds a block of cells, and gives a bound on their lengths. A null is an empty cell.

    Eight bytes can be read at each address: the buffer's last ones are copied to the spare end of
    `addresses`, and the cells among them are pointed there.
    """
    layout, index, data = column[LAYOUT], column[INDEX], column[DATA]
    if layout == OFFSETS_32:
        for i in range(count):
            start = _load_32(index + 4 * (first + i))
            addresses[i], lengths[i] = data + start, _load_32(index + 4 * (first + i + 1)) - start
    elif layout == OFFSETS_64:
        for i in range(count):
            start = _load_64(index + 8 * (first + i))
            addresses[i], lengths[i] = data + start, _load_64(index + 8 * (first + i + 1)) - start
    elif layout == VIEWS:
        last_buffer = len(column) - 1
        for i in range(count):
            view = index + 16 * (first + i)
            length = _load_32(view)
            apart = -int64(length > 12)  # a mask, since a branch on the length is hard to predict
            buffer = column[uint64(min(BUFFERS + _load_32(view + 8), last_buffer))]
            addresses[i] = (buffer + _load_32(view + 12)) & apart | (view + 4) & ~apart
            lengths[i] = length
    else:
        stride, width = column[STRIDE], column[WIDTH]
        for i in range(count):
            addresses[i], lengths[i] = index + stride * (first + i), width
    validity, first_bit = column[VALIDITY], column[FIRST_BIT] + first
    if validity:
        for i in range(count):
            valid = -(_load_8(validity + ((first_bit + i) >> 3)) >> ((first_bit + i) & 7) & 1)
            addresses[i] = addresses[i] & valid | data & ~valid
            lengths[i] &= valid
    bound, furthest = 0, 0
    for i in range(count):
        bound |= max(lengths[i] - 1, 0)
        furthest = max(furthest, addresses[i])
    last_word = column[DATA_END] - 8
    if furthest > last_word:
        addresses[BLOCK] = 0
        for at in range(max(last_word, data) - last_word, 8):
            addresses[BLOCK] |= _load_8(last_word + at) << 8 * at
        for i in range(count):
            if addresses[i] > last_word:
                addresses[i] += int64(addresses.ctypes.data) + 8 * BLOCK - last_word
    return bound + 1


@inlined
def _key(address: int, length: int) -> tuple[Any, Any, Any]:
    mask, last = _MASKS[uint64(min(length, 8))], max(length - 8, 0)
    return (
        uint64(_load_64(address)) & mask,
        uint64(_load_64(address + (last >> 1))) & mask,
        uint64(_load_64(address + last)) & mask,
    )


@inlined
def _hash(head: Any, middle: Any, tail: Any) -> Any:
    return head * _MIX[0] + (middle ^ head) * _MIX[1] + (tail ^ head) * _MIX[2]


@inlined
def _differs(keys: Array, entry: Any, head: Any, middle: Any, tail: Any, length: int) -> Any:
    key = entry * uint64(4)
    return (
        (keys[key] ^ head)
        | (keys[key + uint64(1)] ^ middle)
        | (keys[key + uint64(2)] ^ tail)
        | (keys[key + uint64(3)] ^ uint64(length + 1))
    )


@subroutine
def _look_up(
    count: int,
    longest: int,
    addresses: Array,
    lengths: Array,
    slots: Array,
    shift: Any,
    keys: Array,
    indices: Array,
) -> bool:
    """Tries each cell's first slot, with no branch. Writes -1, and says so, if that fails."""
    missed: Any = 0
    if longest <= 8:
        for i in range(count):
            length = lengths[i]
            head = uint64(_load_64(addresses[i])) & _MASKS[uint64(length)]
            entry = uint64(slots[_hash(head, head, head) >> shift])
            key = entry * uint64(4)
            differs = (keys[key] ^ head) | (keys[key + uint64(3)] ^ uint64(length + 1))
            index = (int64(entry) - 1) | -int64(differs != 0)
            indices[i] = index
            missed |= index
    else:
        for i in range(count):
            length = lengths[i]
            head, middle, tail = _key(addresses[i], length)
            entry = uint64(slots[_hash(head, middle, tail) >> shift])
            differs = _differs(keys, entry, head, middle, tail, length)
            index = (int64(entry) - 1) | -int64(differs != 0) | (KEY_BYTES - length) >> 63
            indices[i] = index
            missed |= index
    return bool(missed < 0)


@kernel
def index_words(
    column: Array,
    row: int,
    slots: Array,
    shift: int,
    keys: Array,
    starts: Array,
    pool: Array,
    n_words: int,
    indices: Array,
    addresses: Array,
    lengths: Array,
) -> tuple[int, int]:
    """Writes each cell's place among the distinct words, from `row` on, and adds new words.

    Word `w` is `pool[starts[w]:starts[w + 1]]`, and has its key and length in row `w + 1` of
    `keys`. `slots` is a hash table of such rows; row 0 matches nothing. Stops at a new word for
    which there is no room. Gives the row reached and the number of words.
    """
    n_rows, wrap = column[N_ROWS], uint64(len(slots) - 1)
    for first in range(row, n_rows, BLOCK):
        count, found = min(BLOCK, n_rows - first), indices[first:]
        longest = _locate(column, first, count, addresses, lengths)
        if not _look_up(count, longest, addresses, lengths, slots, uint64(shift), keys, found):
            continue
        for i in range(count):
            if found[i] >= 0:
                continue
            address, length = addresses[i], lengths[i]
            head, middle, tail = _key(address, length)
            mixed, inside_end = _hash(head, middle, tail), (length - 8) * (length > KEY_BYTES)
            for at in range(8, inside_end, 8):
                mixed = (mixed ^ mixed >> uint64(29) ^ uint64(_load_64(address + at))) * _MIX[1]
            slot = mixed >> uint64(shift)
            while slots[slot]:
                entry = uint64(slots[slot])
                differs = _differs(keys, entry, head, middle, tail, length)
                known = int64(pool.ctypes.data) + starts[entry - uint64(1)]
                for at in range(8, 0 if differs else inside_end, 8):
                    differs |= uint64(_load_64(address + at) ^ _load_64(known + at))
                if not differs:
                    break
                slot = (slot + uint64(1)) & wrap
            if not slots[slot]:
                start = starts[n_words]
                if n_words + 1 == len(starts) or start + length > len(pool):
                    return first + i, n_words
                for at in range(length):
                    pool[uint64(start + at)] = _load_8(address + at)
                n_words += 1
                starts[n_words], slots[slot] = start + length, n_words
                keys[4 * n_words], keys[4 * n_words + 1] = head, middle
                keys[4 * n_words + 2], keys[4 * n_words + 3] = tail, length + 1
            found[i] = int64(slots[slot]) - 1
    return n_rows, n_words


@inlined
def _short_whole(address: int, length: int) -> Any:
    """The value of up to eight digits with no leading zero, else -1, with no loop to mispredict."""
    word = uint64(_load_64(address)) ^ uint64(0x3030303030303030)
    is_padded = (word & uint64(0xFF) == 0) & (length > 1)
    digits = word << (uint64(64 - 8 * length) & uint64(63))
    strays = (digits | digits + uint64(0x0606060606060606)) & uint64(0xF0F0F0F0F0F0F0F0)
    if strays | uint64(is_padded) | uint64(length - 1) >> uint64(3):
        return -1
    pairs = digits * uint64(10 << 8 | 1) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    fours = pairs * uint64(100 << 16 | 1) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    return int64(fours * uint64(10_000 << 32 | 1) >> uint64(32))


@kernel
def parse_decimals(
    column: Array, mark: int, numbers: Array, is_left: Array, addresses: Array, lengths: Array
) -> int:
    """Reads the cells that are short decimals or missing, which is nearly all in most files.

    One division rounds such a number correctly. A longer one, or one with an exponent, is only
    marked in `is_left`. Gives up at the first cell that is none of these.
    """
    outcome = PLAIN
    for row in range(0, column[N_ROWS], BLOCK):
        count = min(BLOCK, column[N_ROWS] - row)
        _locate(column, row, count, addresses, lengths)
        for i in range(count):
            at, end = addresses[i], addresses[i] + lengths[i]
            whole = _short_whole(at, lengths[i])
            if whole >= 0:
                numbers[uint64(row + i)] = whole
                continue
            while at < end and _load_8(at) == _SPACE:
                at += 1
            while at < end and _load_8(end - 1) == _SPACE:
                end -= 1
            start = at
            sign = _load_8(at) if at < end else 0
            at += (sign == _MINUS) | (sign == _PLUS)
            whole, n_digits, n_before_mark = 0, 0, -1
            while at < end:
                byte = _load_8(at)
                if uint64(byte - _ZERO) < uint64(10):
                    whole = whole * 10 + (byte - _ZERO)
                    n_digits += 1
                elif byte == mark and n_before_mark < 0:
                    n_before_mark = n_digits
                else:
                    break
                at += 1
            number = np.nan
            if n_digits == 0:
                word = 0
                for place in range(min(end - start, 4)):
                    word |= _load_8(start + place) << 8 * place
                lower = word | (word & 0x40404040) >> 1
                is_word = (word == _UNKNOWN) | (lower == _NA) | (lower == _N_A) | (lower == _NAN)
                if start < end and not (is_word and end - start < 4):
                    return NOT_NUMBERS
            elif at < end and _load_8(at) | 0x20 != _E:
                return NOT_NUMBERS
            else:
                if (sign == _ZERO) & (n_digits > 1) & (n_before_mark < 0):
                    outcome = ZERO_PADDED
                if at < end or n_digits > 18 or whole > 1 << 53:
                    is_left[uint64(row + i)] = True
                else:
                    number = whole / _POWERS[0 if n_before_mark < 0 else n_digits - n_before_mark]
                    number *= 1 - 2 * (sign == _MINUS)
            numbers[uint64(row + i)] = number
    return outcome


@kernel
def close_rows(text: Array, separator: int) -> tuple[int, int]:
    """Gives where the last whole row of delimited text ends, and where a quote is left open or -1.

    Arrow sees an opening quote only at the very start of a cell, so one that follows spaces is
    moved in front of them.
    """
    size, at, rows_end = len(text), 0, 0
    while at < size:
        byte = text[uint64(at)]
        if byte == _QUOTE:
            opening = at
            while opening and text[opening - 1] == _SPACE and separator != _SPACE:
                opening -= 1
            before = text[opening - 1] if opening else _LF
            if (before == separator) | (before == _LF) | (before == _CR):
                text[at] = _SPACE
                text[opening] = _QUOTE
                while True:
                    at += 1
                    while at < size and text[uint64(at)] != _QUOTE:
                        at += 1
                    if at == size:
                        return rows_end, opening
                    if at + 1 == size or text[at + 1] != _QUOTE:
                        break
                    at += 1
        elif byte == _LF or (byte == _CR and at + 1 < size and text[at + 1] != _LF):
            rows_end = at + 1
        at += 1
    return rows_end, -1
