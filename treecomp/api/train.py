"""The public calls that learn from a table: `train`, and the textbook's `entropy` and `gains`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treecomp.model import Model
from treecomp.support.errors import TreecompError
from treecomp.support.options import check_names, checked, given, take
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.examples import read_dataset, read_labels
from treecomp.tables.read_options import ReadOptions
from treecomp.training.fitting import Progress, fit
from treecomp.training.grow import root_gains
from treecomp.training.prepare import prepare, threads_for
from treecomp.training.settings import Settings
from treecomp.training.summary import summarize


def train(
    data: Any,
    target: Any = None,
    names: Sequence[str] | None = None,
    algorithm: str = "auto",
    task: str = "classify",
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learns a tree from a path, a frame, a dict of columns, a 2-D array, or a list of rows.

    target: a column's name, or the labels themselves. The default is the last column.
    names: the column names, for data that has none.
    algorithm: "auto" (chosen and sized by cross-validation), "id3" or "c4.5".
    task: "classify" or "regress".
    categorical, numeric, ignore: column names; `categorical` may also be "all".
    weights: a column's name, or a weight for each row.
    class_weights: "balanced", or a mapping from class to weight.
    max_depth, min_leaf, max_leaves: limits on the tree.
    confidence: for "c4.5"; the lower, the more it prunes. The default is 0.25.
    threads: the default is every core. The tree is the same for any number.
    seed: draws the validation folds of "auto".
    header, separator, decimal, encoding, sheet: how to read a file.
    progress: called, perhaps from other threads, with the share of the work that is done.

    The model's `summary` says what was read, left out and chosen.
    """
    dataset, settings = read_for_training(
        data, target, names=names, algorithm=algorithm, task=task, **options
    )
    fitted = fit(dataset, settings, progress)
    return Model(fitted.forest, summarize(dataset, fitted))


def read_for_training(data: Any, target: Any, **options: Any) -> tuple[Dataset, Settings]:
    """Sorts `train`'s keywords into those for the table and those for the tree."""
    check_names(options, Settings, ColumnOptions, ReadOptions)
    settings = Settings(**checked(take(options, Settings), Settings))
    return read_dataset(data, target, threads=settings.threads, **given(options)), settings


def entropy(labels: Any) -> float:
    """The Shannon entropy of the labels, in bits."""
    counts = np.bincount(read_labels(labels)[1])
    if not counts.any():
        raise TreecompError("there are no labels to measure")
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum()) + 0.0


def gains(
    data: Any, target: Any = None, *, threads: int | None = None, **options: Any
) -> dict[str, float]:
    """Each column's information gain in bits, in the table's order. A number gets its best cut.

    It takes the keywords of `train` that say how to read the table and its columns.
    """
    check_names(options, ColumnOptions, ReadOptions)
    dataset = read_dataset(data, target, screen=False, threads=threads, **given(options))
    if dataset.classes is None:
        raise TreecompError("information gain needs classes, and this is a regression")
    prepared = prepare(dataset, threads_for(dataset, threads))
    names = [dataset.features[index].name for index in prepared.features]
    return dict(zip(names, root_gains(prepared).tolist(), strict=True))
