"""Readies a 2-D array of numbers for the kernels in one pass, where that can be done."""

from typing import Any

import numpy as np
from numpy import int64, uint64

from treecomp.features import Feature
from treecomp.scoring.lone.packing import Array
from treecomp.support.jit import kernel
from treecomp.tables.table import batch_rows
from treecomp.tree import Forest

_HIGHEST_CATEGORY = 1 << 16
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


class ArrayCoder:
    """Serves models whose categories are small whole numbers, as flags and encoded words are."""

    def __init__(self, forest: Forest) -> None:
        self._width = len(forest.features)
        self._reads_most = 4 * len(forest.used) >= self._width
        coded = {i: forest.features[i] for i in forest.used if forest.features[i].is_categorical}
        self._has_codes = bool(coded)
        self._has_dates = any(forest.features[index].dates for index in forest.used)
        self._columns = np.array(list(coded), np.int64)
        self._is_uncoded = ~np.isin(np.arange(self._width), self._columns)
        self._are_flags = all(feature.categories == (0, 1) for feature in coded.values())
        self._applies = all(
            not isinstance(each, str) and 0 <= each < _HIGHEST_CATEGORY and each % 1 == 0
            for feature in coded.values()
            for each in feature.categories
        )
        tables = []
        for feature in coded.values() if self._applies else ():
            table = np.full(int(max(feature.categories, default=0)) + 2, -1, np.int32)
            table[np.array(feature.categories, np.intp)] = np.arange(len(feature.categories))
            table[-1] = feature.blank_code
            tables.append(table)
        self._starts = np.cumsum([0, *map(len, tables)], dtype=np.int64)
        self._codes = np.concatenate([np.empty(0, np.int32), *tables])

    def ready(self, rows: Any) -> Array | None:
        """The rows as floats with categories as codes, or None if they must be read by column."""
        if type(rows) is not np.ndarray or rows.shape[1:] != (self._width,) or self._has_dates:
            return None
        if not self._has_codes and rows.dtype in _FLOATS:
            return rows
        if len(rows) > batch_rows(self._width):  # too much to copy at once
            return None
        if not (self._applies and self._reads_most and rows.dtype.kind in "biuf"):
            return None
        dtype = np.float32 if rows.itemsize <= 2 or rows.dtype == np.float32 else np.float64
        if not self._has_codes or (
            self._are_flags and ((rows == 0) | (rows == 1) | self._is_uncoded).all()
        ):
            return rows.astype(dtype, copy=False)
        coded = rows.astype(dtype, order="C")
        is_known = _recode(coded.ravel(), self._width, self._columns, self._starts, self._codes)
        return coded if is_known else None


def apply_missing_range(feature: Feature, cells: Array) -> None:
    """Reads a column of numbers, in place, as `Feature.number` does."""
    if feature.missing_range:
        is_inside = (feature.missing_range[0] <= cells) & (cells <= feature.missing_range[1])
        if feature.fill is not None:
            cells[np.isnan(cells)] = feature.fill
        cells[is_inside] = np.nan


@kernel
def _recode(cells: Array, width: int, columns: Array, starts: Array, codes: Array) -> bool:
    """Turns numbers into codes, and says whether all were known.

    `codes` holds a table for each column, by number, which ends with the code for missing.
    """
    unknown = 0
    for row in range(0, len(cells), width):
        for place in range(len(columns)):
            at, last = uint64(row + columns[place]), starts[place + 1] - starts[place] - 1
            cell = cells[at]
            number = int64(abs(cell) if abs(cell) < last else last)
            code = codes[uint64(starts[place] + number)]
            cells[at] = code
            unknown |= (code < 0) | ((cell == cell) & ((number != cell) | (number == last)))
    return not unknown
