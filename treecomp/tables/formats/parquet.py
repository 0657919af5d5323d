"""Parquet, read a few row groups' pages at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.table import Batch, Pending, Table, batch_rows, numbered_place


def open_parquet(stream: Stream) -> Table:
    file = stream.seekable_file()
    with reading(f"{stream.name} as Parquet", pa.ArrowException, UnicodeError):
        source = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        schema, n_rows = source.schema_arrow, source.metadata.num_rows
    names = [name for name in schema.names if not name.startswith("__index_level_")]  # pandas'

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        wanted = list(dict.fromkeys(names[position] for position in positions))

        def batch(rows: Any, first: int) -> Batch:
            return Batch(
                rows.num_rows,
                lambda position: rows.column(names[position]),
                lambda row: numbered_place(first + row),
                (first + rows.num_rows) / max(n_rows, 1),
            )

        first, size = 0, batch_rows(len(wanted))
        with reading(f"{stream.name} as Parquet", pa.ArrowException):
            for rows in source.iter_batches(size, columns=wanted or names[:1], use_threads=False):
                yield partial(batch, rows, first)
                first += rows.num_rows
        if not first:
            yield partial(batch, schema.empty_table(), 0)

    return Table(names, batches, file=stream.name)
