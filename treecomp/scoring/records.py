"""Scores one record, as a service does. It needs numba, but no table library."""

import warnings
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from treecomp.core.flat_forest import FlatForest
from treecomp.core.totals import leaf_values
from treecomp.features import Category
from treecomp.scoring.forest.single_rows import add_leaves, plan_rows
from treecomp.support.errors import UnseenWarning, unseen_report
from treecomp.support.text import quoted
from treecomp.tree import LEAF, Forest, Record, Unknown

# Values of these types are their own reading, in a column that is plain.
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
_MOST_SHOWN = 100  # unseen values that warnings quote


class RecordScorer:
    """Built once for a model. Any number of threads may use it at once."""

    def __init__(self, forest: Forest) -> None:
        self._forest, self._width = forest, len(forest.features)
        used = [forest.features[index] for index in forest.used]
        self._by_name = _getter([feature.name for feature in used])
        self._by_place = _getter(forest.used)
        self._readers = [each.code if each.is_categorical else each.number for each in used]
        self._unseen = {p: each.unseen_code for p, each in enumerate(used) if each.is_categorical}
        self._not_plain = [
            place
            for place, each in enumerate(used)
            if each.is_categorical or each.missing_range or getattr(each, "dates", 0)  # TEMPORARY
        ]
        self._plain = _getter(sorted({*range(len(used))}.difference(self._not_plain)))
        self._shown: set[tuple[tuple[str, str], ...]] = set()
        nodes = FlatForest.of(forest)
        if forest.combine:
            self._base = forest.combine.base
        else:  # a lone tree's one score is the number of its leaf
            leaves = np.flatnonzero(nodes.column == LEAF).astype(np.int32)
            nodes = replace(nodes, leaf=leaves, output=0 * leaves, amount=leaves.astype(float))
            self._base, tree = (0.0,), forest.tree
            answers = tree.label if forest.classes else leaf_values(tree)
            self._answers = answers.tolist()
            self._leaf_probabilities = lru_cache(4096)(forest.leaf_probabilities)
        self._walk = tuple(plan_rows(nodes, len(self._base)))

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
            return dict(zip(classes, forest.probabilities(scores), strict=False))
        return dict(zip(classes, self._leaf_probabilities(int(scores[0])), strict=False))

    def _scores(self, record: Record, unknown: Unknown) -> list[float]:
        values = self._values(record)
        cells = [*values, *self._base]
        if _NUMBERS.issuperset(map(type, self._plain(values) if self._not_plain else values)):
            to_read: Sequence[int] = self._not_plain
        else:
            to_read = range(len(values))
        for place in to_read:
            cells[place] = self._readers[place](cells[place])
        if unknown != "fallback":
            self._forest.read(self._forest.named(record), unknown)
        try:
            row = array("d", cells)
        except OverflowError:  # a whole number beyond the floats, which the reference refuses
            self._forest.read(self._forest.named(record))
            raise
        if self._unseen and (places := [p for p, code in self._unseen.items() if cells[p] == code]):
            self._warn(places, values)
        add_leaves(self._walk, row, len(values), len(row))
        scores, combine = row[len(values) :].tolist(), self._forest.combine
        if combine and combine.divisor != 1:
            return [score / combine.divisor for score in scores]
        return scores

    def _values(self, record: Any) -> Sequence[Any]:
        """Those of the columns that the model reads."""
        kind = type(record)
        if kind is np.ndarray and record.shape == (self._width,) and record.dtype.kind in "biuf":
            return self._by_place(record.tolist())
        if (kind is list or kind is tuple) and len(record) == self._width:
            return self._by_place(record)
        if kind is dict:
            try:
                return self._by_name(record)
            except KeyError:
                pass
        return list(self._forest.needed(self._forest.named(record)).values())

    def _warn(self, places: list[int], values: Sequence[Any]) -> None:
        features = [self._forest.features[self._forest.used[place]] for place in places]
        found = {each.name: quoted(values[p]) for each, p in zip(features, places, strict=True)}
        # Python remembers each text that it has warned of, so a service must not make new ones.
        if len(self._shown) < _MOST_SHOWN:
            self._shown.add(tuple(found.items()))
        else:
            found = dict.fromkeys(found, "yet another")
        warnings.warn(unseen_report(found), UnseenWarning, stacklevel=5)


def _getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but a sequence for any number of keys."""
    return itemgetter(*keys) if len(keys) > 1 else lambda record: [record[key] for key in keys]
