"""Spreadsheets: xlsx, xls and ods. Each cell keeps its type."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from treecomp.support.errors import TreecompError, no_such
from treecomp.support.text import counted, quoted
from treecomp.tables.cells.containers import text_array
from treecomp.tables.cells.respelling import folded
from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.formats.margins import (
    HEAD_ROWS,
    Margins,
    empty_file,
    ends_in_totals,
    find_margins,
    may_be_totals,
)
from treecomp.tables.formats.sheet_survey import SheetSurvey, cell_name, survey_sheet
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Pending, Table

_DAMAGE = CalamineError, BadZipFile, RuntimeError, SyntaxError  # the last two from zip and XML


@dataclass
class _Sheet:
    name: str
    cells: list[list[Any]]  # "" where there is nothing
    corner: tuple[int, int]  # the row and column of the first of them, from 0
    merged: list[Any]
    survey: SheetSurvey

    @cached_property
    def filled(self) -> list[int]:
        """The rows that are not blank."""
        return [at for at, row in enumerate(self.cells) if any(map(_is_something, row))]

    @cached_property
    def head(self) -> list[list[str]]:
        return [list(map(_cell_text, self.cells[at])) for at in self.filled[:HEAD_ROWS]]

    def margins(self, expected: Collection[str], options: ReadOptions) -> Margins:
        filled = self.filled[:HEAD_ROWS]
        gaps = {at for at in range(1, len(filled)) if filled[at] > filled[at - 1] + 1}
        return find_margins(self.head, gaps, expected, options)


def open_workbook(stream: Stream, expected: Collection[str], options: ReadOptions) -> Table:
    file, chosen = stream.whole_file(), options.get("sheet")

    def load(name: str) -> _Sheet:
        survey = survey_sheet(file, name, stream.name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=survey.may_have_merged)
        merged = sheet.merged_cell_ranges if survey.may_have_merged else []
        return _Sheet(name, sheet.to_python(), sheet.start or (0, 0), merged, survey)

    with reading(f"{stream.name} as a spreadsheet", *_DAMAGE):
        book = CalamineWorkbook.from_filelike(file)
        if chosen is not None and chosen not in book.sheet_names:
            raise TreecompError(f"{stream.name}: {no_such('sheet', chosen, book.sheet_names)}")
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ]
        sheets = (sheet for sheet in map(load, [chosen] if chosen else visible) if sheet.filled)
        sheet = _likeliest(stream.name, sheets, expected, options)
    notes = [f"Read the sheet {quoted(sheet.name)}; --sheet picks another."]
    is_picked = chosen is None and len(book.sheet_names) > 1
    return _as_table(stream.name, sheet, sheet.margins(expected, options), notes * is_picked)


def _likeliest(
    file: str, sheets: Iterator[_Sheet], expected: Collection[str], options: ReadOptions
) -> _Sheet:
    """The first that has the expected names and the shape of a table, if that is not in doubt."""
    wanted, headers, found = set(map(folded, expected)), {}, []
    for sheet in sheets:
        headers[sheet.name] = set(map(folded, sheet.margins(expected, options).names))
        if len(wanted) > 1 and wanted <= headers[sheet.name]:
            return sheet
        found.append(sheet)
    if not found:
        raise empty_file(file)

    def describes(sheet: _Sheet, names: set[str]) -> bool:
        listed = (set(map(folded, column)) for column in zip(*sheet.head, strict=True))
        return any(len(names & column) > max(len(names) / 2, 1) for column in listed)

    for is_likely in (
        lambda sheet: not any(describes(sheet, names) for names in headers.values()),
        lambda sheet: wanted <= headers[sheet.name],
        lambda sheet: len(sheet.filled) > 2 and len(headers[sheet.name]) > 1,
    ):
        found = list(filter(is_likely, found)) or found
    longest = max(found, key=lambda sheet: len(sheet.filled))
    if headers[longest.name] != headers[found[0].name]:
        listed = (f"{quoted(each.name)} ({counted(len(each.filled), 'row')})" for each in found)
        raise TreecompError(f"{file}: pick a sheet with --sheet: {', '.join(listed)}")
    return found[0]


def _as_table(file: str, sheet: _Sheet, margins: Margins, notes: list[str]) -> Table:
    (top, left), notes = sheet.corner, notes + margins.notes
    kept = sheet.filled[margins.first_row :]
    start = sheet.filled[margins.first_row - 1] + 1 if margins.first_row else sheet.filled[0]
    if kept and may_be_totals(list(map(_cell_text, sheet.cells[kept[-1]]))):
        texts = [list(map(_cell_text, sheet.cells[at])) for at in kept]
        if ends_in_totals(texts):
            notes.append(f"Left out the totals in row {top + kept.pop() + 1:,}.")
            sheet.cells[kept[-1] + 1 :] = []
    if len(margins.places) == 1 and sheet.filled[-1] < len(sheet.cells):  # blanks are cells too
        sheet.cells += [[""] * margins.width] * (sheet.survey.n_rows - top - len(sheet.cells))
        kept = list(range(start, len(sheet.cells)))
    for (first, column), (last, _) in sheet.merged:  # only the top cell holds the value
        if start <= first - top < len(sheet.cells) and 0 <= column - left < margins.width:
            for row in sheet.cells[first - top + 1 : last - top + 1]:
                row[column - left] = sheet.cells[first - top][column - left]
    rows = [sheet.cells[at] for at in kept]

    def cells_of(position: int) -> list[Any]:
        place = margins.places[position]
        return [row[place] for row in rows]

    def batches(positions: Sequence[int]) -> list[Pending]:
        read = {left + margins.places[position] for position in positions}
        for row, column in sheet.survey.uncomputed:
            if column in read and top + start <= row:
                raise TreecompError(
                    f"{file}: the formula in {cell_name(row, column)} has no stored value; "
                    "open the file in a spreadsheet program and save it again"
                )
        return [lambda: batch]

    batch = Batch(
        len(rows),
        lambda position: _typed(cells_of(position)),
        lambda row: f"row {top + kept[row] + 1:,}",
        as_typed=lambda position: text_array(map(_cell_text, cells_of(position))),
    )
    table = Table(margins.names, batches, margins.has_names, file, True, notes=notes)
    if kept and (blank := set(range(kept[0], kept[-1])).difference(kept)):
        table.skipped[top + min(blank) + 1] = len(blank), f"row {top + min(blank) + 1:,}"
    return table


def _is_something(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _typed(cells: list[Any]) -> Any:
    """A sheet holds every number as a float, but shows a whole one with no fraction."""
    kinds = set(map(type, cells))
    if kinds == {str}:
        return text_array(cells)
    if kinds == {float}:
        numbers = np.array(cells)
        is_whole = np.all((numbers % 1 == 0) & (abs(numbers) < 2**53))
        return numbers.astype(np.int64) if is_whole else numbers
    return [None if cell == "" else int(cell) if _is_whole(cell) else cell for cell in cells]


def _is_whole(cell: Any) -> bool:
    return type(cell) is float and cell.is_integer() and abs(cell) < 2**53


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return str(int(cell) if _is_whole(cell) else cell)
