"""Opens any kind of data as a `Table`."""

import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Unpack, cast

from treecomp.support.options import checked
from treecomp.support.text import counted
from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.formats.memory import open_memory
from treecomp.tables.gather import python_cells, whole
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Table, given_names

__all__ = ["open_table", "raw_columns", "read_table", "whole"]

_JSON_START = re.compile(rb'[\s\[]*+\{ ?"')
_ARFF_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    data: Any,
    options: ReadOptions,
    expected: Collection[str] = (),
    *,
    is_streamed: bool = False,
    absent: float = 0.0,
) -> AbstractContextManager[Table]:
    """`expected` are names that help to find a file's header. "-" is standard input.

    `absent` is what a sparse matrix holds where it stores nothing.
    """
    if options:
        options = cast(ReadOptions, checked(options, ReadOptions))
    if isinstance(data, str | os.PathLike | io.IOBase):
        return _open_file(data, options, expected, is_streamed)
    if isinstance(data, Table):
        table = replace(data, notes=list(data.notes), marks={})
    else:
        table = open_memory(data, options.get("names"), is_streamed, expected, absent)
    decimal = options.get("decimal")
    return nullcontext(replace(table, decimal=decimal) if decimal else table)


@contextmanager
def _open_file(
    data: Any, options: ReadOptions, expected: Collection[str], is_streamed: bool
) -> Iterator[Table]:
    with ExitStack() as stack:
        if isinstance(data, io.TextIOBase):
            stream = Stream(io.BytesIO(data.read().encode()), "the file")
        elif isinstance(data, io.IOBase):
            stream = Stream(data if hasattr(data, "peek") else io.BytesIO(data.read()), "the file")
        elif data == "-":
            stream = Stream(sys.stdin.buffer, "standard input")
        else:
            with reading(name := os.fsdecode(data)):
                stream = Stream(stack.enter_context(open(data, "rb")), name, is_path=True)
        table = _open_format(stream, options, expected, is_streamed)
        reopen = partial(_open_file, data, options, expected, is_streamed) if stream.path else None
        yield replace(table, decimal=options.get("decimal") or table.decimal, reopen=reopen)
    if table.skipped:
        count = sum(count for count, _ in table.skipped.values())
        place = ("" if count == 1 else "the first is ") + table.skipped[min(table.skipped)][1]
        table.notes.append(
            f"Skipped {counted(count, 'row')} in which every cell is empty ({place})."
        )


def _open_format(
    stream: Stream, options: ReadOptions, expected: Collection[str], is_streamed: bool
) -> Table:
    """Each format is imported when it is met, since its library takes time to load."""
    suffix = os.path.splitext(stream.name.lower().removesuffix(".gz"))[1]
    if stream.start.startswith(_WORKBOOK_MAGIC):
        from treecomp.tables.formats.workbook import open_workbook

        return open_workbook(stream, expected, options)
    if stream.start.startswith(b"PAR1\x15") or suffix == ".parquet":
        from treecomp.tables.formats.parquet import open_parquet

        return _renamed(open_parquet(stream, is_streamed), options)
    pieces = stream.utf8(options.get("encoding"))
    first = next(pieces, b"")
    pieces = chain([first], pieces)
    if _JSON_START.match(first) or suffix in (".jsonl", ".ndjson", ".json"):
        from treecomp.tables.formats.json_lines import open_json_lines

        return _renamed(open_json_lines(stream, pieces, is_streamed), options)
    if _ARFF_START.match(first) or suffix == ".arff":
        from treecomp.tables.formats.arff import open_arff

        return _renamed(open_arff(stream, pieces), options)
    from treecomp.tables.formats.delimited import open_delimited

    return open_delimited(stream, pieces, expected, options)


def _renamed(table: Table, options: ReadOptions) -> Table:
    names = options.get("names")
    return replace(table, names=given_names(names, len(table.names))) if names else table


def raw_columns(
    table: Table, positions: Sequence[int]
) -> tuple[list[list[Any]], Callable[[int], str]]:
    """Each column as a list of the cells that it holds, and where each row stands."""
    rows = whole(table, positions)
    return [python_cells(rows.column(position)) for position in positions], rows.place


def read_table(data: Any, **options: Unpack[ReadOptions]) -> Table:
    """A table that holds its rows, so that it can be given as data again and again."""
    with open_table(data, options) as table:
        rows = whole(table, range(len(table.names)))
    return replace(table, batches=lambda _: [lambda: rows], reopen=None)
