"""Spreadsheets: xlsx, xls and ods."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from treecomp.support.errors import TreecompError, no_such
from treecomp.tables.cells.containers import text_array
from treecomp.tables.cells.numerals import shown_mark
from treecomp.tables.cells.respelling import folded
from treecomp.tables.formats.lines import Stream, reading
from treecomp.tables.formats.margins import (
    HEAD_ROWS,
    cell_text,
    empty_file,
    ends_in_totals,
    find_margins,
    is_blank,
)
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.table import Batch, Table


def open_workbook(stream: Stream, expected: Collection[str], options: ReadOptions) -> Table:
    decimal, chosen = options.get("decimal"), options.get("sheet")
    with reading(f"{stream.name} as a spreadsheet", CalamineError):
        book = CalamineWorkbook.from_filelike(stream.seekable_file())
        if chosen is not None and chosen not in book.sheet_names:
            raise TreecompError(f"{stream.name}: {no_such('sheet', chosen, book.sheet_names)}")
        names = [chosen] if chosen else book.sheet_names
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = _likeliest_sheet(sheets, expected)
        cells = sheet.to_python()
    decimal = decimal or shown_mark(chain.from_iterable(cells[:HEAD_ROWS]))
    texts = ([cell_text(cell, decimal) for cell in row] for row in cells)
    top = sheet.start[0] + 1 if sheet.start else 1
    numbered = [(number, row) for number, row in enumerate(texts, top) if not is_blank(row)]
    if not numbered:
        raise empty_file(stream.name)
    head = numbered[:HEAD_ROWS]
    gaps = {at for at in range(1, len(head)) if head[at][0] > head[at - 1][0] + 1}
    margins = find_margins([row for _, row in head], gaps, expected, options)
    numbers = [number for number, _ in numbered[margins.first_row :]]
    rows, notes = [row for _, row in numbered[margins.first_row :]], list(margins.notes)
    if chosen is None and len(book.sheet_names) > 1:
        notes.insert(0, f'Read the sheet "{sheet.name}"; --sheet picks another.')
    if ends_in_totals(rows, decimal or "."):
        rows.pop()
        notes.append(f"Left out the totals in row {numbers[-1]:,}.")
    batch = Batch(
        len(rows),
        lambda position: text_array(row[margins.places[position]] for row in rows),
        lambda row: f"row {numbers[row]:,}",
    )
    return Table(
        margins.names, lambda _: [lambda: batch], margins.has_names, stream.name, True, decimal,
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
