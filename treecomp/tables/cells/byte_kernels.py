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
SKIP, TRIM = STRIDE, WIDTH  # with 32-bit offsets: bytes to leave out before and after each cell
OFFSETS_32, OFFSETS_64, VIEWS, FIXED = range(4)
BLOCK = 256

KEY_BYTES = 24  # a word this short is known by its first, middle and last eight bytes
MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_MIX = (uint64(0x9E3779B97F4A7C15), uint64(0xC2B2AE3D27D4EB4F), uint64(0xD6E8FEB86659FD93))


def _loader(bits: int) -> Any:
    def typed(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer())
            return builder.zext(builder.load(pointer, align=1), ir.IntType(64))

        return types.int64(types.int64), generate

    return intrinsic(typed)


load_8, load_32, load_64 = _loader(8), _loader(32), _loader(64)


@subroutine
def locate(column: Array, first: int, count: int, addresses: Array, lengths: Array) -> int:
    """Finds a block of cells, and gives a bound on their lengths. A null is an empty cell.

    Eight bytes can be read at each address: the buffer's last ones are copied to the spare end of
    `addresses`, and the cells among them are pointed there.
    """
    layout, index, data = column[LAYOUT], column[INDEX], column[DATA]
    if layout == OFFSETS_32:
        skip, trim = column[SKIP], column[TRIM]
        for i in range(count):
            start = load_32(index + 4 * (first + i)) + skip
            addresses[i] = data + start
            lengths[i] = load_32(index + 4 * (first + i + 1)) - start - trim
    elif layout == OFFSETS_64:
        for i in range(count):
            start = load_64(index + 8 * (first + i))
            addresses[i], lengths[i] = data + start, load_64(index + 8 * (first + i + 1)) - start
    elif layout == VIEWS:
        last_buffer = len(column) - 1
        for i in range(count):
            view = index + 16 * (first + i)
            length = load_32(view)
            apart = -int64(length > 12)  # a mask, since a branch on the length is hard to predict
            buffer = column[uint64(min(BUFFERS + load_32(view + 8), last_buffer))]
            addresses[i] = (buffer + load_32(view + 12)) & apart | (view + 4) & ~apart
            lengths[i] = length
    else:
        stride, width = column[STRIDE], column[WIDTH]
        for i in range(count):
            addresses[i], lengths[i] = index + stride * (first + i), width
    validity, first_bit = column[VALIDITY], column[FIRST_BIT] + first
    if validity:
        for i in range(count):
            valid = -(load_8(validity + ((first_bit + i) >> 3)) >> ((first_bit + i) & 7) & 1)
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
            addresses[BLOCK] |= load_8(last_word + at) << 8 * at
        for i in range(count):
            if addresses[i] > last_word:
                addresses[i] += int64(addresses.ctypes.data) + 8 * BLOCK - last_word
    return bound + 1


@inlined
def _key(address: int, length: int) -> tuple[Any, Any, Any]:
    mask, last = MASKS[uint64(min(length, 8))], max(length - 8, 0)
    return (
        uint64(load_64(address)) & mask,
        uint64(load_64(address + (last >> 1))) & mask,
        uint64(load_64(address + last)) & mask,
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
            head = uint64(load_64(addresses[i])) & MASKS[uint64(length)]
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
        longest = locate(column, first, count, addresses, lengths)
        if not _look_up(count, longest, addresses, lengths, slots, uint64(shift), keys, found):
            continue
        for i in range(count):
            if found[i] >= 0:
                continue
            address, length = addresses[i], lengths[i]
            head, middle, tail = _key(address, length)
            mixed, inside_end = _hash(head, middle, tail), (length - 8) * (length > KEY_BYTES)
            for at in range(8, inside_end, 8):
                mixed = (mixed ^ mixed >> uint64(29) ^ uint64(load_64(address + at))) * _MIX[1]
            slot = mixed >> uint64(shift)
            while slots[slot]:
                entry = uint64(slots[slot])
                differs = _differs(keys, entry, head, middle, tail, length)
                known = int64(pool.ctypes.data) + starts[entry - uint64(1)]
                for at in range(8, 0 if differs else inside_end, 8):
                    differs |= uint64(load_64(address + at) ^ load_64(known + at))
                if not differs:
                    break
                slot = (slot + uint64(1)) & wrap
            if not slots[slot]:
                start = starts[n_words]
                if n_words + 1 == len(starts) or start + length > len(pool):
                    return first + i, n_words
                for at in range(length):
                    pool[uint64(start + at)] = load_8(address + at)
                n_words += 1
                starts[n_words], slots[slot] = start + length, n_words
                keys[4 * n_words], keys[4 * n_words + 1] = head, middle
                keys[4 * n_words + 2], keys[4 * n_words + 3] = tail, length + 1
            found[i] = int64(slots[slot]) - 1
    return n_rows, n_words
