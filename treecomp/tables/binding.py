"""Reads a table by a model's columns, as each `Feature` says. Only a file's decimal mark is new."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.support.text import counted
from treecomp.support.threads import thread_count
from treecomp.tables.cells.batch_column import (
    MOST_NAMED,
    RawCells,
    is_name,
    map_columns,
    role_cells,
    table_cells,
)
from treecomp.tables.cells.containers import Array, Coded, Text
from treecomp.tables.cells.distinct import KernelLoad, Lexicon, looked_up
from treecomp.tables.cells.marks import settle_marks
from treecomp.tables.cells.measures import read_numbers
from treecomp.tables.dataset import Dataset
from treecomp.tables.gather import whole
from treecomp.tables.infer.categories import code_type
from treecomp.tables.infer.labels import (
    Labels,
    check_labelled,
    class_labels,
    number_labels,
    with_holdouts,
)
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import open_table
from treecomp.tables.table import Batch, Pending, Table
from treecomp.tree import Forest


@dataclass(frozen=True)
class Unseen:
    """The cells of one column whose categories were not in the training rows."""

    count: int
    example: Any
    place: str  # of the example, which is the first of them


class _ColumnReader:
    """Gives a column's cells the codes or numbers that its `Feature` gives them one by one."""

    def __init__(self, feature: Feature, mark: str | None) -> None:
        self.feature = feature.with_decimal(mark) if mark else feature
        self.dtype = code_type(len(feature.categories))

    @cached_property
    def _known(self) -> tuple[Lexicon, Array]:
        """The texts that need no reading, with their codes. A missing cell is the empty one."""
        feature = self.feature
        own: Any = feature.listed if feature.is_numbered else feature.codes
        codes = own | {"": feature.blank_code}
        return Lexicon.of(list(codes)), np.array(list(codes.values()), self.dtype)

    def read(self, cells: RawCells) -> tuple[Array, Unseen | None]:
        feature, column = self.feature, cells.column
        if not feature.is_categorical:
            return read_numbers(cells, feature), None
        with suppress(UnicodeError):  # which `distinct` refuses
            if isinstance(column, Coded) and isinstance(column.dictionary, Text):
                words, of_word, known = self._index(column.dictionary)
                indices = looked_up(np.append(of_word, len(known) - 1), column.indices)
                return self._coded(cells, words, indices, known)
            if isinstance(column, Text) and KernelLoad.pays(len(column)):
                return self._coded(cells, *self._index(column))
        return self._coded(cells, *cells.distinct, np.empty(0, self.dtype))

    def _coded(
        self, cells: RawCells, values: list[Any], indices: Array, known: Array
    ) -> tuple[Array, Unseen | None]:
        """`indices` count through the `known` codes, and then through the values to be read."""
        feature = self.feature
        found = list(map(feature.code, values))
        if not found and feature.missing_as is None and not feature.is_numbered:
            return indices.astype(self.dtype), None  # each known text's index is its code
        codes = looked_up(np.append(known, np.array(found, self.dtype)), indices)
        if feature.unseen_code not in found:
            return codes, None
        is_unseen = codes == feature.unseen_code
        row, count = int(is_unseen.argmax()), int(np.count_nonzero(is_unseen))
        if not count:
            return codes, None
        return codes, Unseen(count, values[indices[row] - len(known)], cells.place(row))

    def _index(self, text: Text) -> tuple[list[Any], Array, Array]:
        """The words that are not known, numbered after those that are."""
        known, codes = self._known
        lexicon, indices = known.index_text(text)
        return [] if lexicon is known else lexicon.words(known.n_words), indices, codes


class Binder:
    """Finds and reads some of a model's columns. One serves any number of tables and threads."""

    def __init__(self, forest: Forest, features: Iterable[int] | None = None) -> None:
        self.forest = forest
        self.indices = forest.used if features is None else tuple(features)
        self.names = [forest.features[index].name for index in self.indices]
        self._readers: dict[tuple[int, str | None], _ColumnReader] = {}  # by index and decimal mark

    @contextmanager
    def open(
        self, data: Any, options: ReadOptions, *, is_streamed: bool = False
    ) -> Iterator[Table]:
        expected = self.names or [feature.name for feature in self.forest.features]
        absent = math.nan if self.forest.absent_is_missing else 0.0
        with open_table(data, options, expected, is_streamed=is_streamed, absent=absent) as table:
            is_settled = table.decimal or not table.file
            yield table if is_settled else replace(table, batches=partial(self._settling, table))

    def _settling(self, table: Table, wanted: Sequence[int]) -> Iterator[Pending]:
        """Has the first batch of a file settle its decimal marks, before any is read."""
        pending = iter(table.batches(wanted))
        first = [next(pending)()]
        if wanted and not table.marks:
            read = self.features_at(table).items()
            usual = {at: each.notation.decimal for at, each in read if each.reads_numbers}
            table.marks.update(settle_marks(table, first[0], usual))
        yield partial(replace, first.pop())  # so that this frame does not keep it
        yield from pending

    def features_at(self, table: Table) -> dict[int, Feature]:
        """The features by their positions in the table."""
        features = (self.forest.features[index] for index in self.indices)
        return dict(zip(self.positions(table), features, strict=True))

    def positions(self, table: Table, *, may_hold_target: bool = False) -> list[int]:
        """Where the table holds each of the columns."""
        if not self.is_positional(table):
            found = [self._find(table, name) for name in self.names]
            absent = [name for name, at in zip(self.names, found, strict=True) if at is None]
            map_columns(table.position, absent[:MOST_NAMED], 1)  # refuses them
            return found  # type: ignore[return-value]
        width, n_features = len(table.names), len(self.forest.features)
        if width == n_features:
            return list(self.indices)
        target_at = self.forest.target_position
        may_hold_target = may_hold_target or not table.is_array
        if width == n_features + 1 and may_hold_target and target_at is not None:
            return [index + (index >= target_at) for index in self.indices]
        listed = ", ".join(feature.name for feature in self.forest.features[:8])
        raise table.refusal(
            f"the {'array' if table.is_array else 'table'} has "
            f"{counted(width, 'column')} and no names, but the model has {n_features}: "
            f"{listed}{', …' if n_features > 8 else ''}"
        )

    def _find(self, table: Table, name: str) -> int | None:
        position = table.find(name)
        if position is None and self.forest.lost_spaces:
            # It saves "a b" as "a_b", and the first spelling is lost.
            alike = [each for each in table.names if each.replace(" ", "_") == name]
            return table.find(alike[0]) if len(alike) == 1 else None
        return position

    def is_positional(self, table: Table) -> bool:
        if not table.has_names:
            return True
        is_numbered = table.names[:1] == ["0"] and all(  # as pandas names the columns of an array
            name == str(position) for position, name in enumerate(table.names)
        )
        return is_numbered and not set(self.names) <= set(table.names)

    def read(
        self,
        table: Table,
        rows: Batch,
        positions: Sequence[int],
        threads: int = 1,
        *,
        keep_integers: bool = False,
        only: Sequence[int] | None = None,
    ) -> tuple[dict[int, Array], dict[int, Unseen]]:
        """Numbers or codes by feature index, and what was unseen; `only` picks some indices."""
        position_of, unseen = dict(zip(self.indices, positions, strict=True)), {}

        def read_one(index: int) -> Array:
            position, feature = position_of[index], self.forest.features[index]
            cells = table_cells(table, rows, position)
            column: Any = cells.column
            is_whole = isinstance(column, np.ndarray) and column.dtype.kind in "iub"
            if keep_integers and is_whole and not (feature.is_categorical or feature.dates):
                return column  # type: ignore[no-any-return]
            mark = table.decimal or table.marks.get(position)
            if (index, mark) not in self._readers:
                self._readers[index, mark] = _ColumnReader(feature, mark)
            values, strangers = self._readers[index, mark].read(cells)
            if strangers:
                unseen[index] = strangers
            return values

        indices = only or self.indices
        columns = map_columns(read_one, indices, threads)
        return dict(zip(indices, columns, strict=True)), dict(sorted(unseen.items()))


def read_columns(
    forest: Forest, data: Any, features: Iterable[int] | None = None, **options: Unpack[ReadOptions]
) -> dict[int, Array]:
    """Numbers or codes by feature index, for the features that the model reads or those given."""
    binder = Binder(forest, features)
    with binder.open(data, options) as table:
        positions = binder.positions(table)
        return binder.read(table, whole(table, positions, thread_count(None)), positions)[0]


def read_labelled(
    forest: Forest,
    data: Any,
    target: Any = None,
    features: Iterable[int] | None = None,
    *,
    group: Any = None,
    order_by: Any = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """`read_columns` for the rows that have a label. New classes follow the model's."""
    binder, arguments = Binder(forest, features), {"group": group, "order_by": order_by}
    with binder.open(data, options) as table:
        is_given = target is not None and not is_name(target)
        positions = binder.positions(table, may_hold_target=not is_given)
        special = {role: table.position(name) for role, name in arguments.items() if is_name(name)}
        if not is_given:
            special["target"] = _target_position(binder, table, target)
        rows = whole(table, [*positions, *special.values()], thread_count(None))
    cells_of = partial(role_cells, table, rows, special, partial(_marks_in_use, binder, table))
    cells = cells_of("target", target)
    labels = (
        number_labels(cells) if forest.classes is None else _known_labels(forest.classes, cells)
    )
    notes = (*table.notes, *check_labelled(cells, labels))
    columns = binder.read(table, rows, positions)[0]
    target_of = forest.target, forest.target_position, labels.classes, labels.values
    dataset = Dataset(forest.features, columns, *target_of, notes=notes)
    dataset = dataset if labels.is_present.all() else dataset.take(labels.is_present)
    return with_holdouts(dataset, cells_of, labels.is_present, arguments)


def _marks_in_use(binder: Binder, table: Table) -> set[str]:
    usual = {binder.forest.features[index].notation.decimal for index in binder.indices}
    return set(table.marks.values()) or usual - {"."}  # a point is also the mark of typed numbers


def _target_position(binder: Binder, table: Table, target: Any) -> int:
    forest = binder.forest
    if target is not None or not binder.is_positional(table):
        return table.position(forest.target if target is None else target)
    if len(table.names) == len(forest.features) or forest.target_position is None:
        raise table.refusal("the table has no column of labels; give them as the target")
    return forest.target_position


def _known_labels(known: tuple[Category, ...], cells: RawCells) -> Labels:
    """Labels as indices into the model's classes, followed by any that it does not have."""
    mark = cells.table.decimal or min(cells.table_marks(), default=None)
    codes, strangers = _ColumnReader(Feature(cells.name, "categorical", known), mark).read(cells)
    values, is_present = codes.astype(np.int32), codes != len(known)
    if not strangers:
        return Labels(known, values, is_present)
    is_new = codes > len(known)
    new = class_labels(cells.kept(is_new), may_be_measured=True)
    values[is_new], is_present[is_new] = len(known) + new.values, new.is_present
    classes = known + (new.classes or ())
    return Labels(classes, values, is_present)
