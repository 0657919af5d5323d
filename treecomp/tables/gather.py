"""Joins a table's batches, for the jobs that need all of its rows at once."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.tables.cells.containers import Array, as_column, to_arrow
from treecomp.tables.in_order import stream_threads
from treecomp.tables.table import Batch, Pending, Table

_MANY_CELLS = 1 << 24

# Takes a position and that column of one batch. Gives its numbers, if they are all that is needed.
Shrink = Callable[[int, Any], Array | None]


def whole(
    table: Table, positions: Sequence[int], threads: int = 1, shrink: Shrink | None = None
) -> Batch:
    """All the rows as one batch.

    A column of text that `shrink` takes in every batch comes as its numbers, which are far smaller.
    One that it takes only in some is read again, so a table that cannot be is never shrunk.
    """
    pendings = iter(table.batches(positions))
    early = list(islice(pendings, 2))
    if len(early) == 1:
        return early[0]()
    columns = {position: _Gathered() for position in positions}
    shrinking = set(columns) if table.reopen else set()

    def work(pending: Pending) -> tuple[Batch, list[tuple[Any, bool]]]:
        rows = pending()
        return rows, [part(position, rows.column(position)) for position in columns]

    def part(position: int, cells: Any) -> tuple[Any, bool]:
        if shrink and position in shrinking and _is_text(cells) and len(cells):
            if (numbers := shrink(position, cells)) is not None:
                return numbers, True
            shrinking.discard(position)
        return cells, False

    firsts, places = [0], []
    for rows, parts in stream_threads(work, chain(early, pendings), threads):
        firsts.append(firsts[-1] + rows.n_rows)
        places.append(rows.place)
        expected = int(1.25 * firsts[-1] / (rows.progress or 1))
        for gathered, (cells, is_shrunk) in zip(columns.values(), parts, strict=True):
            gathered.add(cells, is_shrunk, expected)
    del early, pendings, rows, parts
    if firsts[-1] * len(columns) > _MANY_CELLS:  # what Arrow keeps for reuse, training cannot use
        pa.default_memory_pool().release_unused()
    again = [position for position, each in columns.items() if len(each.are_shrunk) > 1]
    if again and table.reopen:
        with table.reopen() as anew:
            text = whole(anew, again, threads)
        for position in again:
            columns[position] = _Gathered(text.column(position))

    def place(row: int) -> str:
        index = bisect_right(firsts, row) - 1
        return places[index](row - firsts[index])

    return Batch(firsts[-1], lambda position: columns[position].joined, place)


class _Gathered:
    """One column's parts. Numbers go straight into one array, so that none is held twice."""

    def __init__(self, *parts: Any) -> None:
        self.are_shrunk: set[bool] = set()
        self._parts = list(parts)  # those that follow the numbers
        self._numbers: Array = np.empty(0)
        self._count = 0

    def add(self, cells: Any, is_shrunk: bool, expected: int) -> None:
        if not len(cells) and (self._count or self._parts):
            return
        self.are_shrunk.add(is_shrunk)
        numbers: Any = as_column(cells) if _is_plain(cells) else cells
        is_next = isinstance(numbers, np.ndarray) and not self._parts
        if not is_next or (self._count and numbers.dtype != self._numbers.dtype):
            self._parts.append(cells)
            return
        end = self._count + len(numbers)
        if end > len(self._numbers) or not self._count:
            held = self._numbers[: self._count]
            # Room that is never written to takes no memory.
            self._numbers = np.empty(max(expected, 2 * end), numbers.dtype)
            self._numbers[: len(held)] = held
        self._numbers[self._count : end], self._count = numbers, end

    @cached_property
    def joined(self) -> Any:
        parts = [self._numbers[: self._count]] * (self._count > 0 or not self._parts) + self._parts
        if len(parts) == 1:
            return parts[0]
        if all(isinstance(part, np.ndarray) for part in parts):  # a JSON key's integers and floats
            return np.concatenate(parts)
        arrow = [to_arrow(part) if isinstance(part, np.ndarray) else part for part in parts]
        kinds = {getattr(part, "type", None) for part in arrow if not _is_void(part)} or {pa.null()}
        if None in kinds or len(kinds) > 1:  # each cell keeps its own type
            return [cell for part in parts for cell in python_cells(part)]
        kind = kinds.pop()
        arrow = [pa.nulls(len(part), kind) if _is_void(part) else part for part in arrow]
        chunks = [chunk for part in arrow for chunk in getattr(part, "chunks", [part])]
        return pa.chunked_array(chunks, kind)


def _is_void(cells: Any) -> bool:
    return getattr(cells, "null_count", None) == len(cells)


def _is_text(cells: Any) -> bool:
    return getattr(cells, "type", None) in (pa.string(), pa.large_string())


def _is_plain(cells: Any) -> bool:
    """Whether these are Arrow's numbers, with none missing."""
    kind = getattr(cells, "type", pa.null())
    return (pa.types.is_floating(kind) or pa.types.is_integer(kind)) and not cells.null_count


def python_cells(cells: Any) -> list[Any]:
    """Any column as a list."""
    for name in ("to_pylist", "to_list", "tolist"):
        if hasattr(cells, name):
            return list(getattr(cells, name)())
    return list(cells)
