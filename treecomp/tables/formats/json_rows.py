"""Reads JSON lines that are all alike, as programs write them, with Arrow's reader of CSV.

Such lines have the same keys in the same order, and no comma inside a value. Splitting them at
the commas is four times as fast as parsing them. Every piece is then checked to be what it should.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy import uint64

from treecomp.support.jit import kernel
from treecomp.tables.cells.byte_kernels import (
    BLOCK,
    MASKS,
    N_ROWS,
    SKIP,
    TRIM,
    load_8,
    load_64,
    locate,
    store_64,
)
from treecomp.tables.cells.containers import Array, Text, to_arrow
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.distinct import block_scratch, describe_text

_LEAD = re.compile(rb'\s*\{?\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_NUMBER, _STRING, _NULL, _FLAG, _OTHER = (1 << bit for bit in range(5))
_KINDS = np.full(256, _OTHER, np.uint8)  # of a value, by its first byte
for _firsts, _kind in ((b"-0123456789", _NUMBER), (b'"', _STRING), (b"nN", _NULL), (b"tf", _FLAG)):
    _KINDS[list(_firsts)] = _kind
_QUOTE, _BRACE, _BACKSLASH = b'"}\\'
_WORDS = np.array([int.from_bytes(word, "little") for word in (b"null", b"NaN", b"true", b"false")])


@dataclass(frozen=True)
class _Member:
    pieces: pa.Array  # such as `"key": value`
    inset: tuple[int, int]  # the bytes before and after each value
    kinds: int
    firsts: Array  # each value's first byte


@dataclass(frozen=True)
class AlikeRows:
    members: dict[str, _Member]
    n_rows: int

    @classmethod
    def of(cls, text: bytearray) -> Self | None:
        first_line = bytes(text[: max(text.find(b"\n"), 0)])
        leads = [_LEAD.match(piece) for piece in first_line.split(b",")]
        if not all(leads) or not first_line.lstrip().startswith(b"{"):
            return None
        numbered = list(map(str, range(len(leads))))
        try:
            keys = list(json.loads(first_line))
            rows = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(text)),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 2, column_names=numbered
                ),
                pyarrow.csv.ParseOptions(quote_char=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(numbered, pa.string())
                ),
            )
        except (ValueError, RecursionError):
            return None
        members, scratch = {}, block_scratch()
        for place, (key, lead) in enumerate(zip(keys, leads, strict=False)):
            assert lead
            column, is_last = rows.column(place), place == len(leads) - 1
            pieces = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            firsts, own = (
                np.empty(len(pieces), np.uint8),
                np.frombuffer(lead[0] + bytes(8), np.uint8),
            )
            kinds = _survey(describe_text(pieces), own, is_last, firsts, *scratch)
            if kinds & _OTHER:
                return None
            members[key] = _Member(pieces, (len(lead[0]), int(is_last)), kinds, firsts)
        return cls(members, len(rows)) if len(members) == len(leads) else None

    def column(self, key: str) -> Any:
        """None if the values are of several types, or need more care."""
        member = self.members[key]
        if member.kinds & ~_NULL == _NUMBER:
            numbers = plain_numbers(
                Text([member.pieces]), ".", zero_padded=False, inset=member.inset
            )
            return None if numbers is None else typed_numbers(numbers)
        if member.kinds & ~_NULL == _FLAG:
            return _masked(to_arrow(member.firsts == ord("t")), _KINDS[member.firsts] != _NULL)
        return None if member.kinds & (_NUMBER | _FLAG) else self.as_typed(key)

    def as_typed(self, key: str) -> Any:
        member = self.members[key]
        is_text = bool(member.kinds & _STRING)
        if is_text and member.kinds & (_NUMBER | _FLAG):
            return None
        column = describe_text(member.pieces)
        column[SKIP], column[TRIM] = member.inset[0] + is_text, member.inset[1] + is_text
        offsets = np.zeros(self.n_rows + 1, np.int32)
        content = np.empty(member.pieces.buffers()[2].size + 8, np.uint8)
        _copy_out(column, offsets, content, *block_scratch())
        content = content[: offsets[-1]]
        if _QUOTE in content or _BACKSLASH in content:
            return None
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
        values = pa.Array.from_buffers(pa.string(), self.n_rows, buffers)
        return _masked(values, _KINDS[member.firsts] != _NULL) if member.kinds & _NULL else values


def typed_numbers(numbers: Array) -> Any:
    """As integers if all are whole. None if some may have had more digits than a float holds."""
    with np.errstate(invalid="ignore"):
        if (
            any(cell % 1 > 0 for cell in numbers[:4].tolist())
            or (np.floor(numbers) < numbers).any()
        ):
            return numbers
        if (abs(numbers) >= 2**53).any():
            return None
        is_present = numbers == numbers
        whole = numbers.astype(np.int64)
    return whole if is_present.all() else _masked(to_arrow(whole), is_present)


def _masked(values: pa.Array, is_present: Array) -> pa.Array:
    buffers = [to_arrow(is_present).buffers()[1], *values.buffers()[1:]]
    return pa.Array.from_buffers(values.type, len(values), buffers)


@kernel
def _copy_out(
    column: Array, offsets: Array, content: Array, addresses: Array, lengths: Array
) -> None:
    """Three overlapping words cover most cells, with no loop whose end is hard to predict."""
    start, end = np.int64(content.ctypes.data), 0
    for first in range(0, column[N_ROWS], BLOCK):
        count = min(BLOCK, column[N_ROWS] - first)
        locate(column, first, count, addresses, lengths)
        for i in range(count):
            last = max(lengths[i] - 8, 0)
            for at in (0, last >> 1, last):
                store_64(start + end + at, load_64(addresses[i] + at))
            for at in range(8, last * (last > 16), 8):
                store_64(start + end + at, load_64(addresses[i] + at))
            end += lengths[i]
            offsets[uint64(first + i + 1)] = end


@kernel
def _survey(
    column: Array, lead: Array, is_last: bool, firsts: Array, addresses: Array, lengths: Array
) -> int:
    """The kinds of value that follow `lead`, which ends in eight spare bytes, in these pieces."""
    kinds, n_lead, own = 0, len(lead) - 8, np.int64(lead.ctypes.data)
    mask, differs = MASKS[min(n_lead, 8)], uint64(0)
    for first in range(0, column[N_ROWS], BLOCK):
        count = min(BLOCK, column[N_ROWS] - first)
        locate(column, first, count, addresses, lengths)
        shortest = n_lead + 2
        for i in range(count):
            shortest = min(shortest, lengths[i] - is_last)
        if shortest <= n_lead:
            return _OTHER
        for step in range(0, n_lead, 8):
            at = max(min(step, n_lead - 8), 0)
            word = load_64(own + at)
            for i in range(count):
                differs |= uint64(load_64(addresses[i] + at) ^ word) & mask
        here = 0
        for i in range(count):
            byte = load_8(addresses[i] + n_lead)
            firsts[uint64(first + i)] = byte
            here |= _KINDS[uint64(byte)]
        for i in range(count if is_last else 0):
            differs |= uint64(load_8(addresses[i] + lengths[i] - 1) ^ _BRACE)
        for i in range(count if here != _NUMBER else 0):
            at, end = addresses[i] + n_lead, addresses[i] + lengths[i] - is_last
            kind = _KINDS[uint64(load_8(at))]
            if kind == _STRING:
                differs |= uint64((end - at < 2) | (load_8(end - 1) != _QUOTE))
            elif kind != _NUMBER:
                word = 0
                for place in range(min(end - at, 6)):
                    word |= load_8(at + place) << 8 * place
                is_known = (word == _WORDS[0]) | (word == _WORDS[1])
                differs |= uint64(not (is_known | (word == _WORDS[2]) | (word == _WORDS[3])))
        kinds |= here
    return _OTHER if differs else kinds
