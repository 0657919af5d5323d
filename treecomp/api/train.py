"""The public calls that learn from a table: `train`, and the textbook's `entropy` and `gains`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from treecomp.evaluation.summary import summarize
from treecomp.model import Model
from treecomp.support.errors import TreecompError
from treecomp.support.options import check_names, checked, given, take
from treecomp.support.text import quoted
from treecomp.tables.column_options import ColumnOptions
from treecomp.tables.dataset import Dataset
from treecomp.tables.infer.examples import read_dataset, read_labels
from treecomp.tables.read_options import ReadOptions
from treecomp.training.fitting import Progress, fit, with_class_weights
from treecomp.training.grow import root_gains
from treecomp.training.prepare import prepare, threads_for
from treecomp.training.settings import Settings

_MOST_PLAIN_CODES = 20


def train(
    data: Any,
    target: Any = None,
    names: Sequence[str] | None = None,
    algorithm: str = "auto",
    task: str | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learns a tree from a path, a frame, a dict of columns, a 2-D array, or a list of rows.

    target: a column's name, or the labels themselves. The default is the last column.
    names: the column names, for data that has none.
    algorithm: "auto" (chosen and sized by cross-validation), "id3", "c4.5", or "boosted"
        (a small sum of trees).
    task: "classify" or "regress". Unstated, it classifies, but refuses what look like amounts.
    categorical, numeric, ignore: column names; `categorical` may also be "all".
    weights: a column's name, or a weight for each row.
    class_weights: "balanced", or a mapping from class to weight.
    max_depth, min_leaf, max_leaves: limits on the tree.
    confidence: for "c4.5"; the lower, the more it prunes. The default is 0.25.
    threshold: for two classes; the second wins above this probability.
    group, order_by: a column's name, or a value for each row. Validation then holds out whole
        groups, or later rows.
    exact: never respell text. date_order: "dmy", "mdy" or "ymd", where dates leave it open.
    threads: the default is every core. The tree is the same for any number.
    seed: draws the validation folds.
    header, separator, decimal, encoding, sheet: how to read a file.
    progress: called, perhaps from other threads, with the share of the work that is done.

    The model's `summary` says what was read, left out and chosen.
    """
    dataset, settings = read_for_training(
        data, target, names=names, algorithm=algorithm, task=task, **options
    )
    return model_of(dataset, settings, progress)


def model_of(dataset: Dataset, settings: Settings, progress: Progress | None) -> Model:
    fitted = fit(dataset, settings, progress)
    weighted = with_class_weights(dataset, settings.class_weights)
    return Model(fitted.forest, summarize(weighted, fitted, dataset.n_rows))


def read_for_training(data: Any, target: Any, **options: Any) -> tuple[Dataset, Settings]:
    """Sorts `train`'s keywords into those for the table and those for the tree."""
    check_names(options, Settings, ColumnOptions, ReadOptions)
    settings = Settings(**checked(take(options, Settings), Settings))
    dataset = read_dataset(data, target, threads=settings.threads, **given(options))
    check_task(dataset, options)
    return dataset, settings


def check_task(dataset: Dataset, options: Mapping[str, Any]) -> None:
    is_declared = dataset.target in np.ravel(options.get("categorical", ())).tolist()
    if options.get("task") is None and not is_declared and _looks_like_amounts(dataset):
        raise TreecompError(
            f"the target {quoted(dataset.target)} has {len(dataset.classes or ()):,} distinct "
            'whole numbers, which look like amounts. To predict a number, set task="regress" '
            '(--task regress); if they are classes, set task="classify" (--task classify)'
        )


def _looks_like_amounts(dataset: Dataset) -> bool:
    """Class codes are few, or run on with hardly a gap, or else each has many rows."""
    classes = dataset.classes or ()
    if len(classes) <= _MOST_PLAIN_CODES or isinstance(classes[0], str):
        return False
    values, counts = np.array(classes, np.float64), np.bincount(dataset.labels)
    if not np.all(np.isfinite(values) & (values == np.floor(values))):
        return False
    filled, rare = len(values) / (np.ptp(values) + 1), np.mean(counts <= 2)
    if filled >= 0.5:
        return bool(filled < 0.9 and len(values) > 100 and rare >= 0.1)
    is_rounded = not np.any(values % 5)
    return bool(len(values) > 100 or is_rounded or rare >= 0.25)


def entropy(labels: Any) -> float:
    """The Shannon entropy of the labels, or of a table's last column, in bits."""
    first = labels[0] if isinstance(labels, list | tuple) and labels else None
    is_table = (
        isinstance(labels, str | PathLike | Mapping) or len(getattr(labels, "shape", ())) == 2
    )
    if is_table or isinstance(first, list | tuple | Mapping | np.ndarray):
        counts = np.bincount(read_dataset(labels, categorical="all", screen=False).labels)
    else:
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
