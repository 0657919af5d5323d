"""Turns columns of numbers into ranks, once, before any growing."""

import math
from typing import Any

import numpy as np

from treecomp.support.jit import inlined, kernel
from treecomp.training.kernels.records import Array, at

N_SLOTS = 1 << 12
_MISSING_KEY = 2**63 - 1


@inlined
def _order_key(value: float) -> int:
    """A whole number that sorts as the value does, with NaN last and both zeros alike."""
    bits: Any = np.float64(value + 0.0).view(np.int64)
    return _MISSING_KEY if value != value else bits ^ (bits >> 63 & _MISSING_KEY)


@kernel
def bin_few_values(
    values: Array, most_bins: int, slots: Array, recode: Array, codes: Array, bin_row: Array,
    n_bins: Array,
) -> None:  # fmt: skip
    """Bins each column of `values` [column, row] that has few distinct values; else n_bins is 0.

    Values are coded as they appear, through `slots`, a hash table of (key, code + 1). Each code
    then becomes its rank, through `recode`. The last bin is for missing values.
    """
    slot_bits = 4 + int(math.log2(min(most_bins, values.shape[1])))
    for column in range(len(values)):
        for slot in range(1 << slot_bits):
            slots[slot, 1] = 0
        own, first_rows, n_found = values[column], bin_row[column], 0
        for row in range(len(own)):
            key = _order_key(own[row])
            slot = at((key ^ key >> 32) * 0x61C8864680B583EB) >> at(64 - slot_bits)
            while slots[slot, 1] > 0 and slots[slot, 0] != key:
                slot = (slot + at(1)) & at((1 << slot_bits) - 1)
            if slots[slot, 1] == 0:
                first_rows[n_found] = row
                n_found += 1
                slots[slot, 0], slots[slot, 1] = key, n_found
                if n_found == most_bins:
                    break
            codes[column, row] = slots[slot, 1] - 1
        n_bins[column] = 0
        if n_found < most_bins:
            for code in range(n_found):  # an insertion sort
                row, hole = first_rows[code], code
                while hole > 0 and _order_key(own[first_rows[hole - 1]]) > _order_key(own[row]):
                    first_rows[hole] = first_rows[hole - 1]
                    hole -= 1
                first_rows[hole] = row
            for rank in range(n_found):
                recode[codes[column, first_rows[rank]]] = rank
            for row in range(len(own)):
                codes[column, row] = recode[codes[column, row]]
            highest = own[first_rows[n_found - 1]]
            n_bins[column] = n_found + (highest == highest)


@kernel
def bin_by_edges(values: Array, edges: Array, missing: int, codes: Array) -> None:
    """Counts the edges below each value. Infinities pad `edges` to a power of two."""
    for start in range(0, len(values), 256):
        own, found = values[start : start + 256], codes[start : start + 256]
        for row in range(len(own)):
            found[row] = 0
        # A binary search, one bit for all the rows at a time: a row's steps wait for each other.
        for bit in range(int(math.log2(len(edges))) - 1, -1, -1):
            middles = edges[(1 << bit) - 1 :]
            for row in range(len(own)):
                found[row] |= int(middles[found[row]] < own[row]) << bit
        for row in range(len(own)):
            found[row] = found[row] if own[row] == own[row] else missing


@kernel
def pack_keys(values: Array, row_bits: int, words: Array) -> None:
    """Puts each row under the leading bits of its value: sorting these beats an argsort."""
    for column in range(len(values)):
        for row in range(values.shape[1]):
            words[column, row] = _order_key(values[column, row]) >> row_bits << row_bits | row


@kernel
def rank_words(
    values: Array, rows: Array, row_bits: int, rank_shift: int, words: Array, missing: Array
) -> None:
    """Makes each column's sorted keys into rank | label | row, and notes a missing value's rank.

    Values that share their leading bits may be out of order, and are put right by insertion.
    Where that would take long, `missing` gets -1, and the caller sorts exactly.
    """
    row_mask = (1 << row_bits) - 1
    for column in range(len(values)):
        own, keys, moves_left = values[column], words[column], 8 * len(rows)
        for position in range(1, len(keys)):
            word, hole = keys[position], position
            while moves_left > 0 and hole > 0 and (keys[at(hole - 1)] ^ word) >> row_bits == 0:
                if not own[at(keys[at(hole - 1)] & row_mask)] > own[at(word & row_mask)]:
                    break
                keys[at(hole)] = keys[at(hole - 1)]
                hole -= 1
                moves_left -= 1
            keys[at(hole)] = word

        rank, last = 0, _order_key(own[at(keys[0] & row_mask)])
        for position in range(len(keys)):
            row = at(keys[position] & row_mask)
            key = _order_key(own[row])
            rank += key != last
            last = key
            keys[position] = rank << rank_shift | rows[row]
        missing[column] = rank + (last != _MISSING_KEY) if moves_left > 0 else -1


@kernel
def interleave(codes: Array, counted: Array, bins: Array) -> None:
    """Copies the counted columns into `bins` [row, slot], in blocks that stay in cache."""
    for start in range(0, len(bins), 256):
        for slot in range(len(counted)):
            own = codes[counted[slot]]
            for row in range(start, min(start + 256, len(bins))):
                bins[at(row), slot] = own[at(row)]


@kernel
def keep_rows(words: Array, row_mask: int, is_kept: Array, kept: Array) -> None:
    """Copies the words of some rows, still in order, so that no fold sorts again."""
    for slot in range(len(words)):
        n_kept = position = 0
        while n_kept < kept.shape[1]:
            word = kept[slot, at(n_kept)] = words[slot, at(position)]
            n_kept += is_kept[at(word & row_mask)]
            position += 1
