"""Scores one record, as a service does. It needs numba, but no table library."""

import struct
import warnings
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import getitem, itemgetter
from typing import Any

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.core.totals import leaf_values
from treecomp.features import Category, Feature
from treecomp.scoring.forest.single_rows import row_walk
from treecomp.support.errors import UnseenWarning, unseen_report
from treecomp.support.text import quoted
from treecomp.tree import LEAF, Forest, Record, Unknown

# Values of these types are their own reading, in a column that is plain.
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
_MOST_SHOWN = 100  # unseen values that warnings quote


class _KnownCodes(dict[Any, float]):
    """A column's codes by raw value. An unseen value is a KeyError."""

    def __init__(self, feature: Feature) -> None:
        # Floats are found and packed faster than whole numbers.
        for codes in feature.float_codes, feature.number_codes, feature.listed:
            self.update(zip(codes, map(float, codes.values()), strict=True))
        self[None] = feature.blank_code
        self._feature = feature

    def __missing__(self, value: Any) -> int:
        code = self._feature.code(value)
        if code == self._feature.unseen_code:
            raise KeyError(value)
        return code


class RecordScorer:
    """Built once for a model. Any number of threads may use it at once."""

    def __init__(self, forest: Forest) -> None:
        self._forest, self._shape = forest, (len(forest.features),)
        numeric = [index for index in forest.used if not forest.features[index].is_categorical]
        coded = [index for index in forest.used if forest.features[index].is_categorical]
        self._n_cells = len(forest.used)
        self._numeric, self._coded = (
            [forest.features[i] for i in part] for part in (numeric, coded)
        )
        self._by_place = _getter(numeric), _getter(coded)
        self._by_name = tuple(
            _getter([f.name for f in part]) for part in (self._numeric, self._coded)
        )
        self._is_plain = not any(each.missing_range or each.dates for each in self._numeric)
        self._known = list(map(_KnownCodes, self._coded))
        self._shown: set[tuple[tuple[str, str], ...]] = set()

        nodes = FlatForest.of(forest)
        self._base: tuple[float, ...] = (0.0,)
        self._divisor = 1.0
        if forest.combine:
            self._base, self._divisor = forest.combine.base, forest.combine.divisor
        else:  # a lone tree's one score is the number of its leaf
            leaves, tree = np.flatnonzero(nodes.column == LEAF).astype(np.int32), forest.tree
            nodes = replace(nodes, leaf=leaves, output=0 * leaves, amount=leaves.astype(float))
            self._answers = (tree.label if forest.classes else leaf_values(tree)).tolist()
            self._leaf_probabilities = lru_cache(4096)(forest.leaf_probabilities)
        self._packed = struct.Struct(f"{self._n_cells + len(self._base)}d").pack
        self._walk = row_walk(nodes, len(self._base), np.argsort(numeric + coded), self._n_cells)

    def predict(self, record: Record, unknown: Unknown) -> Category:
        forest, scores = self._forest, self._scores(record, unknown)
        if forest.combine:
            return forest.prediction(scores)
        answer = self._answers[int(scores[0])]
        return forest.classes[answer] if forest.classes else answer  # type: ignore[no-any-return]

    def probabilities(self, record: Record, unknown: Unknown) -> dict[Category, float]:
        forest, scores = self._forest, self._scores(record, unknown)
        classes = forest.require_classes()
        if forest.combine:
            return dict(zip(classes, forest.probabilities(scores)))  # noqa: B905
        return dict(zip(classes, self._leaf_probabilities(int(scores[0]))))  # noqa: B905

    def _scores(self, record: Any, unknown: Unknown) -> list[float]:
        if unknown != "fallback":
            self._forest.read(self._forest.named(record), unknown)
        kind, (numbers_of, categories_of), is_typed = type(record), self._by_place, False
        if kind is dict:
            numbers_of, categories_of = self._by_name
        elif kind is np.ndarray and record.shape == self._shape and record.dtype.kind in "biuf":
            record, is_typed = record.tolist(), True
        elif kind not in (list, tuple) or (len(record),) != self._shape:
            record = self._forest.needed(self._forest.named(record))
        try:
            numbers, categories = numbers_of(record), categories_of(record) if self._coded else ()
        except KeyError:
            record = self._forest.needed(self._forest.named(record))
            numbers, categories = (values_of(record) for values_of in self._by_place)
        if not (self._is_plain and (is_typed or _NUMBERS.issuperset(map(type, numbers)))):
            numbers = list(map(Feature.number, self._numeric, numbers))
        try:
            codes = (*map(getitem, self._known, categories),) if categories else ()
        except (KeyError, TypeError):
            codes = self._read_codes(categories)
        try:
            row = array("d", self._packed(*numbers, *codes, *self._base))
        except struct.error:  # a whole number beyond the floats, which the reference refuses
            self._forest.read(self._forest.named(record))
            raise
        self._walk(row)
        scores = row[self._n_cells :].tolist()
        return scores if self._divisor == 1 else [score / self._divisor for score in scores]

    def _read_codes(self, values: Sequence[Any]) -> tuple[int, ...]:
        codes = tuple(map(Feature.code, self._coded, values))
        read = zip(self._coded, values, codes, strict=True)
        found = {each.name: quoted(value) for each, value, code in read if code == each.unseen_code}
        if not found:
            return codes
        # Python remembers each text that it has warned of, so a service must not make new ones.
        if len(self._shown) < _MOST_SHOWN:
            self._shown.add(tuple(found.items()))
        else:
            found = dict.fromkeys(found, "yet another")
        warnings.warn(unseen_report(found), UnseenWarning, stacklevel=5)
        return codes


def _getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but a sequence for any number of keys."""
    return itemgetter(*keys) if len(keys) > 1 else lambda record: [record[key] for key in keys]
