"""Reads JSON lines that are all alike, as programs write them, with Arrow's reader of CSV.

Such lines have the same keys in the same order, and no comma inside a value. Splitting them at
the commas is three to five times as fast as Arrow's reader of JSON. Each piece is then checked to
have its key and the outline of a value. What this cannot vouch for is None, and is parsed in full.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from treecomp.features import EXACT_WHOLE
from treecomp.support.jit import kernel
from treecomp.tables.cells.byte_kernels import BLOCK, MASKS, N_ROWS, load_8, load_64, locate
from treecomp.tables.cells.containers import Array, Text, to_arrow
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.distinct import block_scratch, describe_text
from treecomp.tables.formats.delimited import split_rows

_LEAD = re.compile(rb'\s*\{?\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_NUMBER, _STRING, _NULL, _FLAG, _OTHER = (1 << bit for bit in range(5))
_KINDS = np.full(256, _OTHER, np.uint8)  # of a value, by its first byte
for _firsts, _kind in ((b"-0123456789", _NUMBER), (b'"', _STRING), (b"nN", _NULL), (b"tf", _FLAG)):
    _KINDS[list(_firsts)] = _kind
_QUOTE, _BRACE = b'"}'
_WORDS = np.array([int.from_bytes(word, "little") for word in (b"null", b"NaN", b"true", b"false")])


@dataclass(frozen=True)
class Member:
    """One key of every line."""

    pieces: pa.Array  # such as `"key": value`
    inset: tuple[int, int]  # the bytes before and after each value
    kinds: int  # of all the values together
    firsts: Array  # each value's first byte

    def cells(self, as_typed: bool) -> Any:
        """None if the values are of several types, or need more care."""
        kinds = self.kinds & ~_NULL
        if kinds == _NUMBER and not as_typed:
            numbers = plain_numbers(Text([self.pieces]), ".", zero_padded=False, inset=self.inset)
            row = int(_KINDS[self.firsts].argmin()) if self.kinds & _NULL else 0
            first = self.pieces[row].as_py().rpartition(":")[2]  # 1.0 stays a float
            return numbers if numbers is None or "." in first else whole_if_all_are(numbers)
        is_present = _KINDS[self.firsts] != _NULL if self.kinds & _NULL else None
        if kinds == _FLAG and not as_typed:
            return to_arrow(self.firsts == ord("t"), is_present)
        if kinds not in (0, _NUMBER, _STRING, _FLAG):
            return None
        import pyarrow.compute as pc

        before, after = (size + (kinds == _STRING) for size in self.inset)
        values = pc.binary_slice(self.pieces.view(pa.binary()), before, -after or 1 << 30)
        _, offsets, content = values.buffers()
        if kinds == _STRING and (b'"' in (text := content.to_pybytes()) or b"\\" in text):
            return None
        validity = None if is_present is None else to_arrow(is_present).buffers()[1]
        return pa.Array.from_buffers(pa.string(), len(values), [validity, offsets, content])


def alike_members(text: bytearray) -> dict[str, Member] | None:
    first_line = bytes(text[: max(text.find(b"\n"), 0)])
    matches = list(map(_LEAD.match, first_line.split(b",")))
    leads = [match[0] for match in matches if match]
    if len(leads) < len(matches) or not first_line.lstrip().startswith(b"{"):
        return None
    try:
        keys = list(json.loads(first_line))
        columns = split_rows(text, len(leads), range(len(leads)), quote_char=False)
    except (ValueError, RecursionError):
        return None
    members: dict[str, Member] = {}
    for key, lead, pieces in zip(keys, leads, columns.values(), strict=False):
        is_last, firsts = len(members) == len(leads) - 1, np.empty(len(pieces), np.uint8)
        padded = np.frombuffer(lead + bytes(8), np.uint8)
        kinds = _survey(describe_text(pieces), padded, is_last, firsts, *block_scratch())
        if kinds & _OTHER:
            return None
        members[key] = Member(pieces, (len(lead), int(is_last)), kinds, firsts)
    return members if len(members) == len(leads) else None


def whole_if_all_are(numbers: Array) -> Any:
    """As integers, if none has a fraction. None if some may have had more digits than a float."""
    if (np.floor(numbers) < numbers).any():
        return numbers
    if (abs(numbers) >= EXACT_WHOLE).any():
        return None
    if (is_present := numbers == numbers).all():
        return numbers.astype(np.int64)
    return to_arrow(np.nan_to_num(numbers).astype(np.int64), is_present)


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
        for step in range(0, n_lead, 8):  # the lead, a word at a time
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
        for i in range(count if here != _NUMBER else 0):  # closing quotes, and the known words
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
