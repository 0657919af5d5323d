"""The one place that decides a decimal mark: by the user, the column, or those beside it."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from treecomp.features import EXACT_WHOLE
from treecomp.support.notation import OTHER_MARK, PLAIN
from treecomp.tables.cells.batch_column import RawCells, table_cells
from treecomp.tables.cells.containers import (
    Array,
    Moments,
    Text,
    as_column,
    holds_numbers,
    text_parts,
)
from treecomp.tables.cells.decimals import plain_numbers
from treecomp.tables.cells.numerals import numeral_of, shape
from treecomp.tables.table import Batch, Table

NAME_THE_MARK = "name the decimal mark with --decimal"
_GLANCE = 16
_BULK_COLUMNS = 512


def held_signs(cells: RawCells, signs: str) -> set[str]:
    """Those of the signs that some cell's text may have."""
    if isinstance(cells.column, Text):
        parts = [part for chunk in cells.column.chunks for part in _contents(chunk)]
        return {sign for sign in signs if any(ord(sign) in part for part in parts)}
    is_typed = holds_numbers(cells.column) or isinstance(cells.column, Moments)
    return set() if is_typed else set(signs).intersection("".join(cells.words))


def _contents(chunk: pa.Array) -> list[Array]:
    if pa.types.is_string_view(chunk.type) or not len(chunk):  # short cells lie in their views
        return [np.frombuffer(each or b"", np.uint8) for each in chunk.buffers()[1:]]
    offsets, content = text_parts(chunk)
    return [content[offsets[0] : offsets[-1]]]  # a slice shares its buffer with other columns


def shown_marks(cells: RawCells) -> set[str]:
    """The marks that some cell must be read with."""
    signs = held_signs(cells, ".,")
    if len(signs) == 1:  # then the first cell that shows it settles the matter
        numerals = map(numeral_of, map(shape, cells.head(_GLANCE)))
        if any(each and each.shown_mark in signs for each in numerals):
            return signs
    return {each.shown_mark for each in cells.numerals if each.shown_mark} if signs else signs


def table_marks(shown: Iterable[set[str]], separator: str | None) -> set[str]:
    """What the columns show together. Between commas, a quoted "1,5" may be a list."""
    marks: set[str] = set().union(*shown)
    return set(OTHER_MARK) if separator in marks else marks


def training_marks(table: Table, rows: Batch, positions: list[int], has_points: bool) -> set[str]:
    """What all the rows show, in those of the columns that have no word."""

    def are_numbers(texts: Iterable[str]) -> bool:
        return all(
            numeral_of(shape(text)) or PLAIN.read(text.strip()) is not None for text in texts
        )

    def vote(position: int) -> set[str]:
        cells = table_cells(table, rows, position)
        shown = shown_marks(cells) if are_numbers([cells.opening]) else set()
        is_sure = shown and (cells.plain(min(shown)) is not None or are_numbers(cells.shapes[0]))
        return shown if is_sure else set()

    return table_marks([*map(vote, positions), set("." * has_points)], table.separator)


def early_numbers(table: Table, pointed: set[int], position: int, raw: Any) -> Array | None:
    """A batch's numbers, for a column whose text is needless once it has shown a decimal point."""
    cells = RawCells(table.names[position], as_column(raw), table)
    if table.decimal == "," or not isinstance(cells.column, Text):
        return None
    numbers = plain_numbers(cells.column, ".", zero_padded=False)
    if numbers is not None and position not in pointed and shown_marks(cells) == {"."}:
        pointed.add(position)
    return numbers if position in pointed else None


def bulk_numbers(table: Table, rows: Batch, positions: list[int]) -> dict[int, Array]:
    """The plain columns of a short, wide file. One by one, they would take far longer."""
    found: dict[int, Array] = {}
    is_wide = len(positions) >= max(_BULK_COLUMNS, rows.n_rows)
    if not (is_wide and table.separator) or table.decimal == ",":
        return found
    for first in range(0, len(positions), _BULK_COLUMNS):
        group = [(at, rows.column(at)) for at in positions[first : first + _BULK_COLUMNS]]
        texts = {at: raw for at, raw in group if not isinstance(raw, np.ndarray)}
        chunks = [each for raw in texts.values() for each in getattr(raw, "chunks", [raw])]
        if not chunks:
            continue
        cells = RawCells("", Text([pa.concat_arrays(chunks)]), table)
        signs = held_signs(cells, ".,")
        if "," in signs:  # then each column's mark is a question of its own
            return {}
        numbers = cells.plain(".", zero_padded=False)
        if numbers is not None and shown_marks(cells) == signs:
            columns = numbers.reshape(len(texts), -1)
            is_sure = np.fmax.reduce(abs(columns), axis=1) < EXACT_WHOLE  # false if all are missing
            found.update(compress(zip(texts, columns, strict=True), is_sure))
    return found


def decide_mark(cells: RawCells, shown: set[str]) -> str | None:
    """The mark of a column that shows those given, or None if nothing settles it."""
    if cells.table.decimal:
        return cells.table.decimal
    marks = shown or cells.table_marks()
    if len(marks) > 1 and not shown:
        refuse_doubt(cells, ".,")
    return min(marks) if len(marks) == 1 else None


def settle_marks(table: Table, rows: Batch, usual: dict[int, str]) -> dict[int, str]:
    """The marks that the first rows of a file to score show, beside the model's, by position."""
    columns = {position: table_cells(table, rows, position) for position in usual}
    shown = {position: shown_marks(cells) for position, cells in columns.items()}
    departs = any(marks - {usual[position]} for position, marks in shown.items())
    together, settled = table_marks(shown.values(), table.separator), {}
    for position, cells in columns.items():
        cells.table_marks = (together if departs else together & {usual[position]}).copy
        if mark := decide_mark(cells, shown[position]):
            settled[position] = mark
    changed = (at for at, mark in settled.items() if shown[at] and mark != usual[at])
    for mark in sorted({settled[position] for position in changed}):
        table.notes.append(
            f'Read numbers with the decimal mark "{mark}", which the file shows, though the '
            f'model was trained with "{OTHER_MARK[mark]}"; --decimal names the mark.'
        )
    return settled


def refuse_doubt(cells: RawCells, signs: str) -> None:
    if any(each.doubt and each.doubt in signs for each in cells.numerals):
        raise cells.refusal(
            cells.where(lambda each: each.doubt and each.doubt in signs),
            f"holds {{}}, whose sign may mark decimals or thousands; {NAME_THE_MARK}",
        )
