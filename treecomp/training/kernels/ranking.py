"""Turns columns of numbers into ranks, once, before any growing."""

import numpy as np

from treecomp.jit import inlined, kernel
from treecomp.training.kernels.layout import Array, at

HASH_BITS = 12
_MISSING_KEY = 2**63 - 1


@inlined
def _order_key(value: float) -> int:
    """A whole number that sorts as the value does, with NaN last and both zeros alike."""
    bits = np.float64(value + 0.0).view(np.int64)
    return _MISSING_KEY if value != value else bits ^ (bits >> 63 & _MISSING_KEY)  # type: ignore[no-any-return]


@kernel
def code_few_values(values: Array, codes: Array, first_rows: Array, slots: Array) -> int:
    """Numbers the distinct values as they appear, unless `first_rows` has no room for them all.

    Gives their count, or -1. `slots` is a hash table of (key, code + 1), all zero.
    """
    n_found = 0
    for row in range(len(values)):
        key = _order_key(values[row])
        slot = at((key ^ key >> 32) * 0x61C8864680B583EB) >> at(64 - HASH_BITS)
        while slots[slot, 1] == 0 or slots[slot, 0] != key:
            if slots[slot, 1] > 0:
                slot = (slot + at(1)) & at((1 << HASH_BITS) - 1)
            elif n_found == len(first_rows):
                return -1
            else:
                first_rows[n_found] = row
                n_found += 1
                slots[slot, 0], slots[slot, 1] = key, n_found
        codes[row] = slots[slot, 1] - 1
    return n_found


@kernel
def pack_keys(values: Array, row_bits: int, words: Array) -> None:
    """Puts each row under the leading bits of its value: sorting these beats an argsort."""
    for row in range(len(values)):
        words[row] = _order_key(values[row]) >> row_bits << row_bits | row


@kernel
def rank_words(values: Array, rows: Array, row_bits: int, rank_shift: int, words: Array) -> int:
    """Makes sorted keys into rank | label | row, and gives the rank of a missing value.

    Values that share their leading bits may be out of order, and are put right by insertion.
    Where that would take long it gives -1, and the caller sorts exactly.
    """
    row_mask, moves_left = (1 << row_bits) - 1, 8 * len(words)
    for position in range(1, len(words)):
        word, hole = words[position], position
        while hole > 0 and (words[at(hole - 1)] ^ word) >> row_bits == 0:
            if not values[at(words[at(hole - 1)] & row_mask)] > values[at(word & row_mask)]:
                break
            words[at(hole)] = words[at(hole - 1)]
            hole -= 1
            moves_left -= 1
        words[at(hole)] = word
        if moves_left < 0:
            return -1

    rank, last = 0, _order_key(values[at(words[0] & row_mask)])
    for position in range(len(words)):
        row = at(words[position] & row_mask)
        key = _order_key(values[row])
        rank += key != last
        last = key
        words[position] = rank << rank_shift | rows[row]
    return rank + (last != _MISSING_KEY)


@kernel
def interleave(codes: Array, recode: Array, bins: Array) -> None:
    """bins[row, column] = recode[column, codes[column, row]], in blocks that stay in cache."""
    for start in range(0, len(bins), 256):
        for column in range(len(codes)):
            for row in range(start, min(start + 256, len(bins))):
                bins[at(row), column] = recode[column, codes[column, at(row)]]


@kernel
def keep_rows(words: Array, row_mask: int, is_kept: Array, kept: Array) -> None:
    """Copies the words of some rows, still in order, so that no fold sorts again."""
    for slot in range(len(words)):
        n_kept = position = 0
        while n_kept < kept.shape[1]:
            word = kept[slot, at(n_kept)] = words[slot, at(position)]
            n_kept += is_kept[at(word & row_mask)]
            position += 1
