"""Parquet, JSON Lines and spreadsheets."""

import datetime
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from treecomp.support.errors import TreecompError, no_such
from treecomp.tables.cells.containers import text_array
from treecomp.tables.cells.numerals import shown_mark
from treecomp.tables.cells.respelling import folded, tidied
from treecomp.tables.formats.lines import Block, Stream, last_line_end
from treecomp.tables.formats.margins import (
    HEAD_ROWS,
    empty_file,
    ends_in_totals,
    find_layout,
    is_blank,
)
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Pending, Table, batch_rows, numbered_place


@contextmanager
def _reading_as(kind: str, file: str, *faults: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        raise TreecompError(f"cannot read {file} as {kind}: {error}") from error


def open_parquet(stream: Stream) -> Table:
    import pyarrow.parquet as pq

    file = stream.seekable_file()
    with _reading_as("Parquet", stream.name, OSError, pa.ArrowException, UnicodeError):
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
        with _reading_as("Parquet", stream.name, OSError, pa.ArrowException):
            for rows in source.iter_batches(size, columns=wanted or names[:1], use_threads=False):
                yield partial(batch, rows, first)
                first += rows.num_rows
        if not first:
            yield partial(batch, schema.empty_table(), 0)

    return Table(names, batches, file=stream.name)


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
    import pyarrow.json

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
        return text_array(_cell_text(value, decimal) for value in values)
    return cells.cast(pa.large_string())


def _cell_text(value: Any, decimal: str | None) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def open_workbook(stream: Stream, expected: Collection[str], options: ReadOptions) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    decimal, chosen = options.get("decimal"), options.get("sheet")
    with _reading_as("a spreadsheet", stream.name, OSError, CalamineError):
        book = CalamineWorkbook.from_filelike(stream.seekable_file())
        if chosen is not None and chosen not in book.sheet_names:
            raise TreecompError(f"{stream.name}: {no_such('sheet', chosen, book.sheet_names)}")
        names = [chosen] if chosen else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = _likeliest_sheet(sheets, expected)
        cells = sheet.to_python()
    decimal = decimal or shown_mark(chain.from_iterable(cells[:HEAD_ROWS]))
    texts = ([_cell_text(cell, decimal) for cell in row] for row in cells)
    top = sheet.start[0] + 1 if sheet.start else 1
    numbered = [(number, row) for number, row in enumerate(texts, top) if not is_blank(row)]
    if not numbered:
        raise empty_file(stream.name)
    head = numbered[:HEAD_ROWS]
    gaps = {at for at in range(1, len(head)) if head[at][0] > head[at - 1][0] + 1}
    layout = find_layout([row for _, row in head], gaps, expected, options)
    numbers = [number for number, _ in numbered[layout.first_row :]]
    rows, notes = [row for _, row in numbered[layout.first_row :]], list(layout.notes)
    if chosen is None and len(book.sheet_names) > 1:
        notes.insert(0, f'Read the sheet "{sheet.name}"; --sheet picks another.')
    if ends_in_totals(rows, decimal or "."):
        rows.pop()
        notes.append(f"Left out the totals in row {numbers[-1]:,}.")
    batch = Batch(
        len(rows),
        lambda position: text_array(row[layout.places[position]] for row in rows),
        lambda row: f"row {numbers[row]:,}",
    )
    return Table(
        layout.names, lambda _: [lambda: batch], layout.has_names, stream.name, True, decimal,
        notes=notes,
    )  # fmt: skip


def _likeliest_sheet(sheets: Iterator[Any], expected: Collection[str]) -> Any:
    """The first that has the expected names or, with none expected, the shape of a table."""
    wanted, passed = set(map(folded, expected)), []
    for sheet in sheets:
        if wanted:
            head = sheet.to_python(nrows=HEAD_ROWS)
            if any(wanted <= {folded(str(cell)) for cell in row} for row in head):
                return sheet
        elif sheet.width > 1 and sheet.height > 2:
            return sheet
        passed.append(sheet)
    return max(passed, key=lambda sheet: sheet.width * sheet.height)
