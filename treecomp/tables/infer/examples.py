"""Reads a table for training: its columns' kinds, its labels and its weights."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.support.errors import TreecompError, no_such
from treecomp.support.text import counted
from treecomp.support.threads import map_threads, thread_count
from treecomp.tables.cells.batch_column import RawCells, given_cells, is_name, table_cells
from treecomp.tables.cells.containers import Array, as_floats, filtered
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.kinds import (
    Declared,
    Typed,
    are_plainly_measures,
    read_feature,
    why_misleading,
)
from treecomp.tables.infer.labels import (
    Labels,
    check_labelled,
    class_labels,
    number_labels,
    read_weights,
)
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import open_table, whole
from treecomp.tables.table import Table, is_made_up

_Names = Iterable[Any] | str | None

_THREADED_ROWS = 30_000  # below this, threads spend their time waiting for the GIL
_NAMED_IN_A_NOTE = 8


def read_dataset(
    data: Any,
    target: Any = None,
    *,
    task: str = "classify",
    categorical: _Names = (),
    numeric: _Names = (),
    ignore: _Names = (),
    weights: Any = None,
    screen: bool = True,
    threads: int | None = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """`target` and `weights` are a column's name or the values. `screen` drops what misleads."""
    if task not in ("classify", "regress"):
        raise no_such("task", task, ("classify", "regress"))
    n_threads = thread_count(threads)
    is_own_name = isinstance(target, str) and not is_made_up(target)
    with open_table(data, options, [target] * is_own_name) as table:
        if not table.names:
            raise table.refusal("the table is empty: it has no columns")
        weights_at = table.position(weights) if is_name(weights) else None
        target_at = _target_position(table, target, weights_at, options)
        positions = [
            table.position(name)  # refuses a repeated one
            for position, name in enumerate(table.names)
            if position not in (target_at, weights_at)
        ]
        kinds, named, ignored = _declarations(table, categorical, numeric, ignore)
        if target_at in ignored or (target_at == weights_at and target_at is not None):
            raise TreecompError(
                f'"{table.names[target_at]}" is the target, so it cannot be ignored or be weights'
            )
        read = [position for position in positions if position not in ignored]
        rows = whole(table, [*read, *{target_at, weights_at} - {None}], n_threads)  # type: ignore[list-item]

    def cells_of(argument: Any, position: int | None, role: str) -> RawCells:
        if position is None:
            return given_cells(argument, role, rows.n_rows)
        return table_cells(table, rows, position)

    target_cells = cells_of(target, target_at, "target")
    if task == "regress":
        labels = number_labels(target_cells)
    else:
        labels = class_labels(target_cells, may_be_measured=target_at in named)
    notes = [*table.notes, *labels.notes, *check_labelled(target_cells, labels)]
    is_kept, row_weights = labels.is_present, None
    if weights is not None:
        row_weights = read_weights(_kept(cells_of(weights, weights_at, "weights"), is_kept))
        if not row_weights.all():
            if not row_weights.any():
                raise TreecompError("every weight is zero")
            notes.append(f"Left out {counted(int(np.sum(row_weights == 0)), 'row')} of weight 0.")
            is_kept = is_kept.copy()
            is_kept[is_kept.copy()] = row_weights > 0
            row_weights = row_weights[row_weights > 0]
    is_all_kept = bool(is_kept.all())

    def read_one(position: int) -> Typed | str:
        if (
            is_all_kept
            and position not in kinds
            and are_plainly_measures(raw := rows.column(position))
        ):
            return Typed(Feature(table.names[position]), as_floats(raw))
        cells = table_cells(table, rows, position)
        is_screened = screen and position not in named and len(read) > 1
        cells = cells if is_all_kept else _kept(cells, is_kept)
        typed = read_feature(cells, kinds.get(position), is_screened)
        if is_screened and isinstance(typed, Typed):
            return why_misleading(typed, rows.n_rows) or typed
        return typed

    outcomes = map_threads(read_one, read, n_threads if rows.n_rows >= _THREADED_ROWS else 1)
    features, columns, column_notes = _gather(
        table, positions, dict(zip(read, outcomes, strict=True))
    )
    classes, values = (labels.classes, labels.values) if is_all_kept else _rest(labels, is_kept)
    return Dataset(
        features=features,
        columns=columns,
        target=target_cells.name,
        target_position=None if target_at is None else sum(at < target_at for at in positions),
        classes=classes,
        labels=values,
        weights=row_weights,
        notes=(*notes, *column_notes),
    )


def read_labels(labels: Any) -> tuple[tuple[Category, ...], Array]:
    """The sorted classes, and the index among them of each label that is not missing."""
    cells = given_cells(labels, "target")
    if not len(cells.column):
        raise TreecompError("there are no labels")
    found = class_labels(cells, may_be_measured=True)
    check_labelled(cells, found)
    return found.classes or (), found.values[found.is_present]


def _target_position(
    table: Table, target: Any, weights_at: int | None, options: ReadOptions
) -> int | None:
    if is_name(target):
        return table.position(target)
    if target is None:
        last = len(table.names) - 1
        return table.position(table.names[last - (last == weights_at)])
    names = options.get("names")
    if names is not None and not isinstance(names, str) and len(names) != len(table.names):
        raise TreecompError(
            f"names has {len(names)} entries, but the table has {len(table.names)} columns"
        )
    return None


def _declarations(
    table: Table, categorical: _Names, numeric: _Names, ignore: _Names
) -> tuple[dict[int, Declared], set[int], set[int]]:
    """The kinds that the user gave, the columns that were named for that, and those to ignore."""

    def positions(names: _Names) -> set[int]:
        listed = () if names is None else [names] if is_name(names) else names
        return {table.position(name) for name in listed}

    is_all = isinstance(categorical, str | list | tuple) and (
        categorical == "all" or (list(categorical) == ["all"] and table.find("all") is None)
    )
    as_categories = set() if is_all else positions(categorical)
    as_numbers, ignored = positions(numeric), positions(ignore)
    named = as_categories | as_numbers
    for position in (as_categories & as_numbers) | (named & ignored):
        raise TreecompError(
            f'"{table.names[position]}" is in more than one of categorical, numeric and ignore'
        )
    kinds: dict[int, Declared] = dict.fromkeys(
        range(len(table.names)) if is_all else as_categories, "categorical"
    )
    return kinds | dict.fromkeys(as_numbers, "numeric"), named, ignored


def _kept(cells: RawCells, is_kept: Array) -> RawCells:
    if is_kept.all():
        return cells
    return replace(
        cells,
        column=filtered(cells.column, is_kept),
        place=lambda row: cells.place(int(np.flatnonzero(is_kept)[row])),
    )


def _rest(labels: Labels, is_kept: Array) -> tuple[tuple[Category, ...] | None, Array]:
    """The classes and labels of the rows that are kept."""
    values = labels.values[is_kept]
    if labels.classes is None:
        return None, values
    occurs = np.bincount(values, minlength=len(labels.classes)) > 0
    classes = tuple(each for each, kept in zip(labels.classes, occurs, strict=True) if kept)
    return classes, (np.cumsum(occurs, dtype=np.int32) - 1)[values]


def _gather(
    table: Table, positions: list[int], outcomes: dict[int, Typed | str]
) -> tuple[tuple[Feature, ...], dict[int, Array], list[str]]:
    features, columns = [], {}
    notes: list[str] = []
    left_out: dict[str, list[str]] = {}
    for index, position in enumerate(positions):
        outcome = outcomes.get(position)
        if isinstance(outcome, Typed):
            features.append(outcome.feature)
            columns[index] = outcome.values
            notes.extend(outcome.notes)
        else:
            features.append(Feature(table.names[position], "ignored"))
            if outcome:
                left_out.setdefault(outcome, []).append(f'"{table.names[position]}"')
    for reason, names in left_out.items():
        notes.extend(f"Left out {name}: {reason}." for name in names[:_NAMED_IN_A_NOTE])
        if len(names) > _NAMED_IN_A_NOTE:
            notes.append(f"Left out {len(names) - _NAMED_IN_A_NOTE:,} more for the same reason.")
    if left_out:
        notes.append("To keep a column, name it in --categorical or --numeric.")
    return tuple(features), columns, notes
