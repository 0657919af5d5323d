"""CSV and its relatives. Arrow parses the rows; `_records` splits the first and the bad."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.cells import byte_kernels
from treecomp.tables.cells.containers import Array, to_arrow
from treecomp.tables.cells.numerals import shown_mark
from treecomp.tables.formats.lines import BLOCK_BYTES, Block, Stream, count_lines, last_line_end
from treecomp.tables.formats.margins import (
    HEAD_ROWS,
    Margins,
    empty_file,
    ends_in_totals,
    find_margins,
    is_blank,
    may_be_totals,
)
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import MAX_ROW_BYTES, Batch, Pending, Table

_SEPARATORS = ",;\t|"
_HEAD_CELLS = 20_000
_FENCE = "```"  # around a table that was copied from Markdown


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    first_line: int  # both count from 0
    next_line: int
    span: tuple[int, int]  # in bytes


def open_delimited(
    stream: Stream, pieces: Iterator[bytes], expected: Collection[str], options: ReadOptions
) -> Table:
    start, following = _first_lines(pieces)
    is_whole = not following
    if b"\0" in start[:2]:
        raise stream.undecodable(options.get("encoding"))
    separator = options.get("separator") or _find_separator(start)
    head = _head(start, separator, is_whole)
    if not head:
        raise empty_file(stream.name) if is_whole else stream.too_long(1)
    gaps = {at for at in range(1, len(head)) if head[at].first_line > head[at - 1].next_line}
    margins = find_margins([record.cells for record in head], gaps, expected, options)
    decimal = options.get("decimal") or _find_decimal(head[margins.first_row :], separator)
    above = head[margins.first_row - 1] if margins.first_row else _Record([], 0, 0, (0, 0))
    n_above, body, notes = above.next_line, start[above.span[1] :], list(margins.notes)
    if is_whole and (totals := _totals(body, separator, decimal or ".")):
        body = body[: totals.span[0]]
        notes.append(f"Left out the totals on line {n_above + totals.first_line + 1:,}.")

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        parser = _Parser(stream.name, separator, margins, positions)
        early = (body[at : at + BLOCK_BYTES] for at in range(0, len(body), BLOCK_BYTES))
        for block in stream.blocks(chain(early, following, pieces), parser.rows_end, n_above + 1):
            parser.check_closed(block)
            yield partial(parser.parse, block)

    return Table(margins.names, batches, margins.has_names, stream.name, True, decimal, notes=notes)


def _first_lines(pieces: Iterator[bytes]) -> tuple[bytes, list[bytes]]:
    """Enough text to judge the margins by, and the piece after it unless it is the whole file."""
    start = next(pieces, b"")
    for more in pieces:
        if count_lines(start) > 3 or len(start) > MAX_ROW_BYTES:
            return start, [more]
        start += more
    return start, []


def _records(text: bytes | bytearray, separator: str) -> Iterator[_Record]:
    """The rows that are not blank. Python's csv takes long cells only by a global setting."""
    mark, padding = re.escape(separator), " *+" * (separator != " ")
    cell = rf'{padding}(?:"((?:[^"]++|"")*+)"?)?([^{mark}\r\n]*+)'
    line = 0
    rows = rf'(?P<row>[^"\r\n]*+|{cell}(?:{mark}{cell})*)(?:\r\n?|\n|\Z)'
    for match in re.finditer(rows.encode(), text):
        row, n_lines = match["row"].decode(errors="replace"), len(match[0].splitlines())
        if '"' in row:
            parts = re.findall(mark + cell, separator + row)
            cells = [quoted.replace('""', '"') + rest for quoted, rest in parts]
        else:
            cells = row.split(separator)
        if not is_blank(cells) and not (len(cells) == 1 and cells[0].startswith(_FENCE)):
            yield _Record(cells, line, line + n_lines, match.span())
        line += n_lines


def _head(start: bytes, separator: str, is_whole: bool = True) -> list[_Record]:
    head: list[_Record] = []
    for record in _records(start, separator):
        if len(head) >= min(HEAD_ROWS, max(5, _HEAD_CELLS // len(record.cells) + 1)):
            return head
        head.append(record)
    return head if is_whole else head[:-1]  # the last may be cut short


def _find_separator(start: bytes) -> str:
    """The one that gives the most rows one width. csv.Sniffer is misled by titles and decimals."""
    scores = {",": (0.0, False, 0)}
    for separator in _SEPARATORS + " ":
        if separator == " " and any(share for share, _, _ in scores.values()):
            break
        if start.find(separator.encode(), 0, 1 << 16) < 0:
            continue
        widths = [len(record.cells) for record in _head(start, separator)]
        counts = Counter(width for width in widths if width > 1)
        for width, count in counts.most_common(1):
            share = count / len(widths)
            if share == 1 or (separator != " " and (2 * count > len(widths) or widths[0] > 1)):
                scores[separator] = share, separator in ";\t", width
    return max(scores, key=scores.__getitem__)


def _find_decimal(body: list[_Record], separator: str) -> str | None:
    mark = shown_mark(cell for record in body for cell in record.cells)
    return None if mark == separator else mark  # a quoted "1,5" may be a list


def _totals(body: bytes, separator: str, mark: str) -> _Record | None:
    last_line = body[-4096:].rstrip(b"\r\n \t,;|").splitlines()[-1:]
    last = [record for line in last_line if line.isascii() for record in _records(line, separator)]
    if not last or not may_be_totals(last[0].cells):
        return None
    records = list(_records(body, separator))
    return records[-1] if ends_in_totals([record.cells for record in records], mark) else None


class _Parser:
    """Turns blocks of rows into batches that hold the wanted columns as text."""

    def __init__(self, file: str, separator: str, margins: Margins, wanted: Sequence[int]) -> None:
        self.file, self.separator, self.margins = file, separator, margins
        self.keys = [str(place) for place in range(margins.width)]
        self.wanted = [self.keys[margins.places[position]] for position in dict.fromkeys(wanted)]
        self.open_quote = -1

    def rows_end(self, text: bytearray) -> int:
        self.open_quote = -1
        if b'"' not in text:
            return last_line_end(text)
        end, self.open_quote = byte_kernels.close_rows(
            np.frombuffer(text, np.uint8), ord(self.separator)
        )
        return end

    def check_closed(self, block: Block) -> None:
        """Arrow would take all the rest of the file for one cell."""
        if 0 <= self.open_quote < len(block.text):
            line = block.first_line + count_lines(block.text[: self.open_quote])
            raise TreecompError(f"{self.file}, line {line:,}: a quote opens and is never closed")

    def parse(self, block: Block) -> Batch:
        rows = self._read(block, self.wanted or self.keys[:1])
        n_read = rows.num_rows
        if _blank_rows(rows).size:  # the other columns tell an empty row from missing cells
            is_kept = np.ones(rows.num_rows, np.bool_)
            is_kept[_blank_rows(self._read(block, self.keys))] = False
            if self.margins.width == 1:  # here "" is how a missing cell is written
                is_kept |= np.diff(_offsets(rows.column(0).combine_chunks())) == 0
            rows = rows.filter(to_arrow(is_kept))
        first_line = block.first_line
        irregular = block if rows.num_rows != block.n_lines else None

        def place(row: int) -> str:
            if irregular:
                records = islice(_records(irregular.text, self.separator), row, None)
                row = next((record.first_line for record in records), row)
            return f"line {first_line + row:,}"

        def column(position: int) -> Any:
            return rows.column(self.keys[self.margins.places[position]])

        return Batch(rows.num_rows, column, place, block.progress, n_empty=n_read - rows.num_rows)

    def _read(self, block: Block, keys: list[str]) -> pa.Table:
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(block.text or b"\n")),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(block.text) + 2, column_names=self.keys
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=self._judge_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(keys, pa.string()),
                    include_columns=keys,
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(block) or TreecompError(f"{self.file}: {error}") from None

    def _judge_ragged(self, row: Any) -> str:
        return "error" if any(_records(row.text.encode(), self.separator)) else "skip"

    def _ragged(self, block: Block) -> TreecompError | None:
        model = "the header" if self.margins.has_header else "the first row"
        for record in _records(block.text, self.separator):
            if len(record.cells) != self.margins.width:
                return TreecompError(
                    f"{self.file}, line {block.first_line + record.first_line:,}: "
                    f"{counted(len(record.cells), 'cell')}, but {model} has {self.margins.width}"
                )
        return None


def _offsets(text: pa.Array) -> Array:
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def _blank_rows(rows: pa.Table) -> Array:
    """The rows whose cells are all empty or spaces. Few get past the first column."""
    blank = np.arange(rows.num_rows)
    for cells in rows.itercolumns():
        if not blank.size:
            break
        chunk = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        offsets = _offsets(chunk)
        data = np.frombuffer(chunk.buffers()[2] or b" ", np.uint8)
        starts, ends = offsets[:-1], offsets[1:]
        if len(blank) < len(chunk):
            starts, ends = starts[blank], ends[blank]
        is_empty = starts == ends
        is_padded = ~is_empty & (data.take(ends - 1, mode="clip") <= ord(" "))
        if is_padded.any():
            n_visible = np.concatenate(([0], np.cumsum(data > ord(" "))))
            is_empty = n_visible[ends] == n_visible[starts]
        blank = blank[is_empty]
    return blank
