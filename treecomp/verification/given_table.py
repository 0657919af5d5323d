"""Reads a table twice over: as `predict` does, and as the raw cells that a deployed file meets."""

from typing import Any

import numpy as np

from treecomp.support.threads import thread_count
from treecomp.tables.binding import Binder
from treecomp.tables.cells.batch_column import table_cells
from treecomp.tables.cells.containers import holds_numbers
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import whole
from treecomp.tree import Forest
from treecomp.verification.raw_records import AS_READ, RecordColumn, portable


def raw_table(forest: Forest, data: Any, options: ReadOptions) -> list[RecordColumn]:
    """A column for each of `forest.used`."""
    binder, columns = Binder(forest), []
    with binder.open(data, options) as table:
        positions = binder.positions(table)
        rows = whole(table, positions, thread_count(None))
    read = binder.read(table, rows, positions)[0]
    for index, position in zip(forest.used, positions, strict=True):
        feature, cells = forest.features[index], table_cells(table, rows, position)
        if not feature.is_categorical and holds_numbers(cells.column):
            columns.append(RecordColumn(read[index], np.full(rows.n_rows, AS_READ)))
        else:
            values, picks = cells.distinct
            columns.append(RecordColumn(read[index], picks, [*map(portable, values)]))
    return columns
