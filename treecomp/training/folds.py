"""Splits rows for cross-validation."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from treecomp.support.errors import TreecompError
from treecomp.tables.dataset import Dataset

_DEFAULT_FOLDS = 5
Rows = NDArray[np.intp]


def draw_folds(dataset: Dataset, folds: int | None, seed: int) -> list[Rows]:
    """The rows that each fold holds out."""
    n_rows = dataset.n_rows
    n_folds = folds or min(_DEFAULT_FOLDS, max(n_rows, 2))
    if n_folds > n_rows:
        raise TreecompError(f"{n_folds} folds need at least as many rows, but there are {n_rows}")
    return deal(dataset, n_folds, np.random.default_rng(seed))


def deal(
    dataset: Dataset, n_folds: int, random: np.random.Generator, n_wanted: int | None = None
) -> list[Rows]:
    """The first `n_wanted` folds, or all. Each class is spread evenly over the folds."""
    order = random.permutation(dataset.n_rows)
    if dataset.classes:
        narrow = dataset.labels.astype(np.min_scalar_type(len(dataset.classes)))  # sorts by radix
        order = order[np.argsort(narrow[order], kind="stable")]
    return [np.sort(order[fold::n_folds]) for fold in range(n_wanted or n_folds)]


def training_sets(dataset: Dataset, folds: list[Rows]) -> Iterator[Dataset]:
    for held_out in folds:
        yield dataset.take(np.delete(np.arange(dataset.n_rows), held_out))
