"""Reads a table by a model's columns, kinds and spellings. Nothing is guessed again."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from treecomp.features import Category, Feature
from treecomp.support.text import counted
from treecomp.support.threads import map_threads, thread_count
from treecomp.tables.cells.batch_column import RawCells, given_cells, is_name, table_cells
from treecomp.tables.cells.containers import Array, Coded, Text, filtered
from treecomp.tables.cells.distinct import KernelLoad, Lexicon, looked_up
from treecomp.tables.cells.numerals import typed_number
from treecomp.tables.cells.respelling import MISSING_WORDS, tidied, word_key
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.categories import code_type
from treecomp.tables.infer.labels import Labels, check_labelled, class_labels, number_labels
from treecomp.tables.read_options import ReadOptions
from treecomp.tables.sources import open_table, whole
from treecomp.tables.table import Batch, Table
from treecomp.tree import Forest


@dataclass(frozen=True)
class Unseen:
    """The cells of one column whose categories were not in the training rows."""

    count: int
    example: Any
    place: str  # of the example, which is the first of them


class Coder:
    """Gives the cells of a categorical column their codes."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.dtype = code_type(len(feature.categories))

    @cached_property
    def _lexicon(self) -> Lexicon:
        """Each category's index in it is its code, and so is that of the empty, missing cell."""
        return Lexicon.of([*map(str, self.feature.categories), ""])

    @cached_property
    def _by_key(self) -> dict[str, int]:
        """The codes of the categories that can be told apart in any spelling."""
        codes: dict[str, int] = {}
        for code, category in enumerate(self.feature.categories):
            key = word_key(tidied(str(category)))
            codes[key] = self.feature.unseen_code if key in codes else code
        return codes

    def code(self, value: Any, table: Table) -> int:
        feature = self.feature
        if not table.file or not isinstance(value, str) or value in feature.codes:
            return feature.code(value)
        word = tidied(value)
        if word in MISSING_WORDS:
            return feature.missing_code
        code = feature.code(word)
        if code != feature.unseen_code:
            return code
        if not feature.is_numbered:
            return self._by_key.get(word_key(word), code)
        number = typed_number(word, table.decimal or ("," if "," in word else "."))
        return code if number is None else feature.code(number)

    def read(self, cells: RawCells) -> tuple[Array, Unseen | None]:
        column, n_known = cells.column, 0
        if isinstance(column, Coded) and isinstance(column.dictionary, Text):
            values, of_word, n_known = self._index(column.dictionary)
            indices = looked_up(np.append(of_word, self.feature.missing_code), column.indices)
        elif isinstance(column, Text) and KernelLoad.pays(len(column)):
            values, indices, n_known = self._index(column)
        else:
            values, indices = cells.distinct
        if not values:
            return indices.astype(self.dtype), None
        found = [self.code(value, cells.table) for value in values]
        codes = looked_up(np.array([*range(n_known), *found], self.dtype), indices)
        if self.feature.unseen_code not in found:
            return codes, None
        is_unseen = codes == self.feature.unseen_code
        row, count = int(is_unseen.argmax()), int(np.count_nonzero(is_unseen))
        if not count:
            return codes, None
        return codes, Unseen(count, values[indices[row] - n_known], cells.place(row))

    def _index(self, text: Text) -> tuple[list[Any], Array, int]:
        """The words that are not a category's own spelling, numbered after those that are."""
        known = self._lexicon
        lexicon, indices = known.index_text(text)
        return [] if lexicon is known else lexicon.words(known.n_words), indices, known.n_words


class Binder:
    """Finds and reads some of a model's columns. One serves any number of tables and threads."""

    def __init__(self, forest: Forest, features: Iterable[int] | None = None) -> None:
        self.forest = forest
        self.indices = forest.used if features is None else tuple(features)
        self.names = [forest.features[index].name for index in self.indices]
        self._coders = {
            index: Coder(forest.features[index])
            for index in self.indices
            if forest.features[index].is_categorical
        }

    def open(
        self, data: Any, options: ReadOptions, *, is_streamed: bool = False
    ) -> AbstractContextManager[Table]:
        expected = self.names or [feature.name for feature in self.forest.features]
        return open_table(data, options, expected, is_streamed=is_streamed)

    def positions(self, table: Table, *, may_hold_target: bool = False) -> list[int]:
        """Where the table holds each of the columns."""
        if not self.is_positional(table):
            return [self._position(table, name) for name in self.names]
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

    def _position(self, table: Table, name: str) -> int:
        position = table.find(name)
        if position is None and self.forest.origin.lower().startswith("lightgbm"):
            # It saves "a b" as "a_b", and the first spelling is lost.
            alike = [each for each in table.names if each.replace(" ", "_") == name]
            name = alike[0] if len(alike) == 1 else name
        return table.position(name) if position is None else position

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
    ) -> tuple[dict[int, Array], dict[int, Unseen]]:
        """Numbers or codes by feature index, and what was unseen among them."""
        unseen = {}

        def read_one(pair: tuple[int, int]) -> Array:
            index, position = pair
            cells = table_cells(table, rows, position)
            if index not in self._coders:
                is_whole = isinstance(cells.column, np.ndarray) and cells.column.dtype.kind in "iub"
                return cells.column if keep_integers and is_whole else cells.numbers()  # type: ignore[return-value]
            codes, strangers = self._coders[index].read(cells)
            if strangers:
                unseen[index] = strangers
            return codes

        columns = map_threads(read_one, list(zip(self.indices, positions, strict=True)), threads)
        return dict(zip(self.indices, columns, strict=True)), dict(sorted(unseen.items()))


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
    **options: Unpack[ReadOptions],
) -> Dataset:
    """`read_columns` for the rows that have a label. New classes follow the model's."""
    binder = Binder(forest, features)
    with binder.open(data, options) as table:
        is_given = target is not None and not is_name(target)
        positions = binder.positions(table, may_hold_target=not is_given)
        target_at = None if is_given else _target_position(binder, table, target)
        wanted = positions if target_at is None else [*positions, target_at]
        rows = whole(table, wanted, thread_count(None))
    if target_at is None:
        cells = given_cells(target, "target", rows.n_rows)
    else:
        cells = table_cells(table, rows, target_at)
    labels = (
        number_labels(cells) if forest.classes is None else _known_labels(forest.classes, cells)
    )
    notes = (*table.notes, *check_labelled(cells, labels))
    columns = binder.read(table, rows, positions)[0]
    target_of = forest.target, forest.target_position, labels.classes, labels.values
    dataset = Dataset(forest.features, columns, *target_of, notes=notes)
    return dataset if labels.is_present.all() else dataset.take(labels.is_present)


def _target_position(binder: Binder, table: Table, target: Any) -> int:
    forest = binder.forest
    if target is not None or not binder.is_positional(table):
        return table.position(forest.target if target is None else target)
    if len(table.names) == len(forest.features) or forest.target_position is None:
        raise table.refusal("the table has no column of labels; give them as the target")
    return forest.target_position


def _known_labels(known: tuple[Category, ...], cells: RawCells) -> Labels:
    """Labels as indices into the model's classes, followed by any that it does not have."""
    codes, strangers = Coder(Feature(cells.name, "categorical", known)).read(cells)
    values, is_present = codes.astype(np.int32), codes != len(known)
    if not strangers:
        return Labels(known, values, is_present)
    is_new = codes > len(known)
    new = class_labels(replace(cells, column=filtered(cells.column, is_new)), may_be_measured=True)
    values[is_new], is_present[is_new] = len(known) + new.values, new.is_present
    classes = known + (new.classes or ())
    return Labels(classes, values, is_present)
