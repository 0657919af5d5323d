"""Weka's ARFF: a list of attributes, and then rows that are put into CSV's form for its reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treecomp.support.errors import TreecompError
from treecomp.tables.cells.containers import text_array
from treecomp.tables.formats.delimited import RowParser
from treecomp.tables.formats.lines import Block, Stream, count_lines, last_line_end
from treecomp.tables.formats.margins import Margins
from treecomp.tables.table import MAX_ROW_BYTES, Batch, Pending, Table

_QUOTED = r"""'(?:[^'\\\r\n]|\\.)*+'|"(?:[^"\\\r\n]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*({_QUOTED}|[^,}}]*)", re.I
)
_DATA = re.compile(rb"(?:^|(?<=[\r\n]))[ \t]*@data\b[^\r\n]*(?:\r\n?|\n|\Z)", re.I)
_NOT_CSV = re.compile(rf"[ \t]*({_QUOTED})|%[^\r\n]*")
_SPARSE_ROW = re.compile(r"^[ \t]*\{(.*)\}[ \t\r]*$", re.M)
_TABBED_ROW = re.compile(r"^[^,%{\r\n]*+(?=[\r\n]|\Z)", re.M)
_ENTRY = re.compile(r'\s*(\d+)\s*("(?:[^"]|"")*+"|[^,]*)')
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = ("{", "numeric", "real", "integer", "string", "date")


def open_arff(stream: Stream, pieces: Iterator[bytes]) -> Table:
    start = b""
    while not (data := _DATA.search(start)):
        if len(start) > MAX_ROW_BYTES or (more := next(pieces, None)) is None:
            raise TreecompError(f"cannot read {stream.name} as ARFF: it has no line @data")
        start += more
    names, firsts = _attributes(stream.name, start[: data.start()].decode(errors="replace"))
    margins = Margins(0, len(names), list(range(len(names))), names, True, True, [])
    nothing, unknown = pa.nulls(1, pa.string())[0], text_array(["?"])[0]

    def batch(parser: RowParser, block: Block) -> Batch:
        rows = parser.parse(replace(block, text=_as_csv(stream.name, block, firsts)))

        def column(position: int) -> Any:
            cells = pc.ascii_trim_whitespace(rows.column(position))
            cells = pc.if_else(pc.equal(cells, unknown), nothing, cells)
            return cells if firsts[position] is None else cells.dictionary_encode()

        return replace(rows, column=column, as_typed=rows.column)

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        parser = RowParser(table, margins, positions, keeps_blank=False)
        body = chain([start[data.end() :]], pieces)
        blocks = stream.blocks(body, last_line_end, count_lines(start[: data.end()]) + 1)
        return (partial(batch, parser, block) for block in blocks)

    table = Table(names, batches, True, stream.name, True, ".")
    return table


def _attributes(file: str, header: str) -> tuple[list[str], list[str | None]]:
    """The names, and the first value of each attribute that lists its values."""
    names: list[str] = []
    firsts: list[str | None] = []
    for number, line in enumerate(map(str.strip, header.splitlines()), 1):
        if line[:10].lower() == "@attribute":
            found = _ATTRIBUTE.match(line)
            if not found or found[2].lower() not in _TYPES:
                fault = "an attribute is numeric, string, date or a list of values in braces"
                raise TreecompError(f"{file}, line {number:,}: {fault}")
            names.append(_unquoted(found[1]))
            firsts.append(_csv_cell(found[3].strip()) if found[2] == "{" else None)
    if not names:
        raise TreecompError(f"cannot read {file} as ARFF: it has no line @attribute")
    return names, firsts


def _unquoted(word: str) -> str:
    if not word.startswith(("'", '"')):
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def _csv_cell(word: str) -> str:
    return '"' + _unquoted(word).replace('"', '""') + '"'


def _as_csv(file: str, block: Block, firsts: list[str | None]) -> bytearray:
    if not any(mark in block.text for mark in (b"'", b'"', b"%", b"{", b"\t")):
        return block.text

    def filled(row: re.Match[str]) -> str:
        """A sparse row leaves out zeros, and each list's first value."""
        cells = [first or "0" for first in firsts]
        for position, cell in _ENTRY.findall(row[1]):
            if int(position[:9]) >= len(cells):
                line = block.first_line + text.count("\n", 0, row.start())
                raise TreecompError(f"{file}, line {line:,}: there is no attribute {position:.9}")
            cells[int(position)] = cell
        return ",".join(cells)

    text = block.text.decode()
    if "\t" in text:  # Weka also takes tabs between the cells
        text = _TABBED_ROW.sub(lambda row: re.sub(r" *\t\s*", ",", row[0].strip()), text)
    text = _NOT_CSV.sub(lambda found: _csv_cell(found[1]) if found[1] else "", text)
    return bytearray(_SPARSE_ROW.sub(filled, text).encode())
