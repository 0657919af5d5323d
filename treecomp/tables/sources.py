"""Opens any kind of data as a `Table`."""

import io
import os
import sys
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, Unpack, cast

import pyarrow as pa

from treecomp.support.options import checked
from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.formats.memory import open_memory
from treecomp.tables.in_order import stream_threads
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Table, given_names

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    data: Any, options: ReadOptions, expected: Collection[str] = (), *, is_streamed: bool = False
) -> AbstractContextManager[Table]:
    """`expected` are names that help to find a file's header. "-" is standard input."""
    if options:
        options = cast(ReadOptions, checked(options, ReadOptions))
    if isinstance(data, str | os.PathLike | io.IOBase):
        return _open_file(data, options, expected, is_streamed)
    is_open = isinstance(data, Table)
    return nullcontext(data if is_open else open_memory(data, options.get("names"), is_streamed))


@contextmanager
def _open_file(
    data: Any, options: ReadOptions, expected: Collection[str], is_streamed: bool
) -> Iterator[Table]:
    """Each format is imported when it is met, since its library takes time to load."""
    with ExitStack() as stack:
        if isinstance(data, io.TextIOBase):
            stream = Stream(io.BytesIO(data.read().encode()), "the file")
        elif isinstance(data, io.IOBase):
            stream = Stream(data if hasattr(data, "peek") else io.BytesIO(data.read()), "the file")
        elif data == "-":
            stream = Stream(sys.stdin.buffer, "standard input")
        else:
            with reading(name := os.fsdecode(data)):
                stream = Stream(stack.enter_context(open(data, "rb")), name)
        if stream.start.startswith(_WORKBOOK_MAGIC):
            from treecomp.tables.formats.workbook import open_workbook

            yield open_workbook(stream, expected, options)
            return
        if stream.start.startswith(b"PAR1\x15") or _has_suffix(stream, ".parquet"):
            from treecomp.tables.formats.parquet import open_parquet

            table = open_parquet(stream)
        else:
            pieces = stream.utf8(options.get("encoding"))
            first = next(pieces, b"")
            pieces = chain([first], pieces)
            is_json = first[:256].lstrip().lstrip(b"[ \r\n").startswith((b'{"', b'{ "'))
            if not is_json and not _has_suffix(stream, ".jsonl", ".ndjson", ".json"):
                from treecomp.tables.formats.delimited import open_delimited

                yield open_delimited(stream, pieces, expected, options)
                return
            from treecomp.tables.formats.json_lines import open_json_lines

            table = open_json_lines(stream, pieces, is_streamed, options.get("decimal"))
        names = options.get("names")
        yield replace(table, names=given_names(names, len(table.names))) if names else table


def _has_suffix(stream: Stream, *suffixes: str) -> bool:
    return stream.name.lower().removesuffix(".gz").endswith(suffixes)


def whole(table: Table, positions: Sequence[int], threads: int = 1) -> Batch:
    """All the rows as one batch."""
    parts = list(stream_threads(lambda pending: pending(), table.batches(positions), threads))
    if len(parts) == 1:
        return parts[0]
    firsts = [0, *accumulate(part.n_rows for part in parts)]

    def column(position: int) -> pa.ChunkedArray:
        columns = [part.column(position) for part in parts]
        return pa.chunked_array(
            [chunk for each in columns for chunk in getattr(each, "chunks", [each])]
        )

    def place(row: int) -> str:
        index = bisect_right(firsts, row) - 1
        return parts[index].place(row - firsts[index])

    return Batch(firsts[-1], column, place)


def read_table(data: Any, **options: Unpack[ReadOptions]) -> Table:
    """A table that holds its rows, so that it can be given as data again and again."""
    with open_table(data, options) as table:
        rows = whole(table, range(len(table.names)))
    return replace(table, batches=lambda _: [lambda: rows])
