"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from treecomp.support.errors import TreecompError
from treecomp.tables.cells.containers import text_array
from treecomp.tables.cells.numerals import shown_mark
from treecomp.tables.cells.respelling import tidied
from treecomp.tables.formats.lines import Block, Stream, last_line_end
from treecomp.tables.formats.margins import HEAD_ROWS, cell_text, empty_file
from treecomp.tables.table import Batch, Pending, Table


def open_json_lines(
    stream: Stream, pieces: Iterator[bytes], is_streamed: bool, decimal: str | None
) -> Table:
    """The columns are the keys in the first block, or in all of them if they are held anyway."""
    blocks = stream.blocks(pieces, last_line_end)
    early = [next(blocks)] if is_streamed else blocks
    parsed = [(block, _json_columns(stream.name, block)) for block in early]
    keys = list(dict.fromkeys(key for _, (columns, _) in parsed for key in columns))
    if not keys:
        raise empty_file(stream.name)
    heads = (cells[:HEAD_ROWS] for cells in parsed[0][1][0].values())
    decimal = decimal or shown_mark(
        cell for head in heads for cell in (head if isinstance(head, list) else head.to_pylist())
    )

    def batch(block: Block, ready: tuple[dict[str, Any], int] | None = None) -> Batch:
        columns, n_rows = ready or _json_columns(stream.name, block)

        def column(position: int) -> Any:
            cells = columns.get(keys[position], pa.nulls(n_rows))
            return _json_text(cells, decimal)

        def place(row: int) -> str:
            return f"line {[line for line, _ in _json_lines(block)][row]:,}"

        return Batch(n_rows, column, place, block.progress)

    def batches(_: Sequence[int]) -> Iterator[Pending]:
        yield from (partial(batch, block, ready) for block, ready in parsed)
        yield from (partial(batch, block) for block in blocks)

    return Table(list(map(tidied, keys)), batches, True, stream.name, True, decimal)


def _json_lines(block: Block) -> Iterator[tuple[int, bytearray]]:
    lines = enumerate(block.text.splitlines(), block.first_line)
    return ((number, line) for number, line in lines if line.strip())


def _json_columns(file: str, block: Block) -> tuple[dict[str, Any], int]:
    """Arrow reads a block whose keys keep their types; Python reads any other."""

    def read(schema: pa.Schema | None = None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(block.text)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.text) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    if _is_flat(block):
        with suppress(pa.ArrowInvalid):
            rows = read()
            names = rows.column_names
            if dates := [each.name for each in rows.schema if pa.types.is_temporal(each.type)]:
                rows = read(pa.schema([(name, pa.string()) for name in dates]))
            return {name: rows.column(name) for name in names}, rows.num_rows
    records = [_json_record(file, number, line) for number, line in _json_lines(block)]
    keys = dict.fromkeys(chain.from_iterable(records))
    return {key: [record.get(key) for record in records] for key in keys}, len(records)


def _is_flat(block: Block) -> bool:
    """Whether each line is likely one object with none inside: Arrow recurses without a limit."""
    return b"[" not in block.text and 0 <= block.text.count(b"{") - block.n_lines <= 1


def _json_record(file: str, number: int, line: bytearray) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        fault = getattr(error, "msg", "too long or too deep")
    else:
        if isinstance(record, dict):
            return record
        fault = "not an object"
    raise TreecompError(
        f"{file}, line {number:,}: {fault}; JSON Lines has one object on each line, "
        "with no brackets around them, commas between them or comments"
    )


def _json_text(cells: Any, decimal: str | None) -> Any:
    if isinstance(cells, list) or (decimal == "," and pa.types.is_floating(cells.type)):
        values = cells if isinstance(cells, list) else cells.to_pylist()
        return text_array(cell_text(value, decimal) for value in values)
    return cells.cast(pa.large_string())
