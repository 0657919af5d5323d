"""Opens any kind of data as a `Table`."""

import io
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Unpack, cast

from treecomp.support.options import checked
from treecomp.support.text import counted
from treecomp.tables.formats.lines import Stream
from treecomp.tables.formats.memory import open_memory
from treecomp.tables.gather import python_cells, whole
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Table, given_names

__all__ = ["open_table", "raw_columns", "read_table", "whole"]

_JSON_START = re.compile(rb'[\s\[]*+\{ ?"')
_ARFF_START = re.compile(rb"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(
    data: Any,
    options: ReadOptions,
    expected: Collection[str] = (),
    *,
    is_streamed: bool = False,
    absent: float = 0.0,
) -> Iterator[Table]:
    """`expected` are names that help to find a file's header. "-" is standard input.

    `absent` is what a sparse matrix holds where it stores nothing.
    """
    if options:
        options = cast(ReadOptions, checked(options, ReadOptions))
    with ExitStack() as stack:
        if isinstance(data, str | os.PathLike | io.IOBase):
            stream = Stream(data, options.get("encoding"), stack)
            table = _open_format(stream, options, expected, is_streamed)
            if stream.path:
                table = replace(table, reopen=partial(open_table, data, options, expected))
        elif isinstance(data, Table):
            table = replace(data, notes=list(data.notes), marks={}, skipped={})
        else:
            table = open_memory(data, options.get("names"), is_streamed, absent)
        yield replace(table, decimal=options["decimal"]) if "decimal" in options else table
    if table.skipped:
        rows = counted(count := sum(count for count, _ in table.skipped.values()), "row")
        first = table.skipped[min(table.skipped)][1]
        where = first if count == 1 else f"the first is {first}"
        table.notes.append(f"Skipped {rows} in which every cell is empty ({where}).")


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
    pieces = stream.utf8()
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
