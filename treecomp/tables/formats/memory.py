"""Opens tables that are already in memory: frames, arrays, dicts of columns and lists of rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.formats.sparse import sparse_batches
from treecomp.tables.table import (
    Batch,
    Pending,
    Table,
    batch_rows,
    check_width,
    given_names,
    made_up_name,
    numbered_place,
)


def open_memory(
    data: Any, names: Sequence[str] | None = None, is_streamed: bool = False, absent: float = 0.0
) -> Table:
    """`absent` is what a sparse matrix holds where it stores nothing."""
    if hasattr(data, "tocsr") and data.ndim == 2:
        batches = partial(sparse_batches, data, absent, is_streamed)
        return Table(_names(data.shape[1], names), batches, names is not None, is_array=True)
    own, n_rows, column = _parts(data)
    known = _names(len(names) if names and not (own or n_rows) else own, names)
    is_array = isinstance(data, np.ndarray) and data.ndim == 2
    parts: list[Pending] = [partial(Batch, n_rows, column, is_whole=True)]
    if is_array and is_streamed and n_rows:
        # Column after column of a whole array would each read all of it, and copy all of it.
        size = batch_rows(len(known))
        parts = [partial(_slice, data, first, size) for first in range(0, n_rows, size)]
    has_names = names is not None or not isinstance(own, int)
    return Table(known, lambda _: parts, has_names, is_array=is_array)


def _names(own: Sequence[Any] | int, given: Sequence[str] | None) -> list[str]:
    check_width(width := own if isinstance(own, int) else len(own))
    if given is not None:
        return given_names(given, width)
    return list(map(made_up_name, range(own)) if isinstance(own, int) else map(str, own))


def is_padded(field: Any) -> bool:
    """Whether a column of Spark's is CHAR(n), whose spaces are no part of its values."""
    declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", field.dataType.simpleString())
    return bool(declared.startswith("char("))


def _slice(array: Any, first: int, size: int) -> Batch:
    rows = array[first : first + size]
    return Batch(
        len(rows), lambda at: rows[:, at], partial(numbered_place, first=first), matrix=rows
    )


# The names, or else the number of columns; the number of rows; and a column by its position.
_Parts = tuple[Sequence[Any] | int, int, Callable[[int], Any]]


def _parts(data: Any) -> _Parts:
    if isinstance(data, np.ndarray):
        return _array_parts(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.column_names, data.num_rows, data.column
    kinds = {(each.__module__.partition(".")[0], each.__name__) for each in type(data).__mro__}
    if ("pandas", "DataFrame") in kinds:
        return _pandas_parts(data)
    if ("polars", "DataFrame") in kinds:
        return data.columns, data.height, data.to_series
    if ("polars", "LazyFrame") in kinds:
        return _parts(data.collect())
    if any(name == "Series" for _, name in kinds):
        return _array_parts(np.asarray(data))
    if isinstance(data, Mapping):
        return _dict_parts(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _parts(pa.table(data))
    if hasattr(data, "toarray"):  # of one dimension
        return _array_parts(data.toarray())
    if hasattr(data, "__array__"):
        return _array_parts(np.asarray(data))
    if isinstance(data, bytes) or not hasattr(data, "__iter__"):
        raise TreecompError(
            "a table is a path, a frame, a 2-D array, a dict of columns or a list of rows, "
            f"not {type(data).__name__}"
        )
    return _row_parts(list(data))


def _pandas_parts(frame: Any) -> _Parts:
    names, is_keyed = frame.columns.tolist(), frame.columns.is_unique

    def column(position: int) -> Any:
        # By name is twice as quick, which counts in a small batch.
        series = frame[names[position]] if is_keyed else frame.iloc[:, position]
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufO"
        return series.values if is_plain else series.array

    return names, len(frame), column


def _array_parts(array: Any) -> _Parts:
    if array.dtype.names and array.ndim == 1:
        return array.dtype.names, len(array), lambda position: array[array.dtype.names[position]]
    if array.ndim != 2:
        raise TreecompError(
            f"an array of rows and columns has 2 dimensions, but this one has {array.ndim}; "
            "reshape it to (1, -1) for one row, or to (-1, 1) for one column"
        )
    return array.shape[1], len(array), lambda position: array[:, position]


def _dict_parts(data: Mapping[Any, Any]) -> _Parts:
    names, columns = list(data), list(data.values())
    for name, cells in data.items():
        if (
            isinstance(cells, str)
            or not hasattr(cells, "__len__")
            or getattr(cells, "ndim", 1) == 0
        ):
            raise TreecompError(
                f'column "{name}" is one value, not a list of them; '
                "for one record use predict_one, or put it in a list"
            )
        if len(cells) != len(columns[0]):
            raise TreecompError(
                f'column "{name}" has {counted(len(cells), "cell")}, '
                f'but "{names[0]}" has {len(columns[0]):,}'
            )
    return names, len(columns[0]) if columns else 0, columns.__getitem__


def _row_parts(rows: list[Any]) -> _Parts:
    kinds = set(map(type, rows))
    if rows and all(issubclass(kind, Mapping) for kind in kinds):
        keys = list(dict.fromkeys(chain.from_iterable(rows)))
        return keys, len(rows), lambda position: [row.get(keys[position]) for row in rows]
    for kind in kinds:
        if issubclass(kind, str | bytes | Mapping) or not issubclass(kind, Sequence | np.ndarray):
            number = 1 + [type(row) for row in rows].index(kind)
            raise TreecompError(
                f"row {number:,} is {rows[number - 1]!r:.60}; the rows must be all lists or "
                "all dicts, and a single row goes in a list of its own"
            )
    width = len(rows[0]) if rows else 0
    if len(set(map(len, rows))) > 1:
        number, row = next(pair for pair in enumerate(rows, 1) if len(pair[1]) != width)
        raise TreecompError(
            f"row {number:,} has {counted(len(row), 'cell')}, but the first row has {width}"
        )
    own = getattr(rows[0], "_fields", width) if rows else 0
    return own, len(rows), lambda position: [row[position] for row in rows]
