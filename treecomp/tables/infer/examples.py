"""Reads a table for training: its columns' kinds, its labels and its weights."""

from functools import cache, partial
from typing import Any, cast

import numpy as np

from treecomp.features import Category, Feature
from treecomp.support.errors import TreecompError
from treecomp.support.options import checked, given, take
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.cells.batch_column import RawCells, given_cells, map_columns, role_cells
from treecomp.tables.cells.containers import Array, as_column
from treecomp.tables.cells.marks import bulk_numbers, early_numbers, training_marks
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.dataset import Dataset
from treecomp.tables.gather import whole
from treecomp.tables.infer.kinds import plain_measures, read_feature
from treecomp.tables.infer.labels import (
    Labels,
    check_labelled,
    class_labels,
    number_labels,
    read_weights,
    with_holdouts,
)
from treecomp.tables.infer.roles import find_roles
from treecomp.tables.infer.typed_column import Typed, worded
from treecomp.tables.sources import open_table
from treecomp.tables.table import is_made_up

_THREADED_ROWS = 30_000  # below this, threads spend their time waiting for the GIL


def read_dataset(
    data: Any,
    target: Any = None,
    *,
    screen: bool = True,
    threads: int | None = None,
    **options: Any,
) -> Dataset:
    """Takes `ColumnOptions` and `ReadOptions`. `screen` leaves out the columns that mislead.

    `target`, `weights`, `group` and `order_by` are each a column's name, or the values.
    """
    own, n_threads = checked(take(options, ColumnOptions), ColumnOptions), thread_count(threads)
    is_own_name = isinstance(target, str) and not is_made_up(target)
    with open_table(data, options, [target] * is_own_name) as table:  # type: ignore[arg-type]
        if not table.names:
            raise table.refusal("the table is empty: it has no columns")
        roles = find_roles(table, target, own | given(options))
        read = [position for position in roles.features if position not in roles.ignored]
        wanted = list(dict.fromkeys([*read, *roles.special.values()]))
        voters = [position for position in wanted if roles.kinds.get(position) != "categorical"]
        measures, pointed = set(voters) - set(roles.special.values()), set[int]()

        def shrink(position: int, raw: Any) -> Array | None:
            return early_numbers(table, pointed, position, raw) if position in measures else None

        rows = whole(table, wanted, n_threads, shrink)

    marks = cache(partial(training_marks, table, rows, voters, bool(pointed)))  # seldom needed
    cells_of = partial(role_cells, table, rows, roles.special, marks)
    target_cells, target_at = cells_of("target", target), roles.special.get("target")
    if own.get("task") == "regress":
        labels = number_labels(target_cells)
    else:
        exact, is_named = own.get("exact", False), target_at in roles.named
        labels = class_labels(target_cells, exact=exact, may_be_measured=is_named)
    notes = [*table.notes, *check_labelled(target_cells, labels)]
    is_kept, weights = labels.is_present, None
    if "weights" in own:
        weights = read_weights(cells_of("weights", own["weights"]).kept(is_kept))
        if n_weightless := int(np.sum(weights == 0)):
            notes.append(f"Left out {counted(n_weightless, 'row')} of weight 0.")
            is_kept = is_kept.copy()
            is_kept[labels.is_present] = weights > 0
            weights = weights[weights > 0]
    is_all_kept = bool(is_kept.all())
    bulk = bulk_numbers(table, rows, sorted(measures - roles.kinds.keys()))

    def read_one(position: int) -> Typed:
        name, declared = table.names[position], roles.kinds.get(position)
        column = bulk[position] if position in bulk else as_column(rows.column(position))
        if is_all_kept and not declared and (numbers := plain_measures(column)) is not None:
            return Typed(Feature(name), numbers)
        cells = RawCells(name, column, table, rows.place, marks)
        is_screened = screen and position not in roles.named and len(read) > 1
        cells = cells if is_all_kept else cells.kept(is_kept)
        return read_feature(cells, declared, cast(ColumnOptions, own), is_screened, rows.n_rows)

    n_readers = n_threads if rows.n_rows >= _THREADED_ROWS else 1
    found = map_columns(read_one, read, n_readers)
    typed = dict(zip(read, found, strict=True))
    features = tuple(
        typed[at].feature if at in typed else Feature(table.names[at], "ignored")
        for at in roles.features
    )
    columns = {
        index: typed[at].values
        for index, at in enumerate(roles.features)
        if features[index].kind != "ignored"
    }
    classes, values = (labels.classes, labels.values) if is_all_kept else _rest(labels, is_kept)
    found.sort(key=lambda each: each.feature.kind == "ignored")
    remarks = [(each.feature.name, note) for each in found for note in each.notes]
    notes += worded([*((target_cells.name, note) for note in labels.notes), *remarks])
    if len(columns) < len(read):
        notes.append("To keep a column, name it in --categorical or --numeric.")
    dataset = Dataset(
        features=features,
        columns=columns,
        target=target_cells.name,
        target_position=None if target_at is None else sum(at < target_at for at in roles.features),
        classes=classes,
        labels=values,
        weights=weights,
        notes=tuple(notes),
    )
    return with_holdouts(dataset, cells_of, is_kept, own)


def read_labels(labels: Any) -> tuple[tuple[Category, ...], Array]:
    """The sorted classes, and the index among them of each label that is not missing."""
    cells = given_cells(labels, "target")
    if not len(cells.column):
        raise TreecompError("there are no labels")
    found = class_labels(cells, may_be_measured=True)
    check_labelled(cells, found)
    return found.classes or (), found.values[found.is_present]


def _rest(labels: Labels, is_kept: Array) -> tuple[tuple[Category, ...] | None, Array]:
    """The classes and labels of the rows that are kept."""
    values = labels.values[is_kept]
    if labels.classes is None:
        return None, values
    occurs = np.bincount(values, minlength=len(labels.classes)) > 0
    classes = tuple(each for each, kept in zip(labels.classes, occurs, strict=True) if kept)
    return classes, (np.cumsum(occurs, dtype=np.int32) - 1)[values]
