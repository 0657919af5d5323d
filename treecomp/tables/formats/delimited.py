"""CSV and its relatives. Arrow parses the rows; `_records` splits the first and the bad."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from treecomp.support.errors import TreecompError
from treecomp.support.text import counted
from treecomp.tables.cells.containers import Array, text_array, to_arrow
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
        raise stream.undecodable(options.get("encoding"))
    head_with = cache(partial(_head, start, is_whole))
    separator = options.get("separator") or _find_separator(start, head_with)
    head = head_with(separator)
    if not head:
        raise empty_file(stream.name) if is_whole else stream.too_long(1)
    gaps = {at for at in range(1, len(head)) if head[at].first_line > head[at - 1].next_line}
    margins = find_margins([record.cells for record in head], gaps, expected, options)
    above = head[margins.first_row - 1] if margins.first_row else _Record([], 0, 0, (0, 0))
    n_above, body, notes = above.next_line, memoryview(start)[above.span[1] :], list(margins.notes)
    if is_whole and (totals := _totals(body, separator)):
        body = body[: totals.span[0]]
        notes.append(f"Left out the totals on line {n_above + totals.first_line + 1:,}.")

    def batches(positions: Sequence[int]) -> Iterator[Pending]:
        parser = RowParser(table, separator, margins, positions, keeps_blank=margins.width == 1)
        size = BLOCK_BYTES // 2  # so that threads have work sooner, and in a small file too
        early: Iterator[Any] = (body[at : at + size] for at in range(0, len(body), size))
        least = min(_COLUMN_BYTES * margins.width, MAX_ROW_BYTES)
        is_wide = margins.width > 100
        text = chain(early, following, pieces)
        for block in stream.blocks(text, parser.rows_end, n_above + 1, least * is_wide):
            parser.check_quotes(block)
            yield partial(parser.parse, block)

    names, has_names = margins.names, margins.has_names
    table = Table(names, batches, has_names, stream.name, True, separator=separator, notes=notes)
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


def _totals(body: memoryview, separator: str) -> _Record | None:
    last_line = bytes(body[-4096:]).rstrip(b"\r\n \t,;|").splitlines()[-1:]
    last = [record for line in last_line if line.isascii() for record in _records(line, separator)]
    if not last or not may_be_totals(last[0].cells):
        return None
    records = list(_records(bytes(body), separator))
    return records[-1] if ends_in_totals([record.cells for record in records]) else None


class RowParser:
    """Turns blocks of rows into batches that hold the wanted columns as text.

    With `keeps_blank`, for a table of one column, an empty line is a row whose cell is missing.
    """

    def __init__(
        self,
        table: Table,
        separator: str,
        margins: Margins,
        wanted: Sequence[int],
        keeps_blank: bool,
    ) -> None:
        self.table, self.separator, self.margins, self.keeps_blank = (
            table,
            separator,
            margins,
            keeps_blank,
        )
        self.keys = [str(place) for place in range(margins.width)]
        self.wanted = [self.keys[margins.places[position]] for position in dict.fromkeys(wanted)]
        self.open_quote = self.stray_quote = -1

    def rows_end(self, text: bytearray) -> int:
        self.open_quote = self.stray_quote = -1
        if b'"' not in text:
            return last_line_end(text)
        from treecomp.tables.formats.quotes import close_rows

        end, self.open_quote, self.stray_quote = close_rows(
            np.frombuffer(text, np.uint8), ord(self.separator), self.margins.width
        )
        return end

    def check_quotes(self, block: Block) -> None:
        """Arrow would take many rows, or all the rest of the file, for one cell."""
        for at, fault in (
            (
                self.stray_quote,
                'and takes in whole rows; if it is text, write it as "" in a quoted cell',
            ),
            (self.open_quote, "and is never closed"),
        ):
            if 0 <= at < len(block.text):
                line = block.first_line + count_lines(block.text[:at])
                raise self.table.refusal(f"a quote opens {fault}", f"line {line:,}")

    def parse(self, block: Block) -> Batch:
        if len(self.wanted) > _MANY_COLUMNS and block.n_lines <= HEAD_ROWS:
            return self._parse_few(block)
        rows = self._read(block, self.wanted or self.keys[:1])
        if not self.keeps_blank and _blank_rows(rows).size:
            # The other columns tell an empty row from missing cells.
            blank = _blank_rows(
                rows if rows.num_columns == len(self.keys) else self._read(block, self.keys)
            )
            if blank.size:
                is_kept = np.ones(rows.num_rows, np.bool_)
                is_kept[blank] = False
                rows = rows.filter(to_arrow(is_kept))
                self._note_skipped(block, len(blank))
        first_line, separator, keeps_blank = block.first_line, self.separator, self.keeps_blank
        irregular = block if rows.num_rows != block.n_lines else None

        def place(row: int) -> str:
            if irregular:
                records = islice(_records(irregular.text, separator, keeps_blank), row, None)
                row = next((record.first_line for record in records), row)
            return f"line {first_line + row:,}"

        def column(position: int) -> Any:
            return rows.column(self.keys[self.margins.places[position]])

        return Batch(rows.num_rows, column, place, block.progress)

    def _parse_few(self, block: Block) -> Batch:
        """A few very long rows. Arrow's reader would take some kilobytes for each column."""
        rows, lines, width, places = [], [], len(self.keys), self.margins.places
        for record in _records(block.text, self.separator, keeps_blank=True):
            line = block.first_line + record.first_line
            if not is_blank(record.cells):
                if len(record.cells) != width:
                    raise self._wrong_width(record, block)
                rows.append(text_array(record.cells).cast(pa.string()))
                lines.append(line)
            elif len(record.cells) == width:
                self.table.skipped[line] = 1, f"line {line:,}"
        by_column = np.arange(len(rows) * width).reshape(-1, width).T.ravel()
        cells = pa.concat_arrays([*rows, pa.nulls(0, pa.string())]).take(to_arrow(by_column))
        return Batch(
            len(lines),
            lambda position: cells.slice(places[position] * len(lines), len(lines)),
            lambda row: f"line {lines[row]:,}",
            block.progress,
        )

    def _note_skipped(self, block: Block, count: int) -> None:
        records = _records(block.text, self.separator, keeps_blank=True)
        blank = (
            each for each in records if len(each.cells) == len(self.keys) and is_blank(each.cells)
        )
        line = block.first_line + next((each.first_line for each in blank), 0)
        self.table.skipped[line] = count, f"line {line:,}"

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
                    ignore_empty_lines=not (self.keeps_blank and block.text),
                    invalid_row_handler=self._judge_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(keys, pa.string()),
                    include_columns=keys,
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._ragged(block) or self.table.refusal(str(error)) from None

    def _judge_ragged(self, row: Any) -> str:
        return "error" if any(_records(row.text.encode(), self.separator)) else "skip"

    def _ragged(self, block: Block) -> TreecompError | None:
        ragged = (
            each
            for each in _records(block.text, self.separator)
            if len(each.cells) != len(self.keys)
        )
        return next((self._wrong_width(record, block) for record in ragged), None)

    def _wrong_width(self, record: _Record, block: Block) -> TreecompError:
        model = "the header" if self.margins.has_header else "the first row"
        fault = f"{counted(len(record.cells), 'cell')}, but {model} has {len(self.keys)}"
        return self.table.refusal(fault, f"line {block.first_line + record.first_line:,}")


def _blank_rows(rows: pa.Table) -> Array:
    """The rows whose cells are all empty or spaces. Few get past the first column."""
    blank = np.arange(rows.num_rows)
    for cells in rows.itercolumns():
        if not blank.size:
            break
        chunk = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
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
