"""A nearest-neighbour classifier: the yardstick for what a tree gives up to be readable."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from treecomp.evaluation.nearest import Nearest
from treecomp.features import Category, Feature
from treecomp.support.errors import TreecompError
from treecomp.support.options import check_names, whole_number
from treecomp.support.threads import thread_count
from treecomp.tables.binding import read_columns
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.examples import read_dataset
from treecomp.tables.read_options import ReadOptions
from treecomp.training.leaves import forest_of
from treecomp.tree import Record


class Neighbors:
    """Answers with the majority among the `k` training rows nearest by Euclidean distance.

    `data`, `target` and the options are those of `treecomp.train`. With `scale`, each numeric
    column is first divided by its range. Two unlike categories are 1 apart, a missing number
    stands at its column's mean, and a tied vote goes to the class with the nearest row.
    """

    def __init__(
        self, data: Any, target: Any = None, *, k: int = 3, scale: bool = False, **options: Any
    ) -> None:
        check_names(options, ColumnOptions, ReadOptions)
        for name in options.keys() & {"task", "weights", "group", "order_by"}:
            raise TreecompError(f"the neighbours take a plain vote, so there is no {name}")
        dataset = _flags_as_numbers(read_dataset(data, target, screen=False, **options))
        self.classes = list(dataset.classes or ())
        self._nearest = Nearest(dataset, whole_number("k", k, 1), bool(scale))
        self._columns = forest_of(dataset, (), "")  # rows are bound to it as to any model

    def predict(
        self, data: Any, threads: int | None = None, **options: Unpack[ReadOptions]
    ) -> NDArray[Any]:
        """Each row's label."""
        return np.array(self.classes).take(self._votes(data, threads, **options))

    def predict_one(self, record: Record) -> Category:
        row = dict(record) if hasattr(record, "keys") else record
        return self.classes[self._votes([row], 1)[0]]  # type: ignore[no-any-return]

    def _votes(self, data: Any, threads: int | None, **options: Any) -> NDArray[Any]:
        check_names(options, ReadOptions)
        columns = read_columns(self._columns, data, self._nearest.indices, **options)
        return self._nearest.predict(columns, thread_count(threads))


def _flags_as_numbers(dataset: Dataset) -> Dataset:
    """A tree takes a column of 0 and 1 for categories, but here 0.9 must lie nearer to 1."""
    features, columns = list(dataset.features), dict(dataset.columns)
    for index, feature in enumerate(dataset.features):
        if feature.is_numbered and set(map(str, feature.categories)) <= {"0", "1", "0.0", "1.0"}:
            features[index] = Feature(feature.name)
            columns[index] = np.array([*feature.categories, np.nan])[columns[index]]
    return replace(dataset, features=tuple(features), columns=columns)
