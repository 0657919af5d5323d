"""CSV and its relatives. Arrow parses the rows; `_records` splits the first and the bad."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from treecomp.support.text import counted
from treecomp.tables.cells.containers import Array, one_chunk, text_array, text_parts, to_arrow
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
from treecomp.tables.formats.row_ends import close_rows
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import MAX_ROW_BYTES, Batch, Pending, Table

_SEPARATORS = ",;\t|"
_HEAD_CELLS = 20_000
_MANY_COLUMNS = 2000
_COLUMN_BYTES = 8192  # of a block, at least: each column of each block has its own cost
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
        raise stream.undecodable()
    head_with = cache(partial(_head, start, is_whole))
    separator = options.get("separator") or _find_separator(start, head_with)
    head = head_with(separator)
    if not head:
        raise empty_file(stream.name) if is_whole else stream.too_long(1)
    gaps = {at for at in range(1, len(head)) if head[at].first_line > head[at - 1].next_line}
    margins = find_margins([record.cells for record in head], gaps, expected, options)
    above = head[margins.first_row - 1] if margins.first_row else _Record([], 0, 0, (0, 0))
    body, data = memoryview(start)[above.span[1] :], head[margins.first_row :]

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        parser = RowParser(table, margins, positions, keeps_blank=margins.width == 1)
        size = BLOCK_BYTES // 2  # so that threads have work sooner, and in a small file too
        early: Iterator[Any] = (body[at : at + size] for at in range(0, len(body), size))
        least = min(_COLUMN_BYTES * margins.width, MAX_ROW_BYTES) * (margins.width > 100)
        text, first_line = chain(early, following, pieces), above.next_line + 1
        for block in stream.blocks(text, parser.rows_end, first_line, least):
            parser.check_quotes(block)
            earlier = [record for record in data if record.next_line < block.first_line]
            if block.is_last and (totals := _totals(block.text, separator, earlier)):
                line = block.first_line + totals.first_line
                table.notes.append(f"Left out the totals on line {line:,}.")
                block = replace(block, text=block.text[: totals.span[0]], n_lines=totals.first_line)
            yield partial(parser.parse, block)

    table = Table(margins.names, batches, margins.has_names, stream.name, True, separator=separator)
    table.notes.extend(margins.notes)
    return table


def _first_lines(pieces: Iterator[bytes]) -> tuple[bytes, list[bytes]]:
    """Enough text to judge the margins by, and the piece after it unless it is the whole file."""
    start = next(pieces, b"")
    for more in pieces:
        if count_lines(start) > 3 or len(start) > MAX_ROW_BYTES:
            return start, [more]
        start += more
    return start, []


def _records(
    text: bytes | bytearray, separator: str, keeps_blank: bool = False
) -> Iterator[_Record]:
    """Python's csv takes long cells only by a global setting."""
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
        if keeps_blank or not (
            is_blank(cells) or (len(cells) == 1 and cells[0].startswith(_FENCE))
        ):
            yield _Record(cells, line, line + n_lines, match.span())
        line += n_lines


def _head(start: bytes, is_whole: bool, separator: str) -> list[_Record]:
    head: list[_Record] = []
    for record in _records(start, separator):
        if len(head) >= min(HEAD_ROWS, max(5, _HEAD_CELLS // len(record.cells) + 1)):
            return head
        head.append(record)
    return head if is_whole else head[:-1]  # the last may be cut short


def _find_separator(start: bytes, head_with: Callable[[str], list[_Record]]) -> str:
    """The one that gives the most rows one width. csv.Sniffer is misled by titles and decimals."""
    scores = {",": (0.0, False, 0)}
    for separator in _SEPARATORS + " ":
        if separator == " " and any(share for share, _, _ in scores.values()):
            break
        if start.find(separator.encode(), 0, 1 << 16) < 0:
            continue
        widths = [len(record.cells) for record in head_with(separator)]
        counts = Counter(width for width in widths if width > 1)
        for width, count in counts.most_common(1):
            share = count / len(widths)
            if share == 1 or (separator != " " and (2 * count > len(widths) or widths[0] > 1)):
                scores[separator] = share, separator in ";\t", width
    return max(scores, key=scores.__getitem__)


def _totals(end: bytearray, separator: str, earlier: list[_Record]) -> _Record | None:
    """The last row, if it is the totals. `earlier` are some of the rows before this text."""
    last_line = end[-4096:].rstrip(b"\r\n \t,;|").splitlines()[-1:]
    last = [record for line in last_line for record in _records(line, separator)]
    if not last or not may_be_totals(last[0].cells):
        return None
    records = [*earlier, *_records(end, separator)]
    is_totals = ends_in_totals([record.cells for record in records], is_sample=bool(earlier))
    return records[-1] if is_totals else None


def split_rows(text: bytearray, width: int, places: Iterable[int], **style: Any) -> dict[int, Any]:
    """The cells at some places of each row, as Arrow's text. `style` is for its `ParseOptions`."""
    keys = list(map(str, places))
    rows = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(text or b"\n")),
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(text) + 2, column_names=list(map(str, range(width)))
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True, **style),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(keys, pa.string()), include_columns=keys
        ),
    )
    return dict(zip(map(int, keys), map(one_chunk, rows.itercolumns()), strict=True))


class RowParser:
    """Turns blocks of rows into batches that hold the wanted columns as text.

    With `keeps_blank`, for a table of one column, an empty line is a row whose cell is missing.
    """

    def __init__(
        self, table: Table, margins: Margins, wanted: Sequence[int], keeps_blank: bool
    ) -> None:
        self.table, self.margins, self.keeps_blank = table, margins, keeps_blank
        self.separator, self.width = table.separator or ",", margins.width
        self.wanted = [margins.places[position] for position in dict.fromkeys(wanted)]
        self.open_quote = self.stray_quote = -1

    def rows_end(self, text: bytearray) -> int:
        self.open_quote = self.stray_quote = -1
        if b'"' not in text:
            return last_line_end(text)
        codes = np.frombuffer(text, np.uint8)
        end, self.open_quote, self.stray_quote = close_rows(codes, ord(self.separator), self.width)
        return end

    def check_quotes(self, block: Block) -> None:
        """Arrow would take many rows, or all the rest of the file, for one cell."""
        stray = 'and takes in whole rows; if it is text, write it as "" in a quoted cell'
        for at, fault in ((self.stray_quote, stray), (self.open_quote, "and is never closed")):
            if 0 <= at < len(block.text):
                line = block.first_line + count_lines(block.text[:at])
                raise self.table.refusal(f"a quote opens {fault}", f"line {line:,}")

    def parse(self, block: Block) -> Batch:
        is_few = len(self.wanted) > _MANY_COLUMNS and block.n_lines <= HEAD_ROWS
        columns, n_blank = self._parse_few(block) if is_few else self._parse_many(block)
        if n_blank:
            records = _records(block.text, self.separator, keeps_blank=True)
            lines = (each.first_line for each in records if self._is_blank_row(each))
            line = block.first_line + next(lines, 0)
            self.table.skipped[line] = n_blank, f"line {line:,}"
        n_rows, places = len(columns(self.wanted[0] if self.wanted else 0)), self.margins.places
        first_line, separator, keeps_blank = block.first_line, self.separator, self.keeps_blank
        irregular = block.text if n_rows != block.n_lines else b""  # other text need not be kept

        def place(row: int) -> str:
            lines = (each.first_line for each in _records(irregular, separator, keeps_blank))
            return f"line {first_line + next(islice(lines, row, None), row):,}"

        return Batch(n_rows, lambda position: columns(places[position]), place, block.progress)

    def _parse_many(self, block: Block) -> tuple[Callable[[int], Any], int]:
        """Gives the column at each place, and how many blank rows were left out."""
        columns = self._split(block, self.wanted or [0])
        is_blank_row = _are_blank(columns.values())
        if self.keeps_blank or not is_blank_row.any():
            return columns.__getitem__, 0
        if len(columns) < self.width:  # the others tell a blank row from missing cells
            is_blank_row = _are_blank(self._split(block, range(self.width)).values())
        if is_blank_row.any():
            is_kept = to_arrow(~is_blank_row)
            columns = {place: cells.filter(is_kept) for place, cells in columns.items()}
        return columns.__getitem__, int(is_blank_row.sum())

    def _parse_few(self, block: Block) -> tuple[Callable[[int], Any], int]:
        """The same for a few very long rows. Arrow would take some kilobytes for each column."""
        rows, n_blank = [], 0
        for record in _records(block.text, self.separator, keeps_blank=True):
            n_blank += self._is_blank_row(record)
            if not is_blank(record.cells):
                self._check_width(record, block)
                rows.append(text_array(record.cells).cast(pa.string()))
        n_rows = len(rows)
        by_column = np.arange(n_rows * self.width).reshape(-1, self.width).T.ravel()
        cells = pa.concat_arrays([*rows, pa.nulls(0, pa.string())]).take(to_arrow(by_column))
        return lambda place: cells.slice(place * n_rows, n_rows), n_blank

    def _is_blank_row(self, record: _Record) -> bool:
        return len(record.cells) == self.width and is_blank(record.cells)

    def _split(self, block: Block, places: Iterable[int]) -> dict[int, Any]:
        def judge_ragged(row: Any) -> str:
            return "error" if any(_records(row.text.encode(), self.separator)) else "skip"

        style = {"delimiter": self.separator, "invalid_row_handler": judge_ragged}
        style["ignore_empty_lines"] = not (self.keeps_blank and block.text)
        try:
            return split_rows(block.text, self.width, places, **style)
        except pa.ArrowInvalid as error:
            for record in _records(block.text, self.separator):
                self._check_width(record, block)
            raise self.table.refusal(str(error)) from None

    def _check_width(self, record: _Record, block: Block) -> None:
        if len(record.cells) != self.width:
            model = "the header" if self.margins.has_header else "the first row"
            fault = f"{counted(len(record.cells), 'cell')}, but {model} has {self.width}"
            raise self.table.refusal(fault, f"line {block.first_line + record.first_line:,}")


def _are_blank(columns: Iterable[pa.Array]) -> Array:
    """Which rows have only empty cells or spaces. Few get past the first column."""
    is_blank_row = np.array(True)
    for offsets, content in map(text_parts, columns):
        starts, ends = offsets[:-1], offsets[1:]
        is_empty = starts == ends
        if (is_blank_row & ~is_empty & (content.take(ends - 1, mode="clip") <= ord(" "))).any():
            n_visible = np.concatenate(([0], np.cumsum(content > ord(" "))))
            is_empty = n_visible[ends] == n_visible[starts]
        if not (is_blank_row := is_blank_row & is_empty).any():
            break
    return is_blank_row
