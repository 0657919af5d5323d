"""Parquet, read a batch of rows at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from treecomp.tables.cells.containers import to_arrow
from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.table import Batch, Pending, Table, batch_rows, numbered_place

_UNNAMED_INDEX = "__index_level_"  # pandas'
_MOST_LANES = 8
_MOST_OPEN = 8192


def open_parquet(stream: Stream, is_streamed: bool) -> Table:
    guard = partial(reading, f"{stream.name} as Parquet", pa.ArrowException, UnicodeError)
    with guard():
        file = stream.whole_file()
        source = pq.ParquetFile(file, pre_buffer=False)
        schema, metadata = source.schema_arrow, source.metadata
    names = [name for name in schema.names if not name.startswith(_UNNAMED_INDEX)]
    index, n_rows = _pandas_index(schema, metadata.num_rows), metadata.num_rows
    sources = [*names, *index.values()]

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        stored = (sources[position] for position in positions)
        wanted = list(dict.fromkeys(name for name in stored if isinstance(name, str)))
        size = batch_rows(len(wanted))
        # Words are coded once in each row group, and not for each row. Training would take such a
        # column for declared categories.
        coded = _repetitive(metadata, wanted) if is_streamed and n_rows > size else []
        lanes: list[Callable[[int], pa.Table]]
        if n_rows > size:
            groups = [wanted[at::_MOST_LANES] for at in range(min(len(wanted), _MOST_LANES))]
            with guard():
                lanes = [_Lane(file, metadata, group, coded, size).take for group in groups]
        else:  # Arrow needs some kilobytes for each column that it has open
            groups = [wanted[at : at + _MOST_OPEN] for at in range(0, len(wanted), _MOST_OPEN)]
            lanes = [partial(_read_all, source, group) for group in groups]
        lane_of = {name: at for at, group in enumerate(groups) for name in group}

        def batch(first: int) -> Batch:
            with guard():
                parts = [lane(first // size) for lane in lanes]
            count = min(size, n_rows - first)

            def column(position: int) -> Any:
                if isinstance(name := sources[position], range):
                    own = name[first : first + count]
                    return to_arrow(np.arange(own.start, own.stop, own.step))
                return parts[lane_of[name]].column(name)

            place, progress = partial(numbered_place, first=first), (first + count) / (n_rows or 1)
            return Batch(count, column, place, progress)

        return (partial(batch, first) for first in range(0, n_rows or 1, size))

    type_of: dict[Any, Any] = dict(zip(schema.names, schema.types, strict=True))
    types = [type_of.get(each, pa.int64()) for each in sources]
    return Table(names, batches, file=stream.name, index_names=list(index), stored_types=types)


def _read_all(source: Any, names: list[str], _: int) -> pa.Table:
    return source.read(names, use_threads=False)


class _Lane:
    """Some columns, which can be read only in order. Threads follow one another across lanes."""

    def __init__(
        self, file: Any, metadata: Any, names: list[str], coded: list[str], size: int
    ) -> None:
        source = pq.ParquetFile(
            file, metadata=metadata, read_dictionary=coded, buffer_size=1 << 16, pre_buffer=False
        )
        self._pieces = source.iter_batches(size, columns=names, use_threads=False)
        self._size, self._n_left, self._lock = size, metadata.num_rows, Lock()
        self._spare: list[pa.RecordBatch] = []
        self._ready: dict[int, pa.Table] = {}
        self._n_made = 0

    def take(self, number: int) -> pa.Table:
        with self._lock:
            while self._n_made <= number:
                self._ready[self._n_made] = self._next()
                self._n_made += 1
            return self._ready.pop(number)

    def _next(self) -> pa.Table:
        """Arrow ends a piece early where a dictionary changes, and the lanes must keep step."""
        count, pieces = min(self._size, self._n_left), self._spare
        while sum(map(len, pieces)) < count:
            if (piece := next(self._pieces, None)) is None:
                raise pa.ArrowInvalid("it is damaged, and has fewer rows than it says")
            pieces.append(piece)
        rows = pa.Table.from_batches(pieces)
        self._spare = rows.slice(count).to_batches() if len(rows) > count else []
        self._n_left -= count
        return rows.slice(0, count) if self._spare else rows


def _repetitive(metadata: Any, names: list[str]) -> list[str]:
    """The columns of text that take under two bytes a cell, and so have few distinct words."""
    group, wanted = metadata.row_group(0), set(names)
    chunks = map(group.column, range(group.num_columns))
    return [
        each.path_in_schema
        for each in chunks
        if each.physical_type == "BYTE_ARRAY"
        and each.path_in_schema in wanted
        and each.total_uncompressed_size < 2 * each.num_values
    ]


def _pandas_index(schema: pa.Schema, n_rows: int) -> dict[str, str | range]:
    """Where an index that is no ordinary column lies, by the name that `reset_index` gives it."""
    unnamed = [name for name in schema.names if name.startswith(_UNNAMED_INDEX)]
    index: dict[str, str | range] = {f"level_{at}": name for at, name in enumerate(unnamed)}
    if len(unnamed) == 1 and "index" not in schema.names:
        return {"index": unnamed[0]}
    with suppress(ValueError, LookupError, TypeError):  # consecutive ids are stored as their ends
        (only,) = json.loads(schema.metadata[b"pandas"])["index_columns"]
        ids = range(only["start"], only["stop"], only["step"])
        if len(ids) == n_rows and (only["name"] is not None or ids != range(n_rows)):
            index[str(only["name"] or "index")] = ids
    return {name: source for name, source in index.items() if name not in schema.names}
