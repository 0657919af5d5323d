"""Turns a list of dicts into typed columns, in a kernel that calls CPython's stable C API.

In Python, fetching the cells alone takes nearly as long as generated code needs to answer.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numba import types
from numpy import int64

from treecomp.support.jit import inlined, kernel
from treecomp.tables.cells.byte_kernels import load_64
from treecomp.tables.cells.containers import Array
from treecomp.tables.cells.distinct import KernelLoad

_FLOAT, _INT, _BOOL, _STR, _BLANK, _OTHER = (1 << bit for bit in range(6))
_NOT_DICTS = -1
_TYPE_OFFSET = object.__basicsize__ - 8  # an object's header ends with the address of its type
_KNOWN = id(dict), id(float), id(int), id(bool), id(str), id(None)
_word = types.int64  # any address
_lock = types.ExternalFunction("PyGILState_Ensure", types.intc())
_unlock = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_row = types.ExternalFunction("PyList_GetItem", _word(_word, _word))
_cell = types.ExternalFunction("PyDict_GetItem", _word(_word, _word))
_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_word))
_whole = types.ExternalFunction("PyLong_AsLongLongAndOverflow", _word(_word, _word))
_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _word(_word, _word))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_copy = types.ExternalFunction("memcpy", _word(_word, _word, _word))


def record_columns(rows: list[Any], keys: list[Any]) -> list[Any] | None:
    """For each key an array, or a list if its cells' types differ. A key left out is missing.

    None if the rows are few, or are not all plain dicts.
    """
    if not KernelLoad.pays(len(rows) * len(keys)):
        return None
    addresses, n_bytes = np.array(list(map(id, keys)), int64), 32 * len(keys) * len(rows)
    while True:  # twice, if the text takes more room than that
        numbers, ends = (
            np.empty((len(keys), len(rows))),
            np.empty((len(keys), len(rows) + 1), int64),
        )
        seen, text = np.zeros(len(keys), int64), np.empty(n_bytes, np.uint8)
        held = numbers, numbers.view(int64), ends, text, seen
        n_bytes = _take_cells(id(rows), addresses, _KNOWN, *held)
        if n_bytes <= len(text):
            break

    def column(at: int, kinds: int) -> Any:
        if kinds in (_INT, _BOOL):
            return numbers[at].astype(int64 if kinds == _INT else np.bool_)
        if not kinds & ~(_FLOAT | _INT | _BLANK):
            return numbers[at]
        if not kinds & ~(_STR | _BLANK):
            buffers = [None, pa.py_buffer(ends[at]), pa.py_buffer(text[:n_bytes])]
            return pa.Array.from_buffers(pa.large_string(), len(rows), buffers)
        return [row.get(keys[at]) for row in rows]

    return None if n_bytes == _NOT_DICTS else list(map(column, range(len(keys)), seen.tolist()))


@kernel
def _take_cells(
    rows: int,
    keys: Array,
    known: Any,
    numbers: Array,
    starts: Array,
    ends: Array,
    text: Array,
    seen: Array,
) -> int:
    """Fills `numbers[key, row]`, notes each key's kinds of cell in `seen`, and counts the bytes.

    If they fit, a cell's are `text[ends[key, row]:ends[key, row + 1]]`. Until they are copied,
    `ends` has their number, and `starts`, which is the memory of `numbers`, their address.
    """
    dict_type, float_type, int_type, bool_type, str_type, none = known
    (n_keys, n_rows), n_bytes = numbers.shape, 0
    out = int64(ends.ctypes.data)  # where calls put a second result
    state = _lock()
    for row in range(n_rows):  # row by row, since each dict is a miss of the cache
        record = _row(rows, row)
        if load_64(record + _TYPE_OFFSET) != dict_type:
            _unlock(state)
            return _NOT_DICTS
        for key in range(n_keys):
            cell, kind, length = _cell(record, keys[key]), _OTHER, 0
            held = load_64(cell + _TYPE_OFFSET) if cell else 0
            if held == str_type:
                starts[key, row] = _utf8(cell, out)
                if starts[key, row]:
                    kind, length = _STR, ends[0, 0]
                else:  # a lone surrogate
                    _clear_error()
            elif held == float_type:
                numbers[key, row] = number = _float(cell)
                kind = _FLOAT if number == number else _BLANK
            elif (held == int_type) | (held == bool_type):
                ends[0, 0] = 0
                numbers[key, row] = whole = _whole(cell, out)
                if not ends[0, 0] and -(2**53) < whole < 2**53:
                    kind = _INT if held == int_type else _BOOL
            elif not cell or cell == none:
                numbers[key, row], kind = np.nan, _BLANK
            ends[key, row + 1], n_bytes = length, n_bytes + length
            seen[key] |= kind
    if n_bytes <= len(text):
        _copy_text(starts, ends, seen, int64(text.ctypes.data))
    _unlock(state)
    return n_bytes


@inlined
def _copy_text(starts: Array, ends: Array, seen: Array, text: Any) -> None:
    end = 0
    for key in range(len(seen)):
        if seen[key] & _STR:
            ends[key, 0] = end
            for row in range(starts.shape[1]):
                length = ends[key, row + 1]
                if length:
                    _copy(text + end, starts[key, row], length)
                end += length
                ends[key, row + 1] = end
