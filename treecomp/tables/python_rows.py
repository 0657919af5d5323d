"""Reads a list of dicts, or a small pandas frame, in a kernel that calls CPython's C API.

In Python, fetching the cells alone takes as long as generated code needs to answer. The kernel
uses only the stable ABI, holds the interpreter's lock, and owns each object while it looks at it.
"""

import sys
from functools import cached_property
from itertools import chain
from operator import getitem
from typing import Any

import numpy as np
from numba import types

from treecomp.features import Feature
from treecomp.support.jit import inlined, kernel
from treecomp.support.notation import PANDAS_MISSING
from treecomp.tables.binding import Binder, Unseen
from treecomp.tables.cells.containers import Array
from treecomp.tables.cells.distinct import KernelLoad
from treecomp.tables.table import Batch, Table, numbered_place

_COLUMN_COST = 250  # pandas makes objects of so many cells in the time that it hands over a column
_START_COST = 50  # and of so many in the time that it takes to start on a column's objects
_LISTED, _NUMBERS, _NUMERALS = range(3)  # what is read in a column; each includes those before it
_PLAIN_TYPES = {float, int, bool, str, type(None)}
_KNOWN = id(float), id(int), id(bool), id(str), id(None)

_at = types.intp  # any address
_lock = types.ExternalFunction("PyGILState_Ensure", types.intc())
_unlock = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_row_at = types.ExternalFunction("PySequence_GetItem", _at(_at, types.intp))
_cell_at = types.ExternalFunction("PyObject_GetItem", _at(_at, _at))
_type_of = types.ExternalFunction("PyObject_Type", _at(_at))
_release = types.ExternalFunction("Py_DecRef", types.void(_at))  # what those three gave
_look_up = types.ExternalFunction("PyDict_GetItemWithError", _at(_at, _at))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_at))
_as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _at(_at, _at))
_parse = types.ExternalFunction("PyOS_string_to_double", types.float64(_at, _at, _at))
_error = types.ExternalFunction("PyErr_Occurred", _at())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


class RowReader:
    """Reads plain numbers and listed categories, and leaves any other cell to the binder."""

    def __init__(self, binder: Binder) -> None:
        self._binder, self.table = binder, Table(binder.names, lambda _: ())
        self._features = [binder.forest.features[index] for index in binder.indices]
        self._names, width = set(binder.names), len(binder.forest.features)
        self._has_dates = any(each.dates for each in self._features)
        self._is_matrix = 4 * len(self._names) >= width  # or else it would be mostly unused
        self._width = width if self._is_matrix else len(self._names)
        self._places = binder.indices if self._is_matrix else range(self._width)
        ways = list(map(_way, self._features))
        blanks = [each.blank_code if each.is_categorical else -1 for each in self._features]
        self._plan = np.array([self._places, ways, blanks], np.intp)

    @cached_property
    def _lookups(self) -> list[dict[Any, float]]:
        """For each column, the cells that are read as they stand."""
        missing = dict.fromkeys(("", "?", *PANDAS_MISSING), np.nan)
        return [
            {cell: float(code) for cell, code in (each.number_codes | each.listed).items()}
            if each.is_categorical
            else missing
            for each in self._features
        ]

    def read(self, data: Any) -> tuple[Any, int, dict[int, Unseen]] | None:
        """A matrix or columns by index, the number of rows, and what was unseen.

        None for data that is better read as a table.
        """
        key_of = self._keys_of(data)
        if not key_of or not key_of.keys() >= self._names:
            return None
        if not KernelLoad.pays((len(data) + _START_COST) * len(self._names)):
            return None
        rows = data if type(data) is list else data.to_numpy(object).tolist()
        keys = list(map(key_of.get, self._binder.names))
        cells, is_left = np.zeros((len(rows), self._width)), np.zeros((len(keys), len(rows)), bool)
        held = [rows, type(rows[0]), *keys, *self._lookups]  # for as long as the kernel runs
        n_left = _read_rows(np.fromiter(map(id, held), np.intp), self._plan, _KNOWN, cells, is_left)
        unseen = self._read_left(rows, keys, cells, is_left) if n_left > 0 else {}
        if n_left < 0 or unseen is None:
            return None
        if self._is_matrix:
            return cells, len(rows), unseen
        return dict(zip(self._binder.indices, cells.T, strict=True)), len(rows), unseen

    def _keys_of(self, data: Any) -> dict[Any, Any] | None:
        """What finds each column's cell in a row, by name."""
        if type(data) is list and data and type(data[0]) is dict:
            return {key: key for key in data[0]}  # the very objects are found soonest
        if type(data) is getattr(sys.modules.get("pandas"), "DataFrame", None):
            n_rows, width = data.shape
            is_small = n_rows and (n_rows + _START_COST) * width <= _COLUMN_COST * len(self._names)
            if is_small and data.columns.is_unique and not self._has_dates:
                return {name: place for place, name in enumerate(data.columns.tolist())}
        return None

    def _read_left(
        self, rows: list[Any], keys: list[Any], cells: Array, is_left: Array
    ) -> dict[int, Unseen] | None:
        """None if they are of a frame's own types, which only its columns tell."""
        binder, left = self._binder, np.flatnonzero(is_left.any(axis=0))
        own = [rows[row] for row in left.tolist()]
        cell_of: Any = dict.get if type(rows[0]) is dict else getitem
        left_keys = np.flatnonzero(is_left.any(axis=1)).tolist()
        held = {key: [cell_of(row, keys[key]) for row in own] for key in left_keys}
        if cell_of is getitem and not _PLAIN_TYPES.issuperset(map(type, chain(*held.values()))):
            return None
        batch = Batch(len(own), held.__getitem__, lambda row: numbered_place(left[row]))
        only = [binder.indices[key] for key in held]
        columns, unseen = binder.read(self.table, batch, range(len(keys)), only=only)
        for key, column in zip(held, columns.values(), strict=True):
            cells[left, self._places[key]] = column
        return unseen


def _way(feature: Feature) -> int:
    if feature.is_categorical or feature.dates:
        return _LISTED
    return _NUMERALS if feature.notation.decimal == "." else _NUMBERS


@kernel
def _read_rows(addresses: Array, plan: Array, known: Any, cells: Array, is_left: Array) -> int:
    """Fills `cells`, and counts those that it marks in `is_left[key, row]`. -1 for an odd row.

    `plan` has each key's place in `cells`, its way, and the code of a missing cell or else -1.
    `addresses` are of the list, the type of its rows, each key, and each key's lookup. Once the
    first is read, its place takes the second result of a call.
    """
    rows, row_type = addresses[0], addresses[1]
    keys, lookups = addresses[2:], addresses[2 + len(is_left) :]
    places, ways, blanks = plan[0], plan[1], plan[2]
    n_left, state = 0, _lock()
    for row in range(len(cells)):  # row by row, since each is a miss of the cache
        record = _row_at(rows, row)
        if not record or _type(record) != row_type:
            _release(record)
            _clear_error()
            _unlock(state)
            return -1
        for key in range(len(is_left)):
            cell = _cell_at(record, keys[key])
            number, is_read = _read_cell(cell, ways[key], lookups[key], known, addresses)
            cells[row, places[key]] = number if number == number or blanks[key] < 0 else blanks[key]
            if not is_read:
                is_left[key, row] = True
                n_left += 1
            _release(cell)
        _release(record)
    _unlock(state)
    return n_left


@inlined
def _read_cell(cell: int, way: int, lookup: int, known: Any, spare: Array) -> tuple[float, bool]:
    """A cell's number or code, with NaN for missing, and whether it could be read."""
    float_type, int_type, bool_type, str_type, none = known
    if not cell or cell == none:
        _clear_error()  # of a key that the row lacks
        return np.nan, True
    kind = _type(cell) if way >= _NUMBERS else 0
    if (kind == float_type) | (kind == int_type) | (kind == bool_type):
        number = _as_float(cell)
        if number != -1 or not _error():  # as for a whole number beyond the floats
            return number, True
    elif kind == str_type and way == _NUMERALS:
        text = _as_utf8(cell, spare.ctypes.data)
        end = text + spare[0]
        number = _parse(text, spare.ctypes.data, 0) if text and end > text else np.nan
        if spare[0] == end and number == number:
            return number, True
    if kind:
        _clear_error()
    found = _look_up(lookup, cell)
    if found:
        return _as_float(found), True
    _clear_error()  # of a cell that has no hash
    return np.nan, _type(cell) == float_type and np.isnan(_as_float(cell))


@inlined
def _type(held: int) -> Any:
    kind = _type_of(held)
    _release(kind)  # its address is only compared
    return kind
