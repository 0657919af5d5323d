"""Finds a column that makes a model look better in validation than it will be in use."""

from collections.abc import Iterator

import numpy as np

from treecomp.inspection.importances import importances
from treecomp.support.text import quoted
from treecomp.tables.dataset import Dataset
from treecomp.training.kernels.records import Array
from treecomp.tree import LEAF, Forest

_FEWEST_ROWS = 50
_MOST_ROWS = 10_000  # a sample of these shows a leak
_STRIDE = 2_654_435_761  # a prime, whose multiples visit the rows in no order that a file has
_UNEXPLAINED_OF_CLASSES, _UNEXPLAINED_OF_NUMBERS = 0.1, 0.01  # of what rows in any order show
_MANY_VALUES = 100
_MANY_CUTS = 20
_CARRYING = 0.4  # its share of the importance, or of the rows that pass a split


def warnings(dataset: Dataset, forest: Forest) -> Iterator[str]:
    """Only the root's column, or the one that most rows pass, can matter this much."""
    tree = forest.trees[0]
    if dataset.n_rows < _FEWEST_ROWS or tree.n_nodes == 1:
        return
    busiest = np.bincount(tree.feature + 1, tree.rows)[1:].argmax()
    for index in sorted({int(tree.feature[0]), int(busiest)}):
        name = quoted(dataset.features[index].name)
        flag = name[1:-1] if name[1:-1].isidentifier() else name
        if dataset.groups is None and (n_values := _ids_in(dataset, forest, index)):
            yield (
                f"Column {name} has {n_values:,} values, and the model rests on it. If it names "
                "a customer, a device or the like, new ones will do worse than validation says: "
                f"train with --group {flag}."
            )
        elif len(dataset.columns) > 1 and _tells_all(dataset, index):
            yield (
                f"Column {name} predicts the target almost alone. If it is not known until the "
                f"answer is, leave it out with --ignore {flag}."
            )


def _tells_all(dataset: Dataset, index: int) -> bool:
    """Whether rows that are neighbours in this column nearly always have like targets."""
    rows = np.arange(min(dataset.n_rows, _MOST_ROWS)) * _STRIDE % dataset.n_rows
    labels = dataset.labels[rows]
    lined_up = labels[dataset.columns[index][rows].argsort(kind="stable")]
    if dataset.classes is None:
        limit = float(_gaps(dataset, labels).sum()) * _UNEXPLAINED_OF_NUMBERS
    else:
        counts = np.bincount(labels)
        limit = (len(rows) - int(counts @ counts) / len(rows)) * _UNEXPLAINED_OF_CLASSES
    return float(_gaps(dataset, lined_up).sum()) < limit


def _ids_in(dataset: Dataset, forest: Forest, index: int) -> int:
    """The number of its values, if they are many and carry the model; else 0."""
    feature, cells = dataset.features[index], dataset.columns[index]
    if feature.is_categorical:
        is_many = len(feature.categories) >= _MANY_VALUES
        return len(feature.categories) * (is_many and importances(forest)[feature.name] > _CARRYING)
    if feature.dates or any(cell % 1 > 0 for cell in cells[:_MANY_VALUES].tolist()):
        return 0
    columns = np.concatenate([tree.feature for tree in forest.trees])
    rows = np.concatenate([tree.rows for tree in forest.trees])
    own = rows[columns == index]
    if len(own) < _MANY_CUTS or own.sum() < _CARRYING * rows[columns != LEAF].sum():
        return 0
    # Ids that are numbers: rows with one value are far more alike than rows with the next.
    order = cells.argsort()
    is_same, gaps = cells[order[1:]] == cells[order[:-1]], _gaps(dataset, dataset.labels[order])
    n_values = int(np.count_nonzero(~is_same)) + 1
    if not _MANY_VALUES <= n_values <= len(cells) / 1.5:
        return 0
    return n_values * bool(gaps[is_same].mean() < 0.75 * gaps[~is_same].mean())


def _gaps(dataset: Dataset, labels: Array) -> Array:
    """How much each label differs from the one before."""
    if dataset.classes is None:
        return np.diff(labels / (np.abs(dataset.labels).max() or 1.0)) ** 2
    return labels[1:] != labels[:-1]  # type: ignore[no-any-return]
